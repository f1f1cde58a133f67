// A comparison as one page.

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "engine/report/comparison.h"
#include "engine/report/evaluation.h"
#include "engine/report/files.h"
#include "engine/report/run_charts.h"

namespace berth {
namespace {

// The best groups have colours of their own, and all the others share the next.
constexpr size_t kColouredGroups = 6;
constexpr size_t kMostCurves = 60;
constexpr size_t kClassesCompared = 15;

int colour_of_group(size_t place) { return static_cast<int>(std::min(place, kColouredGroups)); }

// Each run's name without the folder that holds them all, since a page is passed on.
std::vector<std::string> names_on_page(const std::vector<ComparedRun>& runs) {
  const auto folder_of = [](const ComparedRun& run) {
    return (fs::absolute(run.name) / "").lexically_normal().parent_path();
  };
  std::optional<fs::path> common;
  for (const ComparedRun& run : runs) {
    if (run.is_job) continue;
    const fs::path parent = folder_of(run).parent_path();
    if (!common) common = parent;
    while (std::ranges::mismatch(*common, parent).in1 != common->end())
      common = common->parent_path();
  }
  std::vector<std::string> names;
  names.reserve(runs.size());
  for (const ComparedRun& run : runs) {
    names.push_back(run.is_job ? run.name
                               : folder_of(run).lexically_relative(common.value_or("")).string());
  }
  return names;
}

Html ranking_table(const Comparison& comparison, const std::vector<std::string>& names) {
  const std::vector<std::vector<std::string>> rows = comparison.table(names);
  Html body;
  for (size_t row = 0; row < rows.size(); ++row) {
    Html cells;
    for (size_t column = 0; column < rows[row].size(); ++column) {
      const bool is_figure = column + 5 >= rows[row].size() && column + 1 < rows[row].size();
      const std::string style = column > 0 ? (is_figure ? "" : "name")
                                : row > 0  ? fmt::format("key c{}", colour_of_group(row - 1))
                                           : "";
      cells +=
          html(R"(<{0} class="{1}">{2}</{0}>)", row == 0 ? "th" : "td", style, rows[row][column]);
    }
    body += html("<tr class=\"{}\">{}</tr>\n", rows[row][0] == "1" ? "best" : "", cells);
  }
  return html("<div class=\"scrolls\"><table>\n{}</table></div>\n", body);
}

Html comparison_charts(const Comparison& comparison, const std::vector<std::string>& names) {
  const std::vector<ComparedRun>& runs = comparison.runs();
  std::vector<std::pair<size_t, int>> drawn;
  int64_t steps = 1;
  for (size_t place = 0; place < comparison.groups().size(); ++place) {
    for (const size_t run : comparison.groups()[place].runs) {
      if (runs[run].report.is_null() || drawn.size() == kMostCurves) continue;
      drawn.emplace_back(run, colour_of_group(place));
      steps = std::max(steps, runs[run].report.at("steps").get<int64_t>());
    }
  }
  std::ranges::reverse(drawn);  // So that the best lie on top.
  const auto draw = [&](const std::string& title, const char* log, const std::string& key) {
    Chart chart{.title = title, .from_zero = false};
    for (const auto& [run, colour] : drawn) {
      chart.lines.push_back({.name = runs[run].settings.empty()
                                         ? names[run]
                                         : describe_run_settings(runs[run].settings),
                             .curve = read_curve(runs[run].logs / log, key, steps),
                             .colour = colour});
    }
    return draw_chart(chart, steps);
  };
  Html charts;
  if (comparison.metric() != "loss") {
    charts += draw("Validation " + comparison.metric_title(), kEvaluationsLog, comparison.metric());
  }
  charts += draw("Validation loss", kEvaluationsLog, "loss");
  charts += draw("Training loss", kMetricsLog, "mean_loss");
  charts += draw("Learning rate", kMetricsLog, "learning_rate");
  return html(R"(<h2>Curves</h2>
<p class="caption">A line for each run{}, in the colour of its rank.</p>
<div class="charts">
{}</div>
)",
              drawn.size() == kMostCurves ? fmt::format(" of the best {}", kMostCurves) : "",
              charts);
}

// Each class's F1, as the mean over a group's runs.
std::map<std::string, double> class_means(const Comparison& comparison,
                                          const Comparison::Group& group) {
  std::map<std::string, std::pair<double, int>> sums;
  for (const size_t run : group.runs) {
    const nlohmann::ordered_json& report = comparison.runs()[run].report;
    if (!report.contains("validation")) continue;
    for (const nlohmann::ordered_json& each : weakest_classes(report["validation"])) {
      auto& [sum, count] = sums[each["label"]];
      sum += each["f1"].get<double>();
      ++count;
    }
  }
  std::map<std::string, double> means;
  for (const auto& [label, total] : sums) means[label] = total.first / total.second;
  return means;
}

Html classes_compared(const Comparison& comparison) {
  std::vector<std::map<std::string, double>> groups;
  Html heads;
  for (const Comparison::Group& group : comparison.groups()) {
    if (!group.is_ranked() || groups.size() == kColouredGroups) break;
    heads += html(R"(<th class="key c{}">{}</th>)", groups.size(), groups.size() + 1);
    groups.push_back(class_means(comparison, group));
  }
  if (groups.empty() || groups[0].empty()) return {};
  std::vector<std::pair<std::string, double>> weakest(groups[0].begin(), groups[0].end());
  std::ranges::stable_sort(weakest, {}, &std::pair<std::string, double>::second);
  weakest.resize(std::min(weakest.size(), kClassesCompared));
  Html rows;
  for (const auto& [label, mean] : weakest) {
    Html cells;
    for (const std::map<std::string, double>& group : groups) {
      cells += html("<td>{}</td>", group.contains(label) ? score_as_text(group.at(label)) : "–");
    }
    rows += html("<tr><td class=\"name\">{}</td>{}</tr>\n", label, cells);
  }
  return html(R"(<h2>Classes</h2>
<p class="caption">The mean F1 of {}, by rank.</p>
<div class="scrolls"><table class="narrow">
<tr><th>Class</th>{}</tr>
{}</table></div>
)",
              weakest.size() < groups[0].size()
                  ? fmt::format("the {} of {} classes on which the first is weakest",
                                weakest.size(), format_figure(groups[0].size()))
                  : "each class",
              heads, rows);
}

Html runs_table(const Comparison& comparison, const std::vector<std::string>& names) {
  Html rows;
  for (size_t i = 0; i < comparison.runs().size(); ++i) {
    const ComparedRun& run = comparison.runs()[i];
    const std::optional<double> score = comparison.score_of(i);
    rows +=
        html(R"(<tr><td class="name">{}</td><td class="name">{}</td><td class="name">{}</td></tr>
)",
             names[i], describe_run_settings(run.settings),
             score                  ? score_as_text(*score)
             : !run.failure.empty() ? "failed"
             : run.report.is_null() ? "unfinished"
                                    : "undefined");
  }
  return html(R"(<h2>Runs</h2>
<div class="scrolls"><table>
<tr><th>Run</th><th class="name">Settings</th><th class="name">{}</th></tr>
{}</table></div>
)",
              comparison.metric_title(), rows);
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  const std::vector<std::string> names = names_on_page(comparison.runs());
  Html body = html("<h2>Ranking</h2>\n{}", ranking_table(comparison, names));
  for (const std::string& note : comparison.notes()) body += html("<p>{}</p>\n", note);
  body += comparison_charts(comparison, names);
  body += classes_compared(comparison);
  body += runs_table(comparison, names);
  const size_t runs = comparison.runs().size();
  return html_page(fmt::format("{} run{} compared", runs, runs == 1 ? "" : "s"),
                   fmt::format("Ranked by the mean {} over seeds", comparison.metric_title()), body,
                   "Compared by berth " BERTH_VERSION
                   ". Each run's own report.html has its errors.");
}

}  // namespace berth

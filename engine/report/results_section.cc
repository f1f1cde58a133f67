#include "engine/report/results_section.h"

#include <fmt/format.h>

#include <span>

#include "engine/report/chart.h"
#include "engine/report/evaluation.h"
#include "engine/report/matrix_figure.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr size_t kClassesInView = 15;
constexpr size_t kErrorsInView = 10;

Html scores_list(const ordered_json& evaluation, const std::string& main) {
  Html scores;
  const auto add = [&](const std::string& key) {
    scores += html("<div><dt>{}</dt><dd>{}</dd></div>\n", score_title(key, evaluation),
                   score_as_text(evaluation[key]));
  };
  add(main);
  for (const auto& entry : evaluation.items()) {
    const std::string& key = entry.key();
    if (key != main && key != "loss" && is_score(key, entry.value())) add(key);
  }
  if (main != "loss") add("loss");
  return html("<dl class=\"totals scores\">\n{}</dl>\n", scores);
}

Html change_section(const ordered_json& before, const ordered_json& after) {
  Html rows;
  for (const auto& entry : after.items()) {
    const ordered_json was = before.value(entry.key(), ordered_json());
    const ordered_json& is = entry.value();
    if (!is_score(entry.key(), is) || (was.is_null() && is.is_null())) continue;
    const bool has_both = was.is_number() && is.is_number();
    rows += html("<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                 score_title(entry.key(), after), score_as_text(was), score_as_text(is),
                 has_both ? fmt::format("{:+.4f}", is.get<double>() - was.get<double>()) : "");
  }
  std::string over = format_figure(after.value("queries", after.at("rows"))) +
                     (after.contains("queries") ? " queries" : " rows");
  if (after.contains("documents")) over += ", " + format_figure(after["documents"]) + " documents";
  return html(R"(<table class="change">
<tr><th>Over {}</th><th>Before training</th><th>After</th><th>Change</th></tr>
{}</table>
)",
              over, rows);
}

Html classes_table(std::span<const ordered_json> classes) {
  constexpr std::pair<const char*, const char*> kColumns[] = {
      {"precision", "Precision"}, {"recall", "Recall"},   {"support", "Support"},
      {"predicted", "Predicted"}, {"roc_auc", "ROC AUC"}, {"best_threshold", "Best<br>threshold"}};
  Html heads, rows;
  for (const auto& [key, title] : kColumns) {
    if (classes[0].contains(key)) heads += html("<th>{}</th>", Html{title});
  }
  for (const ordered_json& each : classes) {
    Html cells;
    for (const auto& [key, title] : kColumns) {
      if (!each.contains(key)) continue;
      const ordered_json& value = each[key];
      cells += html("<td>{}</td>", value.is_number_integer() ? format_figure(value)
                                   : value.is_null()         ? "–"
                                                             : score_as_text(value));
    }
    rows += html(
        R"(<tr><td class="name">{}</td><td>{}</td><td><svg aria-hidden="true"><rect class="c0" width="{:.1f}%" height="100%"/></svg></td>{}</tr>
)",
        each["label"].get<std::string>(), score_as_text(each["f1"]), 100 * each["f1"].get<double>(),
        cells);
  }
  return html(R"(<div class="scrolls"><table class="classes">
<tr><th>Class</th><th>F1</th><td></td>{}</tr>
{}</table></div>
)",
              heads, rows);
}

Html classes_part(const ordered_json& evaluation) {
  const std::vector<ordered_json> classes = weakest_classes(evaluation);
  if (classes.empty()) return {};
  const size_t in_view = classes.size() > 2 * kClassesInView ? kClassesInView : classes.size();
  Html part = html("<h2>Where it errs</h2>\n<h3>Each class, the weakest first</h3>\n{}",
                   classes_table(std::span(classes).first(in_view)));
  if (in_view == classes.size()) return part;
  part += html("<details><summary>The other {} classes</summary>\n{}</details>\n",
               format_figure(classes.size() - in_view),
               classes_table(std::span(classes).subspan(in_view)));
  return part;
}

Html errors_part(const ordered_json& evaluation) {
  const ordered_json errors = evaluation.value("commonest_errors", ordered_json::array());
  if (errors.empty()) return {};
  const auto name = [](const ordered_json& label) {
    return label.is_null() ? Html{"<i>none</i>"} : html("{}", label.get<std::string>());
  };
  Html rows;
  for (size_t i = 0; i < std::min(errors.size(), kErrorsInView); ++i) {
    rows += html(R"(<tr><td class="name">{}</td><td class="name">{}</td><td>{}</td></tr>
)",
                 name(errors[i]["actual"]), name(errors[i]["predicted"]),
                 format_figure(errors[i]["count"]));
  }
  return html(R"(<h3>The commonest errors</h3>
<table class="narrow">
<tr><th>Actual</th><th class="name">Predicted</th><th>Times</th></tr>
{}</table>
)",
              rows);
}

}  // namespace

Html results_section(const ordered_json& report) {
  if (!report.contains("validation")) {
    return {
        "<p>The job had no validation rows, so nothing here says how good the model is. "
        "<code>berth evaluate</code> scores it on a file.</p>\n"};
  }
  const ordered_json& evaluation = report["validation"];
  Html section =
      report.contains("validation_before")
          ? change_section(report["validation_before"], evaluation)
          : scores_list(evaluation, main_metric(evaluation, report.at("job").value(
                                                                "metric_for_best_model", "")));
  Html verdict;
  for (const std::string& sentence : describe_results(evaluation))
    verdict += html("<p>{}</p>\n", sentence);
  section += html("<div class=\"verdict\">\n{}</div>\n", verdict);
  section += classes_part(evaluation);
  section += errors_part(evaluation);
  section += matrix_figure(evaluation);
  return section;
}

}  // namespace berth

#include "engine/report/run_charts.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>

#include "common/units.h"
#include "engine/report/evaluation.h"
#include "engine/report/files.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

template <typename Visit>
void for_each_log_line(const fs::path& log, const Visit& visit) {
  std::ifstream lines(log);
  for (std::string text; std::getline(lines, text);) {
    const ordered_json line = ordered_json::parse(text);
    visit(line.at("step").get<int64_t>(), line);
  }
}

double number_or_nan(const ordered_json& line, const std::string& key) {
  const auto found = line.find(key);
  return found != line.end() && found->is_number() ? found->get<double>()
                                                   : std::numeric_limits<double>::quiet_NaN();
}

Chart memory_chart(const Curve& peak, const Curve& planned) {
  const bool in_gib = !planned.points().empty() && planned.points().back().most >= kGiB;
  return {.title = in_gib ? "Memory of the first device, GiB" : "Memory of the first device, MiB",
          .lines = {{"peak so far", peak}, {"planned", planned, /*is_limit=*/true}},
          .unit = static_cast<double>(in_gib ? kGiB : kMiB)};
}

}  // namespace

Curve read_curve(const fs::path& log, const std::string& key, int64_t steps) {
  Curve curve(steps);
  for_each_log_line(log, [&](int64_t step, const ordered_json& line) {
    curve.add(step, number_or_nan(line, key));
  });
  return curve;
}

std::vector<Chart> read_run_charts(const fs::path& folder, int64_t steps) {
  Curve loss(steps), throughput(steps), peak(steps), planned(steps), rate(steps), norm(steps);
  int64_t previous_step = 0;
  for_each_log_line(folder / kMetricsLog, [&](int64_t step, const ordered_json& line) {
    const double seconds = number_or_nan(line, "seconds");
    loss.add(step, number_or_nan(line, "mean_loss"), /*weight=*/step - previous_step);
    throughput.add(step, number_or_nan(line, "tokens") / seconds, /*weight=*/seconds);
    peak.add(step, number_or_nan(line, "peak_bytes"));
    planned.add(step, number_or_nan(line, "planned_bytes"));
    rate.add(step, number_or_nan(line, "learning_rate"));
    norm.add(step, number_or_nan(line, "grad_norm"));
    previous_step = step;
  });

  Curve validation_loss(steps);
  std::vector<ChartLine> scores;
  for_each_log_line(folder / kEvaluationsLog, [&](int64_t step, const ordered_json& line) {
    validation_loss.add(step, number_or_nan(line, "loss"));
    for (const auto& entry : line.items()) {
      const std::string& name = entry.key();
      if (name == "loss" || !is_score(name, entry.value())) continue;
      auto score = std::ranges::find(scores, name, &ChartLine::name);
      if (score == scores.end()) score = scores.insert(score, {name, Curve(steps)});
      score->curve.add(step, number_or_nan(line, name));
    }
  });

  return {{.title = "Loss",
           .lines = {{"training", loss}, {"validation", validation_loss}},
           .from_zero = false},
          {.title = "Validation", .lines = scores, .from_zero = false},
          {.title = "Throughput", .lines = {{"tokens a second", throughput}}},
          memory_chart(peak, planned),
          {.title = "Learning rate", .lines = {{"scheduled", rate}}},
          {.title = "Gradient norm", .lines = {{"before clipping", norm}}}};
}

}  // namespace berth

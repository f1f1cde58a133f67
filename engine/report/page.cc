#include "engine/report/page.h"

#include <fmt/format.h>

#include <array>
#include <nlohmann/json.hpp>

#include "common/json_text.h"
#include "common/units.h"
#include "engine/plan/layout.h"
#include "engine/plan/parameter_counts.h"
#include "engine/report/model_card.h"
#include "engine/report/results_section.h"
#include "engine/report/run_charts.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr size_t kListItemsShown = 20;

std::string training_time(double seconds) {
  if (seconds < 100) return format_seconds(seconds);
  return seconds < 6000 ? fmt::format("{:.1f} min", seconds / 60)
                        : fmt::format("{:.1f} h", seconds / 3600);
}

std::string value_as_text(const ordered_json& value) {
  if (!value.is_array()) return as_text(value);
  std::string text;
  for (size_t i = 0; i < value.size(); ++i) {
    if (i == kListItemsShown) return fmt::format("{} and {} more", text, value.size() - i);
    text += (i == 0 ? "" : ", ") + as_text(value[i]);
  }
  return text;
}

// An entry of a <dl>.
Html term(std::string_view name, std::string_view value) {
  return html("<div><dt>{}</dt><dd>{}</dd></div>\n", name, value);
}

Html totals_section(const ordered_json& report, const v1::Plan& plan) {
  const int64_t steps = report.at("steps");
  const double seconds = report.at("seconds");
  Html totals =
      steps < plan.steps()
          ? term("stopped early", format_count(steps) + " of " + format_count(plan.steps()))
          : term("steps", format_count(steps));
  totals += term("training time", training_time(seconds));
  totals += term("tokens a second", format_figure(report.at("tokens").get<double>() / seconds));
  totals += term("mean training loss", format_figure(report.at("train_loss")));
  if (report.contains("best_step")) totals += term("best step", format_count(report["best_step"]));
  return html("<h2>Training</h2>\n<dl class=\"totals\">\n{}</dl>\n", totals);
}

Html charts_section(const fs::path& folder, int64_t steps) {
  Html charts;
  for (const Chart& chart : read_run_charts(folder, steps)) charts += draw_chart(chart, steps);
  return html("<div class=\"charts\">\n{}</div>\n", charts);
}

Html device_row(const v1::DevicePlan& device, int64_t peak_bytes) {
  const std::array parts = {device.weight_bytes(), device.gradient_bytes(),
                            device.optimizer_bytes(), device.activation_bytes(),
                            device.snapshot_bytes()};
  Html bar;
  Html cells;
  double left = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const double width = 100.0 * parts[i] / device.planned_bytes();
    bar += html(R"(<rect class="c{}" x="{:.2f}%" width="{:.2f}%" height="100%"/>)", i, left, width);
    cells += html("<td>{}</td>", format_bytes(parts[i]));
    left += width;
  }
  for (const int64_t bytes : {device.planned_bytes(), peak_bytes, device.limit_bytes(),
                              device.device().reserve_bytes()}) {
    cells += html("<td>{}</td>", format_bytes(bytes));
  }
  return html(
      R"(<tr><td>{} {}</td><td><svg aria-hidden="true">{}</svg></td>{}<td>{}</td><td>{}</td></tr>
)",
      device.name(), device.device().card(), bar, cells, format_count(device.micro_batch_tokens()),
      format_count(device.batch_share()));
}

Html devices_table(const ordered_json& report, const v1::Plan& plan) {
  Html rows;
  for (int rank = 0; rank < plan.devices_size(); ++rank) {
    rows += device_row(plan.devices(rank), report.at("peak_bytes").at(rank));
  }
  return html(R"(<div class="scrolls"><table>
<tr><th>Device</th><td></td><th class="key c0">Weights</th><th class="key c1">Gradients</th>
<th class="key c2">Optimizer</th><th class="key c3">Activations</th>
<th class="key c4">Snapshot</th><th>Planned</th><th>Peak</th>
<th>Limit</th><th>Reserve</th><th>Tokens in a<br>micro-batch</th><th>Rows of<br>a batch</th></tr>
{}</table></div>
)",
              rows);
}

Html plan_section(const ordered_json& report, const v1::Plan& plan) {
  const v1::DataSummary& data = plan.data();
  Html facts = term("Layout", describe_layout(layout_of(plan)));
  if (report.contains("host_peak_bytes")) {
    facts +=
        term("Host memory", format_bytes(report["host_peak_bytes"].at(0)) + " pinned by each rank");
  }
  facts += term("Model", fmt::format("{}, {}", describe_parameters(plan), plan.precision()));
  facts += term("Rows",
                fmt::format("{} for training, of {} to {} tokens; {} for validation",
                            format_count(data.train_rows()), data.train_lengths().shortest(),
                            data.train_lengths().longest(), format_count(data.validation_rows())));
  if (!data.labels().empty()) {
    facts += term("Labels", value_as_text(report.at("plan").at("data").at("labels")));
  }
  const double step = report.at("seconds").get<double>() / report.at("steps").get<double>();
  facts += term("A step",
                fmt::format("{} predicted, {} measured",
                            format_seconds(plan.predicted_step_seconds()), format_seconds(step)));
  for (const std::string& note : plan.notes()) facts += term("Note", note);
  return html("<h2>Plan</h2>\n<dl class=\"facts\">\n{}</dl>\n{}", facts,
              devices_table(report, plan));
}

Html terms_of(const ordered_json& object) {
  Html terms;
  for (const auto& entry : object.items()) {
    if (entry.value().is_object() || entry.value().empty()) continue;
    terms += term(entry.key(), value_as_text(entry.value()));
  }
  return html("<dl class=\"facts\">\n{}</dl>\n", terms);
}

Html job_section(const ordered_json& job) {
  return html("<h2>Job</h2>\n{}<details><summary>The inputs' SHA-256</summary>\n{}</details>\n",
              terms_of(job), terms_of(job.at("inputs")));
}

}  // namespace

std::string report_page(const ordered_json& report, const v1::Plan& plan, const fs::path& folder) {
  const ordered_json& job = report.at("job");
  Html sections = results_section(report);
  sections += totals_section(report, plan);
  sections += charts_section(folder, report.at("steps"));
  sections += plan_section(report, plan);
  sections += job_section(job);
  const int64_t scored = report.contains("validation") ? report["validation"].value("rows", 0L) : 0;
  return html_page(
      title_of_model(report),
      fmt::format(
          "{}, from {}{}{}", job.value("task", ""), job.value("model", "a local model"),
          job.contains("dataset_name") ? ", on " + job.value("dataset_name", "") : "",
          scored > 0 ? fmt::format("; scored on {} validation rows", format_count(scored)) : ""),
      sections,
      fmt::format("Trained by berth {}. The figures are in report.json and the logs beside it.",
                  as_text(report.at("berth_version"))));
}

}  // namespace berth

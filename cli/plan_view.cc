#include "cli/plan_view.h"

#include <fmt/format.h>

#include <vector>

#include "cli/terminal.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"

namespace berth {
namespace {

constexpr int kLabelsShown = 8;

std::string describe_data(const v1::DataSummary& data) {
  std::string text = format_count(data.train_rows(), "training row");
  const v1::LengthStats& lengths = data.train_lengths();
  text += fmt::format(" of {} to {} tokens", lengths.shortest(), lengths.longest());
  if (data.validation_rows() > 0) {
    text += ", " + format_count(data.validation_rows(), "validation row");
  }
  return text;
}

std::string describe_labels(const v1::DataSummary& data) {
  std::vector<std::string> shown;
  for (const std::string& label : data.labels()) {
    if (shown.size() < kLabelsShown) shown.push_back(printable(label));
  }
  const int hidden = data.labels_size() - kLabelsShown;
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

std::string describe_layout(const v1::Plan& plan) {
  if (!plan.fits()) return "does not fit";
  std::string text =
      plan.devices_size() == 1
          ? "one device"
          : fmt::format("{} devices, data-parallel {}", plan.devices_size(), plan.data_parallel());
  if (plan.tensor_parallel() > 1)
    text += fmt::format(", tensor-parallel {}", plan.tensor_parallel());
  if (plan.recompute()) text += ", recomputation";
  if (plan.shard_optimizer()) text += ", sharded optimizer";
  if (plan.steps() > 0) text += ", " + format_count(plan.steps(), "step");
  return text;
}

// Narrow enough for 80 columns.
std::string memory_table(const v1::Plan& plan) {
  std::vector<std::vector<std::string>> rows = {
      {"device", "limit", plan.fits() ? "planned" : "needed", "state", "activations"}};
  if (plan.fits()) rows.front().insert(rows.front().end(), {"micro-batch", "share"});
  for (const v1::DevicePlan& device : plan.devices()) {
    const int64_t state =
        device.weight_bytes() + device.gradient_bytes() + device.optimizer_bytes();
    std::vector<std::string>& row = rows.emplace_back(1, device.name());
    for (const int64_t bytes :
         {device.limit_bytes(), device.planned_bytes(), state, device.activation_bytes()}) {
      row.push_back(format_bytes(bytes));
    }
    if (plan.fits()) {
      row.push_back(format_count(device.micro_batch_tokens(), "token"));
      row.push_back(format_count(device.batch_share(), "row"));
    }
  }
  return format_table(rows, 1);
}

std::string describe_state(const v1::DevicePlan& device) {
  return fmt::format("weights {}, gradients {}, optimizer {}", format_bytes(device.weight_bytes()),
                     format_bytes(device.gradient_bytes()), format_bytes(device.optimizer_bytes()));
}

}  // namespace

std::string describe_plan(const v1::Plan& plan) {
  std::string text =
      fmt::format("Model:  {} parameters, {}\n", format_count(plan.parameters()), plan.precision());
  if (plan.data().train_rows() > 0) text += "Data:   " + describe_data(plan.data()) + "\n";
  if (!plan.data().labels().empty()) text += "Labels: " + describe_labels(plan.data()) + "\n";
  text += "Plan:   " + describe_layout(plan) + "\n";
  if (!plan.devices().empty()) {
    text += fmt::format("State:  {}\n\n{}\n", describe_state(plan.devices(0)), memory_table(plan));
  }
  if (!plan.smallest_device().empty()) {
    text += "\nThe smallest device that would do: " + plan.smallest_device();
  }
  for (const std::string& note : plan.notes()) text += "\nNote: " + printable(note);
  return text;
}

void throw_refusal(const v1::Plan& plan) {
  std::string message = plan.refusal();
  if (!plan.suggestions().empty()) message += "\nWhat would fit:";
  for (const std::string& suggestion : plan.suggestions()) message += "\n  - " + suggestion;
  throw Error(ErrorKind::kDoesNotFit, message);
}

}  // namespace berth

#include "cli/plan_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <vector>

#include "cli/caller.h"
#include "cli/data_view.h"
#include "cli/terminal.h"
#include "common/error.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/job/json.h"
#include "engine/plan/layout.h"
#include "engine/plan/parameter_counts.h"

namespace berth {
namespace {

constexpr int kFoldsShown = 8;
constexpr int kBarCells = 76;

std::string describe_choice(const v1::Plan& plan) {
  if (plan.devices().empty()) return "does not fit";
  const std::string layout = describe_layout(layout_of(plan));
  if (!plan.fits()) return "does not fit; the nearest is " + layout;
  return plan.steps() > 0 ? layout + ", " + format_count(plan.steps(), "step") : layout;
}

std::string describe_time(const v1::Plan& plan) {
  const double step = plan.predicted_step_seconds();
  std::string text = fmt::format("about {} a step", format_seconds(step));
  if (const double total = step * plan.steps(); total > 0) {
    text += fmt::format(" and {} in all", format_job_time(total));
  }
  const bool measured =
      std::all_of(plan.devices().begin(), plan.devices().end(),
                  [](const v1::DevicePlan& part) { return part.device().rates().measured(); });
  return text + (measured ? ", from measured rates" : ", from tabled rates");
}

struct MemoryPart {
  const char* glyph;
  const char* name;
  int64_t bytes;
};

std::vector<MemoryPart> parts_of(const v1::DevicePlan& device) {
  return {{"=", "reserve", device.device().reserve_bytes()},
          {"█", "weights", device.weight_bytes()},
          {"▓", "gradients", device.gradient_bytes()},
          {"▒", "optimizer", device.optimizer_bytes()},
          {"░", "activations", device.activation_bytes() - device.workspace_bytes()},
          {"+", "workspace", device.workspace_bytes()},
          {"#", "snapshot", device.snapshot_bytes()},
          {"·", "headroom", std::max<int64_t>(0, device.limit_bytes() - device.planned_bytes())}};
}

// The brackets are the device's memory, so what does not fit sticks out of them.
std::string memory_bar(const v1::DevicePlan& device) {
  const int64_t reserve = device.device().reserve_bytes();
  const double whole = reserve + std::max(device.limit_bytes(), device.planned_bytes());
  const auto cells = [&](int64_t bytes) { return std::lround(kBarCells * (bytes / whole)); };
  std::vector<const char*> bar;
  int64_t so_far = 0;
  for (const MemoryPart& part : parts_of(device))
    bar.resize(cells(so_far += part.bytes), part.glyph);
  const int64_t inside = cells(reserve + device.limit_bytes());
  bar.insert(
      bar.begin() + std::min<int64_t>(inside, kBarCells - (device.shortfall_bytes() > 0 ? 1 : 0)),
      "]");
  return fmt::format("  [{}\n", fmt::join(bar, ""));
}

std::string memory_legend(const v1::DevicePlan& device) {
  const std::vector<MemoryPart> parts = parts_of(device);
  const auto entry = [&](int index) {
    return fmt::format("{} {:<12}{:>10}", parts[index].glyph, parts[index].name,
                       format_bytes(parts[index].bytes));
  };
  return fmt::format("  {}   {}   {}\n  {}   {}   {}\n  {}{}\n", entry(1), entry(4), entry(0),
                     entry(2), entry(5), entry(7), entry(3),
                     device.snapshot_bytes() > 0 ? "   " + entry(6) : "");
}

std::string describe_paths_off(const v1::Device& device) {
  if (device.paths_off().empty()) return "";
  const std::string names = fmt::to_string(fmt::join(device.paths_off(), ", "));
  return fmt::format("  Paths off:   {}\n", printable(names));
}

std::string describe_host(const v1::DevicePlan& device) {
  if (device.host_bytes() == 0) return "";
  const int64_t lacking = device.host_shortfall_bytes();
  return fmt::format(
      "  Host:        {} pinned and {} in reserve for each card, of the machine's {}{}\n",
      format_bytes(device.host_bytes()), format_bytes(device.device().host_reserve_bytes()),
      format_bytes(device.device().host_limit_bytes()),
      lacking > 0 ? fmt::format(", {} short", format_bytes(lacking)) : "");
}

// Devices whose parts in the plan read the same.
struct Fold {
  const v1::DevicePlan* device;
  int count;
};

std::vector<Fold> fold_devices(const v1::Plan& plan) {
  const auto figures = [&](const v1::DevicePlan& part) {
    return std::tuple(part.device().card(), format_bytes(part.limit_bytes()), part.planned_bytes(),
                      part.micro_batch_tokens(), part.shortfall_bytes() > 0,
                      plan.fits() ? part.batch_share() : 0, describe_paths_off(part.device()),
                      describe_host(part));
  };
  std::vector<Fold> folds;
  std::map<decltype(figures(plan.devices(0))), size_t> places;
  for (const v1::DevicePlan& part : plan.devices()) {
    const auto [place, is_new] = places.try_emplace(figures(part), folds.size());
    if (is_new) folds.push_back({&part, 0});
    ++folds[place->second].count;
  }
  return folds;
}

std::string describe_fold(const Fold& fold, bool fits) {
  const v1::DevicePlan& device = *fold.device;
  const std::string& gpu = device.device().card();
  const std::string name =
      fold.count == 1 ? device.name()
                      : fmt::format("{} × {}", fold.count, gpu.empty() ? device.name() : gpu);
  std::string text =
      fmt::format("{}: {} {} of {}{}", printable(name), format_bytes(device.planned_bytes()),
                  fits ? "planned" : "needed", format_bytes(device.limit_bytes()),
                  fold.count == 1 ? "" : " each");
  if (device.shortfall_bytes() > 0) {
    text += fmt::format(", {} short", format_bytes(device.shortfall_bytes()));
  }
  text += "\n" + memory_bar(device) + memory_legend(device) + describe_host(device) +
          describe_paths_off(device.device());
  text += fmt::format("  Micro-batch: up to {} and {}\n",
                      format_count(device.micro_batch_tokens(), "token"),
                      format_count(device.micro_batch_rows(), "row"));
  if (!fits) return text;
  text += fmt::format("  Share:       {} of each batch", format_count(device.batch_share(), "row"));
  if (device.predicted_seconds() > 0) text += ", in " + format_seconds(device.predicted_seconds());
  return text + "\n";
}

std::string describe_devices(const v1::Plan& plan) {
  std::string text;
  int shown = 0;
  int hidden = 0;
  for (const Fold& fold : fold_devices(plan)) {
    if (shown++ < kFoldsShown) {
      text += "\n" + describe_fold(fold, plan.fits());
    } else {
      hidden += fold.count;
    }
  }
  if (hidden > 0) text += fmt::format("\n--json lists {} more.\n", format_count(hidden, "device"));
  return text;
}

std::string describe_runners_up(const v1::Plan& plan) {
  std::string text = "\nRunners-up:\n";
  for (const v1::Alternative& alternative : plan.alternatives()) {
    const Layout layout{.data_parallel = alternative.data_parallel(),
                        .tensor_parallel = alternative.tensor_parallel(),
                        .recompute = alternative.recompute(),
                        .shard_optimizer = alternative.shard_optimizer(),
                        .offload_optimizer = alternative.offload_optimizer()};
    text += fmt::format(
        "  {:>8}  {}: {}\n",
        alternative.fits() ? format_seconds(alternative.predicted_step_seconds()) : "no fit",
        describe_layout(layout), printable(alternative.reason()));
  }
  return text;
}

}  // namespace

std::string format_job_time(double seconds) {
  return seconds < 60 ? format_seconds(seconds) : format_duration(seconds);
}

std::string describe_plan(const v1::Plan& plan) {
  std::string text = fmt::format("Model:  {}, {}\n", describe_parameters(plan), plan.precision());
  text += describe_data(plan.data());
  text += "Plan:   " + describe_choice(plan) + "\n";
  if (plan.predicted_step_seconds() > 0) text += "Time:   " + describe_time(plan) + "\n";
  text += describe_devices(plan);
  if (!plan.alternatives().empty()) text += describe_runners_up(plan);
  if (!plan.smallest_device().empty()) {
    const bool is_card = !plan.smallest_device().starts_with("cpu");
    text += fmt::format("\nThe smallest device that would do: {}{}", is_card ? "a whole " : "",
                        plan.smallest_device());
  }
  for (const std::string& note : plan.notes()) text += "\n" + describe_note(note);
  return text;
}

void throw_refusal(const v1::Plan& plan) {
  std::string message = plan.refusal();
  if (!plan.suggestions().empty()) message += "\nWhat would fit:";
  for (const std::string& suggestion : plan.suggestions()) message += "\n  - " + suggestion;
  throw Error(ErrorKind::kDoesNotFit, message);
}

void show_and_throw_refusal(const v1::Plan& plan, bool as_json) {
  if (as_json) print_json(to_json(plan));
  tell_caller(plan, describe_plan(plan));
  print_message(describe_plan(plan));
  throw_refusal(plan);
}

}  // namespace berth

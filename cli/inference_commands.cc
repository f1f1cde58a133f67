// `berth predict` and `berth evaluate`: a model run forward over one file, on this machine.

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/inference_job.h"
#include "cli/interruption.h"
#include "cli/local_ranks.h"
#include "cli/plan_view.h"
#include "cli/terminal.h"
#include "common/text.h"
#include "engine/devices/devices.h"
#include "engine/plan/layout.h"
#include "engine/plan/planner.h"
#include "engine/train/run_log.h"

namespace berth {
namespace {

v1::Plan plan_or_refuse(const v1::PreparedJob& job, const Arguments& arguments) {
  const DeviceList devices = parse_devices(arguments.devices, DeviceUse::kRun);
  for (const std::string& note : devices.notes) print_message(note);
  v1::Plan plan = plan_job(job, devices.devices);
  if (!plan.fits()) show_and_throw_refusal(plan, arguments.json);
  for (const std::string& note : plan.notes()) print_message("Note: " + printable(note));
  print_message(fmt::format("Running {} in {} on {}.",
                            format_count(job.data().validation_rows(), "row"), plan.precision(),
                            describe_layout(layout_of(plan))));
  return plan;
}

void run_model(const Arguments& arguments, v1::Purpose purpose, const RankListener& listen) {
  const LocalJob local = locate_inference_job(arguments, purpose);
  const std::stop_token stop = stop_on_signals();  // Before there is a folder to clean up.
  const TempDir folder;
  v1::RankOrder order;
  v1::Assignment& work = *order.mutable_assignment();
  *work.mutable_job() = prepare_locally(local, folder.path(), purpose);
  *work.mutable_plan() = plan_or_refuse(work.job(), arguments);
  order.set_model_dir(local.files.model_dir);
  order.set_tokens_dir(folder.path());
  order.set_output_dir(folder.path());
  order.set_host("127.0.0.1");

  // Predictions on a terminal show the progress themselves.
  const bool draws = purpose == v1::PURPOSE_EVALUATE || ::isatty(STDOUT_FILENO) == 0;
  ProgressBar bar;
  const auto show = [&](const v1::RankMessage& message) {
    if (!message.progress().has_step()) {
      if (message.has_progress()) bar.clear();
      return listen(message);
    }
    const v1::StepProgress& batch = message.progress().step();
    if (!draws) return;
    bar.draw(static_cast<double>(batch.step()) / batch.total_steps(),
             {fmt::format("batch {}/{}", batch.step(), batch.total_steps())});
  };
  run_local_ranks(order, show, stop);
}

}  // namespace

void predict_command(const Arguments& arguments) {
  try {
    run_model(arguments, v1::PURPOSE_PREDICT, [](const v1::RankMessage& message) {
      const std::string_view lines = message.predictions();
      if (!lines.empty()) print_result(lines.substr(0, lines.size() - 1));
    });
  } catch (const OutputClosed&) {
    return;  // The reader has all that it wants.
  }
}

void evaluate_command(const Arguments& arguments) {
  run_model(arguments, v1::PURPOSE_EVALUATE, [](const v1::RankMessage& message) {
    if (!message.progress().has_evaluation()) return;
    nlohmann::ordered_json metrics = evaluation_to_json(message.progress().evaluation());
    metrics.erase("step");
    print_json(metrics);
  });
}

}  // namespace berth

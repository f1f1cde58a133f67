// `berth predict`, `evaluate` and `mine`: a model run forward over one file, on this machine.

#include <fmt/format.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/data_view.h"
#include "cli/inference_job.h"
#include "cli/plan_view.h"
#include "cli/terminal.h"
#include "common/text.h"
#include "engine/devices/devices.h"
#include "engine/devices/measure_links.h"
#include "engine/plan/layout.h"
#include "engine/plan/planner.h"
#include "engine/train/run_log.h"
#include "launch/interruption.h"
#include "launch/local_launch.h"

namespace berth {
namespace {

v1::Plan plan_or_refuse(const v1::PreparedJob& job, const Arguments& arguments) {
  DeviceList devices = parse_devices(arguments.devices, DeviceUse::kRun);
  find_links(devices.devices);
  for (const DeviceNote& note : devices.notes) print_message(note.text);
  v1::Plan plan = plan_job(job, devices.devices);
  if (!plan.fits()) show_and_throw_refusal(with_sample(plan, job), arguments.json);
  std::string text = describe_data(job.data());
  for (const std::string& note : plan.notes()) text += describe_note(note) + "\n";
  print_message(fmt::format("{}Running {} in {} on {}.", text,
                            format_count(job.data().validation_rows(), "row"), plan.precision(),
                            describe_layout(layout_of(plan))));
  return plan;
}

void print_evaluation(const v1::Evaluation& evaluation) {
  nlohmann::ordered_json metrics = evaluation_to_json(evaluation);
  metrics.erase("step");
  print_json(metrics);
}

v1::Mining with_defaults(v1::Mining mining) {
  if (mining.num_negatives() == 0) mining.set_num_negatives(3);
  if (mining.range_max() == 0) {
    mining.set_range_max(
        std::min(kMostRanks, mining.range_min() + std::max(100, mining.num_negatives())));
  }
  if (mining.range_min() + mining.num_negatives() > mining.range_max()) {
    bad_input("the ranks from --range-min {} up to --range-max {} are too few for {} negatives",
              mining.range_min(), mining.range_max(), mining.num_negatives());
  }
  if (!std::isfinite(mining.absolute_margin() + mining.relative_margin())) {
    bad_input("a margin must be a finite number");
  }
  if (mining.relative_margin() >= 1) {
    bad_input("--relative-margin is a share, and so below 1: for 5%, write 0.05");
  }
  return mining;
}

void run_model(const Arguments& arguments, v1::Purpose purpose) {
  const v1::Mining mining = with_defaults(arguments.mining);
  const LocalJob local = locate_inference_job(arguments, purpose);
  stop_on_signals();  // Before there is a folder to clean up.
  const TempDir folder;
  v1::PreparedJob job = prepare_locally(local, folder.path(), purpose);
  *job.mutable_mining() = mining;
  const v1::Plan plan = plan_or_refuse(job, arguments);

  // Predictions on a terminal show the progress themselves.
  const bool draws = purpose != v1::PURPOSE_PREDICT || ::isatty(STDOUT_FILENO) == 0;
  ProgressBar bar;
  const auto show = [&](const v1::Progress& progress) {
    if (!progress.has_step()) bar.clear();
    if (progress.has_evaluation()) print_evaluation(progress.evaluation());
    if (progress.has_note()) print_message(progress.note());
    if (!progress.has_step() || !draws) return;
    const v1::StepProgress& batch = progress.step();
    bar.draw(static_cast<double>(batch.step()) / batch.total_steps(),
             {fmt::format("batch {}/{}", batch.step(), batch.total_steps())});
  };
  const auto print_lines = [&](std::string_view lines) {
    if (purpose == v1::PURPOSE_MINE) bar.clear();
    if (!lines.empty()) print_result(lines.substr(0, lines.size() - 1));
  };
  infer_locally(
      job, plan, local.files.model_dir, folder.path(),
      {.on_progress = show,
       .on_predictions = print_lines,
       .on_output = [](const auto& /*rank*/, auto line) { print_message(printable(line)); }});
}

void run_model_for_lines(const Arguments& arguments, v1::Purpose purpose) {
  try {
    run_model(arguments, purpose);
  } catch (const OutputClosed&) {
    return;  // The reader has all that it wants.
  }
}

}  // namespace

void predict_command(const Arguments& arguments) {
  run_model_for_lines(arguments, v1::PURPOSE_PREDICT);
}

void mine_command(const Arguments& arguments) { run_model_for_lines(arguments, v1::PURPOSE_MINE); }

void evaluate_command(const Arguments& arguments) { run_model(arguments, v1::PURPOSE_EVALUATE); }

}  // namespace berth

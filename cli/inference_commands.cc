// `berth predict`, `evaluate` and `mine`: a model run forward over some rows, on this machine or
// as a job on a server.

#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/caller.h"
#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/data_view.h"
#include "cli/evaluation_view.h"
#include "cli/inference_job.h"
#include "cli/job_view.h"
#include "cli/plan_view.h"
#include "cli/prediction_output.h"
#include "cli/progress_view.h"
#include "cli/server_files.h"
#include "cli/server_jobs.h"
#include "common/failure.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/devices/devices.h"
#include "engine/devices/measure_links.h"
#include "engine/plan/layout.h"
#include "engine/plan/planner.h"
#include "engine/report/files.h"
#include "engine/tasks/search/mining.h"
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
  tell_caller(plan, "");
  std::string text = describe_data(job.data());
  for (const std::string& note : plan.notes()) text += describe_note(note) + "\n";
  print_message(fmt::format("{}Running {} in {} on {}.", text,
                            format_count(job.data().validation_rows(), "row"), plan.precision(),
                            describe_layout(layout_of(plan))));
  return plan;
}

// One of the three commands, whose files have been found.
class Inference {
 public:
  Inference(const Arguments& arguments, v1::Purpose purpose, LocalJob job)
      : arguments_(arguments),
        purpose_(purpose),
        local_(std::move(job)),
        output_(arguments.output, local_) {}

  void run_here() {
    const v1::PreparedJob job = prepare_locally(local_, folder_.path(), purpose_);
    const v1::Plan plan = plan_or_refuse(job, arguments_);
    const auto write_lines = [&](std::string_view lines) {
      if (output_.is_terminal()) bar_.clear();
      output_.write(lines);
    };
    infer_locally(
        job, plan, local_.files.model_dir, folder_.path(),
        {.on_progress = std::bind_front(&Inference::show, this),
         .on_predictions = write_lines,
         .on_output = [](const auto& /*rank*/, auto line) { print_message(printable(line)); }});
    finish();
  }

  void run_on_server() {
    const Client client = connect_to_server(arguments_).until(stop_on_signals());
    const std::string id = submit(client);
    try {
      follow(client, id);
      fetch(client, client.get(id));
    } catch (const Stopped&) {
      bar_.clear();
      print_message(fmt::format("Job {0} carries on. `berth fetch {0} DIR` gets its output.", id));
      throw;
    }
    finish();
  }

 private:
  void show(const v1::Progress& progress) {
    if (!progress.has_step()) bar_.clear();
    if (progress.has_note()) print_message(progress.note());
    // Predictions on a terminal show the progress themselves.
    const bool shows_rows =
        purpose_ == v1::PURPOSE_PREDICT && arguments_.server.empty() && output_.is_terminal();
    if (progress.has_step() && !shows_rows) draw_batches(bar_, progress.step());
  }

  std::string submit(const Client& client) const {
    v1::SubmitJobRequest request;
    *request.mutable_spec() = local_.spec;
    *request.mutable_inputs() = upload_inputs(client, local_).inputs;
    *request.mutable_mining() = local_.mining;
    request.set_purpose(purpose_);
    request.set_idempotency_key(random_hex(32));
    const v1::SubmitJobResponse answer = client.submit(request);
    if (answer.has_refusal()) show_and_throw_refusal(answer.refusal(), arguments_.json);
    print_message(fmt::format("{}\nRunning as job {}.", answer.summary(), answer.job().id()));
    return answer.job().id();
  }

  void follow(const Client& client, const std::string& id) {
    client.watch(id, [&](const v1::JobEvent& event) {
      if (event.has_progress()) return show(event.progress());
      bar_.clear();
      const v1::StateChange& change = event.state_change();
      if (!change.wait_reason().empty()) print_message("Waiting: " + change.wait_reason());
      if (change.state() == v1::JOB_STATE_QUEUED && change.has_failure()) {
        print_message(fmt::format("The job starts again, since {}.", change.failure().message()));
      }
    });
  }

  void fetch(const Client& client, const v1::Job& job) {
    tell_caller(job);
    require_success(job);
    const char* name =
        purpose_ == v1::PURPOSE_EVALUATE ? kEvaluationFile : predictions_file_name(local_.spec);
    const v1::Artifact* file = find_output(job, name);
    if (file == nullptr) fail(ErrorKind::kSystem, "job {} has left no {}", job.id(), name);
    {
      TransferView view("Downloading");
      download_file(client, *file, folder_.path() / name, view);
    }
    if (purpose_ == v1::PURPOSE_EVALUATE) return;
    std::ifstream lines(folder_.path() / name);
    if (local_.spec.has_output_format()) lines.ignore(std::ssize(kByteOrderMark));
    for (std::string line; std::getline(lines, line);) output_.write(line + "\n");
  }

  void finish() {
    bar_.clear();
    if (purpose_ != v1::PURPOSE_EVALUATE) return output_.finish();
    const auto scores = nlohmann::ordered_json::parse(read_file(folder_.path() / kEvaluationFile));
    tell_caller_description(describe_scores(scores));
    if (arguments_.json || !output_.is_terminal()) return print_json(scores);
    print_prose(describe_scores(scores) + "\n--json prints every figure in full.");
  }

  const Arguments& arguments_;
  const v1::Purpose purpose_;
  const LocalJob local_;
  const TempDir folder_;
  PredictionOutput output_;
  ProgressBar bar_;
};

void run_model(const Arguments& arguments, v1::Purpose purpose) {
  resolve_mining(arguments.mining);  // Before any download.
  const Venue venue = arguments.server.empty() ? Venue::kHere : Venue::kServer;
  LocalJob job = locate_inference_job(arguments, purpose, venue);
  stop_on_signals();  // Before there is a folder to clean up.
  Inference inference(arguments, purpose, std::move(job));
  venue == Venue::kHere ? inference.run_here() : inference.run_on_server();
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

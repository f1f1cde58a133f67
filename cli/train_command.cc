// `berth train`, through a coordinator and a worker of its own.

#include "cli/commands.h"
#include "cli/interruption.h"
#include "cli/local_cluster.h"
#include "cli/mpi_launch.h"
#include "cli/progress_view.h"
#include "cli/train_run.h"
#include "engine/hf/folder.h"
#include "proto/failure.h"

namespace berth {
namespace {

v1::Job submit_locally(LocalCluster& cluster, const TrainRun& run) {
  const Client client = cluster.client().until(stop_on_signals());
  // The small files are needed again after training, when the user may have moved them.
  for (const v1::Artifact& file : run.inputs().inputs.model_files()) {
    if (!holds_tensors(file.name())) client.upload(file, run.job().files.model_dir / file.name());
  }
  for (const auto& [artifact, file] : run.inputs().files) {
    cluster.artifacts().borrow(artifact.sha256(), file);
  }
  const v1::SubmitJobResponse answer = client.submit(make_submission(run.job(), run.inputs()));
  if (answer.has_refusal()) run.refuse(answer.refusal());
  return answer.job();
}

v1::Job follow_to_its_end(const LocalCluster& cluster, const std::string& job_id,
                          const std::stop_token& stop, bool keeps_checkpoints) {
  ProgressView view;
  const std::stop_callback announce(stop, [&] {
    if (!keeps_checkpoints) return;
    view.say(stop_on_signals().stop_requested()
                 ? "Stopping with a checkpoint after this step. Ctrl-C again leaves at once."
                 : "The time limit has passed: stopping with a checkpoint after the next step.");
  });
  const Client client =
      cluster.client().until(keeps_checkpoints ? stop_on_second_signal() : stop_on_signals());
  client.watch(job_id, [&](const v1::JobEvent& event) { view.show(event); });
  return client.get(job_id);
}

// Throws Stopped, with the ranks gone, if the job is left unfinished on request.
void train_through_cluster(TrainRun& run, const Arguments& arguments) {
  const DeviceList devices = parse_devices(arguments.devices, DeviceUse::kRun, run.machine());
  for (const std::string& note : devices.notes) print_message(note);
  LocalCluster cluster(devices.devices, run.previous_plan(), stop_on_signals());
  const v1::Job job = submit_locally(cluster, run);
  run.accept(job.plan());

  const std::stop_token stop = stop_on_signals_or_time(arguments);
  cluster.start(job.id(), run.checkpoint_dir(), stop);
  const v1::Job ended = follow_to_its_end(cluster, job.id(), stop, !run.checkpoint_dir().empty());
  if (ended.state() == v1::JOB_STATE_CANCELLED) throw Stopped();
  if (!ended.plan().fits()) run.refuse(ended.plan());
  require_success(ended);
  fs::create_directories(run.result_dir());  // The user may have removed the folder meanwhile.
  for (const v1::Artifact& file : ended.outputs()) {
    cluster.artifacts().export_to(file.sha256(), make_place_for(run.result_dir(), file.name()));
  }
}

}  // namespace

void train_command(const Arguments& arguments) {
  if (const auto launch = find_mpi_launch()) return train_under_mpi(arguments, *launch);
  TrainRun run(arguments);
  if (!run.is_finished()) {
    try {
      train_through_cluster(run, arguments);
    } catch (const Stopped&) {
      run.report_stop();
    }
    run.publish();
  }
  run.report_result();
}

}  // namespace berth

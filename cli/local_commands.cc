// The commands that need no server.

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "cli/commands.h"
#include "cli/interruption.h"
#include "cli/job_inputs.h"
#include "cli/local_cluster.h"
#include "cli/output_dir.h"
#include "cli/plan_view.h"
#include "cli/progress_view.h"
#include "engine/model/folder.h"
#include "engine/plan/devices.h"
#include "engine/plan/planner.h"
#include "proto/json.h"

namespace berth {
namespace {

fs::path output_path(const v1::JobSpec& spec, const fs::path& job_file) {
  return spec.output_dir().empty() ? job_file.parent_path() / "out" : fs::path(spec.output_dir());
}

void require_same_job(const OutputDir& output, const nlohmann::ordered_json& report,
                      const LocalJob& job, const HashedInputs& hashed) {
  nlohmann::ordered_json wanted = to_json(prepare_locally(job).job());
  for (const auto& [artifact, file] : hashed.files) {
    wanted["inputs"][artifact.name()] = artifact.sha256();
  }
  const std::vector<std::string> differences = job_differences(report["job"], wanted);
  if (!differences.empty()) {
    bad_input("{} holds a different job: {}. Choose another output_dir, or pass --overwrite",
              output.path().string(), fmt::join(differences, "; "));
  }
  if (!output.is_complete()) {
    bad_input("{} holds this job's report but not its model; pass --overwrite to train it again",
              output.path().string());
  }
}

// A temporary folder on a tmpfs is memory that no arena can have. The token files and the new model
// that go there are seldom more than twice the inputs: ids take four bytes, and weights are
// widened.
Machine machine_for(const HashedInputs& hashed) {
  Machine machine;
  struct statfs file_system {};
  if (::statfs(fs::temp_directory_path().c_str(), &file_system) == 0 &&
      file_system.f_type == TMPFS_MAGIC) {
    for (const auto& [artifact, file] : hashed.files)
      machine.host.memory_bytes -= 2 * artifact.size_bytes();
  }
  return machine;
}

void train_into(const OutputDir& output, const LocalJob& job, const HashedInputs& hashed,
                const DeviceList& devices, bool json) {
  const std::stop_token stop = stop_on_signals();
  LocalCluster cluster(devices.devices, stop);
  // The small files are needed again after training, when the user may have moved them.
  for (const v1::Artifact& file : hashed.inputs.model_files()) {
    if (file.name() != kWeightsFile)
      cluster.client().upload(file, job.files.model_dir / file.name());
  }
  for (const auto& [artifact, file] : hashed.files) {
    cluster.artifacts().borrow(artifact.sha256(), file);
  }
  const v1::SubmitJobResponse answer = cluster.client().submit(make_submission(job, hashed));
  if (answer.has_refusal()) {
    if (json) print_json(to_json(answer.refusal()));
    print_message(describe_plan(answer.refusal()));
    throw_refusal(answer.refusal());
  }
  output.require_room(answer.job().plan().parameters() * int64_t{sizeof(float)});

  ProgressView view;
  cluster.client().watch(answer.job().id(), [&](const v1::JobEvent& event) { view.show(event); });
  const v1::Job ended = cluster.client().get(answer.job().id());
  require_success(ended);
  output.write(ended.outputs(), [&](const v1::Artifact& file, const fs::path& to) {
    cluster.artifacts().export_to(file.sha256(), to);
  });
}

v1::Plan plan_here(const Arguments& arguments) {
  const v1::JobSpec spec = read_job(arguments.job_file, arguments.job_flags);
  const DeviceList devices = parse_devices(arguments.devices, DeviceUse::kPlan);
  v1::Plan plan = plan_job(prepare_locally(locate_inputs(spec, Purpose::kPlan)), devices.devices);
  for (const std::string& note : devices.notes) plan.add_notes(note);
  return plan;
}

}  // namespace

void train_command(const Arguments& arguments) {
  const v1::JobSpec spec = read_job(arguments.job_file, arguments.job_flags);
  const OutputDir output(output_path(spec, arguments.job_file), arguments.overwrite);
  const LocalJob job = locate_inputs(spec, Purpose::kTrain);
  const HashedInputs hashed = hash_inputs(job);
  const DeviceList devices = parse_devices(arguments.devices, DeviceUse::kRun, machine_for(hashed));

  if (const auto report = output.report(); report && !arguments.overwrite) {
    require_same_job(output, *report, job, hashed);
    print_message("This job has already finished; pass --overwrite to train it again.");
  } else {
    output.protect(arguments.job_file);
    for (const auto& [artifact, file] : hashed.files) output.protect(file);
    for (const std::string& note : devices.notes) print_message(note);
    train_into(output, job, hashed, devices, arguments.json);
  }
  if (arguments.json) {
    print_json(nlohmann::ordered_json::parse(read_file(output.path() / kReportName)));
  } else {
    print_result("The model is in " + output.path().string());
  }
}

void plan_command(const Arguments& arguments) {
  const v1::Plan plan = arguments.server.empty() ? plan_here(arguments) : plan_on_server(arguments);
  if (arguments.json) {
    print_json(to_json(plan));
  } else {
    print_result(describe_plan(plan));
  }
  if (!plan.fits()) throw_refusal(plan);
}

void pull_command(const Arguments& arguments) {
  const LocalModel model =
      locate_model_visibly(arguments.model, arguments.model_revision, ModelParts::kWeights);
  print_result(model.dir.string());
}

}  // namespace berth

// Downloading a job's result, or the checkpoint of a job that has none.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/server_files.h"
#include "cli/server_jobs.h"
#include "cli/terminal.h"
#include "engine/hf/folder.h"
#include "launch/interruption.h"
#include "launch/output_dir.h"

namespace berth {
namespace {

void fetch_result(const Client& client, const v1::Job& job, const Arguments& arguments) {
  const OutputDir output(arguments.folder, arguments.overwrite);
  if (!output.report() || arguments.overwrite) {
    download_into(output, client, job.outputs());
  } else if (!holds_all(output.path(), job.outputs())) {
    bad_input("{} holds another result; choose another folder, or pass --overwrite",
              output.path().string());
  }
  print_result("The model is in " + output.path().string());
}

// It goes into a subfolder, and only of a folder with no model. So a script that takes exit code 0
// to mean a finished model in `folder` finds none there, and a retry's result can follow.
void fetch_checkpoint(const Client& client, const v1::Job& job, const fs::path& folder) {
  const OutputDir parent(folder, /*overwrite=*/false);
  if (fs::exists(parent.path() / kConfigFile) || parent.report()) {
    bad_input("{} holds a result, and job {} has only a checkpoint; choose another folder",
              parent.path().string(), job.id());
  }
  const fs::path path = parent.path() / fmt::format("checkpoint-{}", job.checkpoint_step());
  if (!fs::exists(fs::symlink_status(path))) {
    download_into(OutputDir(path, /*overwrite=*/false), client, job.checkpoint_model());
  } else if (!holds_all(path, job.checkpoint_model())) {
    bad_input(
        "{} is not this job's checkpoint, and berth will not replace it; choose another folder",
        path.string());
  }
  print_message(fmt::format(
      "Job {} {}, so this is its checkpoint of step {}, and not the finished model.", job.id(),
      job.state() == v1::JOB_STATE_FAILED ? "has failed" : "was cancelled", job.checkpoint_step()));
  if (fs::exists(path / kAdapterFile)) {
    print_message(
        fmt::format("It is a PEFT adapter, with its base in the subfolder {}.", kBaseFolder));
  }
  print_result("The checkpoint is in " + path.string());
}

// The one file of a job that evaluates, predicts or mines.
void fetch_output(const Client& client, const v1::Job& job, const Arguments& arguments) {
  if (job.outputs().empty()) {
    bad_input("the predictions of job {} have its rows, and so are not shared", job.id());
  }
  const v1::Artifact& file = job.outputs(0);
  require_plain_name(file.name());
  const fs::path path = fs::absolute(arguments.folder) / file.name();
  if (!holds_all(arguments.folder, job.outputs())) {
    if (fs::exists(fs::symlink_status(path)) && !arguments.overwrite) {
      bad_input("{} is there already; choose another folder, or pass --overwrite", path.string());
    }
    fs::create_directories(path.parent_path());
    const TempDir staging(path.parent_path(), ".berth-");
    TransferView view("Downloading");
    download_file(client, file, staging.path() / file.name(), view);
    rename_durably(staging.path() / file.name(), path);
  }
  print_result("The output is in " + path.string());
}

}  // namespace

void fetch_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments).until(stop_on_signals());
  const v1::Job job = client.get(arguments.job_id);
  if (!job.checkpoint_model().empty()) return fetch_checkpoint(client, job, arguments.folder);
  require_success(job);
  if (job.purpose() != v1::PURPOSE_TRAIN) return fetch_output(client, job, arguments);
  fetch_result(client, job, arguments);
}

}  // namespace berth

// `berth train --server`: submit, watch and fetch in one.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/job_inputs.h"
#include "cli/job_view.h"
#include "cli/server_files.h"
#include "cli/server_jobs.h"
#include "engine/hf/folder.h"
#include "launch/interruption.h"
#include "launch/train_run.h"

namespace berth {
namespace {

// Throws kBadInput unless `folder` holds the result of the job, or of a retry of it. Only the
// server can say which job a request is, so one that turns out to be new is taken back.
void require_own_result(const Client& client, const v1::SubmitJobResponse& answer,
                        const fs::path& folder) {
  if (answer.repeated()) {
    std::set<std::string> tries{answer.job().id()};
    std::vector<v1::Job> jobs = client.list_jobs({});
    std::ranges::reverse(jobs);
    for (const v1::Job& job : jobs) {
      if (tries.contains(job.retry_of())) tries.insert(job.id());
      if (tries.contains(job.id()) && !job.outputs().empty() && holds_all(folder, job.outputs())) {
        tell_caller(job);
        return print_message(fmt::format("This job has already finished, as job {}.", job.id()));
      }
    }
  } else {
    client.delete_job(client.cancel(answer.job().id()).id());
  }
  bad_input(
      "{} holds the result of another job, or of one that the server has forgotten. Choose another "
      "output_dir, or pass --overwrite",
      folder.string());
}

}  // namespace

fs::path train_on_server(const Arguments& arguments) {
  const JobDraft draft(arguments.job_file, arguments.job_flags);
  const OutputDir output(output_path(draft.written(), arguments.job_file), arguments.overwrite);
  const Client connected = connect_to_server(arguments);
  const LocalJob job = locate_inputs(draft.resolve(), InputUse::kTrain, Venue::kServer, arguments);
  output.protect(arguments.job_file);
  if (!job.files.model_dir.empty()) output.protect(job.files.model_dir / kConfigFile);
  if (output.report() && !arguments.overwrite) {
    require_own_result(connected, submit_once(connected, job, arguments.json), output.path());
    return output.path();
  }

  const v1::SubmitJobResponse answer = submit_or_rejoin(connected, job, arguments.json);
  const std::string id = answer.job().id();
  const Client client = connected.until(stop_on_signals());
  print_message(fmt::format("{}\nRunning as job {}.", answer.summary(), id));
  try {
    download_into(output, client, follow_to_success(client, id, /*as_json=*/false).outputs());
  } catch (const Stopped&) {
    throw StoppedForNow(
        fmt::format("job {} goes on; run the same command again to follow it and fetch it", id));
  }
  return output.path();
}

}  // namespace berth

// `berth train --server`: submit, watch and fetch in one.

#include <fmt/format.h>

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

fs::path train_on_server(const Arguments& arguments) {
  const JobDraft draft(arguments.job_file, arguments.job_flags);
  const OutputDir output(output_path(draft.written(), arguments.job_file), arguments.overwrite);
  const Client connected = connect_to_server(arguments);
  const LocalJob job = locate_inputs(draft.resolve(), InputUse::kTrain, Venue::kServer, arguments);
  output.protect(arguments.job_file);
  if (!job.files.model_dir.empty()) output.protect(job.files.model_dir / kConfigFile);
  const v1::SubmitJobResponse answer = submit_or_rejoin(connected, job, arguments.json);
  const std::string id = answer.job().id();

  if (output.report() && !arguments.overwrite) {
    if (answer.job().outputs().empty() || !holds_all(output.path(), answer.job().outputs())) {
      if (!answer.repeated()) connected.delete_job(connected.cancel(id).id());
      bad_input(
          "{} holds the result of another job. Choose another output_dir, or pass --overwrite",
          output.path().string());
    }
    tell_caller(answer.job());
    print_message(fmt::format("This job has already finished, as job {}.", id));
    return output.path();
  }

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

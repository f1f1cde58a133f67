// The commands that speak to a server.

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/job_inputs.h"
#include "cli/job_view.h"
#include "cli/plan_view.h"
#include "cli/progress_view.h"
#include "client/client.h"
#include "common/error.h"
#include "common/failure.h"
#include "common/sha256.h"
#include "common/text.h"
#include "engine/job/json.h"
#include "launch/interruption.h"
#include "launch/output_dir.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kPauseWhileDraining{250};

HashedInputs upload_inputs(const Client& client, const LocalJob& job) {
  HashedInputs hashed = hash_inputs(job);
  TransferView view("Uploading");
  for (const auto& entry : hashed.files) {
    client.upload(entry.first, entry.second, [&](int64_t sent) {
      view.show(entry.second.filename(), sent, entry.first.size_bytes());
    });
  }
  return hashed;
}

bool holds_result_of(const OutputDir& output, const v1::Job& job) {
  return std::all_of(job.outputs().begin(), job.outputs().end(), [&](const v1::Artifact& file) {
    require_artifact_name(file.name());
    const fs::path path = output.path() / file.name();
    return fs::is_regular_file(path) && sha256_of_file(path) == file.sha256();
  });
}

// A server that has started again lists a worker only once that is back, though its jobs run on.
bool runs_on_an_unlisted_worker(const Client& client, const std::string& job_id,
                                const WorkerList& listed) {
  int64_t listed_ranks = 0;
  for (const v1::WorkerStatus& status : listed) {
    listed_ranks += std::ranges::count(status.job_ids(), job_id);
  }
  try {
    const v1::Job job = client.get(job_id);
    return job.state() == v1::JOB_STATE_RUNNING && listed_ranks < job.workers_size();
  } catch (const NotFound&) {
    return false;
  }
}

// `drained` is how the workers were when the draining began.
bool any_still_busy(const Client& client, const WorkerList& drained) {
  const v1::ListWorkersResponse current = client.list_workers();
  return std::ranges::any_of(drained, [&](const v1::WorkerStatus& before) {
    const std::string& id = before.worker().id();
    for (const v1::WorkerStatus& now : current.workers()) {
      if (now.worker().id() != id) continue;
      if (!now.draining()) fail(ErrorKind::kWrongState, "worker {} is no longer being drained", id);
      return !std::ranges::all_of(now.job_ids(), &std::string::empty);
    }
    return std::ranges::any_of(before.job_ids(), [&](const std::string& job_id) {
      return !job_id.empty() && runs_on_an_unlisted_worker(client, job_id, current.workers());
    });
  });
}

}  // namespace

v1::Plan plan_on_server(const Arguments& arguments) {
  const Client client = connect_to_server(arguments);
  const LocalJob job =
      locate_inputs(read_job(arguments.job_file, arguments.job_flags), InputUse::kPlan);
  v1::PlanJobRequest request;
  *request.mutable_spec() = job.spec;
  *request.mutable_inputs() = upload_inputs(client, job).inputs;
  return client.plan(request);
}

void submit_command(const Arguments& arguments) {
  if (std::ranges::count(arguments.job_flags, "output_dir", &JobFlags::value_type::first) > 0) {
    bad_input(
        "--output_dir has no effect on `berth submit`; `berth fetch ID DIR` writes the model");
  }
  const Client client = connect_to_server(arguments);
  const LocalJob job =
      locate_inputs(read_job(arguments.job_file, arguments.job_flags), InputUse::kTrain);
  v1::SubmitJobRequest request;
  *request.mutable_spec() = job.spec;
  *request.mutable_inputs() = upload_inputs(client, job).inputs;
  request.set_idempotency_key(
      arguments.idempotency_key.empty() ? random_hex(32) : printable(arguments.idempotency_key));
  const v1::SubmitJobResponse answer = client.submit(request);
  if (answer.has_refusal()) show_and_throw_refusal(answer.refusal(), arguments.json);
  if (!answer.summary().empty()) print_message(answer.summary());
  if (arguments.json) return print_json(job_json(answer.job()));
  print_result(answer.job().id());
  if (!answer.job().wait_reason().empty()) print_message("Waiting: " + answer.job().wait_reason());
}

void watch_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments).until(stop_on_signals());
  ProgressView view;
  client.watch(arguments.job_id, [&](const v1::JobEvent& event) {
    if (!arguments.json) return view.show(event);
    print_json(event_json(event), /*indent=*/-1);
  });
  require_success(client.get(arguments.job_id));
  print_message(fmt::format("Job {0} has succeeded; `berth fetch {0} DIR` gets the model.",
                            arguments.job_id));
}

void status_command(const Arguments& arguments) {
  const v1::Job job = connect_to_server(arguments).get(arguments.job_id);
  if (arguments.json) return print_json(job_json(job));
  print_result(describe_job(job));
}

void logs_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments).until(stop_on_signals());
  try {
    client.logs(arguments.job_id, arguments.follow, [&](const v1::LogLine& line) {
      if (arguments.json) return print_json(to_json(line), /*indent=*/-1);
      print_result(describe_log_line(line));
    });
  } catch (const OutputClosed&) {
    return;  // A reader such as `head` has had enough.
  }
}

void fetch_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments).until(stop_on_signals());
  const v1::Job job = client.get(arguments.job_id);
  require_success(job);
  const OutputDir output(arguments.folder, arguments.overwrite);
  if (output.report() && !arguments.overwrite) {
    if (!holds_result_of(output, job)) {
      bad_input("{} holds another result; choose another folder, or pass --overwrite",
                output.path().string());
    }
  } else {
    int64_t result_bytes = 0;
    for (const v1::Artifact& file : job.outputs()) result_bytes += file.size_bytes();
    output.require_room(result_bytes);
    TransferView view("Downloading");
    output.write(job.outputs(), [&](const v1::Artifact& file, const fs::path& to) {
      write_verified(to, file.sha256(), file.size_bytes(), [&](const ByteSink& sink) {
        int64_t done = 0;
        client.download(file.sha256(), [&](std::string_view bytes) {
          sink(bytes);
          view.show(file.name(), done += std::ssize(bytes), file.size_bytes());
        });
      });
    });
  }
  print_result("The model is in " + output.path().string());
}

void cancel_command(const Arguments& arguments) {
  const v1::Job job = connect_to_server(arguments).cancel(arguments.job_id);
  if (job.state() != v1::JOB_STATE_CANCELLED) print_message("The job had already ended.");
  print_result(state_name(job.state()));
}

void delete_command(const Arguments& arguments) {
  connect_to_server(arguments).delete_job(arguments.job_id);
  print_message(fmt::format("Job {} is deleted.", arguments.job_id));
}

void jobs_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments);
  std::vector<v1::Job> jobs;
  std::string token;
  do {
    const v1::ListJobsResponse page = client.list_jobs(token);
    jobs.insert(jobs.end(), page.jobs().begin(), page.jobs().end());
    token = page.next_page_token();
  } while (!token.empty());
  if (!arguments.json) return print_result(describe_jobs(jobs));
  nlohmann::ordered_json list = nlohmann::ordered_json::array();
  for (const v1::Job& job : jobs) list.push_back(job_json(job));
  print_json(list);
}

void workers_command(const Arguments& arguments) {
  const v1::ListWorkersResponse response = connect_to_server(arguments).list_workers();
  if (arguments.json) return print_json(to_json(response)["workers"]);
  print_result(describe_workers(response.workers()));
  if (response.workers().empty()) return;
  print_message(
      "A job's tensors take what is planned, within the limit. The reserve is for the rest of its "
      "process,\nso what is used may reach the two together.");
}

void drain_command(const Arguments& arguments) {
  const std::stop_token stop = stop_on_signals();
  const Client client = connect_to_server(arguments).until(stop);
  v1::DrainWorkerResponse response = client.drain(arguments.worker, arguments.undo);
  if (arguments.wait) {
    print_message("Waiting for the jobs there to checkpoint and leave.");
    while (any_still_busy(client, response.workers())) {
      sleep_or_stop(kPauseWhileDraining, stop);
    }
    for (v1::WorkerStatus& status : *response.mutable_workers()) {
      for (std::string& job_id : *status.mutable_job_ids()) job_id.clear();
      for (v1::DeviceMemory& memory : *status.mutable_memory()) memory.Clear();
    }
  }
  if (arguments.json) return print_json(to_json(response)["workers"]);
  print_result(describe_workers(response.workers()));
}

}  // namespace berth

// The commands that speak to a server.

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "cli/caller.h"
#include "cli/commands.h"
#include "cli/connection.h"
#include "cli/job_inputs.h"
#include "cli/job_view.h"
#include "cli/plan_view.h"
#include "cli/server_files.h"
#include "cli/server_jobs.h"
#include "client/client.h"
#include "common/error.h"
#include "common/failure.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/job/json.h"
#include "launch/interruption.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kPauseWhileDraining{250};

std::string idempotency_key(const Arguments& arguments) {
  return arguments.idempotency_key.empty() ? random_hex(32) : printable(arguments.idempotency_key);
}

void show_new_job(const v1::Job& job, bool as_json) {
  tell_caller(job);
  if (as_json) return print_json(job_json(job));
  print_result(job.id());
  if (!job.wait_reason().empty()) print_message("Waiting: " + job.wait_reason());
}

// Calls `act` once with the id of each job that is named, and goes on past those that fail. `done`
// completes "could not be".
void for_each_job(const Client& client, const std::vector<std::string>& names, const char* done,
                  const std::function<void(const std::string& id)>& act) {
  std::vector<ErrorKind> failures;
  const auto try_one = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      // With the server gone, each of the others would only wait for it as long again.
      if (names.size() == 1 || error.kind() == ErrorKind::kPeerLost) throw;
      print_failure(error.what());
      failures.push_back(error.kind());
    }
  };
  // All names are looked up first, since deleting one job changes what another name stands for.
  std::vector<std::string> ids;
  for (const std::string& name : names) {
    try_one([&] {
      const std::string id = client.get(name).id();
      if (std::ranges::count(ids, id) == 0) ids.push_back(id);
    });
  }
  const size_t jobs = ids.size() + failures.size();
  for (const std::string& id : ids) try_one([&] { act(id); });
  if (failures.empty()) return;
  fail(failures.front(), "{} of {} could not be {}", failures.size(),
       format_count(static_cast<int64_t>(jobs), "job"), done);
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
  const LocalJob job = locate_inputs(read_job(arguments.job_file, arguments.job_flags),
                                     InputUse::kPlan, Venue::kServer, arguments);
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
  const LocalJob job = locate_inputs(read_job(arguments.job_file, arguments.job_flags),
                                     InputUse::kTrain, Venue::kServer, arguments);
  v1::SubmitJobRequest request;
  // A caller's rows are in a new folder each time, which must not make a repeat another job.
  const bool had_rows_in_memory = is_in_callers_scratch(job.spec.train_file()) ||
                                  is_in_callers_scratch(job.spec.validation_file());
  *request.mutable_spec() = had_rows_in_memory ? without_folders(job.spec) : job.spec;
  const HashedInputs uploaded = upload_inputs(client, job);
  *request.mutable_inputs() = uploaded.inputs;
  request.set_idempotency_key(idempotency_key(arguments));
  request.set_shared(arguments.shared);
  const v1::SubmitJobResponse answer = client.submit(request);
  if (answer.has_refusal()) show_and_throw_refusal(answer.refusal(), arguments.json);
  note_local_base(job.spec, uploaded);
  if (!answer.summary().empty()) print_message(answer.summary());
  show_new_job(answer.job(), arguments.json);
}

void watch_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments).until(stop_on_signals());
  const v1::Job job = follow_to_success(client, client.get(arguments.job_id).id(), arguments.json);
  print_message(fmt::format("Job {0} has succeeded; `berth fetch {0} DIR` gets {1}.", job.id(),
                            job.purpose() == v1::PURPOSE_TRAIN ? "the model" : "its output"));
}

void status_command(const Arguments& arguments) {
  const v1::Job job = connect_to_server(arguments).get(arguments.job_id);
  tell_caller(job);
  if (arguments.json) return print_json(job_json(job));
  print_result(describe_job(job));
  if (const std::string advice = checkpoint_advice(job); !advice.empty()) print_message(advice);
}

void logs_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments).until(stop_on_signals());
  try {
    client.logs(client.get(arguments.job_id).id(), arguments.follow, [&](const v1::LogLine& line) {
      tell_caller(line);
      if (arguments.json) return print_json(to_json(line), /*indent=*/-1);
      print_result(describe_log_line(line));
    });
  } catch (const OutputClosed&) {
    return;  // A reader such as `head` has had enough.
  }
}

void cancel_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments);
  for_each_job(client, arguments.job_ids, "cancelled", [&](const std::string& id) {
    const v1::Job job = client.cancel(id);
    tell_caller(job);
    const v1::JobState state = job.state();
    if (state != v1::JOB_STATE_CANCELLED) {
      print_message(fmt::format("Job {} had already ended.", id));
    } else if (arguments.job_ids.size() == 1 && arguments.job_ids.front() != id) {
      print_message(fmt::format("Job {} is cancelled.", id));
    }
    print_result((arguments.job_ids.size() > 1 ? id + " " : "") + state_name(state));
  });
}

void retry_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments);
  const v1::Job ended = client.get(arguments.job_id);
  const v1::Job job = client.retry(ended.id(), idempotency_key(arguments));
  print_message(ended.checkpoint_step() > 0
                    ? fmt::format("Job {} carries on from step {} of job {}.", job.id(),
                                  ended.checkpoint_step(), ended.id())
                    : fmt::format("Job {} starts from the beginning, as job {} has no checkpoint.",
                                  job.id(), ended.id()));
  show_new_job(job, arguments.json);
}

void share_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments);
  const v1::Job job = client.share(client.get(arguments.job_id).id(), arguments.undo);
  tell_caller(job);
  print_message(job.shared() ? fmt::format("Job {} is shared: every user may read it, its log and "
                                           "its model, though not its data.",
                                           job.id())
                             : fmt::format("Job {} is private.", job.id()));
}

void delete_command(const Arguments& arguments) {
  const Client client = connect_to_server(arguments);
  for_each_job(client, arguments.job_ids, "deleted", [&](const std::string& id) {
    client.delete_job(id);
    print_message(fmt::format("Job {} is deleted.", id));
  });
}

void jobs_command(const Arguments& arguments) {
  const std::vector<v1::Job> jobs = connect_to_server(arguments).list_jobs(arguments.job_filter);
  for (const v1::Job& job : jobs) tell_caller(job);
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

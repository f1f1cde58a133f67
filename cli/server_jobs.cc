#include "cli/server_jobs.h"

#include "cli/caller.h"
#include "cli/job_inputs.h"
#include "cli/job_view.h"
#include "cli/plan_view.h"
#include "cli/progress_view.h"
#include "cli/server_files.h"
#include "common/failure.h"
#include "common/sha256.h"

namespace berth {
namespace {

// One that diverged or was at fault would only do so again.
bool is_worth_retrying(const v1::Job& job) {
  const v1::FailureKind kind = job.failure().kind();
  return job.state() == v1::JOB_STATE_CANCELLED ||
         (job.state() == v1::JOB_STATE_FAILED && kind != v1::FAILURE_KIND_DIVERGED &&
          kind != v1::FAILURE_KIND_BAD_INPUT);
}

}  // namespace

v1::JobSpec without_folders(v1::JobSpec spec) {
  const auto name = [](const std::string& path) { return fs::path(path).filename().string(); };
  spec.clear_output_dir();
  if (spec.has_train_file()) spec.set_train_file(name(spec.train_file()));
  if (spec.has_validation_file()) spec.set_validation_file(name(spec.validation_file()));
  return spec;
}

v1::SubmitJobResponse submit_once(const Client& client, const LocalJob& job, bool as_json) {
  const HashedInputs uploaded = upload_inputs(client, job);
  v1::SubmitJobRequest request;
  *request.mutable_spec() = without_folders(job.spec);
  *request.mutable_inputs() = uploaded.inputs;
  request.set_idempotency_key("job-" + Sha256().update(request.SerializeAsString()).finish());
  v1::SubmitJobResponse answer = client.submit(request);
  if (answer.has_refusal()) show_and_throw_refusal(answer.refusal(), as_json);
  note_local_base(job.spec, uploaded);
  return answer;
}

v1::SubmitJobResponse submit_or_rejoin(const Client& client, const LocalJob& job, bool as_json) {
  v1::SubmitJobResponse answer = submit_once(client, job, as_json);
  // Each retry leads to the next, until the one that is under way or new.
  while (is_worth_retrying(answer.job())) {
    *answer.mutable_job() = client.retry(answer.job().id(), "retry-" + answer.job().id());
  }
  return answer;
}

void require_success(const v1::Job& job) {
  switch (job.state()) {
    case v1::JOB_STATE_SUCCEEDED:
      return;
    case v1::JOB_STATE_FAILED:
      if (job.has_plan() && !job.plan().fits()) throw_refusal(job.plan());
      throw to_error(job.failure());
    case v1::JOB_STATE_CANCELLED:
      fail(ErrorKind::kSystem, "job {} was cancelled", job.id());
    default:
      fail(ErrorKind::kSystem, "job {} has not finished; `berth watch` waits for it", job.id());
  }
}

v1::Job follow_to_success(const Client& client, const std::string& id, bool as_json) {
  ProgressView view;
  client.watch(id, [&](const v1::JobEvent& event) {
    if (!as_json) return view.show(event);
    tell_caller(event);
    print_json(event_json(event), /*indent=*/-1);
  });
  v1::Job job = client.get(id);
  tell_caller(job);
  if (const std::string advice = checkpoint_advice(job); !advice.empty()) view.say(advice);
  require_success(job);
  return job;
}

}  // namespace berth

#include "monitoring/server_metrics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <vector>

#include "common/text.h"

namespace berth {
namespace {

constexpr size_t kMaxNameBytes = 100;
constexpr size_t kMostJobsWithSetbacks = 20;

using Buckets = prometheus::Histogram::BucketBoundaries;
const Buckets kWaitBuckets = {1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 48 * 3600};
const Buckets kCallBuckets = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60};

double in_seconds(Millis time) { return std::chrono::duration<double>(time).count(); }

std::string label_text(const std::string& name) { return printable(name.substr(0, kMaxNameBytes)); }

prometheus::Family<prometheus::Counter>& counters(prometheus::Registry& registry, const char* name,
                                                  const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

prometheus::Family<prometheus::Histogram>& histograms(prometheus::Registry& registry,
                                                      const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

const char* cause_of_retry(const v1::StateChange& change) {
  if (!change.has_failure()) return "halted";
  if (change.failure().kind() == v1::FAILURE_KIND_DOES_NOT_FIT) return "shortage";
  return change.failure().kind() == v1::FAILURE_KIND_SYSTEM ? "machine" : "lost";
}

const char* name_of_end(v1::JobState state) {
  if (state == v1::JOB_STATE_SUCCEEDED) return "succeeded";
  return state == v1::JOB_STATE_FAILED ? "failed" : "cancelled";
}

const char* state_of_worker(const ClusterDevice& its_device) {
  if (its_device.state == DeviceState::kUnready) return "unready";
  if (its_device.draining) return "draining";
  return its_device.standing == Standing::kSound ? "ready" : "set_aside";
}

const char* state_of_device(const ClusterDevice& device) {
  if (device.holder >= 0) return "busy";
  const bool takes_jobs = !device.draining && device.standing != Standing::kResting;
  return device.state == DeviceState::kFree && takes_jobs ? "free" : "unavailable";
}

void add_cluster(const Census& census, Scrape& scrape) {
  constexpr const char* kJobsHelp = "Jobs that have not ended.";
  scrape.gauge("berth_jobs", kJobsHelp, {{"state", "queued"}}, census.queued_jobs);
  scrape.gauge("berth_jobs", kJobsHelp, {{"state", "running"}}, census.running.size());
  scrape.gauge("berth_queue_longest_wait_seconds", "The longest that a job now queued has waited.",
               {}, in_seconds(census.longest_wait));

  std::map<std::string, int> workers = {
      {"ready", 0}, {"draining", 0}, {"set_aside", 0}, {"unready", 0}};
  std::map<std::string, int> devices = {{"free", 0}, {"busy", 0}, {"unavailable", 0}};
  for (const ClusterDevice& device : census.devices) {
    if (device.index == 0) ++workers[state_of_worker(device)];
    ++devices[state_of_device(device)];
    // Whoever has drained it knows already.
    if (device.index == 0 && device.standing != Standing::kSound && !device.draining) {
      scrape.gauge("berth_worker_set_aside",
                   "Always 1. The labels name a worker that has lost attempt after attempt.",
                   {{"worker_id", label_text(device.worker().id())},
                    {"machine", label_text(device.worker().name())}},
                   1);
    }
  }
  for (const auto& [state, count] : workers) {
    scrape.gauge("berth_workers", "Registered workers.", {{"state", state}}, count);
  }
  for (const auto& [state, count] : devices) {
    scrape.gauge("berth_devices", "The registered workers' devices.", {{"state", state}}, count);
  }
}

void add_setbacks(const Census& census, Scrape& scrape) {
  const auto losses = [](const LiveJobPtr& job) { return job->record.setbacks().losses(); };
  std::vector<LiveJobPtr> worst(std::min(census.set_back.size(), kMostJobsWithSetbacks));
  std::ranges::partial_sort_copy(census.set_back, worst, std::greater(), losses, losses);
  for (const LiveJobPtr& job : worst) {
    scrape.gauge("berth_job_lost_attempts", "Attempts lost since the job last stored a checkpoint.",
                 {{"job_id", job->record.job().id()}}, losses(job));
  }
}

void add_steps(const std::string& job_id, const v1::StepProgress& step, Scrape& scrape) {
  const prometheus::Labels job = {{"job_id", job_id}};
  scrape.gauge("berth_job_step", "The last step that is done.", job, step.step());
  scrape.gauge("berth_job_planned_steps", "The steps of the whole job.", job, step.total_steps());
  scrape.gauge("berth_job_arena_peak_ratio",
               "The most that the first rank's arena has held, as a share of its size.", job,
               static_cast<double>(step.peak_bytes()) / step.planned_bytes());
  scrape.gauge("berth_job_peak_flops", "The FLOPs that the job's devices can do in a second.", job,
               step.peak_flops());

  const v1::StepTotals& totals = step.totals();
  scrape.counter("berth_job_steps_total", "Steps trained in this attempt.", job, totals.steps());
  scrape.counter("berth_job_examples_total", "Examples trained on in this attempt.", job,
                 totals.examples());
  scrape.counter("berth_job_tokens_total", "Tokens trained on in this attempt.", job,
                 totals.tokens());
  scrape.counter("berth_job_flops_total", "The model's FLOPs in this attempt.", job,
                 totals.flops());
  for (const auto& [phase, seconds] : {std::pair("compute", totals.compute_seconds()),
                                       {"communication", totals.communication_seconds()},
                                       {"input", totals.input_seconds()}}) {
    scrape.counter("berth_job_step_seconds_total", "The first rank's time in this attempt's steps.",
                   {{"job_id", job_id}, {"phase", phase}}, seconds);
  }
}

void add_learning(const v1::Job& shown, Scrape& scrape) {
  const prometheus::Labels job = {{"job_id", shown.id()}};
  if (shown.has_last_evaluation() && !std::isnan(shown.last_evaluation().loss())) {
    scrape.gauge("berth_job_validation_loss", "The last evaluation's loss.", job,
                 shown.last_evaluation().loss());
  }
  if (!shown.has_last_step()) return;
  const v1::StepProgress& step = shown.last_step();
  scrape.gauge("berth_job_loss", "The last step's loss.", job, step.loss());
  scrape.gauge("berth_job_grad_norm", "The last step's gradient norm, before clipping.", job,
               step.grad_norm());
  scrape.gauge("berth_job_learning_rate", "The last step's learning rate.", job,
               step.learning_rate());
}

void add_job(const Census::Running& running, bool with_names, Scrape& scrape) {
  const v1::JobRecord& record = running.job->record;
  const v1::Job& shown = record.job();
  prometheus::Labels about = {{"job_id", shown.id()}, {"precision", shown.plan().precision()}};
  if (with_names) {
    const v1::JobSpec& spec = shown.spec();
    about["name"] = label_text(spec.has_run_name() ? spec.run_name() : spec.model());
    about["owner"] = printable(shown.owner());
  }
  scrape.gauge("berth_job_info", "Always 1. The labels describe a running job.", about, 1);

  const prometheus::Labels job = {{"job_id", shown.id()}};
  scrape.gauge("berth_job_attempt", "The running attempt's number, from 1.", job, shown.attempt());
  scrape.gauge("berth_job_silence_seconds", "For how long the job has shown no progress.", job,
               in_seconds(running.silence));
  scrape.gauge("berth_job_silence_limit_seconds", "The silence after which the attempt is ended.",
               job, in_seconds(running.silence_allowed));
  if (record.checkpoint_ms() > 0) {
    scrape.gauge("berth_job_checkpoint_timestamp_seconds",
                 "When the server stored the job's newest checkpoint.", job,
                 in_seconds(Millis(record.checkpoint_ms())));
  }
  if (with_names) add_learning(shown, scrape);
  if (shown.has_last_step()) add_steps(shown.id(), shown.last_step(), scrape);
}

}  // namespace

ServerMetrics::ServerMetrics(bool with_names)
    : with_names_(with_names),
      submitted_(counters(registry_, "berth_jobs_submitted_total", "Jobs accepted.").Add({})),
      refused_(counters(registry_, "berth_jobs_refused_total", "Jobs that there was no room for.")),
      retried_(counters(registry_, "berth_jobs_retried_total",
                        "Attempts after which the job went back to the queue.")),
      ended_(counters(registry_, "berth_jobs_ended_total", "Jobs that have ended.")),
      workers_lost_(counters(registry_, "berth_workers_lost_total",
                             "Workers that fell silent or were restarted without leaving.")
                        .Add({})),
      waits_(histograms(registry_, "berth_queue_wait_seconds",
                        "How long jobs were queued before each attempt.")
                 .Add({}, kWaitBuckets)),
      calls_(counters(registry_, "berth_rpcs_total", "Calls that have ended.")),
      call_times_(histograms(registry_, "berth_rpc_duration_seconds", "How long calls took.")) {
  // A series that first appears at 1 shows Prometheus no increase.
  for (const char* reason : {"does_not_fit", "queue_full"}) refused_.Add({{"reason", reason}});
  for (const char* cause : {"halted", "lost", "machine", "shortage"}) {
    retried_.Add({{"cause", cause}});
  }
  for (const char* state : {"succeeded", "failed", "cancelled"}) ended_.Add({{"state", state}});
}

void ServerMetrics::refused(Refusal why) {
  refused_.Add({{"reason", why == Refusal::kQueueFull ? "queue_full" : "does_not_fit"}})
      .Increment();
}

void ServerMetrics::job_moved(v1::JobState from, const v1::StateChange& change) {
  const v1::JobState to = change.state();
  if (from == v1::JOB_STATE_UNSPECIFIED) {
    submitted_.Increment();
  } else if (to == v1::JOB_STATE_QUEUED) {
    retried_.Add({{"cause", cause_of_retry(change)}}).Increment();
  } else if (to != v1::JOB_STATE_RUNNING) {
    ended_.Add({{"state", name_of_end(to)}}).Increment();
  }
  // It was accepted while there were no workers to judge it by.
  if (from == v1::JOB_STATE_QUEUED && to == v1::JOB_STATE_FAILED) refused(Refusal::kDoesNotFit);
}

void ServerMetrics::job_started_after(Millis wait) { waits_.Observe(in_seconds(wait)); }

void ServerMetrics::worker_lost() { workers_lost_.Increment(); }

void ServerMetrics::call_ended(const std::string& method, const std::string& code,
                               std::chrono::duration<double> time) {
  calls_.Add({{"method", method}, {"code", code}}).Increment();
  call_times_.Add({{"method", method}}, kCallBuckets).Observe(time.count());
}

void ServerMetrics::collect(const Census& census, Scrape& scrape) const {
  add_cluster(census, scrape);
  add_setbacks(census, scrape);
  for (const Census::Running& running : census.running) add_job(running, with_names_, scrape);
  scrape.include(registry_);
}

}  // namespace berth

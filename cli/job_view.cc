#include "cli/job_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/caller.h"
#include "cli/progress_view.h"
#include "cli/terminal.h"
#include "common/text.h"
#include "common/units.h"
#include "engine/data/text.h"
#include "engine/job/json.h"
#include "engine/report/evaluation.h"

namespace berth {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void shorten_enums(nlohmann::ordered_json& holder) {
  const auto strip = [](nlohmann::ordered_json& value, std::string_view prefix) {
    value = value.get<std::string>().substr(prefix.size());
  };
  strip(holder["state"], "JOB_STATE_");
  if (holder.contains("failure")) strip(holder["failure"]["kind"], "FAILURE_KIND_");
}

// They are always empty here, which would read as there being no classes.
void drop_details(nlohmann::ordered_json& evaluation) {
  for (const char* key : {"classes", "confusions", "matrix_size"}) evaluation.erase(key);
}

std::string steps_done(const v1::Job& job) {
  // Until an attempt has loaded the checkpoint, it has no step of its own.
  if (!job.has_last_step()) return std::to_string(std::max(job.step(), job.checkpoint_step()));
  return fmt::format("{}/{}", job.step(), job.last_step().total_steps());
}

std::string format_milliseconds(int64_t since_1970) {
  return format_time(std::chrono::system_clock::time_point(std::chrono::milliseconds(since_1970)));
}

std::string unless_zero(int64_t number) { return number == 0 ? "" : std::to_string(number); }

std::string place_in_queue(const v1::Job& job) {
  return job.queue_position() == 0 ? "" : fmt::format("place {}", job.queue_position());
}

const v1::Evaluation* evaluation_of_job(const v1::Job& job) {
  if (job.has_result()) return &job.result();
  return job.has_last_evaluation() ? &job.last_evaluation() : nullptr;
}

std::string metric_of_job(const v1::Job& job) {
  const v1::Evaluation* evaluation = evaluation_of_job(job);
  if (evaluation == nullptr) return "";
  const nlohmann::ordered_json scores = evaluation_to_json(*evaluation);
  const std::string metric = main_metric(scores, job.spec().metric_for_best_model());
  return metric + " " + score_as_text(scores[metric]);
}

// The command that made it, unless it trains.
std::string purpose_of_job(const v1::Job& job) {
  if (job.purpose() == v1::PURPOSE_TRAIN) return "";
  return fold_case(v1::Purpose_Name(job.purpose()).substr(std::string_view("PURPOSE_").size()));
}

std::string worker_state(const v1::WorkerStatus& status) {
  if (status.set_aside_reason().empty()) return status.draining() ? "draining" : "";
  return status.draining() ? "draining, set aside" : "set aside";
}

// The bar is all that berth may take of the device. '#' is used, '=' is the rest of what the plan
// allows, and '!' is used beyond that.
std::string memory_bar(const v1::Device& device, const v1::DeviceMemory& memory) {
  constexpr size_t kCells = 20;
  const double total =
      std::max<double>(1, device.limit_bytes() + device.reserve_bytes() + device.slack_bytes());
  const auto cells = [&](double bytes) {
    return static_cast<size_t>(std::ceil(std::clamp(bytes / total, 0.0, 1.0) * kCells));
  };
  const double allowed = memory.planned_bytes() + memory.reserve_bytes();
  const double used = memory.used_bytes();
  std::string bar(cells(std::min(used, allowed)), '#');
  if (used > allowed) {
    bar.resize(std::min(bar.size(), kCells - 1));  // So that any excess shows.
    bar.resize(std::max(cells(used), bar.size() + 1), '!');
  } else {
    bar.resize(cells(allowed), '=');
  }
  return fmt::format("[{:.<{}}]", bar, kCells);
}

std::string bytes_unless_zero(int64_t bytes) { return bytes == 0 ? "" : format_bytes(bytes); }

// Columns from `first_optional` on appear only if some row has something in them.
std::string format_sparse_table(Rows rows, size_t first_optional) {
  for (size_t column = rows.front().size(); column-- > first_optional;) {
    const auto is_blank = [&](const auto& row) { return row[column].empty(); };
    if (!std::all_of(rows.begin() + 1, rows.end(), is_blank)) continue;
    for (auto& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  return format_table(rows);
}

}  // namespace

std::string state_name(v1::JobState state) {
  const std::string& name = v1::JobState_Name(state);
  return name.substr(name.rfind('_') + 1);
}

nlohmann::ordered_json job_json(const v1::Job& job) {
  nlohmann::ordered_json json = to_json(job);
  shorten_enums(json);
  for (const char* key : {"last_evaluation", "result"}) {
    if (json.contains(key)) drop_details(json[key]);
  }
  return json;
}

nlohmann::ordered_json event_json(const v1::JobEvent& event) {
  nlohmann::ordered_json json = to_json(event);
  if (event.has_state_change()) shorten_enums(json["state_change"]);
  for (const char* key : {"evaluation", "result"}) {
    if (event.has_progress() && json["progress"].contains(key)) drop_details(json["progress"][key]);
  }
  return json;
}

std::string describe_job(const v1::Job& job) {
  Rows rows = {{"job", job.id()}, {"state", state_name(job.state())}};
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) rows.push_back({name, value});
  };
  add("queue", place_in_queue(job));
  add("waiting", job.wait_reason());
  add("failure", job.failure().message());
  add("name", job.spec().run_name());
  add("does", purpose_of_job(job));
  add("model", job.spec().model());
  add("owner", job.owner());
  add("shared", job.shared() ? "yes" : "");
  add("retry_of", job.retry_of());
  add("priority", unless_zero(job.spec().priority()));
  add("pool", job.spec().pool());
  add("submitted", format_milliseconds(job.submitted_ms()));
  add("attempt", std::to_string(job.attempt()));
  add("workers", fmt::format("{}", fmt::join(job.workers(), ", ")));
  add("step", steps_done(job));
  add("checkpoint", unless_zero(job.checkpoint_step()));
  if (job.has_last_step() && job.purpose() == v1::PURPOSE_TRAIN) {
    add("loss", fmt::format("{:.4f}", job.last_step().loss()));
  }
  if (const v1::Evaluation* scores = evaluation_of_job(job))
    add("validation", describe_evaluation(*scores));
  return format_table(rows);
}

void tell_caller(const v1::Job& job) { tell_caller(job, describe_job(job)); }

std::string checkpoint_advice(const v1::Job& job) {
  const bool is_unfinished =
      job.state() == v1::JOB_STATE_FAILED || job.state() == v1::JOB_STATE_CANCELLED;
  if (!is_unfinished || job.checkpoint_step() == 0) return "";
  std::string advice = fmt::format("The checkpoint of step {} is kept.", job.checkpoint_step());
  // It would diverge again at the same step.
  if (job.failure().kind() != v1::FAILURE_KIND_DIVERGED) {
    advice += fmt::format(" `berth retry {}` carries on from it.", job.id());
  }
  if (!job.checkpoint_model().empty()) {
    advice += fmt::format(" `berth fetch {} DIR` gets it as a model.", job.id());
  }
  return advice;
}

std::string describe_log_line(const v1::LogLine& line) {
  return printable(fmt::format("{} [attempt {}, {}] {}", format_milliseconds(line.time_ms()),
                               line.attempt(), line.source(), line.text()));
}

std::string describe_jobs(const std::vector<v1::Job>& jobs) {
  Rows rows = {{"job", "state", "step", "submitted", "name", "does", "metric", "owner", "shared",
                "priority", "pool", "checkpoint", "queue"}};
  for (const v1::Job& job : jobs) {
    const v1::JobSpec& spec = job.spec();
    rows.push_back({job.id(), state_name(job.state()), steps_done(job),
                    format_milliseconds(job.submitted_ms()),
                    spec.has_run_name() ? spec.run_name() : spec.model(), purpose_of_job(job),
                    metric_of_job(job), job.owner(), job.shared() ? "yes" : "",
                    unless_zero(spec.priority()), spec.pool(), unless_zero(job.checkpoint_step()),
                    unless_zero(job.queue_position())});
  }
  return format_sparse_table(std::move(rows), 5);
}

std::string describe_workers(const WorkerList& workers) {
  Rows rows = {{"worker", "machine", "device", "limit", "reserve", "memory", "job", "planned",
                "used", "pool", "state"}};
  std::string reasons;
  std::map<std::string, int> namesakes;
  std::map<std::string, int> listed;
  for (const v1::WorkerStatus& status : workers) ++namesakes[status.worker().name()];
  for (const v1::WorkerStatus& status : workers) {
    const v1::Worker& worker = status.worker();
    std::string machine = worker.name();
    if (const int count = namesakes[worker.name()]; count > 1) {
      machine += fmt::format(" ({} of {})", ++listed[worker.name()], count);
    }
    for (int i = 0;
         i < std::min({worker.devices_size(), status.job_ids_size(), status.memory_size()}); ++i) {
      const v1::Device& device = worker.devices(i);
      const v1::DeviceMemory& memory = status.memory(i);
      rows.push_back({worker.id(), machine, device.name(), format_bytes(device.limit_bytes()),
                      format_bytes(std::max(device.reserve_bytes(), memory.reserve_bytes())),
                      memory_bar(device, memory), status.job_ids(i),
                      bytes_unless_zero(memory.planned_bytes()),
                      bytes_unless_zero(memory.used_bytes()), worker.pool(), worker_state(status)});
    }
    if (!status.set_aside_reason().empty()) {
      reasons += "\n" + printable(fmt::format("Worker {} on {} is set aside: {}", worker.id(),
                                              worker.name(), status.set_aside_reason()));
    }
  }
  return format_sparse_table(std::move(rows), 7) + (reasons.empty() ? "" : "\n" + reasons);
}

}  // namespace berth

// The moves of running jobs: what an attempt reports, and the ways in which it ends.

#include <algorithm>
#include <cmath>

#include "common/failure.h"
#include "common/text.h"
#include "coordinator/job_change.h"
#include "coordinator/job_table.h"

namespace berth {
namespace {

constexpr size_t kMaxRendezvousBytes = kMiB;
constexpr size_t kMaxLogTextBytes = 2 * kKiB;
constexpr size_t kMaxLogSourceBytes = 128;

v1::StateChange because_of(v1::Failure failure) {
  v1::StateChange change;
  *change.mutable_failure() = std::move(failure);
  return change;
}

}  // namespace

void JobTable::put_rendezvous(v1::JobRecord record, const std::string& key,
                              const std::string& value) {
  (*record.mutable_rendezvous())[key] = value;
  size_t bytes = 0;
  for (const auto& entry : record.rendezvous()) bytes += entry.first.size() + entry.second.size();
  if (bytes > kMaxRendezvousBytes) {
    bad_input("an attempt's rendezvous table holds at most {}", format_bytes(kMaxRendezvousBytes));
  }
  commit({.record = std::move(record)});
}

void JobTable::add_progress(v1::JobRecord record, const v1::ProgressBatch& batch) {
  if (batch.number() <= record.last_batch()) return;
  record.set_last_batch(batch.number());
  v1::Job& job = *record.mutable_job();
  std::vector<v1::JobEvent> events;
  for (const v1::Progress& progress : batch.entries()) {
    *events.emplace_back().mutable_progress() = progress;
    if (progress.has_evaluation()) *job.mutable_last_evaluation() = progress.evaluation();
    if (progress.has_result()) *job.mutable_result() = progress.result();
    if (progress.has_resumed()) job.set_step(progress.resumed().step());
    if (progress.has_step()) {
      *job.mutable_last_step() = progress.step();
      job.set_step(progress.step().step());
      record.set_slowest_step_seconds(
          std::fmax(record.slowest_step_seconds(), progress.step().seconds()));
    }
    if (progress.has_saved() || progress.has_resumed()) {
      record.set_checkpoint_worker(record.slots(0).worker_id());
    }
  }
  commit({.record = std::move(record), .events = std::move(events)});
}

void JobTable::add_logs(v1::JobRecord record, const std::string& worker_id,
                        const v1::LogBatch& batch) {
  int64_t& last = (*record.mutable_last_log_batches())[worker_id];
  if (batch.number() <= last) return;
  last = batch.number();
  JobChange change{.record = std::move(record)};
  for (int i = std::max(0, batch.lines_size() - kMaxLogLines); i < batch.lines_size(); ++i) {
    const v1::LogLine& sent = batch.lines(i);
    v1::LogLine& line = change.lines.emplace_back();
    line.set_time_ms(sent.time_ms());
    line.set_source(printable(sent.source().substr(0, kMaxLogSourceBytes)));
    line.set_text(printable(sent.text().substr(0, kMaxLogTextBytes)));
  }
  commit(std::move(change));
}

// An attempt that saves a step which an earlier one had passed could not use what that one saved,
// so checkpoints of that step or later give way.
void JobTable::add_checkpoint(v1::JobRecord record, const v1::StoredCheckpoint& checkpoint) {
  google::protobuf::RepeatedPtrField<v1::StoredCheckpoint> kept;
  *kept.Add() = checkpoint;
  for (const v1::StoredCheckpoint& older : record.checkpoints()) {
    if (older.step() < checkpoint.step() && kept.size() < kKeptCheckpoints) *kept.Add() = older;
  }
  *record.mutable_checkpoints() = std::move(kept);
  record.set_last_checkpoint(checkpoint.step());
  record.set_checkpoint_ms(unix_milliseconds());
  record.mutable_job()->set_checkpoint_step(checkpoint.step());
  if (checkpoint.step() > record.furthest_checkpoint()) {
    record.set_furthest_checkpoint(checkpoint.step());
    record.clear_setbacks();
  }
  commit({.record = std::move(record)});
}

void JobTable::ask_to_halt(v1::JobRecord record, const std::string& reason) {
  record.set_halt_reason(reason);
  JobChange change{.record = std::move(record)};
  tell_log(change, "is to checkpoint and halt: " + reason);
  tell_watchers(change,
                fmt::format("The job will checkpoint and go back to the queue: {}.", reason));
  commit(std::move(change));
}

void JobTable::excuse_silence(const LiveJob& job) {
  auto excused = std::make_shared<LiveJob>(job);
  excused->progressed = now_;
  by_id_.at(excused->record.job().id()) = running_.at(excused->record.number()) = excused;
}

void JobTable::succeed(v1::JobRecord record, const v1::Success& success) {
  *record.mutable_job()->mutable_outputs() = success.outputs();
  enter(std::move(record), v1::JOB_STATE_SUCCEEDED);
}

void JobTable::fail(v1::JobRecord record, const v1::Failure& failure) {
  enter(std::move(record), v1::JOB_STATE_FAILED, because_of(failure));
}

void JobTable::lose(v1::JobRecord record, const Loss& loss) {
  if (const std::optional<v1::Failure> last_word = count_loss(record, loss)) {
    return fail(std::move(record), *last_word);
  }
  enter(std::move(record), v1::JOB_STATE_QUEUED, because_of(loss.failure));
}

void JobTable::put_back(v1::JobRecord record, const std::string& worker_id,
                        const v1::Shortage& shortage) {
  if (shortage.disk() && shortage.pools().empty()) {
    count_small_disk(*record.mutable_setbacks(), worker_id);
  }
  enter(std::move(record), v1::JOB_STATE_QUEUED,
        because_of(to_failure(Error(ErrorKind::kDoesNotFit, shortage.message()))));
}

void JobTable::halted(v1::JobRecord record, const std::string& outcome) {
  v1::StateChange news;
  news.set_state(v1::JOB_STATE_QUEUED);
  JobChange change = entering(std::move(record), std::move(news));
  change.lines.clear();
  tell_log(change, outcome + ", and is queued");
  commit(std::move(change));
}

}  // namespace berth

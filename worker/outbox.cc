#include "worker/outbox.h"

#include <chrono>
#include <utility>

#include "common/failure.h"
#include "common/text.h"

namespace berth {
namespace {

constexpr std::chrono::milliseconds kBatchInterval{100};
constexpr std::chrono::milliseconds kFirstRetryPause{250};
constexpr std::chrono::milliseconds kLongestRetryPause{8000};
// A batch is copied several times on its way, and larger ones make the heap creep up.
constexpr int kMaxBatchProgress = 12;
constexpr int kMaxBatchLines = 128;
constexpr size_t kMaxWaitingProgress = 20'000;
constexpr size_t kMaxWaitingLines = 1000;
constexpr size_t kMaxLogLineBytes = 2000;

v1::LogLine make_line(const std::string& source, std::string_view text) {
  using std::chrono::milliseconds;
  v1::LogLine line;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  line.set_time_ms(std::chrono::duration_cast<milliseconds>(now).count());
  line.set_source(source);
  line.set_text(printable(text.substr(0, kMaxLogLineBytes)));
  return line;
}

template <typename Entry>
void move_batch(std::deque<Entry>& waiting, google::protobuf::RepeatedPtrField<Entry>& batch,
                int most) {
  for (; !waiting.empty() && batch.size() < most; waiting.pop_front()) {
    *batch.Add() = std::move(waiting.front());
  }
}

}  // namespace

LogEntry about_attempt(const v1::AttemptId& id, std::string_view text, LogLevel level) {
  return {.text = fmt::format("job {} attempt {}: {}", id.job_id(), id.number(), text),
          .level = level,
          .job_id = id.job_id(),
          .attempt = id.number()};
}

Outbox::Outbox(const Client& client, v1::ReportAttemptRequest heading, std::string source, Log log)
    : client_(client),
      heading_(std::move(heading)),
      source_(std::move(source)),
      log_(std::move(log)),
      thread_([this](const std::stop_token& stop) { send_all(stop); }) {}

void Outbox::add_progress(const v1::Progress& progress) {
  const std::lock_guard lock(mutex_);
  if (progress.has_step() && !progress_.empty()) {
    const v1::Progress& last = progress_.back();
    if (last.has_step() && !last.step().logged()) progress_.pop_back();
  }
  if (progress_.size() == kMaxWaitingProgress) progress_.pop_front();
  progress_.push_back(progress);
  changed_.notify_all();
}

void Outbox::add_line(const std::string& source, std::string_view text) {
  v1::LogLine line = make_line(source, text);
  const std::lock_guard lock(mutex_);
  if (lines_.size() == kMaxWaitingLines) {
    lines_.pop_front();
    ++dropped_lines_;
  }
  lines_.push_back(std::move(line));
  changed_.notify_all();
}

void Outbox::remark(const std::string& text, LogLevel level) {
  log_(about_attempt(heading_.attempt(), text, level));
  add_line(source_, text);
}

void Outbox::note(const std::string& text) {
  remark(text);
  v1::Progress progress;
  progress.set_note(printable(text));
  add_progress(progress);
}

void Outbox::flush(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  flushing_ = true;
  changed_.notify_all();
  if (!changed_.wait(lock, stop, [&] { return is_empty() && !sending_; })) throw Stopped();
  flushing_ = false;
}

void Outbox::insist(std::string_view what, const std::stop_token& stop,
                    const std::function<void()>& call) {
  for (auto pause = kFirstRetryPause;; pause = std::min(2 * pause, kLongestRetryPause)) {
    try {
      return call();
    } catch (const std::exception& error) {
      if (stop.stop_requested()) throw Stopped();
      if (kind_of(error) == ErrorKind::kBadInput) throw;
      if (pause == kFirstRetryPause) {
        remark(fmt::format("cannot {}: {}; still trying", what, error.what()), LogLevel::kWarning);
      }
    }
    sleep_or_stop(pause, stop);
  }
}

void Outbox::send_all(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !is_empty(); }) && !stop.stop_requested()) {
    const v1::ReportAttemptRequest reports[] = {take_progress(), take_lines()};
    sending_ = true;
    lock.unlock();
    for (const v1::ReportAttemptRequest& report : reports) send(report, stop);
    lock.lock();
    sending_ = false;
    changed_.notify_all();
    changed_.wait_for(lock, stop, kBatchInterval,
                      [&] { return flushing_ || progress_.size() >= kMaxBatchProgress; });
  }
}

void Outbox::send(const v1::ReportAttemptRequest& report, const std::stop_token& stop) {
  if (report.news_case() == v1::ReportAttemptRequest::NEWS_NOT_SET) return;
  try {
    insist("report to the server", stop, [&] { client_.until(stop).report(report); });
  } catch (const Error&) {
    return;  // The attempt is over, and the next heartbeat says so.
  }
}

v1::ReportAttemptRequest Outbox::take_progress() {
  v1::ReportAttemptRequest report = heading_;
  if (progress_.empty()) return report;
  report.mutable_progress()->set_number(++progress_batches_);
  move_batch(progress_, *report.mutable_progress()->mutable_entries(), kMaxBatchProgress);
  return report;
}

v1::ReportAttemptRequest Outbox::take_lines() {
  v1::ReportAttemptRequest report = heading_;
  if (lines_.empty()) return report;
  v1::LogBatch& batch = *report.mutable_logs();
  batch.set_number(++line_batches_);
  if (const int64_t dropped = std::exchange(dropped_lines_, 0); dropped > 0) {
    *batch.add_lines() = make_line(source_, fmt::format("{} line(s) are left out here", dropped));
  }
  move_batch(lines_, *batch.mutable_lines(), kMaxBatchLines);
  return report;
}

}  // namespace berth

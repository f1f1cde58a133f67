#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

#include "client/client.h"
#include "common/log.h"

namespace berth {

// For the worker's own log.
LogEntry about_attempt(const v1::AttemptId& id, std::string_view text, LogLevel level);

// What a worker has to tell the coordinator about one attempt. Progress and log lines go in a few
// batches a second, on a thread of their own, so no rank ever waits for the coordinator. While that
// is away they pile up to a bound, past which the oldest are dropped. Any thread may call any
// method.
class Outbox {
 public:
  // `heading` has the attempt and the worker's id. `source` is the worker's name in the job's logs,
  // and `log` is its own log.
  Outbox(const Client& client, v1::ReportAttemptRequest heading, std::string source, Log log);

  // A step that is not logged is dropped once a later one is at hand.
  void add_progress(const v1::Progress& progress);
  // For the job's logs. The text may be any bytes.
  void add_line(const std::string& source, std::string_view text);
  // The worker's own words, for the job's logs and its own.
  void remark(const std::string& text, LogLevel level = LogLevel::kInfo);
  // A remark that the job's watchers see too. For the worker of rank 0 only.
  void note(const std::string& text);

  // Returns once all that was added has been sent. Throws Stopped.
  void flush(const std::stop_token& stop);

  // A report with no news yet.
  v1::ReportAttemptRequest new_report() const { return heading_; }
  // Repeats `call` for as long as the coordinator cannot take it, as when its disk is full, and
  // remarks on that once. Throws Stopped, and kBadInput if the call is refused for what it says.
  void insist(std::string_view what, const std::stop_token& stop,
              const std::function<void()>& call);

 private:
  void send_all(const std::stop_token& stop);
  void send(const v1::ReportAttemptRequest& report, const std::stop_token& stop);
  v1::ReportAttemptRequest take_progress();
  v1::ReportAttemptRequest take_lines();
  bool is_empty() const { return progress_.empty() && lines_.empty(); }

  const Client client_;
  const v1::ReportAttemptRequest heading_;
  const std::string source_;
  const Log log_;

  std::mutex mutex_;  // Guards all that follows.
  std::condition_variable_any changed_;
  std::deque<v1::Progress> progress_;
  std::deque<v1::LogLine> lines_;
  int64_t dropped_lines_ = 0;
  int64_t progress_batches_ = 0;
  int64_t line_batches_ = 0;
  bool sending_ = false;
  bool flushing_ = false;
  std::jthread thread_;
};

}  // namespace berth

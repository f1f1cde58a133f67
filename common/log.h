#pragma once

#include <functional>
#include <string>

namespace berth {

enum class LogLevel { kInfo, kWarning, kError };

// One line of a long-running process's account of itself.
struct LogEntry {
  std::string text;  // Makes sense without the rest.
  LogLevel level = LogLevel::kInfo;
  // What it is about, for searching. Empty or 0 where that does not apply.
  std::string job_id;
  int attempt = 0;
  std::string worker_id;
};

// Called from any thread.
using Log = std::function<void(const LogEntry&)>;

}  // namespace berth

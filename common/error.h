#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace berth {

// Whose fault a failure is. Exit codes, gRPC statuses and retries all follow from this.
enum class ErrorKind {
  kBadInput,    // The user's job, flags or files.
  kDoesNotFit,  // The job needs more memory or disk than it was given.
  kDiverged,  // The loss, its gradient or the weights have blown up, and a retry would do the same.
  kPeerLost,  // Another process of the job, or the coordinator, stopped answering.
  kSystem,    // The machine: disk, network, driver.
  kInternal,  // A bug in berth.
  // The server turns a request away. No job fails with these.
  kUnauthenticated,  // The caller has no token that the server knows.
  kDenied,           // The caller may not do this.
  kLimitReached,     // There are as many queued jobs, watchers or workers as there may be.
  kWrongState,       // The request is sound, but not for the job or the cluster as it is now.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

// Messages are shown to users as they are: say what happened, with the values, and what to do.
template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void bad_input(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::kBadInput, format, std::forward<Args>(args)...);
}

}  // namespace berth

#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace berth {

// One end of a socket that carries whole messages between a process and its child.
class ProcessLink {
 public:
  explicit ProcessLink(int descriptor) : descriptor_(descriptor) {}
  ProcessLink(const ProcessLink&) = delete;
  ProcessLink& operator=(const ProcessLink&) = delete;
  ~ProcessLink();

  // Blocks while the other end is behind. If that end has gone, the message is dropped, and the
  // next receive() tells.
  void send(std::string_view message) const;
  // Whether receive() has something to return, after waiting at most `timeout`.
  bool wait(std::chrono::milliseconds timeout) const;
  // Returns nothing once the other end has gone.
  std::optional<std::string> receive() const;
  // The same for a socket that carries a plain stream: whatever comes within `timeout`.
  std::optional<std::string> receive_bytes(std::chrono::milliseconds timeout) const;

 private:
  int descriptor_;
};

// Where a child's standard output and error both go: to our standard error, or to read_output().
enum class ChildOutput { kShared, kCaptured };

// This same program, run as `berth SUBCOMMAND`. It never outlives this object, nor the thread that
// made it, even if this process is killed.
class ChildProcess {
 public:
  explicit ChildProcess(const std::string& subcommand, ChildOutput output = ChildOutput::kShared);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  const ProcessLink& link() const { return *link_; }

  // Requests a stop on the child's stop_on_parents_request(), however early. Any thread may call
  // it.
  void ask_to_stop() const;
  // Ends the child without waiting for it. Any thread may call it.
  void kill() const;

  // The next bytes of a captured output, which are none if `timeout` passes first. Returns nothing
  // once the child has gone and all has been read.
  std::optional<std::string> read_output(std::chrono::milliseconds timeout) const {
    return output_.value().receive_bytes(timeout);
  }

  // For a child whose link has closed: how it ended, as in "ended on signal 9 (Killed)".
  std::string describe_end() const;
  // For the same: whether that was by a signal that a bug raises, and not one from outside.
  bool has_crashed() const;

 private:
  pid_t pid_ = 0;
  std::optional<ProcessLink> link_;
  std::optional<ProcessLink> output_;
};

// The first call in a child: ties its life to its parent's, and returns its end of the link.
ProcessLink attach_to_parent(const char* process_name);

// In a child, at most once.
std::stop_token stop_on_parents_request();

}  // namespace berth

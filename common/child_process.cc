#include "common/child_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <list>
#include <system_error>
#include <thread>

#include "common/error.h"

namespace berth {
namespace {

constexpr int kLinkDescriptor = 3;
constexpr int kStopRequest = SIGUSR2;

// A terminal, Slurm and systemd send these to every process of a group. What they mean is for the
// parent to decide, so a child has them blocked from its first instruction on.
sigset_t signals_blocked_in_children() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, kStopRequest}) {
    ::sigaddset(&signals, number);
  }
  return signals;
}

bool receive_exactly(int descriptor, void* into, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = ::recv(descriptor, static_cast<char*>(into) + done, bytes - done, 0);
    if (got > 0) {
      done += got;
    } else if (got == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

[[noreturn]] void fail_to_start(int error) {
  fail(ErrorKind::kSystem, "cannot start a process: {}", std::generic_category().message(error));
}

}  // namespace

ProcessLink::~ProcessLink() { ::close(descriptor_); }

void ProcessLink::send(std::string_view message) const {
  const auto size = static_cast<uint32_t>(message.size());
  std::string frame(reinterpret_cast<const char*>(&size), sizeof size);
  frame += message;
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent = ::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno != EINTR) {
      return;
    }
  }
}

bool ProcessLink::wait(std::chrono::milliseconds timeout) const {
  pollfd link{.fd = descriptor_, .events = POLLIN};
  return ::poll(&link, 1, static_cast<int>(timeout.count())) > 0;
}

std::optional<std::string> ProcessLink::receive() const {
  uint32_t size = 0;
  if (!receive_exactly(descriptor_, &size, sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_exactly(descriptor_, message.data(), size)) return std::nullopt;
  return message;
}

std::optional<std::string> ProcessLink::receive_bytes(std::chrono::milliseconds timeout) const {
  if (!wait(timeout)) return "";
  char bytes[1 << 14];
  const ssize_t got = ::recv(descriptor_, bytes, sizeof bytes, 0);
  if (got <= 0) return std::nullopt;
  return std::string(bytes, got);
}

ChildProcess::ChildProcess(const std::string& subcommand, ChildOutput output) {
  std::list<ProcessLink> childs_ends;
  const auto connect = [&](std::optional<ProcessLink>& own_end) {
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_to_start(errno);
    own_end.emplace(ends[0]);
    childs_ends.emplace_back(ends[1]);
    return ends[1];
  };
  const int link = connect(link_);
  const int errors = output == ChildOutput::kCaptured ? connect(output_) : STDERR_FILENO;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, errors, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, link, kLinkDescriptor);
  // gRPC leaves its sockets open across exec, and a child must not keep a port or a call alive.
  posix_spawn_file_actions_addclosefrom_np(&actions, kLinkDescriptor + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t blocked = signals_blocked_in_children();
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  char* const arguments[] = {program_invocation_name, const_cast<char*>(subcommand.c_str()),
                             nullptr};
  // This path reaches the running program even after an upgrade has replaced its file.
  const int error =
      ::posix_spawn(&pid_, "/proc/self/exe", &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail_to_start(error);
}

ChildProcess::~ChildProcess() {
  kill();
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
}

void ChildProcess::ask_to_stop() const { ::kill(pid_, kStopRequest); }

void ChildProcess::kill() const { ::kill(pid_, SIGKILL); }

// The child is left unreaped, so that its id cannot pass to another process while we may use it.
static siginfo_t end_of(pid_t pid) {
  siginfo_t end{};
  while (::waitid(P_PID, pid, &end, WEXITED | WNOWAIT) < 0 && errno == EINTR) continue;
  return end;
}

bool ChildProcess::has_crashed() const {
  const siginfo_t end = end_of(pid_);
  const int signal = end.si_status;
  if (end.si_code == CLD_EXITED) return false;
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGFPE ||
         signal == SIGILL;
}

std::string ChildProcess::describe_end() const {
  const siginfo_t end = end_of(pid_);
  if (end.si_code == CLD_EXITED) return fmt::format("exited with code {}", end.si_status);
  return fmt::format("ended on signal {} ({})", end.si_status, ::strsignal(end.si_status));
}

ProcessLink attach_to_parent(const char* process_name) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Comparing after the call above also catches a parent that died just before it.
  ucred parent{};
  socklen_t size = sizeof parent;
  if (::getsockopt(kLinkDescriptor, SOL_SOCKET, SO_PEERCRED, &parent, &size) != 0 ||
      parent.pid != ::getppid()) {
    bad_input("{} runs only as a child of berth", process_name);
  }
  ::fcntl(kLinkDescriptor, F_SETFD, FD_CLOEXEC);
  ::prctl(PR_SET_NAME, process_name);
  return ProcessLink(kLinkDescriptor);
}

std::stop_token stop_on_parents_request() {
  sigset_t request;
  ::sigemptyset(&request);
  ::sigaddset(&request, kStopRequest);
  std::stop_source source;
  if (const timespec no_wait{}; ::sigtimedwait(&request, nullptr, &no_wait) > 0) {
    source.request_stop();
  } else {
    std::thread([source, request]() mutable {
      if (int number = 0; ::sigwait(&request, &number) == 0) source.request_stop();
    }).detach();
  }
  return source.get_token();
}

}  // namespace berth

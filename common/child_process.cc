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
#include <system_error>
#include <utility>

#include "common/error.h"

namespace berth {
namespace {

constexpr int kLinkDescriptor = 3;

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

int wait_for_exit(pid_t pid) {
  int status = 0;
  while (::waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  return status;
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

ChildProcess::ChildProcess(const std::string& subcommand) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_to_start(errno);
  link_.emplace(ends[0]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kLinkDescriptor);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // gRPC leaves its sockets open across exec, and a child must not keep a port or a call alive.
  posix_spawn_file_actions_addclosefrom_np(&actions, kLinkDescriptor + 1);
  char* const arguments[] = {program_invocation_name, const_cast<char*>(subcommand.c_str()),
                             nullptr};
  // This path reaches the running program even after an upgrade has replaced its file.
  const int error = ::posix_spawn(&pid_, "/proc/self/exe", &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  ::close(ends[1]);
  if (error != 0) fail_to_start(error);
}

ChildProcess::~ChildProcess() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  wait_for_exit(pid_);
}

std::string ChildProcess::describe_end() {
  const int status = wait_for_exit(std::exchange(pid_, 0));
  if (!WIFSIGNALED(status)) return fmt::format("exited with code {}", WEXITSTATUS(status));
  return fmt::format("ended on signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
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
  // Ctrl-C reaches the whole process group, and what it means is for the parent to decide.
  std::signal(SIGINT, SIG_IGN);
  return ProcessLink(kLinkDescriptor);
}

}  // namespace berth

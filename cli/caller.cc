#include "cli/caller.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "client/client.h"
#include "common/child_process.h"
#include "common/error.h"
#include "common/text.h"

namespace berth {
namespace {

struct CallerLink {
  ProcessLink link;
  pid_t pid = ::getppid();
  fs::path scratch_folder;
  bool shows_bars = false;
  std::mutex sending;
};

CallerLink* caller_link = nullptr;  // It lasts as long as the process.

void send_news(const std::function<void(v1::CallerNews&)>& fill,
               const std::string& description = "") {
  if (caller_link == nullptr) return;
  v1::CallerNews news;
  fill(news);
  news.set_description(printable_lines(description));
  const std::lock_guard lock(caller_link->sending);
  caller_link->link.send(news.SerializeAsString());
}

}  // namespace

v1::CallerRequest attach_to_caller() {
  caller_link = new CallerLink{.link = ProcessLink(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3))};
  v1::CallerRequest request;
  const std::optional<std::string> bytes = caller_link->link.receive();
  if (!bytes || !request.ParseFromString(*bytes) ||
      std::freopen("/dev/null", "r", stdin) == nullptr) {
    caller_link = nullptr;
    bad_input("{} is only for berth's Python package", kCallerSubcommand);
  }
  caller_link->shows_bars = request.shows_bars();
  caller_link->scratch_folder = request.scratch_folder();
  std::thread([] {
    while (caller_link->link.receive()) continue;
    ::kill(::getpid(), SIGTERM);
  }).detach();
  return request;
}

void clean_up_after_dead_caller() {
  if (!has_caller() || ::getppid() == caller_link->pid) return;
  std::error_code ignored;  // There is nobody left to tell.
  fs::remove_all(caller_link->scratch_folder, ignored);
}

bool has_caller() { return caller_link != nullptr; }

bool caller_shows_bars() { return has_caller() && caller_link->shows_bars; }

bool is_in_callers_scratch(const fs::path& file) {
  return has_caller() && file.parent_path() == caller_link->scratch_folder;
}

void tell_caller(const v1::Plan& plan, const std::string& description) {
  send_news([&](auto& news) { *news.mutable_plan() = plan; }, description);
}

void tell_caller(const v1::Job& job, const std::string& description) {
  send_news([&](auto& news) { *news.mutable_job() = job; }, description);
}

void tell_caller(const v1::JobEvent& event) {
  send_news([&](auto& news) { *news.mutable_event() = event; });
}

void tell_caller(const v1::LogLine& line) {
  send_news([&](auto& news) { *news.mutable_log_line() = line; });
}

void tell_caller_message(const std::string& text) {
  send_news([&](auto& news) { news.set_message(printable_lines(text)); });
}

void tell_caller_bar(double fraction, const std::string& text) {
  send_news([&](auto& news) {
    news.mutable_bar()->set_fraction(fraction);
    news.mutable_bar()->set_text(printable(text));
  });
}

void tell_caller_output(const fs::path& folder, const std::string& description) {
  send_news([&](auto& news) { news.set_output_dir(folder.string()); }, description);
}

void tell_caller_failure(const std::exception& error) {
  send_news([&](auto& news) {
    news.mutable_failure()->set_message(printable_lines(error.what()));
    if (const auto* status = dynamic_cast<const RpcStatus*>(&error)) {
      news.mutable_failure()->set_status_code(status->code);
    }
  });
}

void tell_caller_description(const std::string& description) {
  send_news([](auto& /*news*/) {}, description);
}

}  // namespace berth

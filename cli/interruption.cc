#include "cli/interruption.h"

#include <semaphore.h>

#include <csignal>
#include <thread>

namespace berth {
namespace {

// A handler may post to a semaphore and do little else, so a thread does the rest.
sem_t signalled;

std::stop_token install_handlers() {
  ::sem_init(&signalled, 0, 0);
  std::stop_source source;
  std::thread([source]() mutable {
    while (::sem_wait(&signalled) != 0) continue;
    source.request_stop();
  }).detach();

  struct sigaction action {};
  action.sa_handler = [](int) { ::sem_post(&signalled); };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  // Under nohup, a hang-up stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
  return source.get_token();
}

}  // namespace

std::stop_token stop_on_signals() {
  static const std::stop_token token = install_handlers();
  return token;
}

}  // namespace berth

#include "launch/interruption.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "common/waiting.h"

namespace berth {
namespace {

// One request often arrives twice: `timeout` signals its child and then its group, and launchers
// pass on what the terminal has sent already.
constexpr std::chrono::milliseconds kSameRequest{300};
constexpr std::chrono::seconds kTimeToCleanUp{2};

const std::chrono::steady_clock::time_point command_start = std::chrono::steady_clock::now();

// A handler may post to a semaphore and do little else, so a thread does the rest.
sem_t signalled;
std::atomic<int> last_signal = 0;
std::atomic<bool> cleans_up = false;

struct SignalTokens {
  std::stop_token first;
  std::stop_token second;
};

int await_signal() {
  while (::sem_wait(&signalled) != 0) continue;
  return last_signal;
}

void answer_signals(std::stop_source& first, std::stop_source& second) {
  await_signal();
  const auto echoes_end = std::chrono::steady_clock::now() + kSameRequest;
  first.request_stop();
  for (bool insists = false; !insists;) {
    const int number = await_signal();
    insists =
        (number == SIGINT || number == SIGTERM) && std::chrono::steady_clock::now() > echoes_end;
  }
  second.request_stop();
  if (cleans_up) std::this_thread::sleep_for(kTimeToCleanUp);
  std::fputs("berth: interrupted\n", stderr);
  std::_Exit(1);
}

// oneDNN 2.6 points the stack into the heap while it multiplies, so a handler that ran on that
// thread would overwrite other allocations. Threads inherit the mask, a CPU back end's among them.
void leave_signals_to_earlier_threads() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) ::sigaddset(&signals, number);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

SignalTokens install_handlers() {
  ::sem_init(&signalled, 0, 0);
  std::stop_source first;
  std::stop_source second;
  std::thread([first, second]() mutable { answer_signals(first, second); }).detach();
  leave_signals_to_earlier_threads();

  struct sigaction action{};
  action.sa_handler = [](int number) {
    last_signal = number;
    ::sem_post(&signalled);
  };
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) ::sigaction(number, &action, nullptr);
  // Under nohup, a hang-up stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
  return {first.get_token(), second.get_token()};
}

const SignalTokens& signal_tokens() {
  static const SignalTokens tokens = install_handlers();
  return tokens;
}

std::stop_token start_timer(std::chrono::steady_clock::time_point deadline) {
  std::stop_source source;
  if (std::chrono::steady_clock::now() >= deadline) source.request_stop();
  std::thread([source, deadline, signal = stop_on_signals()]() mutable {
    wait_for_stop(signal, deadline);
    source.request_stop();
  }).detach();
  return source.get_token();
}

}  // namespace

std::stop_token stop_on_signals() { return signal_tokens().first; }

std::stop_token stop_on_signals_or_after(std::chrono::milliseconds limit) {
  static const std::stop_token token = start_timer(command_start + limit);
  return token;
}

std::stop_token stop_on_second_signal() {
  cleans_up = true;
  return signal_tokens().second;
}

}  // namespace berth

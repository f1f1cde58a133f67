#include "kernels/cpu/thread_pool.h"

#include <pthread.h>

#include <chrono>

namespace berth::cpu {
namespace {

using std::chrono::nanoseconds;
using std::chrono::steady_clock;

// A waiting thread looks this often whether the other is running, and sleeps in any case after so
// many looks.
constexpr std::chrono::microseconds kLookInterval(50);
constexpr int kMostLooks = 200;

clockid_t own_clock() {
  clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
  ::pthread_getcpuclockid(::pthread_self(), &clock);
  return clock;
}

// Zero for a thread that has ended.
nanoseconds time_on(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

// Returns whether the condition came to hold within the interval.
template <typename Condition>
bool spin_until(const Condition& holds) {
  const steady_clock::time_point end = steady_clock::now() + kLookInterval;
  while (!holds()) {
    if (steady_clock::now() > end) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

}  // namespace

ThreadPool::~ThreadPool() {
  stopping_ = true;
  opened_.ring();
  for (std::thread& worker : workers_) worker.join();
}

// A sleeper counts itself before it tests its condition, so it is either seen here or sees that.
void ThreadPool::Bell::ring() {
  if (sleepers == 0) return;
  {
    const std::lock_guard until_asleep(mutex);
  }
  rung.notify_all();
}

// Waits for what `thread` is to bring about.
template <typename Condition>
void ThreadPool::await(int thread, Bell& bell, const Condition& holds) {
  nanoseconds before(-1);
  for (int look = 0; look < kMostLooks; ++look) {
    if (spin_until(holds)) return;
    const nanoseconds used = time_on(clocks_[thread]);
    if (used == before) break;
    before = used;
  }
  std::unique_lock lock(bell.mutex);
  ++bell.sleepers;
  bell.rung.wait(lock, holds);
  --bell.sleepers;
}

void ThreadPool::run(const Body& body) {
  clocks_[0] = own_clock();
  for (int thread = static_cast<int>(workers_.size()) + 1; thread < size(); ++thread) {
    workers_.emplace_back([this, thread] { serve(thread); });
  }
  body_ = &body;
  for (Part& part : parts_) part.state = kOpen;
  ++round_;
  opened_.ring();
  take_parts(0);
  for (const Part& part : parts_) {
    const int thread = part.state;
    if (thread != kDone) await(thread, finished_, [&] { return part.state == kDone; });
  }
}

void ThreadPool::serve(int thread) {
  clocks_[thread] = own_clock();
  while (!stopping_) {
    const uint64_t round = round_;
    take_parts(thread);
    await(0, opened_, [&] { return round_ != round || stopping_; });
  }
}

// Its own part first, whose data its caches may hold from the op before.
void ThreadPool::take_parts(int thread) {
  for (int i = 0; i < size(); ++i) {
    const int part = (thread + i) % size();
    std::atomic<int>& state = parts_[part].state;
    int open = kOpen;
    if (state != kOpen || !state.compare_exchange_strong(open, thread)) continue;
    (*body_)(part);
    state = kDone;
    finished_.ring();
  }
}

}  // namespace berth::cpu

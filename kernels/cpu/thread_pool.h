#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <ctime>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace berth::cpu {

// Threads that run the parts of one op after another.
//
// Ops are short, so a thread that slept after each would slow a job that has its cores to itself.
// One that spins, as OpenMP's do, takes the core from the very thread that it waits for when cores
// are shared. So a thread here spins only while the one that it waits for is on a core, and a part
// whose thread is late goes to whichever is free.
class ThreadPool {
 public:
  using Body = std::function<void(int part)>;

  // The caller of run() is one of them. The others start when first needed, with its signal mask.
  explicit ThreadPool(int threads) : parts_(threads), clocks_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(parts_.size()); }

  // Calls `body`, which must not throw, once for each part in [0, size()), and waits for them all.
  void run(const Body& body);

 private:
  static constexpr int kDone = -2;
  static constexpr int kOpen = -1;

  struct alignas(64) Part {
    std::atomic<int> state = kDone;  // Or the number of the thread that is running it.
  };

  // Where threads sleep until another has made something true.
  struct Bell {
    void ring();

    std::atomic<int> sleepers = 0;
    std::mutex mutex;
    std::condition_variable rung;
  };

  void serve(int thread);
  void take_parts(int thread);
  template <typename Condition>
  void await(int thread, Bell& bell, const Condition& holds);

  std::vector<Part> parts_;
  // Of each thread's CPU time. The caller is thread 0.
  std::vector<std::atomic<clockid_t>> clocks_;
  const Body* body_ = nullptr;
  std::atomic<uint64_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
  Bell opened_;
  Bell finished_;
  std::vector<std::thread> workers_;
};

}  // namespace berth::cpu

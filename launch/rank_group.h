#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>

#include "berth/v1/internal.pb.h"
#include "common/child_process.h"
#include "common/error.h"

namespace berth {

// A rank's complaint that another has gone, which is seldom the first cause.
class LostTouch : public Error {
 public:
  explicit LostTouch(const std::string& message) : Error(ErrorKind::kPeerLost, message) {}
};

// A rank has brought about its own end, and said nothing.
class RankCrashed : public Error {
 public:
  explicit RankCrashed(const std::string& message) : Error(ErrorKind::kPeerLost, message) {}
};

// Where all the ranks of an attempt find each other. Any thread may call either method, and gets
// Stopped on `stop`.
class RendezvousTable {
 public:
  virtual ~RendezvousTable() = default;
  virtual void put(const std::string& key, const std::string& value,
                   const std::stop_token& stop) = 0;
  // Waits a few seconds for a key that is not there yet.
  virtual std::optional<std::string> get(const std::string& key, const std::stop_token& stop) = 0;
};

// A rank whose pulse is missing for this long is frozen.
inline constexpr std::chrono::seconds kRankTimeout{10};

struct RankGroupOptions {
  std::string place;  // Follows a rank's number in its name, as in " on node-a".
  std::chrono::milliseconds timeout = kRankTimeout;
  // May be empty. It gets a rank's place in the assignment and its process's id, and what it
  // returns is held until just before that id is free again.
  std::function<std::shared_ptr<void>(int index, pid_t)> on_start;
  // These are called on the group's threads. Rank 0 waits while the first two are behind, and what
  // they throw is its failure. The second is only for a job that predicts or mines.
  std::function<void(const v1::Progress&)> on_progress;
  std::function<void(std::string_view lines)> on_predictions;
  std::function<void(const std::string& rank, std::string_view line)> on_output;
};

// The disk that a rank's output may take: its logs and, for rank 0, the model.
int64_t output_disk_bytes(const v1::Assignment& assignment, int rank);

// The processes of an attempt's ranks on this machine. The first to fail or freeze ends the others.
// So does the end of rank 0, after which nothing that they might still do or suffer matters.
class RankGroup {
 public:
  // Starts a process for each rank of the order's assignment, or throws ShortOfMemory. They die
  // with the calling thread.
  RankGroup(const v1::RankOrder& order, RendezvousTable& table, RankGroupOptions options);
  RankGroup(const RankGroup&) = delete;
  RankGroup& operator=(const RankGroup&) = delete;
  // Returns once the processes have gone, however long the kernel takes over that.
  ~RankGroup() { end(); }

  // Has all the attempt's ranks, here and elsewhere, checkpoint and end. Any thread may call it.
  void ask_to_stop() const;

  // Returns whether the job is finished, rather than left on request. Throws the first failure, the
  // ShortOfMemory behind it, or Stopped. Either way the processes are killed, and have had a few
  // seconds in which to go.
  bool run(const std::stop_token& stop);

 private:
  struct Rank {
    Rank(v1::RankOrder order, std::string name);

    const v1::RankOrder order;
    const std::string name;
    const ChildProcess process;
    std::shared_ptr<void> held;  // From on_start.
    std::stop_source lost;       // It has gone, or is frozen.
    bool has_said_all = false;
    std::jthread listener;
    std::jthread watcher;
  };

  void listen(Rank& rank);
  v1::RankMessage converse(const Rank& rank);
  void meet(const Rank& rank, const v1::RankMessage& request);
  [[noreturn]] void throw_first_failure() const;
  void watch(Rank& rank);
  void blame(const Rank& rank, std::exception_ptr failure);
  void end();

  RendezvousTable& table_;
  const RankGroupOptions options_;
  std::stop_source over_;
  std::atomic<bool> has_progressed_ = false;

  std::mutex mutex_;  // Guards the next four, and each rank's `has_said_all`.
  std::condition_variable_any changed_;
  std::exception_ptr first_failure_;
  bool finished_ = false;
  size_t watched_ = 0;  // How many ranks still have a pulse.

  std::list<Rank> ranks_;  // Last, since their threads use all of the above.
};

}  // namespace berth

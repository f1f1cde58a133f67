#pragma once

#include <atomic>
#include <chrono>
#include <stop_token>
#include <string>
#include <thread>

#include "client/client.h"
#include "common/log.h"
#include "worker/device_meter.h"
#include "worker/kept_checkpoints.h"

namespace berth {

// What the attempts on a worker share.
struct WorkerContext {
  std::string worker_id;
  std::string machine;
  std::string advertised_address;  // See WorkerOptions.
  Client client;
  ArtifactStore& cache;
  KeptCheckpoints checkpoints;
  std::chrono::milliseconds rank_timeout;
  DeviceMeter& meter;
  Log log;
};

// Where the worker's ranks listen, as far as it can tell by itself.
std::string own_address(const WorkerContext& context);

// This worker's part in one attempt, on threads of its own: it fetches the inputs and a checkpoint,
// runs a process for each rank, uploads what they save, and reports how things ended. Only the
// destructor ever waits.
class Attempt {
 public:
  Attempt(const WorkerContext& context, v1::Assignment assignment);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() { abandon(); }

  const v1::Assignment& assignment() const { return assignment_; }
  const v1::AttemptId& id() const { return assignment_.attempt(); }

  // Has the ranks checkpoint and end, and the worker of rank 0 report that they have.
  void halt() { halt_.request_stop(); }
  bool is_halting() const { return halt_.stop_requested(); }

  // Kills the ranks, and reports nothing more.
  void abandon() { abandon_.request_stop(); }
  bool is_abandoned() const { return abandon_.stop_requested(); }

  // Whether its processes and scratch files have gone, which frees its devices.
  bool is_gone() const { return is_gone_; }

 private:
  class Work;

  const v1::Assignment assignment_;
  std::stop_source halt_;
  std::stop_source abandon_;
  std::atomic<bool> is_gone_ = false;
  std::jthread thread_;
};

}  // namespace berth

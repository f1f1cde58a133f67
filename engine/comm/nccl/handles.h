#pragma once

#include <nccl.h>

#include <chrono>
#include <functional>
#include <list>

namespace berth {

// Throws unless the call succeeded or is under way. `doing` completes "NCCL failed while ...".
void check_nccl(ncclResult_t result, const char* doing);

// The NCCL handles of all one rank's groups, in non-blocking mode. They fail together, because the
// kernel of one that is left waiting for a dead peer would hold up the abort of any other.
class NcclHandles {
 public:
  explicit NcclHandles(std::chrono::milliseconds timeout) : timeout_(timeout) {}
  NcclHandles(const NcclHandles&) = delete;
  NcclHandles& operator=(const NcclHandles&) = delete;
  ~NcclHandles() { abort(); }

  // A null handle that never moves: NCCL fills in a subgroup's from a thread of its own.
  ncclComm_t& add() { return handles_.emplace_back(); }

  // Makes a call, and returns once NCCL has dealt with it: for a collective, once its kernel is in
  // the stream. Here and in watch(), any failure aborts every group.
  void call(const char* doing, const std::function<ncclResult_t()>& call);
  // The back end's PeerWatch.
  void watch(std::chrono::nanoseconds waited);

  // Lets data that is on its way to a slower rank arrive, which abort() does not.
  void close(ncclComm_t& handle) noexcept;
  void abort() noexcept;

 private:
  void aborting_on_failure(const std::function<void()>& work);
  void poll(const char* doing, std::chrono::milliseconds timeout);
  bool all_settled(const char* doing) const;

  std::chrono::milliseconds timeout_;
  std::list<ncclComm_t> handles_;  // A parent comes before its subgroups.
  bool aborted_ = false;
};

}  // namespace berth

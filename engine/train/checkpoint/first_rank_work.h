#pragma once

// Only rank 0 touches the disk, but all ranks must agree on how that went.

#include <optional>
#include <span>
#include <string>

#include "common/disk.h"
#include "common/error.h"
#include "common/files.h"
#include "engine/comm/communicator.h"

namespace berth {

// Gives every rank the first one's value.
template <typename T>
T from_first_rank(Communicator& ranks, T value) {
  ranks.broadcast_bytes(std::as_writable_bytes(std::span(&value, 1)), /*root=*/0);
  return value;
}

// Marks an error that every rank throws, though it arose on the first one's machine.
struct OnFirstRank {};

template <typename Base>
class FirstRankError : public Base, public OnFirstRank {
 public:
  using Base::Base;
};

struct WorkFailure {
  ErrorKind kind = ErrorKind::kSystem;
  std::string message;
  bool disk_is_full = false;

  [[noreturn]] void raise() const {
    if (disk_is_full) throw FirstRankError<DiskFull>(message);
    throw FirstRankError<Error>(kind, message);
  }
  // Throws what it leads to, which is the machine's fault.
  [[noreturn]] void raise_as(std::string consequence) const {
    WorkFailure{ErrorKind::kSystem, std::move(consequence), disk_is_full}.raise();
  }
};

inline std::optional<WorkFailure> share_failure(Communicator& ranks,
                                                const std::optional<WorkFailure>& own) {
  if (!from_first_rank(ranks, own.has_value())) return std::nullopt;
  WorkFailure failure = own.value_or(WorkFailure());
  failure.kind = from_first_rank(ranks, failure.kind);
  failure.disk_is_full = from_first_rank(ranks, failure.disk_is_full);
  failure.message.resize(from_first_rank(ranks, failure.message.size()));
  ranks.broadcast_bytes(std::as_writable_bytes(std::span(failure.message)), /*root=*/0);
  return failure;
}

// Rank 0's share of something that all ranks do. A failure ends that share but is not thrown, since
// the others are still waiting for rank 0 in their collectives.
class FirstRankWork {
 public:
  explicit FirstRankWork(Communicator& ranks) : ranks_(ranks) {}

  template <typename Work>
  void operator()(const Work& work) {
    if (ranks_.rank() > 0 || failure_) return;
    try {
      work();
    } catch (const Error& error) {
      failure_ = {error.kind(), error.what(), is_disk_full(error)};
    } catch (const fs::filesystem_error& error) {
      failure_ = {ErrorKind::kSystem,
                  fmt::format("{}: {}", error.path1().string(), error.code().message()),
                  is_disk_full(error)};
    }
  }

  const std::optional<WorkFailure>& failure() const { return failure_; }
  // Every rank calls this. It does nothing if all went well.
  void raise_on_every_rank() const {
    if (const auto shared = share_failure(ranks_, failure_)) shared->raise();
  }

 private:
  Communicator& ranks_;
  std::optional<WorkFailure> failure_;
};

}  // namespace berth

#ifndef BERTH_ENGINE_TRAIN_CHECKPOINT_FIRST_RANK_WORK_H_
#define BERTH_ENGINE_TRAIN_CHECKPOINT_FIRST_RANK_WORK_H_

// Only rank 0 touches the disk, but all ranks must agree on how that went.

#include <optional>
#include <span>
#include <string>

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

inline std::optional<Error> share_failure(Communicator& ranks,
                                          const std::optional<Error>& failure) {
  if (!from_first_rank(ranks, failure.has_value())) return std::nullopt;
  const ErrorKind kind = from_first_rank(ranks, failure ? failure->kind() : ErrorKind{});
  std::string message = failure ? failure->what() : "";
  message.resize(from_first_rank(ranks, message.size()));
  ranks.broadcast_bytes(std::as_writable_bytes(std::span(message)), /*root=*/0);
  return Error(kind, message);
}

// Rank 0's share of something that all ranks do. A failure ends that share but is not thrown, since
// the others are still waiting for rank 0 in their collectives.
class FirstRankWork {
 public:
  explicit FirstRankWork(const Communicator& ranks) : first_(ranks.rank() == 0) {}

  template <typename Work>
  void operator()(const Work& work) {
    if (!first_ || failure_) return;
    try {
      work();
    } catch (const Error& error) {
      failure_ = error;
    } catch (const fs::filesystem_error& error) {
      failure_ = Error(ErrorKind::kSystem,
                       fmt::format("{}: {}", error.path1().string(), error.code().message()));
    }
  }

  const std::optional<Error>& failure() const { return failure_; }

 private:
  bool first_;
  std::optional<Error> failure_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_TRAIN_CHECKPOINT_FIRST_RANK_WORK_H_

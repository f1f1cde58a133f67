#pragma once

#include <memory>

#include "engine/comm/communicator.h"

namespace berth {

// The groups that one rank belongs to. A job's ranks form a grid, a tensor group to each row:
// rank r is shard r % tensor_parallel of replica r / tensor_parallel.
struct Groups {
  Communicator& all;
  // The ranks that hold this same shard of the model, each working on other rows of the batch.
  Communicator& replicas;
  // The ranks that work on these same rows, each holding another shard of the model.
  Communicator& shards;
};

// Whether the replicas and the shards are groups of their own. A group that is everybody is not
// made again, since each of NCCL's takes memory.
inline bool has_subgroups(int ranks, int tensor_parallel) {
  return tensor_parallel > 1 && tensor_parallel < ranks;
}

// Makes and owns a rank's groups. Every rank of `all` constructs one at the same point.
class RankGrid {
 public:
  RankGrid(Communicator& all, int tensor_parallel) : all_(all), wide_(tensor_parallel > 1) {
    if (!has_subgroups(all.size(), tensor_parallel)) return;
    replicas_ = all.split(all.rank() % tensor_parallel);
    shards_ = all.split(all.rank() / tensor_parallel);
  }

  Groups groups() {
    if (shards_) return {all_, *replicas_, *shards_};
    return wide_ ? Groups{all_, alone_, all_} : Groups{all_, all_, alone_};
  }

  // Over all of the rank's groups.
  double waited_seconds() {
    const double apart = shards_ ? replicas_->waited_seconds() + shards_->waited_seconds() : 0;
    return all_.waited_seconds() + apart;
  }

 private:
  Communicator& all_;
  bool wide_;
  SingleRank alone_;
  std::unique_ptr<Communicator> replicas_;
  std::unique_ptr<Communicator> shards_;
};

}  // namespace berth

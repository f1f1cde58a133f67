#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/comm/mpi.h"

namespace berth {

// What every process throws at the same point, so that they can all end in good order.
struct TeamFailure {
  std::exception_ptr cause;  // On the leader alone.
};

// Gives every rank of the group the text of `root`.
std::string broadcast_text(Communicator& group, std::string text, int root);

// All the processes of a launch, and how they keep in step before and after training. Every one of
// them makes the same calls. These wait idly and without a deadline, since one process may be
// downloading a model, or training while another has no part in the plan.
class MpiTeam {
 public:
  static constexpr int kLeader = 0;

  explicit MpiTeam(MpiWorld& world);

  MpiWorld& world() const { return world_; }
  Communicator& everyone() const { return *everyone_; }
  int rank() const { return world_.rank(); }
  int size() const { return world_.size(); }
  bool leads() const { return rank() == kLeader; }

  // A host goes by the rank of its first process.
  int host_of(int rank) const { return hosts_[rank]; }
  int host() const { return host_of(rank()); }
  bool is_first_on_host() const { return rank() == host(); }
  // The host's name, made unique if another has the same.
  std::string node_of(int rank) const;
  // "process 3 on gpu-07".
  std::string describe(int rank) const;

  // Every process's text, by rank.
  std::vector<std::string> gather_text(const std::string& mine) const;
  std::string from_leader(std::string text) const;

  // Runs `work`, which must not talk to other processes, and waits for theirs. If any fails, all
  // throw TeamFailure, with the failure of the lowest rank.
  void together(const std::function<void()>& work) const;

 private:
  MpiWorld& world_;
  std::unique_ptr<Communicator> everyone_;
  std::vector<int> hosts_;
  std::vector<std::string> host_names_;
};

}  // namespace berth

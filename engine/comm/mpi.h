#pragma once

// MPI is in a module, loaded on first use, so that the same berth starts where there is none.

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "engine/comm/communicator.h"

namespace berth {

// The processes that mpirun or srun started together. It must outlive all that it makes. When a
// process dies, it is the launcher that ends the others: MPI tells them nothing.
class MpiWorld {
 public:
  virtual ~MpiWorld() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // The lowest rank on this process's machine.
  virtual int first_on_host() const = 0;

  // Every process calls these together, each naming the group that it is in, in the group's order.
  // A group is for host memory. A long wait sleeps, and without a timeout it may last for ever.
  virtual std::unique_ptr<Communicator> group(std::span<const int> members,
                                              std::optional<std::chrono::seconds> timeout) = 0;
  virtual std::unique_ptr<Rendezvous> rendezvous(std::span<const int> members) = 0;

  // Makes every wait in this process throw kPeerLost, now and later. Only abort() may follow.
  virtual void give_up() = 0;

  // A process ends with one of these: the first together with all the others, the second for them.
  virtual void finalize() = 0;
  virtual void abort(int exit_code) = 0;
};

// Once in a process. Throws kSystem if the module or MPI's library is missing.
std::unique_ptr<MpiWorld> start_mpi();

}  // namespace berth

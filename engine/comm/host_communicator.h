#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "engine/comm/communicator.h"

namespace berth {

// The collectives of one library that move host memory among a group of ranks. One runs at a time,
// though not always on the same thread, and none is empty or longer than a few MiB.
class HostCollectives {
 public:
  virtual ~HostCollectives() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // The group of `members`, which are in rising order. Every rank is in exactly one such group.
  virtual std::unique_ptr<HostCollectives> subgroup(std::span<const int> members) = 0;

  virtual void broadcast(std::span<std::byte> bytes, int root) = 0;
  // `mine` may be this rank's part of `all`.
  virtual void all_gather(std::span<const std::byte> mine, std::span<std::byte> all) = 0;
  // Part r of `sent` goes to rank r, and part r of `received` comes from it.
  virtual void all_to_all(std::span<const std::byte> sent, std::span<std::byte> received) = 0;

  // Hurries a collective on another thread to its end, and leaves the group of no further use. It
  // may take more than one call.
  virtual void interrupt() = 0;
};

// A communicator for tensors in host memory. The library moves the terms of a sum and they are
// added here, in order of rank, so the bits depend neither on the library nor on its choice of
// algorithm. It takes 4 MiB, and a thread for the sums that go on beside other work.
std::unique_ptr<Communicator> make_host_communicator(std::unique_ptr<HostCollectives> collectives);

}  // namespace berth

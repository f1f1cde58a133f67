#ifndef BERTH_SERVER_SERVER_H_
#define BERTH_SERVER_SERVER_H_

#include <memory>

#include "coordinator/coordinator.h"
#include "proto/address.h"

namespace berth {

// Serves a coordinator and its artifacts over gRPC, and keeps its clock, until destroyed.
class Server {
 public:
  // Throws kSystem if it cannot have the address to itself.
  Server(Address address, Coordinator& coordinator, ArtifactStore& artifacts);
  // Ends the calls in progress with UNAVAILABLE, so that their clients try again.
  ~Server();

  // With the port that was chosen, if 0 was asked for.
  const Address& address() const { return address_; }

 private:
  struct Parts;

  Address address_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace berth

#endif  // BERTH_SERVER_SERVER_H_

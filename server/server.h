#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/address.h"
#include "client/credentials.h"
#include "common/partial_uploads.h"
#include "coordinator/coordinator.h"
#include "server/tokens.h"

namespace berth {

// Told of a call as it ends, on the call's own thread: "GetJob", "NOT_FOUND" and the time it took.
using CallListener = std::function<void(const std::string& method, const std::string& code,
                                        std::chrono::duration<double> time)>;

struct ServerOptions {
  std::optional<TlsIdentity> tls;
  // Without tokens, only this process's user may call, over loopback; or anyone, if it is open.
  std::optional<Tokens> tokens;
  bool is_open = false;
  UploadLimits uploads;
  // How many files may be on the move or being read at once for workers, and as many for people.
  size_t max_transfers = 256;
  CallListener on_call;  // May be empty.
};

// Serves a coordinator and its artifacts over gRPC, and keeps its clock, until destroyed.
class Server {
 public:
  // Throws kSystem if it cannot have the address to itself.
  Server(Address address, Coordinator& coordinator, ArtifactStore& artifacts,
         const ServerOptions& options = {});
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

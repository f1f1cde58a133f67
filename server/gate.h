#pragma once

#include <grpcpp/server_context.h>

#include <functional>
#include <future>
#include <initializer_list>
#include <optional>

#include "client/address.h"
#include "coordinator/coordinator.h"
#include "server/tokens.h"

namespace berth {

// Who may make a call.
using Roles = std::initializer_list<Role>;
inline constexpr Roles kWorkers = {Role::kWorker};
inline constexpr Roles kAdmins = {Role::kAdmin};
inline constexpr Roles kPeople = {Role::kUser, Role::kAdmin};
inline constexpr Roles kAnyRole = {Role::kWorker, Role::kUser, Role::kAdmin};

// Every call of berth's passes through here. It checks the token, runs the handler, and turns
// whatever either throws into the call's status.
class Gate {
 public:
  using Handler = std::function<void(const Caller&)>;

  // Without tokens, the server's own user may make any call. Others may only if it `is_open`.
  Gate(std::optional<Tokens> tokens, bool is_open, size_t max_transfers)
      : tokens_(std::move(tokens)),
        is_open_(is_open),
        workers_transfers_(max_transfers),
        peoples_transfers_(max_transfers) {}

  // Calls wait for this, which is not known until the server has begun to take them.
  void listens_on(const Address& address) { bound_.set_value(address); }

  grpc::Status serve(grpc::ServerContext* context, Roles roles, const Handler& handle) const;

  // The same for a call that moves or reads whole files, and has a thread for as long as that
  // takes. Workers are counted apart, so that people cannot keep a checkpoint waiting.
  grpc::Status serve_transfer(grpc::ServerContext* context, Roles roles, const Handler& handle);

 private:
  Caller identify(const grpc::ServerContext& context, Roles roles) const;
  void require_own_user(const grpc::ServerContext& context) const;

  const std::optional<Tokens> tokens_;
  const bool is_open_;
  std::promise<Address> bound_;
  const std::shared_future<Address> address_ = bound_.get_future();
  Seats workers_transfers_;
  Seats peoples_transfers_;
};

}  // namespace berth

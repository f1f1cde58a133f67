#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <functional>
#include <initializer_list>
#include <optional>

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

  // Without tokens, anyone may make any call.
  Gate(std::optional<Tokens> tokens, int max_transfers)
      : tokens_(std::move(tokens)), max_transfers_(max_transfers) {}

  grpc::Status serve(grpc::ServerContext* context, Roles roles, const Handler& handle) const;

  // The same for a call that moves or reads whole files, and has a thread for as long as that
  // takes. Workers are counted apart, so that people cannot keep a checkpoint waiting.
  grpc::Status serve_transfer(grpc::ServerContext* context, Roles roles, const Handler& handle);

 private:
  TokenHolder identify(const grpc::ServerContext& context, Roles roles) const;

  const std::optional<Tokens> tokens_;
  const int max_transfers_;
  std::atomic<int> workers_transfers_ = 0;
  std::atomic<int> peoples_transfers_ = 0;
};

}  // namespace berth

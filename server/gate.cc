#include "server/gate.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "client/transport.h"
#include "common/sha256.h"
#include "server/peer_user.h"

namespace berth {
namespace {

std::string_view bearer_token(const grpc::ServerContext& context) {
  constexpr const char* kScheme = "Bearer ";
  const auto& headers = context.client_metadata();
  const auto header = headers.find(kAuthorizationKey);
  if (header == headers.end()) fail(ErrorKind::kUnauthenticated, "this server needs a token");
  const std::string_view value(header->second.data(), header->second.size());
  const std::string scheme(value.substr(0, std::strlen(kScheme)));
  if (headers.count(kAuthorizationKey) > 1 || ::strcasecmp(scheme.c_str(), kScheme) != 0) {
    fail(ErrorKind::kUnauthenticated, "send one header \"authorization: Bearer TOKEN\"");
  }
  return value.substr(scheme.size());
}

std::string worker_key(const grpc::ServerContext& context) {
  const auto header = context.client_metadata().find(kWorkerKey);
  if (header == context.client_metadata().end()) return "";
  return {header->second.data(), header->second.size()};
}

std::string credential_of(const std::string& name, const std::string& key) {
  return Sha256().update(name + "\n" + key).finish();
}

// gRPC writes "ipv4:127.0.0.1:5000", and "ipv6:%5B::1%5D:5000" with or without the escapes.
Address peer_address(const grpc::ServerContext& context) {
  const std::string peer = context.peer();
  return parse_address(
      absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}));
}

grpc::Status status_of(const std::function<void()>& work) {
  try {
    work();
    return grpc::Status::OK;
  } catch (const std::exception& error) {
    return to_status(error);
  }
}

}  // namespace

grpc::Status Gate::serve(grpc::ServerContext* context, Roles roles, const Handler& handle) const {
  return status_of([&] { handle(identify(*context, roles)); });
}

grpc::Status Gate::serve_transfer(grpc::ServerContext* context, Roles roles,
                                  const Handler& handle) {
  return status_of([&] {
    const Caller caller = identify(*context, roles);
    Seats& seats = caller.is_worker() ? workers_transfers_ : peoples_transfers_;
    const std::shared_ptr<void> seat = seats.take(caller.name);
    if (!seat) {
      context->AddTrailingMetadata(kBusyKey, "1");
      fail(ErrorKind::kPeerLost,
           "the server is busy with {} transfers, which is its limit; try again", seats.limit());
    }
    handle(caller);
  });
}

void Gate::require_own_user(const grpc::ServerContext& context) const {
  const std::optional<uid_t> user = user_connected(peer_address(context), address_.get());
  if (user == ::geteuid()) return;
  fail(ErrorKind::kDenied,
       "this server has no tokens, so only the user who started it may call it; to let others in, "
       "start it with --tokens-file");
}

Caller Gate::identify(const grpc::ServerContext& context, Roles roles) const {
  const std::string key = worker_key(context);
  if (!tokens_) {
    if (!is_open_) require_own_user(context);
    return {.admin = true, .credential = key.empty() ? "" : credential_of("", key)};
  }
  const TokenHolder* holder = tokens_->find(bearer_token(context));
  if (holder == nullptr) fail(ErrorKind::kUnauthenticated, "the server does not know this token");
  if (std::ranges::count(roles, holder->role) == 0) {
    std::vector<std::string_view> names;
    std::ranges::transform(roles, std::back_inserter(names), role_name);
    fail(ErrorKind::kDenied, "this needs the role {}, and the token of {} has the role {}",
         fmt::join(names, " or "), holder->name, role_name(holder->role));
  }
  return {.name = holder->name,
          .admin = holder->role == Role::kAdmin,
          .max_priority = holder->max_priority,
          .credential = holder->role == Role::kWorker ? credential_of(holder->name, key) : ""};
}

}  // namespace berth

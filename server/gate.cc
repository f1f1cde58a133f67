#include "server/gate.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "client/transport.h"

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

Caller as_caller(const TokenHolder& holder) {
  return {.name = holder.name, .admin = holder.role == Role::kAdmin};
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
  return status_of([&] { handle(as_caller(identify(*context, roles))); });
}

grpc::Status Gate::serve_transfer(grpc::ServerContext* context, Roles roles,
                                  const Handler& handle) {
  return status_of([&] {
    const TokenHolder holder = identify(*context, roles);
    std::atomic<int>& count =
        holder.role == Role::kWorker ? workers_transfers_ : peoples_transfers_;
    const int others = count++;
    const auto give_back = [](std::atomic<int>* taken) { --*taken; };
    const std::unique_ptr<std::atomic<int>, decltype(give_back)> place(&count);
    if (others >= max_transfers_) {
      context->AddTrailingMetadata(kBusyKey, "1");
      fail(ErrorKind::kPeerLost,
           "the server is busy with {} transfers, which is its limit; try again", max_transfers_);
    }
    handle(as_caller(holder));
  });
}

TokenHolder Gate::identify(const grpc::ServerContext& context, Roles roles) const {
  if (!tokens_) return {.role = Role::kAdmin};
  const TokenHolder* holder = tokens_->find(bearer_token(context));
  if (holder == nullptr) fail(ErrorKind::kUnauthenticated, "the server does not know this token");
  if (std::ranges::count(roles, holder->role) == 0) {
    std::vector<std::string_view> names;
    std::ranges::transform(roles, std::back_inserter(names), role_name);
    fail(ErrorKind::kDenied, "this needs the role {}, and the token of {} has the role {}",
         fmt::join(names, " or "), holder->name, role_name(holder->role));
  }
  return *holder;
}

}  // namespace berth

#pragma once

// What the two ends of a gRPC connection agree on.

#include <grpcpp/support/status.h>

#include <exception>
#include <utility>
#include <vector>

#include "client/address.h"

namespace berth {

// Files travel in pieces of this size.
inline constexpr size_t kChunkBytes = 32 << 10;

// The header that carries "Bearer " and a token.
inline constexpr const char* kAuthorizationKey = "authorization";
// The header that carries Credentials::worker_key.
inline constexpr const char* kWorkerKey = "berth-worker-key";
// The header with which a server at once acknowledges a stream of events or log lines.
inline constexpr const char* kFollowingKey = "berth-following";
// The trailer of an UNAVAILABLE that comes from a server at one of its limits.
inline constexpr const char* kBusyKey = "berth-busy";

// gRPC's channel arguments, for a client and a server alike.
std::vector<std::pair<const char*, int>> channel_settings(const Address& address);

// The one place where errors become statuses, and statuses errors.
grpc::Status to_status(const std::exception& error);
[[noreturn]] void throw_status(const grpc::Status& status);

// Whether a reverse proxy ended the call, as they do one that is silent for long or carries much.
bool was_cut_by_proxy(const grpc::Status& status);

// Whether the call was cut off or put off, and so may yet succeed.
bool is_worth_repeating(const grpc::Status& status);

}  // namespace berth

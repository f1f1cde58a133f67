#ifndef BERTH_PROTO_TRANSPORT_H_
#define BERTH_PROTO_TRANSPORT_H_

// What the two ends of a gRPC connection agree on.

#include <grpcpp/support/status.h>

#include <exception>
#include <utility>
#include <vector>

#include "proto/address.h"

namespace berth {

// Files travel in pieces of this size.
inline constexpr size_t kChunkBytes = 32 << 10;

// gRPC's channel arguments, for a client and a server alike.
std::vector<std::pair<const char*, int>> channel_settings(const Address& address);

// The one place where errors become statuses, and statuses errors.
grpc::Status to_status(const std::exception& error);
[[noreturn]] void throw_status(const grpc::Status& status);

}  // namespace berth

#endif  // BERTH_PROTO_TRANSPORT_H_

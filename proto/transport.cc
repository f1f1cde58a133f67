#include "proto/transport.h"

#include <grpc/grpc.h>

#include "common/text.h"
#include "proto/failure.h"

namespace berth {
namespace {

constexpr std::pair<ErrorKind, grpc::StatusCode> kStatusCodes[] = {
    {ErrorKind::kBadInput, grpc::INVALID_ARGUMENT},
    {ErrorKind::kDoesNotFit, grpc::RESOURCE_EXHAUSTED},
    {ErrorKind::kPeerLost, grpc::UNAVAILABLE},
    {ErrorKind::kSystem, grpc::FAILED_PRECONDITION},
    {ErrorKind::kInternal, grpc::INTERNAL},
    {ErrorKind::kDiverged, grpc::OUT_OF_RANGE},
};

// A status travels in 8 KiB of headers, where one byte of its message may take three.
constexpr size_t kMaxStatusBytes = 2000;

}  // namespace

std::vector<std::pair<const char*, int>> channel_settings(const Address& address) {
  const int remote = address.is_local() ? 0 : 1;
  return {
      {GRPC_ARG_ALLOW_REUSEPORT, 0},
      {GRPC_ARG_ENABLE_HTTP_PROXY, remote},
      // Windows need to grow only over a real network. Fixed ones keep a transfer's memory small.
      {GRPC_ARG_HTTP2_BDP_PROBE, remote},
      // The client repeats calls itself, and gRPC would keep a copy of what was sent.
      {GRPC_ARG_ENABLE_RETRIES, 0},
      {GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100},
      {GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000},
      // Pings end a silent call whose other machine has vanished.
      {GRPC_ARG_KEEPALIVE_TIME_MS, 30'000},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
  };
}

grpc::Status to_status(const std::exception& error) {
  const std::string message = printable_lines(error.what());
  const std::string brief = printable_lines(message.substr(0, kMaxStatusBytes));
  if (dynamic_cast<const NotFound*>(&error) != nullptr) return {grpc::NOT_FOUND, brief};
  for (const auto& [kind, code] : kStatusCodes) {
    if (kind == kind_of(error)) return {code, brief};
  }
  return {grpc::UNKNOWN, brief};
}

void throw_status(const grpc::Status& status) {
  const grpc::StatusCode actual = status.error_code();
  if (actual == grpc::NOT_FOUND) throw NotFound(status.error_message());
  for (const auto& [kind, code] : kStatusCodes) {
    if (code == actual) throw Error(kind, status.error_message());
  }
  const bool cut_off = actual == grpc::CANCELLED || actual == grpc::DEADLINE_EXCEEDED;
  fail(cut_off ? ErrorKind::kPeerLost : ErrorKind::kSystem, "gRPC status {}: {}",
       static_cast<int>(actual), status.error_message());
}

}  // namespace berth

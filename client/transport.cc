#include "client/transport.h"

#include <grpc/grpc.h>

#include "client/proxy.h"
#include "common/failure.h"
#include "common/partial_uploads.h"
#include "common/text.h"

namespace berth {
namespace {

// A code that is here twice reaches a client as the first of its kinds.
constexpr std::pair<ErrorKind, grpc::StatusCode> kStatusCodes[] = {
    {ErrorKind::kBadInput, grpc::INVALID_ARGUMENT},
    {ErrorKind::kDoesNotFit, grpc::RESOURCE_EXHAUSTED},
    {ErrorKind::kPeerLost, grpc::UNAVAILABLE},
    {ErrorKind::kSystem, grpc::FAILED_PRECONDITION},
    {ErrorKind::kInternal, grpc::INTERNAL},
    {ErrorKind::kDiverged, grpc::OUT_OF_RANGE},
    {ErrorKind::kUnauthenticated, grpc::UNAUTHENTICATED},
    {ErrorKind::kDenied, grpc::PERMISSION_DENIED},
    {ErrorKind::kLimitReached, grpc::RESOURCE_EXHAUSTED},
    {ErrorKind::kWrongState, grpc::FAILED_PRECONDITION},
};

// A status travels in 8 KiB of headers, where one byte of its message may take three.
constexpr size_t kMaxStatusBytes = 2000;

}  // namespace

std::vector<std::pair<const char*, int>> channel_settings(const Address& address) {
  return {
      {GRPC_ARG_ALLOW_REUSEPORT, 0},
      {GRPC_ARG_ENABLE_HTTP_PROXY, proxy_variable_for(address).empty() ? 0 : 1},
      // Loopback too may lead far, through a forwarded port. A window, and so a transfer's memory,
      // grows with what the link holds, whatever the size of the file.
      {GRPC_ARG_HTTP2_BDP_PROBE, 1},
      // The client repeats calls itself, and gRPC would keep a copy of what was sent.
      {GRPC_ARG_ENABLE_RETRIES, 0},
      {GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100},
      {GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000},
      // The deadline of a try at connecting. Within one, TCP's own pauses double each time.
      {GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 4000},
      // A server that starts again may have a new address under its old name.
      {GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 2000},
      {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
      // Pings end a silent call whose other machine has vanished, within a worker's lease.
      {GRPC_ARG_KEEPALIVE_TIME_MS, 4000},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 6000},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
  };
}

grpc::Status to_status(const std::exception& error) {
  const std::string message = printable_lines(error.what());
  const std::string brief = printable_lines(message.substr(0, kMaxStatusBytes));
  if (dynamic_cast<const NotFound*>(&error) != nullptr) return {grpc::NOT_FOUND, brief};
  if (dynamic_cast<const StaleOffset*>(&error) != nullptr) return {grpc::ABORTED, brief};
  for (const auto& [kind, code] : kStatusCodes) {
    if (kind == kind_of(error)) return {code, brief};
  }
  return {grpc::UNKNOWN, brief};
}

void throw_status(const grpc::Status& status) {
  const grpc::StatusCode actual = status.error_code();
  if (actual == grpc::NOT_FOUND) throw NotFound(status.error_message());
  // To a client, a token is one more of its inputs.
  if (actual == grpc::UNAUTHENTICATED) bad_input("{}; see --token-file", status.error_message());
  if (actual == grpc::PERMISSION_DENIED) bad_input("{}", status.error_message());
  for (const auto& [kind, code] : kStatusCodes) {
    if (code == actual) throw Error(kind, status.error_message());
  }
  if (actual == grpc::UNIMPLEMENTED) {
    fail(ErrorKind::kSystem, "the server lacks this call: it is an older berth, or no berth");
  }
  fail(ErrorKind::kSystem, "gRPC status {}: {}", static_cast<int>(actual), status.error_message());
}

// gRPC gives these no code of their own.
bool was_cut_by_proxy(const grpc::Status& status) {
  const std::string message = status.error_message();
  return message.starts_with("Received RST_STREAM") ||
         message == "Received http2 header with status: 413";
}

bool is_worth_repeating(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  return code == grpc::UNAVAILABLE || code == grpc::CANCELLED || code == grpc::DEADLINE_EXCEEDED ||
         code == grpc::ABORTED || was_cut_by_proxy(status);
}

}  // namespace berth

#include "common/failure.h"

#include <new>
#include <system_error>
#include <utility>

#include "common/text.h"

namespace berth {
namespace {

constexpr std::pair<ErrorKind, v1::FailureKind> kFailureKinds[] = {
    {ErrorKind::kBadInput, v1::FAILURE_KIND_BAD_INPUT},
    {ErrorKind::kDoesNotFit, v1::FAILURE_KIND_DOES_NOT_FIT},
    {ErrorKind::kPeerLost, v1::FAILURE_KIND_PEER_LOST},
    {ErrorKind::kSystem, v1::FAILURE_KIND_SYSTEM},
    {ErrorKind::kInternal, v1::FAILURE_KIND_INTERNAL},
    {ErrorKind::kDiverged, v1::FAILURE_KIND_DIVERGED},
};

}  // namespace

ErrorKind kind_of(const std::exception& error) {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->kind();
  const bool from_machine = dynamic_cast<const std::system_error*>(&error) != nullptr ||
                            dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  return from_machine ? ErrorKind::kSystem : ErrorKind::kInternal;
}

v1::Failure to_failure(const std::exception& error) {
  v1::Failure failure;
  for (const auto& [kind, wire_kind] : kFailureKinds) {
    if (kind == kind_of(error)) failure.set_kind(wire_kind);
  }
  failure.set_message(printable_lines(error.what()));
  return failure;
}

Error to_error(const v1::Failure& failure) {
  for (const auto& [kind, wire_kind] : kFailureKinds) {
    if (wire_kind == failure.kind()) return {kind, failure.message()};
  }
  return {ErrorKind::kInternal, failure.message()};
}

}  // namespace berth

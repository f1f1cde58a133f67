#pragma once

// A program that has direct_client.cc gets that Client in place of the real one. It calls a
// coordinator of the same process, so that no thread or lock is gRPC's: ThreadSanitizer cannot see
// into a library that was built without it.

#include <atomic>

#include "coordinator/coordinator.h"

namespace berth {

// Where Clients that are made from now on lead. Both must outlive them.
void direct_clients_to(Coordinator& coordinator, ArtifactStore& artifacts);

// While this is set, the server refuses every file.
inline std::atomic<bool> direct_uploads_fail = false;

}  // namespace berth

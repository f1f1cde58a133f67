#pragma once

#include <sys/types.h>

#include <optional>

#include "client/address.h"

namespace berth {

// The user whose process has the TCP connection from `peer` to `server`, which are both IP
// addresses of this machine. Nothing if that end is being closed. Throws kSystem if the kernel does
// not know it, or will not say.
std::optional<uid_t> user_connected(const Address& peer, const Address& server);

}  // namespace berth

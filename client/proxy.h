#pragma once

// Whether a client goes through an HTTP proxy. gRPC makes the tunnel, but knows only `no_proxy`,
// and in it only the ends of names.

#include <string>

#include "client/address.h"

namespace berth {

// The environment variable that names the proxy for `address`. Empty if there is none, or if the
// address is on loopback or exempt: by a name, a domain, an address, a CIDR block or "*".
std::string proxy_variable_for(const Address& address);

}  // namespace berth

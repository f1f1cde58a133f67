#pragma once

#include "cli/commands.h"
#include "client/client.h"

namespace berth {

// By --server or BERTH_SERVER, rather than by default.
bool names_a_server(const Arguments& arguments);

// A client as the flags describe it, or else their environment variables. It has sent nothing yet.
// Throws kBadInput if its token would cross a network in the clear, unless that is allowed.
Client connect_to_server(const Arguments& arguments, const std::string& worker_key = "");

}  // namespace berth

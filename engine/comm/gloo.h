#pragma once

#include <memory>
#include <string>

#include "engine/comm/communicator.h"

namespace berth {

// Joins `size` CPU ranks over TCP, listening on `host`. `rendezvous` must outlive the result.
std::unique_ptr<Communicator> connect_gloo(const std::string& host, int rank, int size,
                                           Rendezvous& rendezvous);

}  // namespace berth

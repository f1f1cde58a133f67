#pragma once

#include <chrono>
#include <functional>

#include "engine/comm/communicator.h"
#include "kernels/backend.h"

namespace berth::test {

inline constexpr int kConformanceRanks = 4;
// For NCCL, whose mistakes show as hangs.
inline constexpr std::chrono::seconds kConformanceTimeout{30};

// Defined by each program that holds a communicator to conformance.cc. It runs `body` for each rank
// that is in this process.
void on_every_rank(const std::function<void(Backend&, Communicator&)>& body);

}  // namespace berth::test

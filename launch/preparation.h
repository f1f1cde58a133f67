#pragma once

#include <functional>

#include "berth/v1/internal.pb.h"
#include "common/units.h"

namespace berth {

inline constexpr const char* kPrepareSubcommand = "__prepare";
inline constexpr int64_t kPreparationMemory = 2 * kGiB;

// Runs prepare_job in a child process that may allocate kPreparationMemory, so that no file can
// crash or exhaust the caller. Throws what prepare_job throws, and Stopped once `abandoned`.
v1::PreparedJob prepare_in_child(const v1::PreparationOrder& order,
                                 const std::function<bool()>& abandoned);

// The child's side: all that `berth __prepare` does.
void serve_preparation();

}  // namespace berth

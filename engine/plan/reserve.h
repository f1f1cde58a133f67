#ifndef BERTH_ENGINE_PLAN_RESERVE_H_
#define BERTH_ENGINE_PLAN_RESERVE_H_

// What a rank holds back outside its arena. A device lists the reserve of a rank that works alone,
// since nobody knows beforehand what company it will have. A plan adds what its layout takes.

#include <cstdint>

#include "berth/v1/plan.pb.h"
#include "engine/plan/layout.h"

namespace berth {

// For the process's own code, heap and buffers, and oneDNN's packing space for each thread.
int64_t cpu_reserve_bytes(int threads);

// For what a rank takes of its card when warm, if that has been measured, and may load later.
int64_t cuda_reserve_bytes(int64_t warm_bytes = 0);

// For each of the communicators that a rank on a card makes in that layout.
int64_t nccl_reserve_bytes(const Layout& layout);
int64_t most_nccl_reserve_bytes();

// The device as a plan with that layout has it: NCCL's share has joined its reserve, out of its
// slack first and then out of its limit.
v1::Device device_in(const Layout& layout, v1::Device device);

// The limit of that device.
int64_t limit_in(const Layout& layout, const v1::Device& device);

}  // namespace berth

#endif  // BERTH_ENGINE_PLAN_RESERVE_H_

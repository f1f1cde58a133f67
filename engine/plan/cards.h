#ifndef BERTH_ENGINE_PLAN_CARDS_H_
#define BERTH_ENGINE_PLAN_CARDS_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "berth/v1/plan.pb.h"

namespace berth {

// A card that can be planned for without being here.
struct KnownCard {
  std::string_view name;
  int compute_capability;
  int64_t mebibytes;  // The least that CUDA has been reported to show, before any context.
};

// Smallest first.
std::span<const KnownCard> known_cards();

// What a rank on any card holds back: for its context, and NCCL's buffers if it has company.
int64_t cuda_reserve_bytes(bool several_ranks);

// The whole card, as the only device of a job.
v1::Device device_of_card(const KnownCard& card);

}  // namespace berth

#endif  // BERTH_ENGINE_PLAN_CARDS_H_

#include "engine/plan/cards.h"

#include <string>

#include "common/units.h"

namespace berth {

std::span<const KnownCard> known_cards() {
  static constexpr KnownCard kCards[] = {
      {"T4", 75, 14913},        {"V100-16GB", 70, 16130}, {"P100", 60, 16280},
      {"L4", 89, 22563},        {"A10G", 86, 22587},      {"RTX4090", 89, 24074},
      {"TITAN-RTX", 75, 24212}, {"V100-32GB", 70, 32494}, {"A100-40GB", 80, 40442},
      {"A40", 86, 45360},       {"A100-80GB", 80, 81051}, {"H100", 90, 81079}};
  return kCards;
}

int64_t cuda_reserve_bytes(bool several_ranks) { return several_ranks ? 2 * kGiB : kGiB; }

v1::Device device_of_card(const KnownCard& card) {
  v1::Device device;
  device.set_name(std::string(card.name));
  device.set_kind("cuda");
  device.set_card(device.name());
  device.set_compute_capability(card.compute_capability);
  device.set_reserve_bytes(cuda_reserve_bytes(/*several_ranks=*/false));
  device.set_limit_bytes(card.mebibytes * kMiB - device.reserve_bytes());
  return device;
}

}  // namespace berth

#include "engine/models/family.h"

namespace berth {

extern const Family kBert, kDistilBert, kGpt2, kRoberta;

std::span<const Family* const> model_families() {
  static constexpr std::array kFamilies = {&kBert, &kRoberta, &kDistilBert, &kGpt2};
  return kFamilies;
}

}  // namespace berth

#include "engine/models/family.h"

namespace berth {

extern const Family kBert, kDistilBert, kElectra, kGpt2, kRoberta;

std::span<const Family* const> model_families() {
  static constexpr std::array kFamilies = {&kBert, &kRoberta, &kDistilBert, &kGpt2, &kElectra};
  return kFamilies;
}

}  // namespace berth

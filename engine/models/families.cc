#include "engine/models/family.h"

namespace berth {

extern const Family kBert, kDistilBert, kElectra, kGpt2, kRoberta;

std::span<const Family* const> model_families() {
  // tiny_jobs() picks from these by position, so a new one goes last.
  static constexpr std::array kFamilies = {&kBert, &kRoberta, &kDistilBert, &kGpt2, &kElectra};
  return kFamilies;
}

}  // namespace berth

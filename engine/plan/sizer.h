#ifndef BERTH_ENGINE_PLAN_SIZER_H_
#define BERTH_ENGINE_PLAN_SIZER_H_

#include <cstdint>
#include <map>
#include <string>
#include <tuple>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "engine/batch/split.h"
#include "engine/model/config.h"

namespace berth {

// Finds what one job needs of one device, by running the trainer on it dry. There is no formula
// for memory anywhere, and so none to fall out of date.
class Sizer {
 public:
  // The job must outlive the sizer. `precision` is "fp32" or "bf16".
  Sizer(const v1::PreparedJob& job, std::string precision);

  // The device's part if it takes `share` rows of each batch, with the largest useful micro-batch
  // that fits it. If none does, this has the smallest, and its planned_bytes exceeds the limit.
  v1::DevicePlan size_for(const v1::Device& device, int64_t share);

  // The least arena in which a device like this one could run the job alone.
  int64_t least_bytes(v1::Device device);

  int64_t parameters() const;

 private:
  v1::DevicePlan search(const v1::Device& device, int64_t share) const;
  v1::DevicePlan dry_run(const v1::Device& device, int64_t share, int64_t tokens) const;

  const v1::PreparedJob& job_;
  std::string precision_;
  ModelConfig config_;
  // A cluster has many devices and few kinds. By threads, compute capability, limit and share.
  std::map<std::tuple<int, int, int64_t, int64_t>, v1::DevicePlan> answers_;
};

inline bool fits_its_device(const v1::DevicePlan& plan) {
  return plan.planned_bytes() <= plan.limit_bytes();
}

}  // namespace berth

#endif  // BERTH_ENGINE_PLAN_SIZER_H_

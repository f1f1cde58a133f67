#ifndef BERTH_ENGINE_PLAN_LAYOUT_H_
#define BERTH_ENGINE_PLAN_LAYOUT_H_

#include <span>
#include <string>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"

namespace berth {

// Whether the device can compute in the precision that the job asks for.
bool serves_precision(const v1::JobSpec& job, const v1::Device& device);

// The job's precision, with "auto" settled for this device alone.
std::string best_precision(const v1::JobSpec& job, const v1::Device& device);

// The decisions of a plan, without its explanations: fits, precision, the degrees of parallelism
// and the devices. It spreads the batch over as many devices as can each hold their part, the
// largest first, and "auto" precision follows the weakest of those. Throws kBadInput as plan_job
// does.
v1::Plan choose_layout(const v1::PreparedJob& job, std::span<const v1::Device> devices);

}  // namespace berth

#endif  // BERTH_ENGINE_PLAN_LAYOUT_H_

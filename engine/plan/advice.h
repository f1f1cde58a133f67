#ifndef BERTH_ENGINE_PLAN_ADVICE_H_
#define BERTH_ENGINE_PLAN_ADVICE_H_

// What to tell someone whose job does not fit. Every claim is checked by a dry run first.

#include <span>
#include <string>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"

namespace berth {

// The smallest device of the same kind as `like` that runs the job alone, written as for
// --devices. Empty if no known card does.
std::string smallest_device(v1::PreparedJob job, const v1::Device& like);

// Sets the refusal and the suggestions of a plan whose devices are sized and too small.
void explain_refusal(const v1::PreparedJob& job, std::span<const v1::Device> devices,
                     v1::Plan& plan);

}  // namespace berth

#endif  // BERTH_ENGINE_PLAN_ADVICE_H_

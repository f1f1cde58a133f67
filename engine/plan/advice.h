#pragma once

// What to tell someone whose job does not fit. The planner checks every claim first.

#include <span>
#include <string>

#include "berth/v1/plan.pb.h"
#include "engine/plan/dry_run.h"

namespace berth {

// The smallest device of the same kind as `like` that runs the job alone, written as for
// --devices. Empty if no known GPU does.
std::string smallest_device(DryRuns& runs, const v1::Device& like);

// Sets the refusal and the suggestions of a plan whose devices are sized and too small.
void explain_refusal(DryRuns& runs, std::span<const v1::Device> devices, v1::Plan& plan);

}  // namespace berth

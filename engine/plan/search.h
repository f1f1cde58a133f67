#pragma once

#include <span>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"
#include "engine/plan/dry_run.h"

namespace berth {

// The decisions of a plan: whether it fits, its precision, layout, devices and predicted time, its
// runners-up, and a note on any idle devices. A plan that does not fit has the nearest layout.
// `spec` gives the precision and the pins, which must have passed check_pins.
v1::Plan search_layouts(DryRuns& runs, const v1::JobSpec& spec,
                        std::span<const v1::Device> devices);

// Whether search_layouts would find a plan that fits. Any pins are allowed.
bool job_fits(DryRuns& runs, const v1::JobSpec& spec, std::span<const v1::Device> devices);

}  // namespace berth

#pragma once

#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "cli/commands.h"
#include "cli/job_inputs.h"

namespace berth {

// The job keys that `berth predict`, `evaluate` and `mine` take as flags.
const std::vector<std::string>& inference_keys();

// The job that runs the command's MODEL on its FILE, which is the job's validation_file. What the
// flags leave open comes from the model's report.json, or else from its other files, and is said.
LocalJob locate_inference_job(const Arguments& arguments, v1::Purpose purpose, Venue venue);

}  // namespace berth

#pragma once

#include <string>

#include "berth/v1/job.pb.h"

namespace berth {

// Checks every value and fills in every default that does not depend on the model, the data or
// the devices: first as job.proto declares, then by the rules that span keys, and the task's.
// Throws kBadInput, as a BadKey if one key is at fault. Resolving a resolved job changes nothing.
//
// Afterwards words have their canonical spelling, and no string is empty. max_steps is positive or
// unset. `delimiter` is one character and `quoting` is csv or none; either is unset when it is to
// be found from the file.
v1::JobSpec resolve_job(v1::JobSpec job);

// Of a job's pool or a worker's. Throws kBadInput.
void require_pool_name(const std::string& name);

}  // namespace berth

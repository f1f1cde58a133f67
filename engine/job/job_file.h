#pragma once

#include <string>
#include <utility>
#include <vector>

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/job/keys.h"

namespace berth {

// Job keys given as flags, in the order given: ("learning-rate", "2e-5"). A list's key repeats.
using JobFlags = std::vector<std::pair<std::string, std::string>>;

// Reads a YAML or JSON job file, if `file` is not empty, lays the flags over it, and resolves the
// result. Paths become absolute: those in the file start from its folder, and those in flags from
// the working directory. Throws kBadInput naming the key, and in a file its line.
v1::JobSpec read_job(const fs::path& file, const JobFlags& flags);

}  // namespace berth

#pragma once

// From what a user wrote for a job's rows to files on this machine.

#include <string>

#include "launch/local_job.h"

namespace berth {

inline constexpr const char* kStandardInput = "/dev/stdin";

// Finds, downloads or gathers the files of job.spec's paths and data set, and leaves in the spec
// one name for each of train_file and validation_file. Outside training, a path may be a pipe's.
// Throws kBadInput.
void locate_data(LocalJob& job, v1::Purpose purpose);

}  // namespace berth

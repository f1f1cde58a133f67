#ifndef BERTH_ENGINE_PREPARE_H_
#define BERTH_ENGINE_PREPARE_H_

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/data/tokenize.h"

namespace berth {

// Does all the reading of users' files that can go wrong, before any device is involved: resolves
// the job, checks the model's configuration and, if they are there, the names and shapes of its
// weights, and tokenises the data into `out_dir`. With no training file it assumes rows of
// max_length, and the result serves only for planning. Throws kBadInput.
v1::PreparedJob prepare_job(const v1::JobSpec& job, const JobFiles& files, const fs::path& out_dir);

}  // namespace berth

#endif  // BERTH_ENGINE_PREPARE_H_

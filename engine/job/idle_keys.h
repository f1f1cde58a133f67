#pragma once

// Keys that would have no effect, given the job's other keys or its command. Those that only the
// task or a file rules out are refused where the task or the file is read.

#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

struct IdleKey {
  std::string key;
  std::vector<std::string_view> causes;  // The keys whose values leave it nothing to do.
  std::string message;
};

// Of a resolved job that trains.
std::vector<IdleKey> idle_keys(const v1::JobSpec& job);

// Throws kBadInput for one of those, and for a warm-up that outlasts the job.
void refuse_idle_keys(const v1::PreparedJob& prepared);

// Throws kBadInput if evaluating or predicting for the job's task would make no use of this key.
void refuse_if_unused(std::string_view key, const v1::JobSpec& job, v1::Purpose purpose);

}  // namespace berth

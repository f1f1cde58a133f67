#pragma once

#include <set>
#include <string>
#include <vector>

#include "berth/v1/internal.pb.h"

// What can be read off a job's record.

namespace berth {

inline bool has_ended(const v1::Job& job) {
  return job.state() != v1::JOB_STATE_QUEUED && job.state() != v1::JOB_STATE_RUNNING;
}
inline bool is_running(const v1::JobRecord& record) {
  return record.job().state() == v1::JOB_STATE_RUNNING;
}
inline bool is_halting(const v1::JobRecord& record) { return !record.halt_reason().empty(); }

// The digests of its inputs, token files, checkpoints and outputs.
std::set<std::string> files_of(const v1::JobRecord& record);

// These three are for a running job.
std::set<std::string> workers_of(const v1::JobRecord& record);
std::vector<int> ranks_on(const v1::JobRecord& record, const std::string& worker_id);
v1::Assignment assignment_for(const v1::JobRecord& record, const std::string& worker_id);

}  // namespace berth

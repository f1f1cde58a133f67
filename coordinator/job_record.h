#pragma once

#include <cstdint>
#include <map>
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

std::set<std::string> digests_of(const google::protobuf::RepeatedPtrField<v1::Artifact>& files);
std::set<std::string> digests_of(const v1::JobInputs& inputs);
std::set<std::string> digests_of(const v1::StoredCheckpoint& checkpoint);

// Its inputs, token files, checkpoints and outputs: their sizes by digest, and their digests.
std::map<std::string, int64_t> file_sizes_of(const v1::JobRecord& record);
std::set<std::string> files_of(const v1::JobRecord& record);
// Those that its workers read or write, which the data as it was submitted is not.
std::set<std::string> workers_files_of(const v1::JobRecord& record);

// The record of a job that carries on where this one ended, for JobTable::add.
v1::JobRecord successor_of(const v1::JobRecord& ended);

// These three are for a running job.
std::set<std::string> workers_of(const v1::JobRecord& record);
std::vector<int> ranks_on(const v1::JobRecord& record, const std::string& worker_id);
v1::Assignment assignment_for(const v1::JobRecord& record, const std::string& worker_id);

// As those see it with whom it is only shared: predictions have its rows.
v1::Job without_predictions(v1::Job job);

}  // namespace berth

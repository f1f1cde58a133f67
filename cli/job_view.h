#pragma once

// A server's jobs and workers, as tables and as JSON.

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "berth/v1/api.pb.h"

namespace berth {

using WorkerList = google::protobuf::RepeatedPtrField<v1::WorkerStatus>;

// Protobuf's style puts the enum's name before each value. These spare people and scripts that.
std::string state_name(v1::JobState state);
nlohmann::ordered_json job_json(const v1::Job& job);
nlohmann::ordered_json event_json(const v1::JobEvent& event);

std::string describe_job(const v1::Job& job);
// With that description; see caller.h.
void tell_caller(const v1::Job& job);
// What can be done with the checkpoint of a job that failed or was cancelled. Empty for other jobs.
std::string checkpoint_advice(const v1::Job& job);
// On one line, whatever the job wrote.
std::string describe_log_line(const v1::LogLine& line);

// Columns that a cluster has no use for, such as owners where there are no tokens, are left out.
std::string describe_jobs(const std::vector<v1::Job>& jobs);
// Under the table is why each worker that is set aside is so.
std::string describe_workers(const WorkerList& workers);

}  // namespace berth

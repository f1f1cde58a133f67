#pragma once

// How reports and checkpoints say which job they belong to.

#include <map>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"

namespace berth {

// A JSON object of a prepared job's keys, with each input file's SHA-256 under "inputs".
std::string job_record(const v1::JobSpec& job,
                       const std::map<std::string, std::string>& input_hashes);

// How two records differ in all that shapes the result, a phrase for each key or file.
std::vector<std::string> record_differences(const std::string& earlier, const std::string& now,
                                            const std::string& except_key = "");

}  // namespace berth

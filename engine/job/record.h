#pragma once

// How reports and checkpoints say which job they belong to.

#include <map>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "berth/v1/plan.pb.h"

namespace berth {

// The SHA-256 of each input file, by name.
using InputHashes = std::map<std::string, std::string>;

// People publish results, so they name nothing on the user's machines: a model or a data set only
// if it is on the hub, and of a data file only the extension.
v1::JobSpec without_private_names(v1::JobSpec job);

// A JSON object of a prepared job's keys, with the hashes under "inputs". A migrated run also has
// "began_in", the release that began it. It has no private names.
std::string job_record(const v1::JobSpec& job, const InputHashes& input_hashes,
                       const std::string& began_in = "");

// The plan as a result or a checkpoint has it. Hosts are numbered, and the only notes are the job's
// about its model, since the others may quote rows and paths.
v1::Plan publishable_plan(v1::Plan plan, const v1::PreparedJob& job);

// How two records differ in all that shapes the result, a phrase for each key or file.
std::vector<std::string> record_differences(const std::string& earlier, const std::string& now,
                                            const std::string& except_key = "");

// What a checkpoint or a report says of its run.
struct StoredRun {
  std::string berth_version;
  std::string record;
  v1::Plan plan;
};

// Why the job with this record and this data cannot carry that run on, a phrase for each reason.
// Keys marked `settles` say how inputs are read, and may differ: it is the data that must not.
std::vector<std::string> run_differences(const StoredRun& stored, const std::string& record,
                                         const v1::DataSummary& data,
                                         const std::string& except_key = "");

}  // namespace berth

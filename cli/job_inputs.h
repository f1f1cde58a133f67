#ifndef BERTH_CLI_JOB_INPUTS_H_
#define BERTH_CLI_JOB_INPUTS_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "berth/v1/api.pb.h"
#include "engine/hf/hub/hub.h"
#include "engine/tasks/tokenize.h"

namespace berth {

// Throws kBadInput, calling the path `key`, unless it is empty or a regular file.
fs::path checked_data_file(const char* key, const std::string& path);

// locate_model, with a download bar.
LocalModel locate_model_visibly(const std::string& model, const std::string& revision,
                                ModelParts parts, SentenceFiles sentence = SentenceFiles::kTake);

// Warns if an embedding job may be about to pool in another way than its model does.
void warn_of_guessed_pooling(const v1::JobSpec& spec, const LocalModel& model);

// A job and its files on this machine.
struct LocalJob {
  v1::JobSpec spec;  // A hub model's revision is pinned to a commit.
  JobFiles files;
  std::vector<std::string> model_files;  // In files.model_dir.
};

enum class InputUse { kPlan, kTrain };

// Checks that the data files are there, then finds or downloads as much of the model as is needed.
LocalJob locate_inputs(v1::JobSpec spec, InputUse use);

// The same files as a coordinator knows them.
struct HashedInputs {
  v1::JobInputs inputs;
  // Each under its name in report.json.
  std::vector<std::pair<v1::Artifact, fs::path>> files;
};

HashedInputs hash_inputs(const LocalJob& job);
// For job_record and RankTask::input_hashes.
std::map<std::string, std::string> hashes_by_name(const HashedInputs& hashed);

// With a new idempotency key.
v1::SubmitJobRequest make_submission(const LocalJob& job, const HashedInputs& hashed);

// Checks and tokenises the job here, as a coordinator would, and keeps none of the tokens.
v1::PreparedJob prepare_locally(const LocalJob& job);
// The same, leaving the tokens in `tokens_dir`.
v1::PreparedJob prepare_locally(const LocalJob& job, const fs::path& tokens_dir,
                                v1::Purpose purpose = v1::PURPOSE_TRAIN);

}  // namespace berth

#endif  // BERTH_CLI_JOB_INPUTS_H_

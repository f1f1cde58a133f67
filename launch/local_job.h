#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "berth/v1/api.pb.h"
#include "engine/job/prepare.h"

namespace berth {

// Token files that several jobs share, with what making them found.
struct SharedTokens {
  TempDir folder;
  v1::DataSummary data;
};

// A job and its files on this machine.
struct LocalJob {
  v1::JobSpec spec;  // The revisions of a hub model and data set are pinned to commits.
  v1::Mining mining;
  JobFiles files;
  std::vector<std::string> model_files;  // In files.model_dir.
  // Of those, the ones that are only on the server, and have empty files in their place.
  std::map<std::string, v1::Artifact> remote_files;
  // Folders that were made to hold some of the files, such as an adapter joined to its base.
  std::vector<std::shared_ptr<const TempDir>> temporary;
  std::shared_ptr<const SharedTokens> tokens;  // If they have been made already.
  std::string began_in;                        // See RankTask.
};

// The same files as a coordinator knows them.
struct HashedInputs {
  v1::JobInputs inputs;
  // Each under its name in report.json.
  std::vector<std::pair<v1::Artifact, fs::path>> files;
};

HashedInputs hash_inputs(const LocalJob& job);
// For job_record and RankTask::input_hashes.
std::map<std::string, std::string> hashes_by_name(const HashedInputs& hashed);

// Checks and tokenises the job here, as a coordinator would, and keeps none of the tokens.
v1::PreparedJob prepare_locally(const LocalJob& job);
// The same, leaving the tokens in `tokens_dir`.
v1::PreparedJob prepare_locally(const LocalJob& job, const fs::path& tokens_dir,
                                v1::Purpose purpose = v1::PURPOSE_TRAIN);

}  // namespace berth

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/client.h"
#include "common/files.h"
#include "worker/outbox.h"

namespace berth {

// The checkpoints that a worker keeps for the jobs whose rank 0 it has run, in a folder for each.
// So too a finished model, until the server has it. They outlive attempts and the worker's process,
// and go when the job has ended.
class KeptCheckpoints {
 public:
  // The folder need not exist.
  explicit KeptCheckpoints(fs::path folder) : folder_(std::move(folder)) {}

  std::vector<std::string> jobs() const;
  int64_t bytes_of(const std::string& job_id) const;
  void remove(const std::string& job_id) const;
  void discard_before(const std::string& job_id, int64_t step) const;

  struct Result {
    fs::path folder;
    v1::Success files;
  };
  // Moves the ranks' output in, from the same file system.
  Result keep_result(const std::string& job_id, const fs::path& output_dir) const;
  // Nothing, unless one is kept and is still as it was.
  std::optional<Result> result_of(const std::string& job_id) const;

  struct Place {
    fs::path folder;
    // The disk cannot take the job's checkpoints and its result, so each goes once it is uploaded.
    bool is_cramped = false;
  };
  // Where the attempt saves and resumes. The newest checkpoint there is then the newest sound one
  // that this worker or the coordinator has, if there is any; those passed over are noted. Throws
  // kDoesNotFit if the disk cannot take it.
  Place prepare(const v1::Assignment& assignment, const Client& client, Outbox& outbox) const;

 private:
  fs::path folder_of(const std::string& job_id) const;

  fs::path folder_;
};

}  // namespace berth

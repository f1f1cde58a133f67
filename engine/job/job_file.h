#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/job/job_settings.h"
#include "engine/job/keys.h"
#include "engine/job/migration.h"

namespace berth {

// Job keys given as flags, in the order given: ("learning-rate", "2e-5"). A list's key repeats.
using JobFlags = std::vector<std::pair<std::string, std::string>>;

// Where a job lists several paths for train_file or validation_file, this is between them, until
// the files are located and the key gets one name for them all.
inline constexpr char kPathSeparator = '\0';

// A job as its author wrote it: a YAML or JSON file, if `file` is not empty, with the flags laid
// over it. Paths become absolute: those in the file start from its folder, and those in flags from
// the working directory. All of it throws kBadInput naming the key, and in a file its line.
class JobDraft {
 public:
  JobDraft(const fs::path& file, const JobFlags& flags);

  const v1::JobSpec& written() const { return written_; }

  // Refuses a key that would have no effect, unless it is the file's and a flag has made it so.
  // Then it is dropped.
  v1::JobSpec resolve() const;
  // For a run that an earlier release began, and with whatever keys that took.
  v1::JobSpec resolve(const Migration& migration) const;

 private:
  v1::JobSpec resolve_naming_lines(const v1::JobSpec& job) const;
  std::string origin_of(std::string_view key) const;
  bool is_flag(std::string_view key) const;

  std::vector<JobSetting> from_file_;
  std::vector<JobSetting> from_flags_;
  v1::JobSpec written_;
};

inline v1::JobSpec read_job(const fs::path& file, const JobFlags& flags) {
  return JobDraft(file, flags).resolve();
}

}  // namespace berth

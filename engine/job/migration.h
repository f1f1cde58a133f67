#pragma once

// Release 0.5.0 changed some defaults, each with a key that gives the old reading. A run that began
// before it is finished with those keys, which its later checkpoints and its report then record.

#include <optional>
#include <string>
#include <string_view>

#include "engine/job/record.h"

namespace berth {

bool has_old_defaults(std::string_view release);

struct Migration {
  std::string began_in;  // The release.
  v1::JobSpec keys;      // To be merged into the job.
};

// What `job`, as its author wrote it, needs added to be read as the stored run was. Nothing, if
// that run began with today's defaults.
std::optional<Migration> migration_of(const StoredRun& stored, const v1::JobSpec& job);

// The run as a migrated job would have stored it. Of the `inputs` that are read now, it gains the
// model's files that its release passed over.
StoredRun migrated(StoredRun stored, const InputHashes& inputs);

// "`data_seed: 7`, `validation_split_by: row`".
std::string describe_keys(const Migration& migration);

}  // namespace berth

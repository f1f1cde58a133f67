#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/data/data_file.h"
#include "engine/job/job_file.h"

namespace berth {

// What the `given` flags leave open, in a job that runs a model on `rows`: its task,
// and the settings of the job that made the model, as far as they fit that file and those flags.
// `report` is that job's report.json, or null. The flags have their keys' own names.
//
// Throws kBadInput where the file would otherwise be read unlike the model's training file, and
// nothing would show it.
JobFlags inherited_settings(const fs::path& model_dir, const nlohmann::json& report,
                            const JobFlags& given, const DataFile& rows, v1::Purpose purpose);

}  // namespace berth

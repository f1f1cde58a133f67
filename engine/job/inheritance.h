#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/job/job_file.h"

namespace berth {

// What the `given` flags leave open, in a job that runs a model on `file`: its task, and the
// settings of the job that made it, as far as they bear on another file. `report` is that job's
// report.json, or null, and `named` is the task if a flag gives one.
JobFlags inherited_settings(const fs::path& model_dir, const nlohmann::json& report,
                            const JobFlags& given, std::string_view named, const fs::path& file,
                            v1::Purpose purpose);

}  // namespace berth

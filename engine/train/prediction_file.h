#pragma once

#include <string_view>

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "common/job_data.h"
#include "common/text.h"
#include "engine/tasks/score/predictions.h"

namespace berth {

// Begins a file, and gives what appends a job's predictions to it.
inline PredictionWriter::Sink open_prediction_file(const v1::JobSpec& job, const fs::path& path) {
  const auto file = std::make_shared<File>(File::create(path));
  // Without it, Excel reads a CSV file in the machine's own code page.
  if (job.has_output_format()) file->write(kByteOrderMark);
  return [file](std::string_view lines) { file->write(lines); };
}

}  // namespace berth

#pragma once

#include <optional>
#include <string_view>

#include "engine/train/prediction_file.h"
#include "launch/local_job.h"

namespace berth {

// Where a command's predictions go: to standard output, or to a file that appears whole or not at
// all.
class PredictionOutput {
 public:
  // `path` is empty for standard output. Throws kBadInput if it cannot be written, or is one of the
  // job's inputs.
  PredictionOutput(const std::string& path, const LocalJob& job);

  bool is_terminal() const;
  void write(std::string_view lines);
  void finish();

 private:
  fs::path path_;
  std::optional<TempDir> staging_;
  PredictionWriter::Sink file_;
};

}  // namespace berth

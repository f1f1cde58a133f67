#include "cli/prediction_output.h"

#include <unistd.h>

#include "cli/terminal.h"
#include "engine/data/text.h"
#include "engine/hf/folder.h"

namespace berth {

PredictionOutput::PredictionOutput(const std::string& path, const LocalJob& job) {
  if (path.empty() || path == "-") return;
  const std::string extension = fold_case(fs::path(path).extension().string());
  for (const char* other : {".arrow", ".feather", ".gz", ".parquet", ".tsv", ".xls", ".xlsx"}) {
    if (extension != other) continue;
    bad_input("--output {} would not be what its name says: berth writes .jsonl or .csv", path);
  }
  std::error_code absent;
  path_ = fs::weakly_canonical(fs::absolute(path), absent);
  if (path_.empty() || (fs::exists(path_, absent) && !fs::is_regular_file(path_, absent))) {
    bad_input("--output {} is not a regular file", path);
  }
  std::vector<fs::path> inputs = {job.files.validation_file, job.files.model_dir / kReportName};
  for (const DataPart& part : job.files.validation_parts) inputs.push_back(part.path);
  for (const auto& [name, file] : job.files.companion_files) inputs.push_back(file);
  for (const std::string& name : job.model_files) inputs.push_back(job.files.model_dir / name);
  for (const fs::path& input : inputs) {
    if (fs::equivalent(input, path_, absent)) bad_input("--output {} is one of the inputs", path);
  }
  try {
    staging_.emplace(path_.parent_path(), ".berth-");
  } catch (const Error& error) {
    bad_input("cannot write {}: {}", path, error.what());
  }
  file_ = open_prediction_file(job.spec, staging_->path() / path_.filename());
}

bool PredictionOutput::is_terminal() const { return !file_ && ::isatty(STDOUT_FILENO) == 1; }

void PredictionOutput::write(std::string_view lines) { file_ ? file_(lines) : print_data(lines); }

void PredictionOutput::finish() {
  if (!staging_) return;
  const fs::path staged = staging_->path() / path_.filename();
  File::open(staged).sync();
  rename_durably(staged, path_);
  print_message("Wrote " + path_.string());
}

}  // namespace berth

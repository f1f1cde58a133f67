#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "common/files.h"
#include "engine/data/data_file.h"
#include "engine/data/token_file.h"
#include "engine/tasks/prompts.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

// Where a job's inputs are on this machine. Messages use the names in the JobSpec instead.
struct JobFiles {
  fs::path model_dir;        // config.json, and the tokenizer's and weights' files if needed.
  fs::path train_file;       // Empty when planning without data.
  fs::path validation_file;  // Empty when there is none.
  // See JobInputs.
  std::map<std::string, fs::path> companion_files;
  std::vector<DataPart> train_parts;
  std::vector<DataPart> validation_parts;

  // `job` has their names and their encoding.
  DataFile train(const v1::JobSpec& job) const;
  DataFile validation(const v1::JobSpec& job) const;
};

inline constexpr const char* kTrainTokens = "train.tokens";
inline constexpr const char* kValidationTokens = "validation.tokens";

// What the rows are for, and what the model's folder says of them.
struct DataUse {
  v1::Purpose purpose = v1::PURPOSE_TRAIN;
  // The model's classes. In training, only if it has a head that the job may keep.
  std::vector<std::string> model_labels;
  bool is_reranker = false;  // That head is one logit, which is not said to be a regression's.
  bool has_models_length = false;  // The job has left max_length to the model.
  TokenizerOptions tokenizer;
  PromptTexts prompts;
};

// Reads the data files with the model's tokenizer. Writes into `out_dir` kTrainTokens, if training,
// and kValidationTokens, if there is a validation file or validation_split, with any
// kKeptColumnsFile. `job` is resolved and has max_length. Memory does not follow the files' size.
// Throws kBadInput naming the file, the line and the cause.
v1::DataSummary tokenize_data(const v1::JobSpec& job, const JobFiles& files,
                              const TokenLimits& limits, const fs::path& out_dir,
                              const DataUse& use = {});

}  // namespace berth

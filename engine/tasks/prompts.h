#pragma once

// Which of a folder's prompts an embedding job puts before each of its texts.

#include <string>

#include "berth/v1/job.pb.h"
#include "engine/hf/sentence_folder.h"

namespace berth {

// What sentence-transformers' encode, encode_query and encode_document put before a text.
struct PromptTexts {
  std::string plain;
  std::string query;
  std::string document;
  bool are_pooled = true;
  bool are_given = false;  // By the job, which so says that a row's first text is a query.

  // A row for retrieval is a query and its documents. Any other's texts are all of a kind.
  const std::string& of(bool retrieval, size_t column) const {
    if (!retrieval && !are_given) return plain;
    return column == 0 ? query : document;
  }
};

// The folder's settings once the job's keys are applied, which are also the result's. Throws
// kBadInput.
SentenceSettings sentence_settings_for(const v1::JobSpec& job, const fs::path& model_dir);

PromptTexts choose_prompts(const v1::JobSpec& job, const Prompts& prompts, v1::Purpose purpose);

// Once it is known what the rows are: shows any prompts that they get, and records that they do.
// Throws kBadInput if berth cannot pool them as the model does.
void announce_prompts(const PromptTexts& texts, bool retrieval, v1::PreparedJob& prepared);

}  // namespace berth

#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "engine/data/source.h"
#include "engine/data/token_file.h"
#include "engine/job/job_file.h"
#include "engine/tasks/task.h"
#include "engine/tasks/tokenize.h"
#include "tests/input/refusal.h"

namespace berth {

inline const JobFlags kTagging = {{"task", "token-classification"}};
inline const JobFlags kMultiLabel = {{"task", "multi-label"}};
inline const JobFlags kEmbedding = {{"task", "embedding"}};

inline JobFlags with(JobFlags flags, const JobFlags& more) {
  flags.insert(flags.end(), more.begin(), more.end());
  return flags;
}

// Data files as the service holds them: under paths that are not their names.
class DataTest : public testing::Test {
 protected:
  using Rows = std::vector<std::string>;
  using Phrases = std::initializer_list<std::string_view>;

  DataTest() {
    write_file(dir_.path() / "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n");
    fs::create_directory(out());
  }

  fs::path model_dir() const { return dir_.path(); }
  fs::path out() const { return dir_.path() / "out"; }

  // Each row as "line|text|label", with as many texts and labels as it has.
  std::vector<std::string> rows(std::string_view text, const JobFlags& flags = {}) const {
    std::vector<std::string> rows;
    const v1::JobSpec spec = job(flags);
    open_examples(spec, column_needs(spec, use_.purpose),
                  {store("1", text), train_name_, spec.encoding()})
        ->read([&](const TextExample& row) {
          rows.push_back(fmt::format("{}|{}|{}", row.line, fmt::join(row.texts, "|"),
                                     fmt::join(row.labels, "|")));
        });
    return rows;
  }

  // Unless use_ is for training, `train` is the one file.
  v1::DataSummary tokenize(std::string_view train, const JobFlags& flags = {},
                           std::string_view validation = "") const {
    if (use_.purpose != v1::PURPOSE_TRAIN) validation = train;
    const JobFiles files{.model_dir = dir_.path(),
                         .train_file = store("1", train),
                         .validation_file = validation.empty() ? "" : store("2", validation)};
    return tokenize_data(job(flags), files, limits_, out(), use_);
  }

  using IdRows = std::vector<std::vector<int32_t>>;

  IdRows written(std::span<const int32_t> Example::* part, const char* name = kTrainTokens) const {
    const TokenFile file(out() / name);
    IdRows rows;
    for (int64_t i = 0; i < file.rows(); ++i) {
      const std::span<const int32_t> values = file.row(i).*part;
      rows.emplace_back(values.begin(), values.end());
    }
    return rows;
  }

  std::vector<int32_t> class_ids(const char* name = kTrainTokens) const {
    const TokenFile file(out() / name);
    std::vector<int32_t> ids(file.rows());
    for (int64_t i = 0; i < file.rows(); ++i) ids[i] = file.row(i).class_id;
    return ids;
  }

  std::vector<float> scores() const {
    const TokenFile file(out() / kTrainTokens);
    std::vector<float> scores(file.rows());
    for (int64_t i = 0; i < file.rows(); ++i) scores[i] = file.row(i).score;
    return scores;
  }

  testing::AssertionResult refused(std::string_view train, Phrases phrases,
                                   const JobFlags& flags = {}) const {
    return refuses([&] { tokenize(train, flags); }, phrases);
  }

  TokenLimits limits_{.vocab_size = 7, .type_vocab_size = 2};
  DataUse use_;
  std::string train_name_ = "train.txt";

  v1::JobSpec job(JobFlags flags) const {
    flags.emplace_back("model", "owner/name");
    if (std::ranges::count(flags, "max_length", &JobFlags::value_type::first) == 0) {
      flags.emplace_back("max_length", "8");
    }
    v1::JobSpec job = read_job({}, flags);
    job.set_train_file(train_name_);
    job.set_validation_file("dev.txt");
    return job;
  }

  fs::path store(const char* name, std::string_view text) const {
    write_file(dir_.path() / name, text);
    return dir_.path() / name;
  }

 private:
  TempDir dir_;
};

}  // namespace berth

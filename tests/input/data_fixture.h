#ifndef BERTH_TESTS_INPUT_DATA_FIXTURE_H_
#define BERTH_TESTS_INPUT_DATA_FIXTURE_H_

#include <fmt/format.h>

#include <string>
#include <vector>

#include "cli/job_file.h"
#include "engine/data/examples.h"
#include "engine/data/token_file.h"
#include "engine/data/tokenize.h"
#include "tests/input/refusal.h"

namespace berth {

// Data files as the service holds them: under paths that are not their names.
class DataTest : public testing::Test {
 protected:
  using Phrases = std::initializer_list<std::string_view>;

  DataTest() {
    write_file(dir_.path() / "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n");
    fs::create_directory(out());
  }

  fs::path out() const { return dir_.path() / "out"; }

  // Each row as "line|text|label", or "line|text|text|label".
  std::vector<std::string> rows(std::string_view text, const JobFlags& flags = {}) const {
    std::vector<std::string> rows;
    const ExampleFile file(job(flags), {.path = store("1", text), .name = "train.txt"});
    file.read([&](const TextExample& row) {
      rows.push_back(fmt::format("{}|{}{}{}|{}", row.line, row.first, row.second ? "|" : "",
                                 row.second.value_or(""), row.label));
    });
    return rows;
  }

  v1::DataSummary tokenize(std::string_view train, const JobFlags& flags = {},
                           std::string_view validation = "") const {
    const JobFiles files{.model_dir = dir_.path(),
                         .train_file = store("1", train),
                         .validation_file = validation.empty() ? "" : store("2", validation)};
    return tokenize_data(job(flags), files, limits_, out());
  }

  std::vector<int32_t> class_ids(const char* name = kTrainTokens) const {
    const TokenFile file(out() / name);
    std::vector<int32_t> ids(file.rows());
    for (int64_t i = 0; i < file.rows(); ++i) ids[i] = file.row(i).class_id;
    return ids;
  }

  testing::AssertionResult refused(std::string_view train, Phrases phrases,
                                   const JobFlags& flags = {}) const {
    return refuses([&] { tokenize(train, flags); }, phrases);
  }

  TokenLimits limits_{.vocab_size = 7, .type_vocab_size = 2};

 private:
  static v1::JobSpec job(JobFlags flags) {
    flags.insert(flags.begin(), {{"model", "owner/name"}, {"max_length", "8"}});
    v1::JobSpec job = read_job({}, flags);
    job.set_train_file("train.txt");
    job.set_validation_file("dev.txt");
    return job;
  }

  fs::path store(const char* name, std::string_view text) const {
    write_file(dir_.path() / name, text);
    return dir_.path() / name;
  }

  TempDir dir_;
};

}  // namespace berth

#endif  // BERTH_TESTS_INPUT_DATA_FIXTURE_H_

#include "engine/tasks/tokenize.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "engine/tasks/task.h"

namespace berth {
namespace {

// Deals out a token file's rows, in their order. Every choice of rows to hold out is as likely.
void hold_out(const v1::JobSpec& job, const TokenFile& whole, RowLedger& ledger, RowWriter& train,
              RowWriter& validation) {
  const int64_t rows = whole.rows();
  if (rows < 2) bad_input("{} has one row, which validation_split cannot divide", job.train_file());
  auto wanted = std::clamp<int64_t>(std::llround(job.validation_split() * rows), 1, rows - 1);
  std::mt19937_64 random(job.seed());  // The standard fixes its output, but no distribution's.
  int64_t row = 0;
  ledger.read(kEntriesPerRead, [&](std::span<const RowLedger::Entry> entries) {
    for (const RowLedger::Entry& entry : entries) {
      const bool held_out = static_cast<int64_t>(random() % (rows - row)) < wanted;
      wanted -= held_out ? 1 : 0;
      (held_out ? validation : train).add(entry.line, whole.row(row++), /*truncated=*/false);
    }
  });
}

void note_classes_held_out(const RowWriter& train, const RowWriter& validation,
                           v1::DataSummary& summary) {
  std::vector<std::string> lost;
  for (int id = 0; id < summary.labels_size(); ++id) {
    if (train.label_counts()[id] == 0 && validation.label_counts()[id] > 0) {
      lost.push_back(summary.labels(id));
    }
  }
  if (lost.empty()) return;
  summary.add_notes(
      fmt::format("validation_split holds out every row with the label {}.", excerpts(lost)));
}

// Neither file appears unless both are sound, so this comes last. Either may be null.
void conclude(RowWriter* train, RowWriter* validation, v1::Purpose purpose,
              v1::DataSummary& summary) {
  if (train != nullptr && validation != nullptr) {
    const LineTally repeated = rows_also_in(validation->ledger(), train->ledger());
    summary.set_validation_rows_in_train(repeated.count());
    Findings findings;
    findings.note(validation->source(), "validates on", repeated, "whose text is also trained on");
    validation->add_findings(findings);
  }
  if (train != nullptr) {
    const std::vector<int64_t>& counts = train->label_counts();
    summary.mutable_train_label_counts()->Add(counts.begin(), counts.end());
    *summary.mutable_train_lengths() = train->lengths();
    train->finish();
  }
  if (validation != nullptr) {
    const std::vector<int64_t>& counts = validation->label_counts();
    if (purpose != v1::PURPOSE_PREDICT) {
      summary.mutable_validation_label_counts()->Add(counts.begin(), counts.end());
    }
    *summary.mutable_validation_lengths() = validation->lengths();
    validation->finish();
  }
  summary.set_train_rows(summary.train_lengths().rows());
  summary.set_validation_rows(summary.validation_lengths().rows());
}

}  // namespace

v1::DataSummary tokenize_data(const v1::JobSpec& job, const JobFiles& files,
                              const TokenLimits& limits, const fs::path& out_dir,
                              const DataUse& use) {
  v1::DataSummary summary;
  const ColumnNeeds needs = column_needs(job, use.purpose);
  std::deque<RowWriter> writers;
  const auto add_writer = [&](const DataFile& file, const fs::path& tokens) -> RowWriter& {
    return writers.emplace_back(job, limits, needs.kind, file, tokens, summary);
  };
  const DataFile train_file{files.train_file, job.train_file(), job.encoding()};
  const DataFile validation_file{files.validation_file, job.validation_file(), job.encoding()};
  const bool trains = use.purpose == v1::PURPOSE_TRAIN;
  const bool validates = !trains || !files.validation_file.empty();
  // Only once a file is tokenised is it known how many rows there are to divide.
  std::optional<TempDir> undivided;
  if (!validates && job.has_validation_split()) undivided.emplace(out_dir, ".undivided-");
  const fs::path train_tokens = (undivided ? undivided->path() : out_dir) / kTrainTokens;
  if (trains) add_writer(train_file, train_tokens);
  if (validates) add_writer(validation_file, out_dir / kValidationTokens);

  const Tokenizer tokenizer = Tokenizer::load(files.model_dir, job.model(), use.tokenizer);
  task_of(job).tokenize({job, use, needs, tokenizer, limits, writers, summary});

  if (undivided) {
    writers.front().finish();
    RowWriter& train = add_writer(train_file, out_dir / kTrainTokens);
    RowWriter& validation = add_writer(train_file, out_dir / kValidationTokens);
    hold_out(job, TokenFile(train_tokens), writers.front().ledger(), train, validation);
    note_classes_held_out(train, validation, summary);
    writers.pop_front();
  }
  conclude(trains ? &writers.front() : nullptr, validates || undivided ? &writers.back() : nullptr,
           use.purpose, summary);
  return summary;
}

}  // namespace berth

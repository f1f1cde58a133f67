#include "engine/data/tokenize.h"

#include <algorithm>
#include <optional>

#include "engine/data/examples.h"
#include "engine/data/labels.h"
#include "engine/data/token_file.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {
namespace {

// Turns a job's files into token files, adding what it finds to a summary.
class FileEncoder {
 public:
  FileEncoder(const v1::JobSpec& job, const fs::path& model_dir, const TokenLimits& limits,
              const ExampleFile& train, v1::DataSummary& summary)
      : job_(job),
        limits_(limits),
        summary_(summary),
        tokenizer_(Tokenizer::load(model_dir, job.model())) {
    const bool pair = train.text_columns().size() == 2;
    if (pair && limits.type_vocab_size < 2) {
      bad_input("{} cannot read pairs of texts: its type_vocab_size is {}", job.model(),
                limits.type_vocab_size);
    }
    const int32_t least = tokenizer_.frame_length(pair) + (pair ? 2 : 1);
    if (job.max_length() < least) {
      bad_input("max_length {} leaves no room for text beside the special tokens; it needs {}",
                job.max_length(), least);
    }
    if (job.task() == "regression") return;
    classes_.emplace(job, train);
    summary.mutable_labels()->Add(classes_->names().begin(), classes_->names().end());
    add_notes(classes_->notes());
  }

  v1::LengthStats encode(const ExampleFile& source, TokenFileWriter& writer) {
    v1::LengthStats lengths;
    const ExampleFile::Findings findings = source.read([&](const TextExample& text) {
      const Encoding row = tokenizer_.encode(text.first, text.second, job_.max_length());
      if (const int32_t id = std::ranges::max(row.ids); id >= limits_.vocab_size) {
        source.file().refuse(text.line,
                             "the tokenizer gives the id {}, but {} has a vocab_size of only {}",
                             id, job_.model(), limits_.vocab_size);
      }
      writer.add({.ids = row.ids,
                  .second_segment = row.second_segment,
                  .class_id = classes_ ? classes_->id_of(source.file(), text) : 0,
                  .score = classes_ ? 0 : score_of(source.file(), text)});

      const auto length = static_cast<int32_t>(row.ids.size());
      lengths.set_shortest(lengths.rows() == 0 ? length : std::min(lengths.shortest(), length));
      lengths.set_longest(std::max(lengths.longest(), length));
      lengths.set_tokens(lengths.tokens() + length);
      lengths.set_rows(lengths.rows() + 1);
      if (row.truncated) summary_.set_truncated_rows(summary_.truncated_rows() + 1);
    });
    summary_.set_skipped_rows(summary_.skipped_rows() + findings.skipped_rows);
    add_notes(findings.notes);
    return lengths;
  }

 private:
  void add_notes(const std::vector<std::string>& notes) {
    summary_.mutable_notes()->Add(notes.begin(), notes.end());
  }

  const v1::JobSpec& job_;
  const TokenLimits& limits_;
  v1::DataSummary& summary_;
  Tokenizer tokenizer_;
  std::optional<Classes> classes_;  // Unset for regression.
};

// What was inferred for the training file holds for the validation file too.
v1::JobSpec with_columns_of(v1::JobSpec job, const ExampleFile& train) {
  if (job.text_columns().empty()) {
    job.mutable_text_columns()->Add(train.text_columns().begin(), train.text_columns().end());
  }
  if (!job.has_label_column()) job.set_label_column(train.label_column());
  if (train.is_headerless_table()) job.set_header(false);
  return job;
}

}  // namespace

v1::DataSummary tokenize_data(const v1::JobSpec& job, const JobFiles& files,
                              const TokenLimits& limits, const fs::path& out_dir) {
  const ExampleFile train(job, {.path = files.train_file, .name = job.train_file()});
  std::optional<ExampleFile> validation;
  if (!files.validation_file.empty()) {
    validation.emplace(with_columns_of(job, train),
                       DataFile{.path = files.validation_file, .name = job.validation_file()});
  }

  v1::DataSummary summary;
  summary.mutable_text_columns()->Add(train.text_columns().begin(), train.text_columns().end());
  summary.set_label_column(train.label_column());
  FileEncoder encoder(job, files.model_dir, limits, train, summary);

  // Neither file appears unless both are sound.
  TokenFileWriter train_tokens(out_dir / kTrainTokens);
  *summary.mutable_train_lengths() = encoder.encode(train, train_tokens);
  summary.set_train_rows(summary.train_lengths().rows());
  if (validation) {
    TokenFileWriter validation_tokens(out_dir / kValidationTokens);
    *summary.mutable_validation_lengths() = encoder.encode(*validation, validation_tokens);
    summary.set_validation_rows(summary.validation_lengths().rows());
    validation_tokens.finish();
  }
  train_tokens.finish();
  return summary;
}

}  // namespace berth

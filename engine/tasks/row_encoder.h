#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "engine/data/row_writer.h"
#include "engine/tasks/labels.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

// What a task is given to tokenise.
struct Tokenization {
  const v1::JobSpec& job;
  const DataUse& use;
  const ColumnNeeds& needs;
  const Tokenizer& tokenizer;
  const TokenLimits& limits;
  std::deque<RowWriter>& writers;  // One, or the training file's and then the other's.
  v1::DataSummary& summary;
  const fs::path& scratch_dir;
  std::vector<std::unique_ptr<ExampleSource>>& sources;  // Those that are opened are left here.

  // Throws kBadInput unless max_length leaves room for a token of each text.
  void require_room(bool pair) const;
};

// With its validation_filter as its filter.
v1::JobSpec job_for_validation(v1::JobSpec job);

// The job's, or the default for its max_length.
int32_t doc_stride_of(const v1::JobSpec& job);
// Once both are known. Throws kBadInput if windows would hardly advance.
void check_doc_stride(const v1::JobSpec& job);

// Turns one file's rows into examples.
class RowEncoder {
 public:
  RowEncoder(const Tokenization& all, RowWriter& out, const std::optional<Classes>& classes)
      : all_(all), file_(out.source()), out_(out), classes_(classes) {}
  virtual ~RowEncoder() = default;

  void encode(const ExampleSource& source);

 protected:
  // Of the row's label at that place.
  int32_t class_id(const TextExample& row, size_t place = 0) const {
    return classes_->id_of(file_, row.line_of_label(place), row.labels[place]);
  }
  // Leaves out an example with no tokens. See RowWriter::add.
  void write(const TextExample& row, Example example, bool truncated,
             std::optional<uint64_t> subject = {});
  // The same, keeping the summary's account of how many texts a row has.
  void write_texts(const TextExample& row, const Example& example, bool truncated,
                   std::optional<uint64_t> subject = {});
  // Ends the file, given what reading it found.
  void conclude(const Findings& in_reading);
  // Writes the row's text or pair of texts as one sequence, with the labels that `example` has.
  void write_sequence(const TextExample& row, Example example);

  bool is_first_file() const { return &out_ == &all_.writers.front(); }
  bool is_training_file() const { return all_.use.purpose == v1::PURPOSE_TRAIN && is_first_file(); }
  int64_t rows_written() const { return out_.lengths().rows(); }
  // If not, its rows are only trained on, and need nothing for a score but the loss.
  bool may_be_scored() const { return !is_training_file() || all_.job.has_validation_split(); }
  // For a task whose long texts become several rows.
  void note_windows(Findings& findings, std::string_view of_what) const;

  const Tokenization& all_;
  const DataFile& file_;

 private:
  // The row has no labels when predicting.
  virtual void add(const TextExample& row) = 0;
  // Checks or notes what only the whole file can tell.
  virtual void finish(Findings& /*findings*/) {}

  RowWriter& out_;
  const std::optional<Classes>& classes_;
  LineTally no_tokens_;
};

// The files, with their columns and classes settled.
struct RowSources {
  explicit RowSources(const Tokenization& all);

  std::vector<std::unique_ptr<ExampleSource>>& files;
  std::optional<Classes> classes;
};

template <typename Encoder>
void encode_rows(const Tokenization& all) {
  const RowSources sources(all);
  for (size_t i = 0; i < all.writers.size(); ++i) {
    Encoder(all, all.writers[i], sources.classes).encode(*sources.files[i]);
  }
}

}  // namespace berth

#include "engine/tasks/row_encoder.h"

#include <fmt/format.h>

#include "engine/data/fasta.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

// Queries may be trained with negatives or with scores, and validated in any other form.
std::unique_ptr<ExampleSource> open_validation(const ExampleSource& train, const v1::JobSpec& job,
                                               ColumnNeeds needs, const DataFile& file) {
  using Label = ColumnNeeds::Label;
  needs.follows_another_file = true;
  if (!file.corpus.empty() && needs.compares_texts() && needs.kind != LabelKind::kAnswers) {
    needs.texts = ColumnNeeds::Texts::kPairOrMore;
    needs.label = Label::kOptional;
    return open_examples(job, needs, file);
  }
  const bool has_queries = needs.texts == ColumnNeeds::Texts::kPairOrMore &&
                           (needs.kind == LabelKind::kScores || train.label_column().empty());
  if (needs.kind == LabelKind::kScores) needs.label = Label::kOptional;
  try {
    return open_like(train, job, needs, file);
  } catch (const Error& error) {
    if (!has_queries || error.kind() != ErrorKind::kBadInput) throw;
  }
  if (needs.kind != LabelKind::kScores) needs.label = Label::kRefused;
  v1::JobSpec own = job;
  own.clear_label_column();
  own.clear_label_columns();
  return open_examples(own, needs, file);
}

}  // namespace

v1::JobSpec job_for_validation(v1::JobSpec job) {
  if (!job.validation_filter().empty()) *job.mutable_filter() = job.validation_filter();
  return job;
}

int32_t doc_stride_of(const v1::JobSpec& job) {
  constexpr int32_t kUsual = 128;
  return job.has_doc_stride() ? job.doc_stride() : std::min(kUsual, job.max_length() / 2);
}

void check_doc_stride(const v1::JobSpec& job) {
  if (!job.has_max_length() || doc_stride_of(job) <= job.max_length() * 3 / 4) return;
  bad_key("doc_stride",
          "is {}, but windows of max_length {} may share at most {} tokens. It is their overlap, "
          "and not their step",
          job.doc_stride(), job.max_length(), job.max_length() * 3 / 4);
}

void Tokenization::require_room(bool pair) const {
  const int32_t least = tokenizer.frame_length(pair) + (pair ? 2 : 1);
  if (job.max_length() < least) {
    bad_input("max_length {} leaves no room for text beside the special tokens; it needs {}",
              job.max_length(), least);
  }
}

void RowEncoder::encode(const ExampleSource& source) {
  const bool parts_residues = source.has_runs_of_residues() && needs_residues_apart(all_.tokenizer);
  conclude(source.read([&](const TextExample& row) {
    if (all_.summary.sample().empty()) {
      const std::vector<v1::Sample> sample =
          source.sample(row, all_.needs.texts == ColumnNeeds::Texts::kWords && !row.is_raw_text);
      all_.summary.mutable_sample()->Add(sample.begin(), sample.end());
    }
    if (!parts_residues) return add(row);
    add({.line = row.line,
         .row = row.row,
         .texts = {fmt::format("{}", fmt::join(row.texts[0], " "))}});
  }));
}

void RowEncoder::conclude(const Findings& in_reading) {
  out_.add_findings(in_reading);
  Findings findings;
  findings.skip(file_, no_tokens_, "with a text that yields no token");
  finish(findings);
  if (out_.lengths().rows() == 0) bad_input("{} has no text that yields a token", file_.name);
  out_.add_findings(findings);
}

void RowEncoder::write(const TextExample& row, Example example, bool truncated,
                       std::optional<uint64_t> subject) {
  if (example.ids.empty()) return no_tokens_.add(row.line);
  example.input_row = row.row;
  out_.add(row.line, example, truncated, subject);
}

void RowEncoder::write_texts(const TextExample& row, const Example& example, bool truncated,
                             std::optional<uint64_t> subject) {
  const auto texts = static_cast<int32_t>(example.text_ends().size());
  const int32_t most = all_.summary.texts_per_row();
  if (most != 0 && most != texts) all_.summary.set_has_shorter_rows(true);
  all_.summary.set_texts_per_row(std::max(most, texts));
  write(row, example, truncated, subject);
}

void RowEncoder::note_windows(Findings& findings, std::string_view of_what) const {
  if (out_.continued_rows() == 0) return;
  findings.notes.push_back(fmt::format(
      "{}: {} {} make {} rows, as long texts are read in windows that share {} tokens.", file_.name,
      rows_written() - out_.continued_rows(), of_what, rows_written(), doc_stride_of(all_.job)));
}

void RowEncoder::write_sequence(const TextExample& row, Example example) {
  std::optional<std::string_view> second;
  if (row.texts.size() == 2) second = row.texts[1];
  const Encoding encoded = all_.tokenizer.encode(row.texts[0], second, all_.job.max_length());
  example.ids = encoded.ids;
  example.second_segment = encoded.second_segment;
  write(row, example, encoded.truncated);
}

RowSources::RowSources(const Tokenization& all) : files(all.sources) {
  const ExampleSource& first =
      *files.emplace_back(open_examples(all.job, all.needs, all.writers[0].source()));
  if (all.writers.size() == 2)
    files.push_back(
        open_validation(first, job_for_validation(all.job), all.needs, all.writers[1].source()));
  const std::vector<std::string>& columns = first.text_columns();
  all.summary.mutable_text_columns()->Add(columns.begin(), columns.end());
  all.summary.set_label_column(first.label_column());
  all.require_room(/*pair=*/all.needs.compares_texts() ? all.needs.reads_texts_together
                                                       : columns.size() == 2);

  if (!all.needs.has_classes()) return;
  const auto settle =
      all.use.purpose == v1::PURPOSE_TRAIN ? Classes::of_training_file : Classes::of_model;
  classes = settle(all.job, all.needs.kind, all.use, first);
  classes->describe(all.summary);
}

}  // namespace berth

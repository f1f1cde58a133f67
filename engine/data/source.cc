#include "engine/data/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/data/collection.h"
#include "engine/data/conll.h"
#include "engine/data/examples.h"
#include "engine/data/fasta.h"
#include "engine/data/format.h"
#include "engine/data/joined.h"
#include "engine/data/squad.h"

namespace berth {
namespace {

// Plain text to predict on. Every line is a row, so that results line up with the file.
class TextLines : public ExampleSource {
 public:
  TextLines(const v1::JobSpec& job, const DataFile& file, bool is_to_tag)
      : ExampleSource(job, file), is_to_tag_(is_to_tag) {}

  Findings read_rows(const Visitor& visit) const override {
    LineReader lines(file_);
    LineTally blank;
    for (std::string_view line; lines.next(line);) {
      if (is_blank(line)) {
        blank.add(lines.line_number());
        continue;
      }
      visit({.line = lines.line_number(),
             .row = lines.line_number() - 1,
             .texts = {std::string(line)},
             .is_raw_text = is_to_tag_});
    }
    if (blank.count() == lines.line_number() && !file_.is_part)
      bad_input("{} has no text", file_.name);
    Findings findings;
    findings.skip(file_, blank, "with no text");
    return findings;
  }

  // The line is a column named "text".
  int64_t read_cells(const std::vector<std::string>& columns,
                     const CellVisitor& visit) const override {
    if (columns != std::vector<std::string>{"text"}) {
      bad_input("{} is read as plain text, whose only column to keep is \"text\"", file_.name);
    }
    LineReader lines(file_);
    for (std::string_view line; lines.next(line);) {
      visit(lines.line_number() - 1, nlohmann::ordered_json::array({line}));
    }
    return lines.line_number();
  }

 private:
  bool is_to_tag_;
};

}  // namespace

void Findings::note(const DataFile& file, std::string_view action, const LineTally& rows,
                    std::string_view what) {
  if (rows.count() == 0) return;
  notes.push_back(fmt::format("{}: {} {}.", file.name, action, rows.describe(what)));
}

void Findings::skip(const DataFile& file, const LineTally& rows, std::string_view what) {
  skipped_rows += rows.count();
  note(file, "left out", rows, what);
}

ExampleSource::ExampleSource(const v1::JobSpec& job, DataFile file) : file_(std::move(file)) {
  for (const std::string& label : job.ignore_labels()) {
    ignored_labels_.insert(canonical_label(trim_space(label)));
  }
}

bool ExampleSource::is_ignored(std::string_view label) const {
  return !ignored_labels_.empty() && ignored_labels_.contains(canonical_label(label));
}

Findings ExampleSource::read(const Visitor& visit) const {
  LineTally ignored;
  bool any = false;
  Findings findings = read_rows([&](const TextExample& row) {
    if (std::ranges::any_of(row.labels, [&](const auto& label) { return is_ignored(label); })) {
      return ignored.add(row.line);
    }
    any = true;
    visit(row);
  });
  if (!any && !file_.is_part) bad_input("{}: every row has one of ignore_labels", file_.name);
  findings.skip(file_, ignored, "with one of ignore_labels");
  return findings;
}

int64_t ExampleSource::read_cells(const std::vector<std::string>& /*columns*/,
                                  const CellVisitor& /*visit*/) const {
  bad_input(
      "keep_columns is for a table, JSON rows, Parquet or plain text, and {} is none of those",
      file_.name);
}

std::vector<v1::Sample> ExampleSource::sample(const TextExample& row, bool as_words) const {
  std::vector<v1::Sample> sample;
  const auto add = [&](std::string_view value) -> v1::Sample& {
    const size_t place = sample.size();
    sample.emplace_back().set_value(shortened(value));
    if (place < sample_columns_.size()) sample.back().set_column(sample_columns_[place]);
    return sample.back();
  };
  if (as_words) {
    add(fmt::format("{}", fmt::join(row.texts, " ")));
  } else {
    // One for each column: a list's first stands for it.
    const size_t shown = row.lists_texts ? std::min(row.texts.size(), size_t{2}) : row.texts.size();
    for (size_t i = 0; i < shown; ++i) add(row.texts[i]);
    if (row.lists_texts && row.positives + 1 < std::ssize(row.texts)) {
      add(row.texts[row.positives + 1]);
    }
  }
  if (row.is_raw_text && !row.spans.empty()) {
    add(fmt::format("{} is {}", row.spans[0].in(row.texts[0]), row.labels[1].substr(2)))
        .set_is_label(true);
  } else if (!row.labels.empty() || !label_name_.empty() || !labels_of_columns_.empty()) {
    v1::Sample& label = add(fmt::format("{}", fmt::join(row.labels, as_words ? " " : ", ")));
    label.set_is_label(true);
    if (row.lists_texts) label.set_column(label_name_);
  }
  return sample;
}

std::unique_ptr<ExampleSource> open_examples(const v1::JobSpec& job, const ColumnNeeds& needs,
                                             const DataFile& file) {
  if (!file.parts.empty()) return std::make_unique<JoinedFiles>(job, needs, file);
  const bool predicting = needs.label == ColumnNeeds::Label::kIgnored;
  const Format format = find_format(job, needs, file);
  if (format == Format::kCollection) return std::make_unique<Collection>(job, needs, file);
  if (format == Format::kSquad) return std::make_unique<SquadFile>(job, needs, file);
  if (format == Format::kConll) return std::make_unique<ConllFile>(job, !predicting, file);
  if (format == Format::kTable || format == Format::kJsonLines) {
    return std::make_unique<ExampleFile>(job, needs, file, format);
  }
  if (!predicting || needs.compares_texts()) {
    bad_input("format is {}, one text on each line, which is too little for {}", job.format(),
              job.task());
  }
  const bool as_words = needs.texts == ColumnNeeds::Texts::kWords;
  if (format == Format::kFasta) return std::make_unique<FastaRecords>(job, file, as_words);
  return std::make_unique<TextLines>(job, file, as_words);
}

std::unique_ptr<ExampleSource> open_like(const ExampleSource& first, v1::JobSpec job,
                                         ColumnNeeds needs, const DataFile& file) {
  // CoNLL has no names for the keys that were inferred in JSON Lines.
  if (find_format(job, needs, file) == Format::kConll) return open_examples(job, needs, file);
  needs.follows_another_file = true;
  if (job.text_columns().empty()) {
    job.mutable_text_columns()->Add(first.text_columns().begin(), first.text_columns().end());
  }
  const bool labelled = !first.label_column().empty();
  if (labelled && !job.has_label_column()) job.set_label_column(first.label_column());
  if (needs.label == ColumnNeeds::Label::kOptional && needs.kind != LabelKind::kScores) {
    needs.label = labelled ? ColumnNeeds::Label::kRequired : ColumnNeeds::Label::kRefused;
    if (labelled) needs.texts = ColumnNeeds::Texts::kPair;
  }
  if (first.is_headerless_table()) job.set_header(false);
  return open_examples(job, needs, file);
}

}  // namespace berth

#include "engine/data/row_writer.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace berth {

RowWriter::RowWriter(const v1::JobSpec& job, const TokenLimits& limits, const TokenRoles& roles,
                     LabelKind labels, DataFile source, const fs::path& path,
                     v1::DataSummary& summary)
    : job_(job),
      limits_(limits),
      roles_(roles),
      labels_(labels),
      source_(std::move(source)),
      summary_(summary),
      tokens_(path),
      ledger_(fs::absolute(path).parent_path()) {}

void RowWriter::add(int64_t line, Example example, bool truncated,
                    std::optional<uint64_t> subject) {
  const auto length = static_cast<int32_t>(example.ids.size());
  if (const int32_t id = std::ranges::max(example.ids); id >= limits_.vocab_size) {
    source_.refuse(line, "the tokenizer gives the id {}, but {} has a vocab_size of only {}", id,
                   job_.model(), limits_.vocab_size);
  }
  if (limits_.type_vocab_size == 1 && example.second_segment < length) {
    constexpr const char* kNote = "The model has one token type, so both texts of a pair get it.";
    if (std::ranges::count(summary_.notes(), kNote) == 0) summary_.add_notes(kNote);
  }
  if (limits_.type_vocab_size < 2) example.second_segment = length;
  tokens_.add(example);
  ledger_.add(line, subject ? *subject : hash_of_tokens(example.ids));
  if (std::exchange(last_input_row_, example.input_row) == example.input_row) ++continued_rows_;
  if (!summary_.labels().empty()) count_labels(example);
  for (const int32_t id : example.ids) {
    unknown_tokens_ += id == roles_.unknown ? 1 : 0;
    known_tokens_ += id == roles_.unknown || std::ranges::binary_search(roles_.special, id) ? 0 : 1;
  }

  lengths_.set_shortest(lengths_.rows() == 0 ? length : std::min(lengths_.shortest(), length));
  lengths_.set_longest(std::max(lengths_.longest(), length));
  lengths_.set_tokens(lengths_.tokens() + length);
  lengths_.set_rows(lengths_.rows() + 1);
  const auto bin = static_cast<int>(std::bit_width(example.ids.size() - 1));
  while (lengths_.histogram_size() <= bin) lengths_.add_histogram(0);
  lengths_.set_histogram(bin, lengths_.histogram(bin) + 1);
  if (truncated) summary_.set_truncated_rows(summary_.truncated_rows() + 1);
}

void RowWriter::count_labels(const Example& example) {
  label_counts_.resize(summary_.labels_size());
  if (labels_ == LabelKind::kTags) {
    for (const Word& word : example.words) ++label_counts_[word.tag];
  } else if (labels_ == LabelKind::kClassList) {
    for (const int32_t label : example.annotations) ++label_counts_[label];
  } else {
    ++label_counts_[example.class_id];
  }
}

double RowWriter::unknown_share() const {
  return static_cast<double>(unknown_tokens_) /
         static_cast<double>(std::max<int64_t>(1, unknown_tokens_ + known_tokens_));
}

void RowWriter::add_findings(const Findings& findings) {
  summary_.set_skipped_rows(summary_.skipped_rows() + findings.skipped_rows);
  summary_.mutable_notes()->Add(findings.notes.begin(), findings.notes.end());
}

}  // namespace berth

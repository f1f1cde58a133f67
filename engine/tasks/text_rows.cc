#include "engine/tasks/text_rows.h"

#include <bit>

#include "engine/data/row_ledger.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kAnnotationsOfKeyed = 3;

}  // namespace

uint64_t key_of_text(std::string_view text) {
  return std::hash<std::string_view>()(trim_space(text));
}

void TextRowBuilder::add(const Encoding& text, const Keyed& about) {
  second_segments_.push_back(static_cast<int32_t>(ids_.size()) + text.second_segment);
  ids_.insert(ids_.end(), text.ids.begin(), text.ids.end());
  ends_.push_back(static_cast<int32_t>(ids_.size()));
  is_truncated_ = is_truncated_ || text.truncated;
  add(about);
}

void TextRowBuilder::add(const Keyed& more) {
  keyed_.insert(keyed_.end(), {static_cast<int32_t>(more.key), static_cast<int32_t>(more.key >> 32),
                               std::bit_cast<int32_t>(more.value)});
}

void TextRowBuilder::keep_text(std::string_view text) {
  words_.push_back({.text_start = static_cast<int32_t>(word_texts_.size()),
                    .text_bytes = static_cast<int32_t>(text.size())});
  word_texts_ += text;
}

Example TextRowBuilder::example() {
  annotations_ = ends_;
  if (layout_ == RowTexts::kSeveralPairs) {
    annotations_.insert(annotations_.end(), second_segments_.begin(), second_segments_.end());
  }
  annotations_.insert(annotations_.end(), keyed_.begin(), keyed_.end());
  return {.ids = ids_,
          .second_segment = static_cast<int32_t>(ids_.size()),
          .annotations = annotations_,
          .words = words_,
          .word_texts = word_texts_};
}

std::vector<Keyed> keyed_values(const Example& row, RowTexts layout) {
  const size_t texts = row.text_ends().size();
  std::span<const int32_t> rest =
      row.annotations.subspan(layout == RowTexts::kSeveralPairs ? 2 * texts : texts);
  std::vector<Keyed> values;
  for (; !rest.empty(); rest = rest.subspan(kAnnotationsOfKeyed)) {
    values.push_back(
        {static_cast<uint32_t>(rest[0]) | uint64_t{static_cast<uint32_t>(rest[1])} << 32,
         std::bit_cast<float>(rest[2])});
  }
  // The rows that 0.4.0 stored have none, and their texts are known by their tokens.
  while (values.size() < texts) values.push_back({text_hash(row, std::ssize(values))});
  return values;
}

uint64_t text_hash(const Example& row, int64_t text) {
  const int32_t first = text == 0 ? 0 : row.annotations[text - 1];
  return hash_of_tokens(row.ids.subspan(first, row.annotations[text] - first));
}

std::vector<int32_t> made_up_texts(int32_t tokens, int32_t most_texts, RowTexts layout) {
  const int32_t texts = std::clamp(most_texts, 1, tokens);
  TextRowBuilder row(layout);
  for (int32_t text = 0; text < texts; ++text) {
    const int32_t length = (tokens + text) / texts;
    row.add({.ids = std::vector<int32_t>(length), .second_segment = length / 2},
            {.value = text == 0 ? 1.0F : 0.0F});
  }
  const std::span<const int32_t> annotations = row.example().annotations;
  return {annotations.begin(), annotations.end()};
}

TextLists::TextLists(std::span<const BatchRow> rows, RowTexts layout, size_t first_text) {
  for (const BatchRow& row : rows) {
    const std::vector<Keyed> values = keyed_values(row.example, layout);
    for (size_t text = first_text; text < row.example.text_ends().size(); ++text) {
      labels.push_back(values[text].value);
    }
    offsets.push_back(static_cast<int32_t>(labels.size()));
  }
}

Tensor TextLists::upload_offsets(Device& device, int64_t lists) const {
  return upload_vector(device, DType::kI32, lists + 1, offsets);
}

Tensor TextLists::upload_labels(Device& device, int64_t size) const {
  return upload_vector(device, DType::kF32, size, labels).view(0, size, 1);
}

}  // namespace berth

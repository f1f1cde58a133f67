#pragma once

// Rows of several texts, or of several pairs. After what ModelSpec::row_texts says, such a row's
// annotations have a Keyed for each text, and then any more that are the task's own.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/nn/micro_batch.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

struct Keyed {
  uint64_t key = 0;  // Says which text it is, even where two have the same tokens.
  float value = 0;   // Its label, if it has one.
};

// White space at its ends counts for nothing.
uint64_t key_of_text(std::string_view text);

class TextRowBuilder {
 public:
  explicit TextRowBuilder(RowTexts layout) : layout_(layout) {}

  // All the texts come first. None may be empty.
  void add(const Encoding& text, const Keyed& about);
  void add(const Keyed& more);
  // For Example::words, where they must be written out again.
  void keep_text(std::string_view text);

  bool is_truncated() const { return is_truncated_; }
  // Valid until the builder changes.
  Example example();

 private:
  RowTexts layout_;
  std::vector<int32_t> ids_, ends_, second_segments_, keyed_, annotations_;
  std::vector<Word> words_;
  std::string word_texts_;
  bool is_truncated_ = false;
};

std::vector<Keyed> keyed_values(const Example& row, RowTexts layout = RowTexts::kSeveral);

// Equal for texts with the same tokens. `text` counts among the row's, from 0.
uint64_t text_hash(const Example& row, int64_t text);

// See Objective::made_up_annotations. It has as many texts as it can, and their labels differ.
std::vector<int32_t> made_up_texts(int32_t tokens, int32_t most_texts, RowTexts layout);

// Each row's texts as a list, for the ops that take lists.
struct TextLists {
  std::vector<int32_t> offsets{0};
  std::vector<float> labels;

  // From each row's text of that number on.
  TextLists(std::span<const BatchRow> rows, RowTexts layout, size_t first_text);

  // There are `lists` lists, with no more than `size` texts between them.
  Tensor upload_offsets(Device& device, int64_t lists) const;
  Tensor upload_labels(Device& device, int64_t size) const;
};

}  // namespace berth

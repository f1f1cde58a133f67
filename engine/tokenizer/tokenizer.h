#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "engine/tokenizer/offsets.h"

namespace berth {

class OffsetTrimmer;
class Pipeline;

// The special tokens round a row: `before A after`, or `before A between B after`. GPT-2 has none.
struct RowFrame {
  std::vector<int32_t> before;
  std::vector<int32_t> between;
  std::vector<int32_t> after;
  bool has_types = false;  // Whether `B after` is of token type 1.
  bool truncate_left = false;
  bool first_keeps_odd = false;  // If both texts are cut, the odd token goes to A, not the longer.
  std::optional<int32_t> final_padding;  // Dropped from the end of a row, but for its first token.
};

struct TokenRoles {
  std::optional<int32_t> mask;
  std::optional<int32_t> end_of_text;  // transformers' eos_token, which BERT lacks.
  std::optional<int32_t> padding;
  std::optional<int32_t> unknown;  // For what has no token. Byte-level BPE has none.
  std::vector<int32_t> special;    // Its all_special_ids, sorted.
  int32_t size = 0;                // Its len(tokenizer), which counts added tokens.

  // What a saved decoder pads its batches with.
  std::optional<int32_t> batch_padding() const { return padding ? padding : end_of_text; }
};

// What a job and its model add to a tokenizer's own files.
struct TokenizerOptions {
  // sentence-transformers' do_lower_case: a step ahead of the tokenizer's own normalizer.
  bool lower_case_first = false;
  std::optional<bool> do_lower_case;  // The job's, which replaces the files'.
  bool check_case = false;            // Unless that is set, the files' must suit the vocabulary.
  bool check_residues = false;        // ESM's must not be in lower case.
  // transformers classifies by the last token that is not config.json's pad_token_id, and in a
  // decoder those after it count for nothing. So they are dropped.
  std::optional<int32_t> final_padding;
  bool prefer_batch_padding = false;  // As final_padding, since the result's config will name it.
};

struct Encoding {
  std::vector<int32_t> ids;    // Empty for an empty text, if there is no frame.
  int32_t second_segment = 0;  // Tokens from here on have type 1. It is ids.size() if none has.
  bool truncated = false;
  // If they were asked for, each token's place in its own text. Those of the frame have {0, 0}.
  std::vector<Offsets> offsets;
};

// A text of any length, as rows that each hold a stretch of its tokens.
struct Windows {
  struct Window {
    Encoding row;       // Without offsets.
    int32_t place = 0;  // Where in the row's ids the stretch begins,
    int32_t first = 0;  // and where among the text's tokens.
    int32_t count = 0;
  };

  std::vector<Window> windows;   // At least one.
  std::vector<Offsets> offsets;  // Of each of the text's tokens.
  int32_t overlap = 0;           // The tokens that each shares with the next.
};

struct WordEncoding {
  static constexpr int32_t kNoToken = -1;

  std::vector<int32_t> ids;
  // For each word, where in `ids` it starts; kNoToken if it was cut off or has no tokens.
  std::vector<int32_t> first_tokens;
  bool truncated = false;
};

// Gives the ids that transformers' fast tokenizer gives, for UTF-8 text. Safe to share between
// threads.
class Tokenizer {
 public:
  // Reads a model folder's tokenizer; `model` names it in messages. Throws kBadInput for one that
  // is damaged or that uses anything not implemented here.
  static Tokenizer load(const fs::path& folder, std::string_view model,
                        const TokenizerOptions& options = {});

  const RowFrame& frame() const { return frame_; }
  const TokenRoles& roles() const { return roles_; }

  // How many of a row's tokens are special.
  int32_t frame_length(bool pair) const;

  // A text's ids, with no frame and no limit.
  std::vector<int32_t> pieces(std::string_view text) const;

  // One row, in its frame. It is cut to `max_length`, which is at least frame_length(), the longer
  // text of a pair first.
  Encoding encode(std::string_view first, std::optional<std::string_view> second,
                  int32_t max_length) const;
  // The same, with the offsets that the `tokenizers` library gives. Jobs take theirs from
  // encode_windows. This is for comparing with that library on pairs and on rows that are cut.
  Encoding encode_with_offsets(std::string_view first, std::optional<std::string_view> second,
                               int32_t max_length) const;

  // Rows of at most `max_length` that share `overlap` tokens, or as many as lets them advance. Each
  // has any question before its stretch. That is cut only where the text needs several rows, and so
  // that they advance at least half as far as they would without it.
  Windows encode_windows(std::optional<std::string_view> question, std::string_view text,
                         int32_t max_length, int32_t overlap) const;

  // One row of text that is already split into words, each read as if it followed a space.
  WordEncoding encode_words(std::span<const std::string> words, int32_t max_length) const;

 private:
  Tokenizer() = default;

  Encoding encode_row(std::string_view first, std::optional<std::string_view> second,
                      int32_t max_length, bool with_offsets) const;

  std::shared_ptr<const Pipeline> pipeline_;
  std::shared_ptr<const OffsetTrimmer> trimmer_;
  RowFrame frame_;
  TokenRoles roles_;
};

}  // namespace berth

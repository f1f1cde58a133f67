#ifndef BERTH_ENGINE_TOKENIZER_TOKENIZER_H_
#define BERTH_ENGINE_TOKENIZER_TOKENIZER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"

namespace berth {

// The part of a tokenizer that differs between families of models.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;
  virtual std::string normalize(std::string_view text) const = 0;
  // Splits normalised text into words, and appends the ids of their pieces.
  virtual void append_pieces(std::string_view normalized, std::vector<int32_t>& ids) const = 0;
};

// A string that is one token wherever it occurs, such as [MASK].
struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool normalized = false;  // Whether `content` is sought in the normalised text, or the raw.
};

// The special tokens round a row: `opening A closing`, and for a pair `B closing` after that.
struct RowFrame {
  int32_t opening = 0;
  int32_t closing = 0;
  bool truncate_left = false;
};

struct Encoding {
  std::vector<int32_t> ids;
  int32_t second_segment = 0;  // Tokens from here on have type 1.
  bool truncated = false;
};

// Gives the ids that transformers' fast tokenizer gives. Safe to share between threads.
class Tokenizer {
 public:
  // Reads a model folder's tokenizer; `model` names it in messages. Throws kBadInput for one that
  // is damaged or that uses anything not implemented here.
  static Tokenizer load(const fs::path& folder, std::string_view model);

  Tokenizer(std::unique_ptr<const SubwordModel> model, std::vector<AddedToken> added,
            RowFrame frame);

  // How many of a row's tokens are special.
  int32_t frame_length(bool pair) const { return pair ? 3 : 2; }

  // One row of UTF-8 text, with its special tokens. It is cut to `max_length`, which is at least
  // frame_length(), the longer text of a pair first.
  Encoding encode(std::string_view first, std::optional<std::string_view> second,
                  int32_t max_length) const;

 private:
  // Added tokens under their first byte, the longest first.
  using TokenIndex = std::array<std::vector<AddedToken>, 256>;

  std::vector<int32_t> pieces(std::string_view text) const;

  std::unique_ptr<const SubwordModel> model_;
  TokenIndex raw_tokens_;
  TokenIndex normalized_tokens_;
  RowFrame frame_;
};

}  // namespace berth

#endif  // BERTH_ENGINE_TOKENIZER_TOKENIZER_H_

#pragma once

// Tagging a text as it stands, in windows. Each token is one window's own, and is a Word there,
// with its bytes in the whole text. A window's annotations are each token's tag, or kNoTarget
// unless it is its own; and then the number of spans, and each one's first byte, end and first tag.
// Only a text's last window has those spans, and the text as its word_texts.

#include <functional>
#include <optional>

#include "engine/data/source.h"
#include "engine/data/tag_scheme.h"
#include "engine/nn/example.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

inline bool is_window(const Example& row) { return row.annotations.size() > row.ids.size(); }

// How a file's spans lie among its words and its tokens.
struct SpanCensus {
  int64_t spans = 0;
  int64_t within_words = 0;   // Those that begin or end in the middle of one,
  int64_t within_tokens = 0;  // and those that no tagging can therefore give.
};

// Makes the windows of a raw text. `tags` has the id of each of its
// labels. Every token of a span is tagged, so that the model serves under any aggregation.
void encode_raw_text(const TextExample& row, std::span<const int32_t> tags, const Windows& cut,
                     SpanCensus& census, const std::function<void(const Example&)>& write);

struct TaggedText {
  // A word or a token, with what is known of its first token.
  struct Unit {
    Span span;
    int32_t actual = 0;
    int32_t predicted = 0;
    double chance = 0;  // Of that tag.
  };
  struct Mention {
    Span span;
    int32_t type = 0;  // Numbered by the scheme.

    auto operator<=>(const Mention&) const = default;
  };

  std::string_view text;
  std::vector<Unit> units;
  std::span<const int32_t> spans;  // As in the annotations.

  std::vector<Mention> actual(const TagScheme& scheme) const;
  // Each with the mean of its units' chances.
  std::vector<std::pair<Mention, double>> predicted(const TagScheme& scheme) const;
};

// Puts each text's windows together again.
class WindowJoiner {
 public:
  explicit WindowJoiner(const v1::JobSpec& job);

  // Gives the text with its last window, for as long as that lasts.
  std::optional<TaggedText> add(const Example& window, std::span<const float> logits);

 private:
  bool joins_words_;
  std::vector<TaggedText::Unit> tokens_;
};

}  // namespace berth

#include "engine/tasks/raw_tagging.h"

#include <algorithm>

#include "engine/data/spans.h"
#include "engine/tasks/score/scorer.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

// Without the space that some tokenizers count in. A token that is only the space before a word is
// that word's first, as it is when words are given one by one, and so takes the next token's place.
std::vector<Span> spans_of_tokens(std::string_view text, std::span<const Offsets> offsets) {
  const std::vector<int32_t> starts = character_starts(text);
  std::vector<Span> spans;
  spans.reserve(offsets.size());
  for (const auto [begin, end] : offsets) {
    const Span span = without_margins(text, {starts[begin], starts[end]});
    if (!spans.empty() && spans.back().begin == spans.back().end &&
        spans.back().end == span.begin && span.begin > 0 && text[span.begin - 1] == ' ') {
      spans.back() = span;
    }
    spans.push_back(span);
  }
  return spans;
}

std::vector<int32_t> tags_of_tokens(const TextExample& row, std::span<const int32_t> tags,
                                    std::span<const Span> tokens, SpanCensus& census) {
  std::vector<int32_t> of_tokens(tokens.size(), tags.empty() ? 0 : tags[0]);
  size_t next = 0;
  for (size_t i = 0; i < row.spans.size(); ++i) {
    const Span span = row.spans[i];
    while (next < tokens.size() && tokens[next].end <= span.begin) ++next;
    const size_t first = next;
    for (; next < tokens.size() && tokens[next].begin < span.end; ++next) {
      of_tokens[next] = tags[2 * i + (next == first ? 1 : 2)];
    }
    const bool fits = next > first && Span{tokens[first].begin, tokens[next - 1].end} == span;
    const std::string& text = row.texts[0];
    ++census.spans;
    census.within_tokens += fits ? 0 : 1;
    census.within_words += is_whole_words(text, span, Controls::kWithinWords) ? 0 : 1;
  }
  return of_tokens;
}

}  // namespace

void encode_raw_text(const TextExample& row, std::span<const int32_t> tags, const Windows& cut,
                     SpanCensus& census, const std::function<void(const Example&)>& write) {
  const std::vector<Span> tokens = spans_of_tokens(row.texts[0], cut.offsets);
  const std::vector<int32_t> of_tokens = tags_of_tokens(row, tags, tokens, census);
  int32_t next = 0;
  for (const Windows::Window& window : cut.windows) {
    // A token goes to the window in which it is further from the edge.
    const bool is_last = &window == &cut.windows.back();
    const int32_t end = window.first + window.count - (is_last ? 0 : cut.overlap / 2);
    std::vector<int32_t> annotations(window.row.ids.size(), kNoTarget);
    std::vector<Word> words;
    for (; next < end; ++next) {
      const Span span = tokens[next];
      words.push_back(
          {window.place + next - window.first, of_tokens[next], span.begin, span.end - span.begin});
      annotations[words.back().token] = of_tokens[next];
    }
    annotations.push_back(is_last ? static_cast<int32_t>(row.spans.size()) : 0);
    for (size_t i = 0; is_last && i < row.spans.size(); ++i) {
      annotations.insert(annotations.end(),
                         {row.spans[i].begin, row.spans[i].end, tags[2 * i + 1]});
    }
    write({.ids = window.row.ids,
           .second_segment = window.row.second_segment,
           .annotations = annotations,
           .words = words,
           .word_texts = is_last ? std::string_view(row.texts[0]) : ""});
  }
}

std::vector<TaggedText::Mention> TaggedText::actual(const TagScheme& scheme) const {
  std::vector<Mention> found;
  for (size_t i = 0; i < spans.size(); i += 3) {
    found.push_back({{spans[i], spans[i + 1]}, scheme.type_of(spans[i + 2])});
  }
  return found;
}

std::vector<std::pair<TaggedText::Mention, double>> TaggedText::predicted(
    const TagScheme& scheme) const {
  std::vector<int32_t> tags(units.size());
  std::ranges::transform(units, tags.begin(), &Unit::predicted);
  std::vector<std::pair<Mention, double>> found;
  for (const auto [begin, end, type] : scheme.entities(tags)) {
    double sum = 0;
    for (int32_t unit = begin; unit < end; ++unit) sum += units[unit].chance;
    found.emplace_back(Mention{{units[begin].span.begin, units[end - 1].span.end}, type},
                       sum / (end - begin));
  }
  return found;
}

WindowJoiner::WindowJoiner(const v1::JobSpec& job)
    : joins_words_(job.aggregation_strategy() != "simple") {}

std::optional<TaggedText> WindowJoiner::add(const Example& window, std::span<const float> logits) {
  const size_t width = logits.size() / window.ids.size();
  for (const Word& word : window.words) {
    if (word.text_bytes == 0) continue;
    const std::span<const float> own = logits.subspan(word.token * width, width);
    const int32_t tag = best_of(own);
    tokens_.push_back({{word.text_start, word.text_start + word.text_bytes},
                       word.tag,
                       tag,
                       std::exp(-cross_entropy(own, tag))});
  }
  if (window.word_texts.empty()) return std::nullopt;

  TaggedText whole{.text = window.word_texts,
                   .spans = window.annotations.subspan(window.ids.size() + 1)};
  for (const TaggedText::Unit& token : std::exchange(tokens_, {})) {
    Span* last = whole.units.empty() ? nullptr : &whole.units.back().span;
    // The tokens of one character are one unit under any aggregation.
    if (last != nullptr &&
        (token.span.begin < last->end ||
         (joins_words_ && !is_between_words(whole.text, last->end, Controls::kWithinWords) &&
          !is_between_words(whole.text, token.span.begin, Controls::kWithinWords)))) {
      last->end = std::max(last->end, token.span.end);
    } else {
      whole.units.push_back(token);
    }
  }
  return whole;
}

}  // namespace berth

#include "engine/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "engine/tokenizer/pipeline.h"
#include "engine/tokenizer/post_processor.h"

namespace berth {
namespace {

TokenList tokens_of(const Pipeline& pipeline, std::string_view text, bool with_offsets) {
  TokenList tokens;
  if (text.empty()) return tokens;
  tokens.ids.reserve(text.size() / 3);  // Enough for most English.
  pipeline.tokenize(text, {.wants_places = with_offsets}, tokens);
  return tokens;
}

void extend(std::vector<int32_t>& ids, std::span<const int32_t> more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

// How much of each text stays when together they overflow `room`. The shorter keeps up to half,
// rounded down; of two equal texts, the first counts as the shorter.
std::pair<size_t, size_t> share_room(size_t first, size_t second, size_t room,
                                     bool first_keeps_odd) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  const bool first_is_shorter = first <= second && (!first_keeps_odd || first == shorter);
  return first_is_shorter ? std::pair(shorter, room - shorter) : std::pair(room - shorter, shorter);
}

}  // namespace

int32_t Tokenizer::frame_length(bool pair) const {
  return static_cast<int32_t>(frame_.before.size() + (pair ? frame_.between.size() : 0) +
                              frame_.after.size());
}

std::vector<int32_t> Tokenizer::pieces(std::string_view text) const {
  return tokens_of(*pipeline_, text, /*with_offsets=*/false).ids;
}

Encoding Tokenizer::encode(std::string_view first, std::optional<std::string_view> second,
                           int32_t max_length) const {
  return encode_row(first, second, max_length, /*with_offsets=*/false);
}

Encoding Tokenizer::encode_with_offsets(std::string_view first,
                                        std::optional<std::string_view> second,
                                        int32_t max_length) const {
  return encode_row(first, second, max_length, /*with_offsets=*/true);
}

Encoding Tokenizer::encode_row(std::string_view first, std::optional<std::string_view> second,
                               int32_t max_length, bool with_offsets) const {
  const TokenList a = tokens_of(*pipeline_, first, with_offsets);
  const TokenList b = tokens_of(*pipeline_, second.value_or(""), with_offsets);
  const int32_t special = frame_length(second.has_value());
  const auto [a_kept, b_kept] =
      share_room(a.ids.size(), b.ids.size(), max_length - special, frame_.first_keeps_odd);

  Encoding row{.truncated = a_kept + b_kept < a.ids.size() + b.ids.size()};
  const auto add_text = [&](const TokenList& tokens, size_t kept) {
    const size_t start = frame_.truncate_left ? tokens.ids.size() - kept : 0;
    if (with_offsets) {
      row.offsets.resize(row.ids.size());
      for (size_t at = start; at < start + kept; ++at) {
        row.offsets.push_back(trimmer_->offsets_of(tokens.ids[at], tokens.places[at], at == start));
      }
    }
    extend(row.ids, std::span(tokens.ids).subspan(start, kept));
  };
  row.ids.reserve(a_kept + b_kept + special);
  extend(row.ids, frame_.before);
  add_text(a, a_kept);
  if (second) extend(row.ids, frame_.between);
  const size_t second_start = row.ids.size();
  add_text(b, b_kept);
  extend(row.ids, frame_.after);
  while (row.ids.size() > 1 && row.ids.back() == frame_.final_padding) row.ids.pop_back();
  if (with_offsets) row.offsets.resize(row.ids.size());
  row.second_segment = static_cast<int32_t>(
      second && frame_.has_types ? std::min(second_start, row.ids.size()) : row.ids.size());
  return row;
}

Windows Tokenizer::encode_windows(std::optional<std::string_view> question, std::string_view text,
                                  int32_t max_length, int32_t overlap) const {
  const TokenList tokens = tokens_of(*pipeline_, text, /*with_offsets=*/true);
  const auto total = static_cast<int32_t>(tokens.ids.size());
  std::vector<int32_t> asked = pieces(question.value_or(""));
  const int32_t shared_room = max_length - frame_length(question.has_value());
  const int32_t most_asked = std::max({1, shared_room - total, (shared_room - overlap) / 2});
  const bool is_cut = std::ssize(asked) > most_asked;
  if (is_cut) asked.resize(most_asked);
  const auto room = static_cast<int32_t>(shared_room - std::ssize(asked));

  Windows result{.overlap = std::min(overlap, room - 1)};
  for (int32_t at = 0; at < total; ++at) {
    result.offsets.push_back(trimmer_->offsets_of(tokens.ids[at], tokens.places[at], at == 0));
  }
  std::vector<int32_t> opening = frame_.before;
  extend(opening, asked);
  if (question) extend(opening, frame_.between);
  const auto place = static_cast<int32_t>(opening.size());
  for (int32_t first = 0;; first += room - result.overlap) {
    const int32_t count = std::min(room, total - first);
    Encoding row{.ids = opening, .truncated = is_cut && first == 0};
    extend(row.ids, std::span(tokens.ids).subspan(first, count));
    extend(row.ids, frame_.after);
    row.second_segment =
        question && frame_.has_types ? place : static_cast<int32_t>(row.ids.size());
    result.windows.push_back({std::move(row), place, first, count});
    if (first + count == total) return result;
  }
}

WordEncoding Tokenizer::encode_words(std::span<const std::string> words, int32_t max_length) const {
  TokenList tokens;
  const std::vector<int32_t>& ids = tokens.ids;
  std::vector<size_t> bounds = {0};
  for (const std::string& word : words) {
    pipeline_->tokenize(word, {.is_word = true}, tokens);
    bounds.push_back(ids.size());
  }
  const size_t kept = std::min<size_t>(ids.size(), max_length - frame_length(false));
  const size_t start = frame_.truncate_left ? ids.size() - kept : 0;

  WordEncoding row{.ids = frame_.before, .truncated = kept < ids.size()};
  for (size_t word = 0; word < words.size(); ++word) {
    const size_t first = std::max(bounds[word], start);
    row.first_tokens.push_back(first < std::min(bounds[word + 1], start + kept)
                                   ? static_cast<int32_t>(frame_.before.size() + first - start)
                                   : WordEncoding::kNoToken);
  }
  extend(row.ids, std::span(ids).subspan(start, kept));
  extend(row.ids, frame_.after);
  return row;
}

}  // namespace berth

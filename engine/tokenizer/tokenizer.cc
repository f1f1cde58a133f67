#include "engine/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

bool is_space(char32_t character) {
  return classify_character(character) == CharacterClass::kSpace;
}

std::string_view without_leading_space(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_character(rest));) text = rest;
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  size_t kept = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (!is_space(take_character(rest))) kept = text.size() - rest.size();
  }
  return text.substr(0, kept);
}

// Appends the id of each added token in `text`, leftmost and then longest, and calls `between` in
// turn for each stretch of text round them.
template <typename Index, typename Between>
void split_on_tokens(std::string_view text, const Index& index, std::vector<int32_t>& ids,
                     Between between) {
  size_t start = 0;
  bool after_rstrip = false;
  const auto flush = [&](size_t end, bool before_lstrip) {
    std::string_view stretch = text.substr(start, end - start);
    if (after_rstrip) stretch = without_leading_space(stretch);
    if (before_lstrip) stretch = without_trailing_space(stretch);
    if (!stretch.empty()) between(stretch);
  };
  for (size_t at = 0; at < text.size(); ++at) {
    for (const AddedToken& token : index[static_cast<unsigned char>(text[at])]) {
      if (!text.substr(at).starts_with(token.content)) continue;
      flush(at, token.lstrip);
      ids.push_back(token.id);
      after_rstrip = token.rstrip;
      start = at + token.content.size();
      at = start - 1;
      break;
    }
  }
  flush(text.size(), false);
}

void extend(std::vector<int32_t>& ids, std::span<const int32_t> more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

// How much of each text stays when together they overflow `room`. The shorter keeps up to half,
// rounded down; of two equal texts, the first counts as the shorter.
std::pair<size_t, size_t> share_room(size_t first, size_t second, size_t room) {
  if (first + second <= room) return {first, second};
  const size_t shorter = std::min({first, second, room / 2});
  return first <= second ? std::pair(shorter, room - shorter) : std::pair(room - shorter, shorter);
}

}  // namespace

Tokenizer::Tokenizer(std::unique_ptr<const SubwordModel> model, std::vector<AddedToken> added,
                     RowFrame frame, TokenRoles roles, bool lower_case)
    : model_(std::move(model)),
      frame_(std::move(frame)),
      roles_(std::move(roles)),
      lower_case_(lower_case) {
  for (AddedToken& token : added) {
    if (token.normalized) token.content = normalize(token.content);
  }
  std::ranges::stable_sort(added, std::greater(),
                           [](const AddedToken& token) { return token.content.size(); });
  for (AddedToken& token : added) {
    if (token.content.empty()) continue;
    TokenIndex& index = token.normalized ? normalized_tokens_ : raw_tokens_;
    std::vector<AddedToken>& same_start = index[static_cast<unsigned char>(token.content[0])];
    same_start.push_back(std::move(token));
  }
}

int32_t Tokenizer::frame_length(bool pair) const {
  return static_cast<int32_t>(frame_.before.size() + (pair ? frame_.between.size() : 0) +
                              frame_.after.size());
}

std::string Tokenizer::normalize(std::string_view text) const {
  if (!lower_case_) return model_->normalize(text);
  constexpr BertNormalizer kLowerCase{
      .clean_text = false, .handle_chinese_chars = false, .strip_accents = false};
  return model_->normalize(kLowerCase.normalize(text));
}

void Tokenizer::append_pieces(std::string_view text, bool as_word,
                              std::vector<int32_t>& ids) const {
  split_on_tokens(text, raw_tokens_, ids, [&](std::string_view raw) {
    split_on_tokens(normalize(raw), normalized_tokens_, ids,
                    [&](std::string_view plain) { model_->append_pieces(plain, as_word, ids); });
  });
}

std::vector<int32_t> Tokenizer::pieces(std::string_view text) const {
  std::vector<int32_t> ids;
  ids.reserve(text.size() / 3);  // Enough for most English.
  append_pieces(text, /*as_word=*/false, ids);
  return ids;
}

Encoding Tokenizer::encode(std::string_view first, std::optional<std::string_view> second,
                           int32_t max_length) const {
  const std::vector<int32_t> first_ids = pieces(first);
  const std::vector<int32_t> second_ids = pieces(second.value_or(""));
  const int32_t special = frame_length(second.has_value());
  const auto [first_kept, second_kept] =
      share_room(first_ids.size(), second_ids.size(), max_length - special);
  const auto kept = [&](std::span<const int32_t> ids, size_t count) {
    return frame_.truncate_left ? ids.last(count) : ids.first(count);
  };

  Encoding row{.truncated = first_kept + second_kept < first_ids.size() + second_ids.size()};
  row.ids.reserve(first_kept + second_kept + special);
  extend(row.ids, frame_.before);
  extend(row.ids, kept(first_ids, first_kept));
  if (second) extend(row.ids, frame_.between);
  const size_t second_start = row.ids.size();
  extend(row.ids, kept(second_ids, second_kept));
  extend(row.ids, frame_.after);
  while (row.ids.size() > 1 && row.ids.back() == frame_.final_padding) row.ids.pop_back();
  row.second_segment = static_cast<int32_t>(
      second && frame_.has_types ? std::min(second_start, row.ids.size()) : row.ids.size());
  return row;
}

WordEncoding Tokenizer::encode_words(std::span<const std::string> words, int32_t max_length) const {
  std::vector<int32_t> ids;
  std::vector<size_t> bounds = {0};
  for (const std::string& word : words) {
    append_pieces(word, /*as_word=*/true, ids);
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

#include "engine/tokenizer/tokenizer.h"

#include <algorithm>
#include <span>
#include <utility>

namespace berth {
namespace {

// Appends the id of each added token in `text`, leftmost and then longest, and calls `between` in
// turn for the text round them.
template <typename Index, typename Between>
void split_on_tokens(std::string_view text, const Index& index, std::vector<int32_t>& ids,
                     Between between) {
  size_t start = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    for (const AddedToken& token : index[static_cast<unsigned char>(text[at])]) {
      if (!text.substr(at).starts_with(token.content)) continue;
      between(text.substr(start, at - start));
      ids.push_back(token.id);
      start = at + token.content.size();
      at = start - 1;
      break;
    }
  }
  between(text.substr(start));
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
                     RowFrame frame)
    : model_(std::move(model)), frame_(frame) {
  std::ranges::stable_sort(added, std::greater(),
                           [](const AddedToken& token) { return token.content.size(); });
  for (AddedToken& token : added) {
    if (token.content.empty()) continue;
    TokenIndex& index = token.normalized ? normalized_tokens_ : raw_tokens_;
    std::vector<AddedToken>& same_start = index[static_cast<unsigned char>(token.content[0])];
    same_start.push_back(std::move(token));
  }
}

std::vector<int32_t> Tokenizer::pieces(std::string_view text) const {
  std::vector<int32_t> ids;
  ids.reserve(text.size() / 3);  // Enough for most English.
  split_on_tokens(text, raw_tokens_, ids, [&](std::string_view raw) {
    split_on_tokens(model_->normalize(raw), normalized_tokens_, ids,
                    [&](std::string_view plain) { model_->append_pieces(plain, ids); });
  });
  return ids;
}

Encoding Tokenizer::encode(std::string_view first, std::optional<std::string_view> second,
                           int32_t max_length) const {
  const std::vector<int32_t> first_ids = pieces(first);
  const std::vector<int32_t> second_ids = pieces(second.value_or(""));
  const int32_t special = frame_length(second.has_value());
  const auto [first_kept, second_kept] =
      share_room(first_ids.size(), second_ids.size(), max_length - special);

  Encoding row{.truncated = first_kept + second_kept < first_ids.size() + second_ids.size()};
  row.ids.reserve(first_kept + second_kept + special);
  const auto append_segment = [&](std::span<const int32_t> ids, size_t count) {
    ids = frame_.truncate_left ? ids.last(count) : ids.first(count);
    row.ids.insert(row.ids.end(), ids.begin(), ids.end());
    row.ids.push_back(frame_.closing);
  };
  row.ids.push_back(frame_.opening);
  append_segment(first_ids, first_kept);
  row.second_segment = static_cast<int32_t>(row.ids.size());
  if (second) append_segment(second_ids, second_kept);
  return row;
}

}  // namespace berth

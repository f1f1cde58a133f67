// BPE: a word starts as its characters, and neighbours are joined for as long as a merge applies:
// the earliest in the list first, and then the leftmost.

#include <algorithm>
#include <bit>
#include <utility>

#include "common/json_text.h"
#include "engine/tokenizer/characters.h"
#include "engine/tokenizer/fields.h"
#include "engine/tokenizer/models/model.h"
#include "engine/tokenizer/trie.h"

namespace berth {
namespace {

struct Merge {
  int32_t left = -1;  // Which no token has.
  int32_t right = 0;
  int32_t rank = 0;
  int32_t id = 0;
};

// A hash table with open addressing, since merging spends most of its time looking here.
class MergeTable {
 public:
  explicit MergeTable(const ModelSource& source) {
    const auto id_of = [&](const std::string& token) {
      const auto found = source.vocabulary.find(token);
      if (found == source.vocabulary.end()) {
        throw Damage("a merge needs the token {:.80?}, which is not in the vocabulary", token);
      }
      return found->second;
    };
    const auto& merges = source.model.at("merges").get_ref<const nlohmann::json::array_t&>();
    slots_.resize(std::bit_ceil(2 * merges.size() + 1));
    for (int32_t rank = 0; rank < std::ssize(merges); ++rank) {
      const auto [left, right] = read_pair(merges[rank]);
      const Merge merge{id_of(left), id_of(right), rank, id_of(left + right)};
      slots_[slot_of(merge.left, merge.right)] = merge;
    }
  }

  const Merge* find(int32_t left, int32_t right) const {
    const Merge& found = slots_[slot_of(left, right)];
    return found.left < 0 ? nullptr : &found;
  }

 private:
  // The pair's own, or else the empty one where it would go.
  size_t slot_of(int32_t left, int32_t right) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const uint64_t pair = static_cast<uint64_t>(left) << 24 ^ static_cast<uint64_t>(right);
    for (size_t at = pair * kGoldenRatio >> 40;; ++at) {
      at &= slots_.size() - 1;
      const Merge& slot = slots_[at];
      if (slot.left < 0 || (slot.left == left && slot.right == right)) return at;
    }
  }

  // Older files have one string, with a space between the two.
  static std::pair<std::string, std::string> read_pair(const nlohmann::json& merge) {
    if (!merge.is_string()) return merge.get<std::pair<std::string, std::string>>();
    const auto& line = merge.get_ref<const std::string&>();
    const size_t space = line.find(' ');
    if (space == std::string::npos) throw Damage("the merge {:.80?} is not two tokens", line);
    return {line.substr(0, space), line.substr(space + 1)};
  }

  std::vector<Merge> slots_;
};

// A word as a linked list of tokens, with a heap of the merges that it offers, so that n characters
// take n log n steps. One serves for many words.
class MergingWord {
 public:
  void clear() { symbols_.clear(); }

  void push(int32_t id, size_t bytes) {
    symbols_.push_back({.id = id, .previous = end() - 1, .next = end() + 1, .bytes = bytes});
  }

  void merge(const MergeTable& merges) {
    for (int32_t at = 0; at < end(); ++at) offer(at, merges);
    while (!offers_.empty()) {
      std::ranges::pop_heap(offers_, std::greater());
      const auto [rank, at] = offers_.back();
      offers_.pop_back();
      if (symbols_[at].merge != nullptr && symbols_[at].merge->rank == rank) join(at, merges);
    }
  }

  // As in `tokenizers`, the offsets after a character that was dropped lag by its size.
  void add_to(TokenList& out, TextView word) const {
    size_t begin = 0;
    for (int32_t at = 0; at < end(); at = symbols_[at].next) {
      out.add(symbols_[at].id, word.slice(begin, begin + symbols_[at].bytes));
      begin += symbols_[at].bytes;
    }
  }

  bool is_one_token(int32_t id, size_t bytes) const {
    return end() > 0 && symbols_[0].id == id && symbols_[0].bytes == bytes;
  }

 private:
  struct Symbol {
    int32_t id = 0;
    int32_t previous = 0;
    int32_t next = 0;
    size_t bytes = 0;
    const Merge* merge = nullptr;  // With the next. An offer of any other is stale.
  };

  int32_t end() const { return static_cast<int32_t>(symbols_.size()); }

  void offer(int32_t at, const MergeTable& merges) {
    Symbol& left = symbols_[at];
    left.merge = left.next < end() ? merges.find(left.id, symbols_[left.next].id) : nullptr;
    if (left.merge == nullptr) return;
    offers_.emplace_back(left.merge->rank, at);
    std::ranges::push_heap(offers_, std::greater());
  }

  void join(int32_t at, const MergeTable& merges) {
    Symbol& left = symbols_[at];
    Symbol& right = symbols_[left.next];
    left.id = left.merge->id;
    left.next = right.next;
    left.bytes += right.bytes;
    right.merge = nullptr;
    if (left.next < end()) symbols_[left.next].previous = at;
    if (left.previous >= 0) offer(left.previous, merges);
    offer(at, merges);
  }

  std::vector<Symbol> symbols_;
  std::vector<std::pair<int32_t, int32_t>> offers_;  // A rank, and the left symbol's place.
};

class Bpe {
 public:
  explicit Bpe(const ModelSource& source)
      : merges_(source),
        bytes_(source),
        unknown_id_(source.unknown_id),
        fuses_unknowns_(member_or(source.model, "fuse_unk", false)) {
    std::vector<Trie::Entry> tokens(source.vocabulary.begin(), source.vocabulary.end());
    std::vector<Trie::Entry> characters = tokens;
    std::erase_if(characters, [](const auto& token) { return count_characters(token.first) != 1; });
    characters_ = Trie(std::move(characters));
    if (!member_or(source.model, "ignore_merges", false)) {
      // Merging a token's own characters does not always give that token.
      MergingWord word;
      std::erase_if(tokens, [&](const Trie::Entry& token) {
        merge(token.first, word);
        return !word.is_one_token(token.second, token.first.size());
      });
    }
    whole_words_ = Trie(std::move(tokens));
  }

  void operator()(TextView text, TokenList& out) const {
    if (const std::optional<int32_t> id = whole_words_.find(text.bytes)) return out.add(*id, text);
    thread_local MergingWord word;
    merge(text.bytes, word);
    word.add_to(out, text);
  }

 private:
  // With no unknown token, a character that has no token is dropped.
  void merge(std::string_view text, MergingWord& word) const {
    word.clear();
    size_t unknown_bytes = 0;  // Held back, even past byte tokens, as `tokenizers` holds them.
    const auto end_unknown = [&] {
      if (unknown_bytes > 0) word.push(*unknown_id_, std::exchange(unknown_bytes, 0));
    };
    for_each_character(text, [&](char32_t /*character*/, size_t begin, size_t end) {
      const std::string_view character = text.substr(begin, end - begin);
      if (const std::optional<int32_t> id = characters_.find(character)) {
        end_unknown();
        word.push(*id, character.size());
      } else if (bytes_.covers(character)) {
        for (const char byte : character) word.push(bytes_.id_of(byte), 1);
      } else if (unknown_id_) {
        if (!fuses_unknowns_) end_unknown();
        unknown_bytes += character.size();
      }
    });
    end_unknown();
    word.merge(merges_);
  }

  MergeTable merges_;
  ByteFallback bytes_;
  std::optional<int32_t> unknown_id_;
  bool fuses_unknowns_;
  Trie characters_;
  Trie whole_words_;  // Most words are one token, and need no merging.
};

}  // namespace

SubwordModel make_bpe(const ModelSource& source) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const nlohmann::json& value = member(source.model, option);
    if (is_set(value) && value != 0) refuse_feature(option, as_text(value));
  }
  return Bpe(source);
}

}  // namespace berth

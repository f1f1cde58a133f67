#pragma once

// How tags mark spans of words: IOB1, BIO, IOE, IOBES, BILOU, BMES, BMEOW, or by bare types.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

// Whether the tag has a position on either side of a type, as B-PER and per_b do. A bare B has not.
bool has_position(std::string_view tag);
// Whether the tag by itself suggests that its column marks entities.
inline bool is_entity_tag(std::string_view tag) { return tag == "O" || has_position(tag); }

struct Entity {
  int32_t begin = 0;  // Its first word,
  int32_t end = 0;    // and the one after its last.
  int32_t type = 0;   // Numbered by the scheme.

  auto operator<=>(const Entity&) const = default;
};

class TagScheme {
 public:
  // One tag cannot tell, since IN and S-X may be parts of speech, so this takes all that there are.
  // Nothing if they mark no spans.
  static std::optional<TagScheme> of(std::span<const std::string> written);

  bool is_outside(int32_t tag) const { return tags_[tag].type == kOutside; }

  int32_t type_of(int32_t tag) const { return tags_[tag].type; }
  const std::vector<std::string>& type_names() const { return type_names_; }
  const std::string& type_name(int32_t type) const { return type_names_[type]; }

  // `tags` has each word's place among the names, or a negative number for a word with no tag.
  // Entities come in order. A sequence that breaks the scheme is read as CoNLL's script reads it:
  // an entity goes on for as long as it can, and any other tag but the outside one begins another.
  std::vector<Entity> entities(std::span<const int32_t> tags) const;

 private:
  static constexpr int32_t kOutside = -1;

  struct Tag {
    int32_t type = kOutside;
    bool may_follow = false;   // Another word of its entity.
    bool may_precede = false;  // Likewise.
  };

  std::vector<Tag> tags_;
  std::vector<std::string> type_names_;
};

}  // namespace berth

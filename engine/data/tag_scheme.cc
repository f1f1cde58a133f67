#include "engine/data/tag_scheme.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <utility>

#include "engine/data/text.h"

namespace berth {
namespace {

// Begin; inside or middle; end or last; single, unit or whole.
constexpr std::string_view kPositions = "BIMELSUW";
// Each scheme's positions are among one of these.
constexpr std::string_view kPositionsOfSchemes[] = {"BIMES", "BIMEW", "BILU"};

enum class TagForm { kPositionFirst, kPositionLast, kJoined };  // B-PER, PER-B and BPER.

struct TagParts {
  char position = 0;  // In upper case, or 0 if the tag is all type.
  std::string_view type;
};

bool is_ascii_sign(char c) { return c == ' ' || std::ispunct(static_cast<unsigned char>(c)) != 0; }
bool is_letter_o(std::string_view name) { return name == "O" || name == "o"; }

TagParts split_tag(std::string_view name, TagForm form) {
  if (name.empty()) return {};
  const bool last = form == TagForm::kPositionLast;
  const auto position =
      static_cast<char>(std::toupper(static_cast<unsigned char>(last ? name.back() : name[0])));
  if (kPositions.find(position) == std::string_view::npos) return {0, name};
  if (name.size() == 1 || form == TagForm::kJoined) return {position, name.substr(1)};
  if (!is_ascii_sign(name[last ? name.size() - 2 : 1])) return {0, name};
  return {position, name.substr(last ? 0 : 2, name.size() - 2)};
}

// What a set of tags comes to, if they have one form.
struct TagReading {
  TagReading(std::span<const std::string> names, TagForm form) : form(form) {
    for (const std::string& name : names) {
      const TagParts& tag = tags.emplace_back(split_tag(name, form));
      if (tag.position != 0) {
        positions.insert(tag.position);
        positions_by_type[tag.type].insert(tag.position);
      } else if (is_letter_o(name)) {
        has_o = true;
      } else {
        ++bare_types;
      }
    }
  }

  bool has_b_or_i() const { return positions.contains('B') || positions.contains('I'); }

  // As PER does in B-PER and I-PER.
  bool has_recurring_type() const {
    return std::ranges::any_of(positions_by_type,
                               [](const auto& entry) { return entry.second.size() > 1; });
  }

  // As against types that only look as if they had one, such as E-MAIL and VITAMIN_B.
  bool has_positions() const {
    if (form == TagForm::kJoined) return bare_types == 0 && has_recurring_type() && has_b_or_i();
    if (positions.empty()) return false;
    return bare_types == 0 || has_recurring_type() ||
           (has_b_or_i() && form == TagForm::kPositionFirst);
  }

  bool is_one_scheme() const {
    return std::ranges::any_of(kPositionsOfSchemes, [&](std::string_view scheme) {
      return std::ranges::all_of(positions,
                                 [&](char c) { return scheme.find(c) != std::string_view::npos; });
    });
  }

  // Some data sets write the outside tag as B-O. Beside a plain O, with an I-O, it is a type.
  bool is_outside_type(std::string_view type) const {
    return is_letter_o(type) && (!has_o || positions_by_type.at(type).size() == 1);
  }

  // The lowest explains the most tags with the fewest types.
  std::pair<size_t, size_t> cost() const { return {bare_types, positions_by_type.size()}; }

  TagForm form;
  std::vector<TagParts> tags;
  std::set<char> positions;
  std::map<std::string_view, std::set<char>> positions_by_type;
  size_t bare_types = 0;
  bool has_o = false;
};

std::optional<TagReading> read_positions(std::span<const std::string> names) {
  std::optional<TagReading> best;
  for (const TagForm form : {TagForm::kPositionFirst, TagForm::kPositionLast, TagForm::kJoined}) {
    TagReading reading(names, form);
    if (reading.has_positions() && (!best || reading.cost() < best->cost())) {
      best = std::move(reading);
    }
  }
  return best;
}

// B-PER for Begin-PER, and PER-I for PER-inside.
std::string with_short_position(std::string name) {
  for (const std::string_view word :
       {"begin", "inside", "middle", "end", "last", "single", "unit"}) {
    if (name.size() <= word.size() + 1) continue;
    const size_t last = name.size() - word.size();
    if (is_ascii_sign(name[word.size()]) && fold_case(name.substr(0, word.size())) == word)
      return name.erase(1, word.size() - 1);
    if (is_ascii_sign(name[last - 1]) && fold_case(name.substr(last)) == word)
      return name.erase(last + 1);
  }
  return name;
}

// As with Start-PER and Cont-PER: a few prefixes, and each type comes with several. Read as bare
// types, these would split every entity.
bool have_unknown_positions(std::span<const std::string> names) {
  constexpr size_t kMostPositions = 4;
  std::set<std::string> prefixes;
  std::map<std::string, int> counts;
  for (const std::string& name : names) {
    if (is_letter_o(name)) continue;
    const size_t mark = name.find_first_of("-_");
    if (mark == name.npos) return false;
    prefixes.insert(name.substr(0, mark));
    ++counts[name.substr(mark)];
  }
  const auto shared =
      std::ranges::count_if(counts, [](const auto& type) { return type.second > 1; });
  return prefixes.size() <= kMostPositions && 2 * shared > std::ssize(counts);
}

// Some sets of parts of speech have an O too. They also have signs, single letters or a noun.
bool may_name_a_type(std::string_view name) {
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || std::isalpha(c) != 0; };
  return name.size() > 1 && std::ranges::any_of(name, is_letter) && name != "NN" && name != "NOUN";
}

}  // namespace

bool has_position(std::string_view tag) {
  if (tag.size() < 3) return false;
  const auto has = [&](TagForm form, char separator) {
    return (separator == '-' || separator == '_') && split_tag(tag, form).position != 0;
  };
  return has(TagForm::kPositionFirst, tag[1]) || has(TagForm::kPositionLast, tag[tag.size() - 2]);
}

std::optional<TagScheme> TagScheme::of(std::span<const std::string> written) {
  std::vector<std::string> names(written.size());
  std::ranges::transform(written, names.begin(), with_short_position);
  // One type may well be called end-date.
  const auto is_short = [](const std::string& name) {
    return is_letter_o(name) || has_position(name);
  };
  if (!std::ranges::all_of(names, is_short) || std::ranges::all_of(written, is_short)) {
    names.assign(written.begin(), written.end());
  }
  const std::optional<TagReading> reading = read_positions(names);
  if (reading ? !reading->is_one_scheme() : have_unknown_positions(names)) return std::nullopt;
  const bool has_o = std::ranges::any_of(names, is_letter_o);
  // The one tag with no position is the outside one, whatever its name.
  const bool has_other_outside = !has_o && reading && reading->bare_types == 1;
  if (!has_o && !(reading && reading->has_b_or_i())) return std::nullopt;

  // If so, bare tags are of no account, as with the X and [CLS] of some older models.
  const bool is_surely_spans =
      reading && reading->has_recurring_type() && !reading->positions_by_type.contains("");
  TagScheme scheme;
  std::map<std::string_view, int32_t> types;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto [position, type] = reading ? reading->tags[i] : TagParts{0, names[i]};
    const bool is_bare = position == 0;
    if (is_bare ? is_letter_o(type) || has_other_outside : reading->is_outside_type(type)) {
      scheme.tags_.emplace_back();
      continue;
    }
    if (is_bare && !(has_o && (is_surely_spans || may_name_a_type(type)))) return std::nullopt;
    const bool is_inside = is_bare || position == 'I' || position == 'M';
    scheme.tags_.push_back({.type = types.emplace(type, types.size()).first->second,
                            .may_follow = is_inside || position == 'E' || position == 'L',
                            .may_precede = is_inside || position == 'B'});
  }
  if (types.empty()) return std::nullopt;
  scheme.type_names_.resize(types.size());
  for (const auto& [name, type] : types) scheme.type_names_[type] = name;
  return scheme;
}

std::vector<Entity> TagScheme::entities(std::span<const int32_t> tags) const {
  std::vector<Entity> found;
  Tag before;
  for (int32_t word = 0; word < std::ssize(tags); ++word) {
    const Tag tag = tags[word] < 0 ? Tag{} : tags_[tags[word]];
    if (before.may_precede && tag.may_follow && before.type == tag.type) {
      found.back().end = word + 1;
    } else if (tag.type != kOutside) {
      found.push_back({word, word + 1, tag.type});
    }
    before = tag;
  }
  return found;
}

}  // namespace berth

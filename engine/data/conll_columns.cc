#include "engine/data/conll_columns.h"

#include <algorithm>

#include "engine/data/column_names.h"
#include "engine/data/layouts.h"
#include "engine/data/tag_scheme.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kConlluWidth = 10;
constexpr size_t kConlluPartOfSpeech = 3;
constexpr size_t kValuesKept = 500;
constexpr size_t kBytesKept = 50;

}  // namespace

bool is_range_or_empty_node(std::string_view id) {
  const size_t mark = id.find_first_of("-.");
  return mark != id.npos && column_position(id.substr(0, mark)) &&
         column_position(id.substr(mark + 1));
}

void ConllColumns::Profile::add(const std::string& value, bool is_first) {
  if (is_first) first = value;
  const bool is_repeat = !is_first && (value == last || value.empty());
  numbers += value.empty() || parse_decimal(value) || is_range_or_empty_node(value) ? 1 : 0;
  repeats += is_repeat ? 1 : 0;
  phrases += value.find(' ') != value.npos ? 1 : 0;
  sentences += std::ranges::count(value, ' ') > 1 ? 1 : 0;
  entity_tags += is_entity_tag(value) ? 1 : 0;
  with_digits += value.find_first_of("0123456789") != value.npos ? 1 : 0;
  has_chunks |= value == "B-NP" || value == "I-NP" || value == "B-NC" || value == "I-NC";
  if (is_repeat) return;
  has_returned |= some_values.contains(value);
  if (some_values.size() < kValuesKept) some_values.insert(value.substr(0, kBytesKept));
  last = value;
}

void ConllColumns::add_word(int64_t line, const std::vector<std::string>& fields) {
  for (size_t i = 0; i < columns_.size(); ++i) {
    columns_[i].add(fields[i], lines_ == 0);
    const auto initial = [&](size_t at) {
      return std::tolower(static_cast<unsigned char>(fields[at][0]));
    };
    columns_[i].echoes += i > 0 && initial(i) == initial(i - 1) ? 1 : 0;
  }
  if (lines_++ == 0) first_line_ = line;
  if (!std::exchange(in_sentence_, true)) {
    ++sentences_;
    place_.reset();
  }
  if (is_range_or_empty_node(fields[0])) return;
  const std::optional<size_t> number = column_position(fields[0]);
  counts_places_ &= number && (place_ ? *number == *place_ + 1 : *number <= 1);
  place_ = number;
  has_places_ = true;
}

ConllColumns::Choice ConllColumns::choose(bool with_tags) const {
  // Without blank lines the file is one sentence, which a column that counts them belies.
  const bool may_be_table = sentences_ == 1 && job_.format() != "conll";
  for (size_t id = 0; may_be_table && id < 2 && id + 2 < columns_.size(); ++id) {
    const Profile& values = columns_[id];
    if (holds_ids(id) && values.repeats > 0 && values.some_values.size() > 1) {
      refuse_word_rows(file_, id);
    }
  }
  Choice choice;
  choice.words =
      job_.text_columns().empty() ? infer_words() : named("text_columns", job_.text_columns(0));
  if (with_tags) {
    choice.tags = job_.has_label_column() ? named("label_column", job_.label_column())
                                          : infer_tags(choice.words);
    if (choice.tags == choice.words) {
      file_.refuse(first_line_,
                   "there is no tag beside the word. CoNLL has a word and its tag on each line, "
                   "parted by a tab or a space");
    }
  }
  check_words(choice, with_tags);
  return choice;
}

size_t ConllColumns::named(std::string_view key, const std::string& value) const {
  const auto name = std::ranges::find(names_, fold_case(value), fold_case);
  if (name != names_.end()) return name - names_.begin();
  const size_t position = column_position(value).value_or(columns_.size());
  if (position >= columns_.size()) {
    bad_input("{}: {} has {}, but the file is read as CoNLL, whose columns are 0 to {}", file_.name,
              key, excerpt(value), columns_.size() - 1);
  }
  return position;
}

// Numbers, or names that each hold for a run of lines and never come again. Words are neither.
bool ConllColumns::holds_ids(size_t column) const {
  const Profile& values = columns_[column];
  const bool are_runs = !values.has_returned && values.repeats > 1 && 3 * values.repeats >= lines_;
  return 4 * values.numbers > 3 * lines_ || (are_runs && columns_.size() > 2);
}

bool ConllColumns::marks_entities(size_t column) const {
  return 2 * columns_[column].entity_tags >= lines_ && lines_ > 0;
}

size_t ConllColumns::infer_words() const {
  const auto name = std::ranges::find_if(names_, is_words_name);
  if (name != names_.end()) return name - names_.begin();
  return are_lines_numbered() ? 1 : 0;
}

size_t ConllColumns::infer_tags(size_t words) const {
  if (std::ranges::count_if(names_, is_tags_name) == 1) {
    return std::ranges::find_if(names_, is_tags_name) - names_.begin();
  }
  const size_t last = columns_.size() - 1;
  // CoNLL-U's last column is for remarks, but some corpora keep their own tags there.
  if (are_lines_numbered() && columns_.size() == kConlluWidth && !marks_entities(last)) {
    return kConlluPartOfSpeech;
  }
  for (size_t other = 0; other < last && last != words; ++other) {
    const Profile& values = columns_[other];
    const bool is_lemma = other == words + 1 && 2 * values.echoes > lines_;
    const bool may_mark_entities = 4 * values.entity_tags >= lines_;
    const bool is_rival =
        marks_entities(last)
            ? may_mark_entities && !values.has_chunks
            : may_mark_entities || (other > words && !holds_ids(other) && !is_lemma);
    if (other == words || !is_rival) continue;
    file_.refuse(first_line_,
                 "it is not plain which column holds the tags: {} has {}, and {} has {}. Set "
                 "label_column to one's position, from 0",
                 other, excerpt(values.first), last, excerpt(columns_[last].first));
  }
  return last;
}

void ConllColumns::check_words(const Choice& choice, bool with_tags) const {
  const Profile& words = columns_[choice.words];
  const Profile& tags = columns_[choice.tags];
  const auto most = [&](int64_t count) { return 2 * count > lines_; };
  if (with_tags && most(words.phrases) && most(tags.phrases) && !job_.literal_labels()) {
    refuse_sentence_lines(file_, first_line_);
  }
  if (!job_.text_columns().empty()) return;
  // Parts of speech, languages and genres are few beside the words that they describe.
  const bool are_other_tags = std::ranges::any_of(columns_, [&](const Profile& other) {
    return other.some_values.size() > 2 * words.some_values.size() && !most(other.with_digits) &&
           !most(other.entity_tags);
  });
  const char* kind = holds_ids(choice.words)                          ? "numbers or ids"
                     : marks_entities(choice.words) || are_other_tags ? "tags"
                     : most(words.sentences) && lines_ > 1            ? "whole sentences"
                                                                      : nullptr;
  if (kind == nullptr) return;
  file_.refuse(first_line_,
               "column {} seems to hold {}, such as {}, and not words. Set text_columns to the "
               "position of the words, from 0{}",
               choice.words, kind, excerpt(words.first),
               with_tags ? ", and label_column to that of their tags" : "");
}

}  // namespace berth

#include "engine/data/columns.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <span>
#include <utility>

#include "engine/data/text.h"

namespace berth {
namespace {

constexpr std::string_view kTextNames[] = {"text", "sentence"};
constexpr std::string_view kLabelNames[] = {"label", "labels"};
constexpr std::string_view kLikelyLabelNames[] = {
    "class",  "category", "target",  "sentiment",    "score",
    "rating", "stars",    "quality", "is_duplicate", "gold_label"};
constexpr std::string_view kIdWords[] = {"id",   "ids", "qid", "idx", "index",  "uuid",
                                         "guid", "key", "row", "no",  "number", "unnamed"};
constexpr std::pair<std::string_view, std::string_view> kPairNames[] = {
    {"premise", "hypothesis"}, {"question", "sentence"}, {"question", "answer"},
    {"query", "passage"},      {"text", "text_pair"},    {"text", "text2"}};

bool is_one_of(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, fold_case(name)) != names.end();
}

// "pair_ID", "#1 ID", "qid2", "reviewId" and "Unnamed: 0" are ids, and so is a nameless column.
bool is_id_name(std::string_view name) {
  std::vector<std::string> words;
  unsigned char previous = ' ';
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || std::isalpha(c) != 0; };
  for (const unsigned char c : name) {
    const bool starts_word = !is_letter(previous) || (std::islower(previous) && std::isupper(c));
    if (is_letter(c) && starts_word) words.emplace_back();
    if (is_letter(c)) words.back() += static_cast<char>(c);
    previous = c;
  }
  return words.empty() || is_one_of(words.back(), kIdWords) || fold_case(words.front()) == "id";
}

// "sentence1" and "sentence2", "text_a" and "text_b", "#1 String" and "#2 String".
bool is_pair(const std::string& first_name, const std::string& second_name) {
  const std::string first = fold_case(first_name);
  std::string second = fold_case(second_name);
  for (const auto& [one, other] : kPairNames) {
    if (first == one && second == other) return true;
  }
  const auto [a, b] = std::ranges::mismatch(first, second);
  if (a == first.end() || b == second.end()) return false;
  if (!(*a == '1' && *b == '2') && !(*a == 'a' && *b == 'b')) return false;
  *b = *a;
  return first == second;
}

class ColumnChooser {
 public:
  ColumnChooser(const DataFile& file, const std::vector<std::string>& names, size_t width)
      : file_(file), names_(names), width_(width) {}

  Columns choose(const v1::JobSpec& job) {
    if (!job.has_header() && job.format() != "jsonl" &&
        std::ranges::none_of(names_, is_usual_column_name)) {
      header_hint_ =
          ". If those are not column names, remove any title above the header, or set `header: "
          "false` and give positions from 0";
    }
    for (const std::string& key : job.text_columns()) texts_.push_back(find("text_columns", key));
    if (job.has_label_column()) label_ = {find("label_column", job.label_column())};
    if (label_.empty()) label_ = free_columns_named(kLabelNames);
    if (label_.empty()) label_ = free_columns_named(kLikelyLabelNames);
    if (texts_.empty()) texts_ = infer_texts();
    if (texts_.empty()) refuse("it is not plain which column holds the text; set text_columns");
    if (label_.empty()) label_ = free_columns();
    if (label_.size() != 1)
      refuse("it is not plain which column holds the label; set label_column");
    return {.texts = texts_, .label = label_[0]};
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    if (names_.empty()) {
      bad_input("{}: {}. It is read as having no header, so its columns are 0 to {}", file_.name,
                problem, width_ - 1);
    }
    bad_input("{}: {}. Its columns are {}{}", file_.name, problem, excerpts(names_), header_hint_);
  }

  bool is_taken(size_t column) const {
    return std::ranges::count(texts_, column) + std::ranges::count(label_, column) > 0;
  }

  template <typename Test>
  std::vector<size_t> columns_where(Test test) const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < names_.size(); ++column) {
      if (test(column)) columns.push_back(column);
    }
    return columns;
  }

  // Those that could still be a text or a label.
  std::vector<size_t> free_columns() const {
    return columns_where([&](size_t c) { return !is_taken(c) && !is_id_name(names_[c]); });
  }

  std::vector<size_t> free_columns_named(std::span<const std::string_view> names) const {
    return columns_where([&](size_t c) { return !is_taken(c) && is_one_of(names_[c], names); });
  }

  size_t find(std::string_view key, const std::string& wanted) const {
    std::vector<size_t> found = columns_where([&](size_t c) { return names_[c] == wanted; });
    if (found.empty()) {
      const std::string folded = fold_case(trim_space(wanted));
      found = columns_where([&](size_t c) { return fold_case(trim_space(names_[c])) == folded; });
    }
    const size_t position = column_position(wanted).value_or(width_);
    if (found.empty() && position < width_) found = {position};
    if (found.size() != 1) {
      refuse(fmt::format(
          "{} has {}, but {}", key, excerpt(wanted),
          found.empty() ? "there is no such column" : "several columns have that name"));
    }
    if (is_taken(found[0])) refuse(fmt::format("the column {} is used twice", excerpt(wanted)));
    return found[0];
  }

  // Empty unless the choice is plain.
  std::vector<size_t> infer_texts() const {
    std::vector<size_t> free = free_columns();
    if (free.size() == 1 && !label_.empty()) return free;
    if (free.size() > kMostColumnsToInferFrom) return {};
    std::vector<size_t> paired;
    for (const size_t first : free) {
      for (const size_t second : free) {
        if (is_pair(names_[first], names_[second])) paired.insert(paired.end(), {first, second});
      }
    }
    const std::vector<size_t> named = free_columns_named(kTextNames);
    if (paired.empty()) return named.size() == 1 ? named : paired;
    const auto is_paired = [&](size_t c) { return std::ranges::count(paired, c) > 0; };
    if (paired.size() == 2 && std::ranges::all_of(named, is_paired)) return paired;
    return {};
  }

  static constexpr size_t kMostColumnsToInferFrom = 100;

  const DataFile& file_;
  const std::vector<std::string>& names_;
  size_t width_;
  std::string_view header_hint_;
  std::vector<size_t> texts_;
  std::vector<size_t> label_;  // The candidates.
};

}  // namespace

std::optional<size_t> column_position(std::string_view key) {
  size_t position = 0;
  const auto [end, error] = std::from_chars(key.begin(), key.end(), position);
  if (error != std::errc() || end != key.end()) return std::nullopt;
  return position;
}

bool is_usual_column_name(std::string_view cell) {
  return is_one_of(cell, kTextNames) || is_one_of(cell, kLabelNames);
}

Columns choose_columns(const v1::JobSpec& job, const DataFile& file,
                       const std::vector<std::string>& names, size_t width) {
  return ColumnChooser(file, names, width).choose(job);
}

}  // namespace berth

#include "engine/data/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "engine/data/text.h"

namespace berth {
namespace {

constexpr int64_t kManyScores = 20;
constexpr size_t kExtremes = 8;
constexpr size_t kFewestToHaveAMarker = 5;

// As surveys mark an answer that is missing: 99, 998 and -9, and also -100.
bool is_usual_code(double number) {
  const double size = std::abs(number);
  const double below_power = std::pow(10, std::ceil(std::log10(size))) - size;
  return size == std::floor(size) && size >= (number < 0 ? 7 : 97) && below_power <= 3 &&
         (below_power > 0 || number < 0);
}

// As in 1,234 and -12.345, but not 0,123 or 1234,567. `number` is one, and has a mark.
bool may_part_thousands(std::string_view number) {
  number.remove_prefix(number.find_first_not_of("+-"));
  const size_t mark = number.find_first_of(".,");
  return mark >= 1 && mark <= 3 && number.size() == mark + 4 && number[0] != '0' &&
         number.find_first_of("eE") == std::string_view::npos;
}

}  // namespace

std::optional<double> parse_score(std::string_view text) {
  const size_t comma = text.find(',');
  if (comma == std::string_view::npos) return parse_decimal(text);
  if (comma == 0 || comma + 1 == text.size()) return std::nullopt;
  return parse_decimal(std::string(text).replace(comma, 1, "."));
}

std::optional<bool> parse_truth(std::string_view text) {
  const std::string word = fold_case(text);
  if (word == "true" || word == "false") return word == "true";
  return std::nullopt;
}

std::optional<double> likely_marker(std::span<const double> numbers) {
  if (numbers.size() < 3) return std::nullopt;
  double largest_other = 0;
  for (const double number : numbers) {
    if (!is_usual_code(number)) largest_other = std::max(largest_other, std::abs(number));
  }
  for (const double end : {numbers.front(), numbers.back()}) {
    if (is_usual_code(end) && largest_other > 0 && std::abs(end) >= 4 * largest_other) return end;
  }
  const double lowest = numbers.front();
  if (lowest < 0 && lowest == std::floor(lowest) && numbers[1] >= 0) return lowest;
  return std::nullopt;
}

float ScoreReader::read(int64_t line, const std::string& label) {
  const double score = parse_score(label).value_or(INFINITY);
  if (std::abs(score) > std::numeric_limits<float>::max()) {
    file_.refuse(
        line, "the label {0} is not a score; {1}. To leave such rows out, set `ignore_labels: {0}`",
        excerpt(label), advice_.not_a_score);
  }
  observe(line, label, score);
  ++count_;
  extremes_.emplace(score, line);
  if (extremes_.size() > kExtremes) extremes_.erase(std::next(extremes_.begin(), kExtremes / 2));
  if (job_.score_range().empty()) return static_cast<float>(score);
  const double lowest = job_.score_range(0);
  const double highest = job_.score_range(1);
  if (!is_in_range(score)) {
    file_.refuse(line, "the score {} is outside score_range, which is {} to {}", excerpt(label),
                 lowest, highest);
  }
  return static_cast<float>((score - lowest) / (highest - lowest));
}

bool ScoreReader::is_in_range(double score) const {
  return job_.score_range().empty() ||
         (score >= job_.score_range(0) && score <= job_.score_range(1));
}

void ScoreReader::observe(int64_t line, const std::string& label, double score) {
  const size_t at = label.find_first_of(".,");
  if (at == std::string::npos) return;
  Mark& mark = label[at] == '.' ? point_ : comma_;
  mark.used = true;
  if (!may_part_thousands(label) || !is_in_range(score * 1000)) {
    mark.surely_decimal = true;
  } else if (mark.doubtful_line == 0) {
    mark.doubtful_line = line;
    mark.doubtful_label = label;
  }
}

void ScoreReader::finish() const {
  const auto refuse_if_doubtful = [&](const Mark& mark) {
    if (mark.doubtful_line == 0) return;
    file_.refuse(mark.doubtful_line,
                 "it is not plain whether the score {} has decimals or thousands. Write the scores "
                 "with a decimal point and no other mark{}",
                 excerpt(mark.doubtful_label), advice_.may_be_thousands);
  };
  if (point_.used || !comma_.surely_decimal) refuse_if_doubtful(comma_);
  if (comma_.used) refuse_if_doubtful(point_);

  // A scale of a few steps, such as -1, 0 and 1, has no need of a marker.
  if (extremes_.size() < kFewestToHaveAMarker || job_.literal_labels() ||
      !job_.score_range().empty())
    return;
  std::vector<double> scores;
  scores.reserve(extremes_.size());
  for (const auto& [score, line] : extremes_) scores.push_back(score);
  const std::optional<double> marker = likely_marker(scores);
  // A few scores from -1 to 1 may by chance have no other below 0.
  if (marker && (count_ >= kManyScores || *marker != -scores.back())) {
    file_.refuse(
        extremes_.at(*marker),
        "the score {0} stands apart from all others, and may mark a row that has none. Set "
        "`ignore_labels: {0}` to leave such rows out, or `literal_labels: true` if it is a "
        "score",
        *marker);
  }
}

}  // namespace berth

#include "engine/report/matrix_figure.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "common/text.h"
#include "engine/report/chart.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

constexpr size_t kMostDrawnWhole = 100;
constexpr size_t kDrawnOfMany = 40;
constexpr size_t kMostWithCounts = 20;
constexpr size_t kLongestTick = 26;

class MatrixFigure {
 public:
  explicit MatrixFigure(const nlohmann::ordered_json& evaluation)
      : counts_(evaluation["confusion_matrix"].get<std::vector<std::vector<int64_t>>>()),
        shown_(counts_.size()) {
    for (const nlohmann::ordered_json& each : evaluation["classes"])
      names_.push_back(each["label"]);
    names_.resize(counts_.size(), "(none)");
    std::iota(shown_.begin(), shown_.end(), 0);
    if (shown_.size() > kMostDrawnWhole) keep_most_confused();
    cell_ = shown_.size() <= kMostWithCounts ? 46 : shown_.size() <= kDrawnOfMany ? 18 : 11;
    font_ = std::min(12, cell_ - 1);
    for (const size_t place : shown_) margin_ = std::max(margin_, width_of(tick(place)) + 26);
  }

  Html draw() const {
    Html marks;
    for (size_t row = 0; row < shown_.size(); ++row) {
      const int middle = edge(row) + cell_ / 2;
      marks += html(
          R"svg(<text class="y" x="{0}" y="{1}" style="font-size:{2}px">{3}<title>{4}</title></text><text transform="translate({1} {0}) rotate(-90)" style="font-size:{2}px">{3}<title>{4}</title></text>
)svg",
          margin_ - 6, middle, font_, tick(shown_[row]), names_[shown_[row]]);
      for (size_t column = 0; column < shown_.size(); ++column) marks += cell(row, column);
    }
    const int side = edge(shown_.size()) - margin_;
    return html(R"svg(<h3>Confusion matrix</h3>
<p class="caption">{0}A cell is shaded by its share of its row.</p>
<svg class="matrix" width="{1}" height="{1}" viewBox="0 0 {1} {1}" role="img" aria-label="Confusion matrix">
<text class="x faint" x="{4}" y="7">predicted</text>
<text class="x faint" transform="translate(7 {4}) rotate(-90)">actual</text>
<path class="frame" d="M{2} {2}h{3}v{3}h-{3}z"/>
{5}</svg>
)svg",
                shown_.size() < counts_.size()
                    ? fmt::format("The {} classes with the most errors, of {}. ", shown_.size(),
                                  format_figure(counts_.size()))
                    : "",
                margin_ + side + 1, margin_, side, margin_ + side / 2, marks);
  }

 private:
  // Each with the class that it is most often taken for, or the cells would be empty.
  void keep_most_confused() {
    std::vector<std::tuple<int64_t, size_t, size_t>> errors;
    for (size_t actual = 0; actual < counts_.size(); ++actual) {
      for (size_t predicted = 0; predicted < counts_.size(); ++predicted) {
        const int64_t count = counts_[actual][predicted];
        if (count > 0 && actual != predicted) errors.emplace_back(-count, actual, predicted);
      }
    }
    std::ranges::sort(errors);
    shown_.clear();
    for (const auto& [count, actual, predicted] : errors) {
      for (const size_t place : {actual, predicted}) {
        if (shown_.size() < kDrawnOfMany && std::ranges::count(shown_, place) == 0) {
          shown_.push_back(place);
        }
      }
    }
    std::ranges::sort(shown_);
  }

  std::string tick(size_t place) const {
    const std::string name = printable(names_[place]);
    const std::vector<int32_t> starts = character_starts(name);
    return starts.size() > kLongestTick + 1 ? name.substr(0, starts[kLongestTick - 1]) + "…" : name;
  }

  // By its bytes, of which a wide character has more.
  int width_of(const std::string& text) const {
    const double letters = static_cast<double>(count_characters(text) + text.size()) / 2;
    return static_cast<int>(0.62 * font_ * letters);
  }

  int edge(size_t place) const { return margin_ + cell_ * static_cast<int>(place); }

  Html cell(size_t row, size_t column) const {
    const std::vector<int64_t>& counts = counts_[shown_[row]];
    const int64_t count = counts[shown_[column]];
    if (count == 0) return {};
    const double share =
        static_cast<double>(count) / std::reduce(counts.begin(), counts.end(), 0.0);
    Html marks = html(
        R"(<rect class="c{0}" x="{1}" y="{2}" width="{3}" height="{3}" opacity="{4:.2f}"><title>{5} as {6}: {7}</title></rect>)",
        row == column ? 0 : 1, edge(column), edge(row), cell_, 0.15 + 0.55 * share,
        tick(shown_[row]), tick(shown_[column]), format_figure(count));
    if (shown_.size() > kMostWithCounts) return marks;
    marks += html(R"(<text class="x" x="{}" y="{}">{}</text>)", edge(column) + cell_ / 2,
                  edge(row) + cell_ / 2, format_figure(count));
    return marks;
  }

  std::vector<std::vector<int64_t>> counts_;
  std::vector<std::string> names_;
  std::vector<size_t> shown_;
  int cell_ = 0;
  int font_ = 0;
  int margin_ = 0;  // Above and to the left, for the names.
};

}  // namespace

Html matrix_figure(const nlohmann::ordered_json& evaluation) {
  const auto errors = evaluation.find("commonest_errors");
  if (errors == evaluation.end() || !evaluation.contains("confusion_matrix") ||
      (errors->empty() && evaluation["classes"].size() > kMostDrawnWhole)) {
    return {};
  }
  return MatrixFigure(evaluation).draw();
}

}  // namespace berth

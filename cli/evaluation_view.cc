#include "cli/evaluation_view.h"

#include <fmt/format.h>

#include "cli/terminal.h"
#include "common/units.h"
#include "engine/report/evaluation.h"

namespace berth {
namespace {

constexpr size_t kClassesOnScreen = 20;

std::string describe_classes(const nlohmann::ordered_json& evaluation) {
  const std::vector<nlohmann::ordered_json> classes = weakest_classes(evaluation);
  if (classes.empty()) return "";
  std::vector<std::vector<std::string>> rows = {{"class", "precision", "recall", "f1", "support"}};
  for (size_t i = 0; i < std::min(classes.size(), kClassesOnScreen); ++i) {
    const nlohmann::ordered_json& each = classes[i];
    rows.push_back({each["label"], score_as_text(each["precision"]), score_as_text(each["recall"]),
                    score_as_text(each["f1"]), format_count(each["support"])});
  }
  std::string text = "\n\n" + format_table(rows);
  if (classes.size() <= kClassesOnScreen) return text;
  return text + fmt::format("\nThose are the weakest of {}.", classes.size());
}

}  // namespace

std::string describe_scores(const nlohmann::ordered_json& evaluation) {
  std::vector<std::vector<std::string>> rows;
  for (const char* count : {"rows", "queries", "documents"}) {
    if (evaluation.contains(count)) rows.push_back({count, format_count(evaluation[count])});
  }
  for (const auto& entry : evaluation.items()) {
    if (!is_score(entry.key(), entry.value())) continue;
    rows.push_back({entry.key() == "loss" ? "loss" : score_title(entry.key(), evaluation),
                    score_as_text(entry.value())});
  }
  const std::string tables = format_table(rows) + describe_classes(evaluation);
  const std::vector<std::string> sentences = describe_results(evaluation);
  return sentences.empty() ? tables : fmt::format("{}\n\n{}", tables, fmt::join(sentences, "\n"));
}

}  // namespace berth

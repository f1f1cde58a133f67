#include "engine/data/answers.h"

#include <nlohmann/json.hpp>

#include "common/json_text.h"
#include "engine/data/spans.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

using nlohmann::json;

// A lone value counts as a list of one.
json as_list(const json& value) {
  return value.is_array() ? value : value.is_null() ? json::array() : json::array({value});
}

// Passes over a place within a longer word, as that of "art" in "party", if there is a better one.
size_t find_answer(std::string_view context, std::string_view answer) {
  const size_t first = context.find(answer);
  for (size_t at = first; at != context.npos; at = context.find(answer, at + 1)) {
    const Span span{static_cast<int32_t>(at), static_cast<int32_t>(at + answer.size())};
    if (is_whole_words(context, span, Controls::kPartWords)) return at;
  }
  return first;
}

class AnswerReader {
 public:
  AnswerReader(const v1::JobSpec& job, const DataFile& file, TextExample& example)
      : job_(job), file_(file), example_(example) {}

  bool take(const json& row, const std::string& key) {
    const json impossible = row.value("is_impossible", json());
    const std::string said = fold_case(as_text(impossible));
    if (trim_space(said) == "true" || whole_number(impossible) == 1) return true;
    const json answers = row.value(key, json());
    if (answers.is_null()) return false;

    json start = row.value("answer_start", json());
    bool has_blank = false;
    for (const json& answer : as_list(answers)) {
      if (answer.is_object() && !answer.contains("text")) refuse_form(key, answer);
      if (answer.is_object() && example_.labels.empty())
        start = answer.value("answer_start", start);
      for (const json& text : as_list(answer.is_object() ? answer["text"] : answer)) {
        if (text.is_structured() || text.is_null()) refuse_form(key, answer);
        const std::string written = as_text(text);
        has_blank = has_blank || is_blank(written);
        if (is_blank(written)) continue;
        if (example_.labels.empty()) first_ = written;
        example_.labels.emplace_back(trim_space(written));
      }
    }
    const json starts = as_list(start);
    const std::optional<int64_t> stated = starts.empty() ? std::nullopt : whole_number(starts[0]);
    if (example_.labels.empty()) return !has_blank || stated == -1 || is_blank_no_answer();
    example_.spans = {locate(stated)};
    return true;
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    file_.refuse(
        example_.line, "{}{}", problem,
        example_.id.empty() ? "" : fmt::format(" (the question {})", shortened(example_.id)));
  }

  [[noreturn]] void refuse_form(const std::string& key, const json& found) const {
    refuse(fmt::format("{} must be a text, or have text and answer_start, but it has {}",
                       excerpt(key), shortened(found.dump())));
  }

  bool is_blank_no_answer() const {
    if (job_.has_allow_no_answer()) return job_.allow_no_answer();
    refuse(
        "the answer is empty. Set `allow_no_answer: true` if that means that the context has none, "
        "or false if the row was never labelled");
  }

  std::optional<size_t> stated_place(const std::string& context, const std::string& answer,
                                     int64_t start) const {
    const std::vector<int32_t> starts = character_starts(context);
    if (start < 0 || start >= std::ssize(starts)) return std::nullopt;
    if (context.compare(starts[start], answer.size(), answer) != 0) return std::nullopt;
    return starts[start];
  }

  // An offset that is wrong, as one in bytes is, does no harm if the answer is there only once.
  Span locate(std::optional<int64_t> start) {
    std::string& context = example_.texts.back();
    std::optional<size_t> place = start ? stated_place(context, first_, *start) : std::nullopt;
    if (start && !place && context.find("\r\n") != context.npos) {
      unify_line_breaks(context);
      unify_line_breaks(first_);
      place = stated_place(context, first_, *start);
    }
    if (!place) {
      first_ = std::string(trim_space(first_));
      place = find_answer(context, first_);
      if (place == context.npos) {
        refuse(fmt::format("the answer {} is not in its context, from which it must be cut",
                           excerpt(first_)));
      }
      if (start && context.find(first_) != context.rfind(first_)) {
        refuse(fmt::format(
            "the answer {} is in its context more than once, but not at answer_start {}, which "
            "counts code points from 0",
            excerpt(first_), *start));
      }
    }
    return without_margins(
        context, {static_cast<int32_t>(*place), static_cast<int32_t>(*place + first_.size())});
  }

  const v1::JobSpec& job_;
  const DataFile& file_;
  TextExample& example_;
  std::string first_;  // As it is written.
};

}  // namespace

std::string question_id(const json& row) {
  const json id = row.value("id", row.value("qid", json()));
  return id.is_string() || id.is_number() ? id.dump(-1, ' ', /*ensure_ascii=*/true) : "";
}

bool take_answers(const v1::JobSpec& job, const DataFile& file, const json& row,
                  const std::string& key, TextExample& example) {
  return AnswerReader(job, file, example).take(row, key);
}

}  // namespace berth

#include "engine/data/squad.h"

#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>

#include "engine/data/answers.h"
#include "engine/data/format.h"
#include "engine/data/json_lines.h"
#include "engine/data/spans.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

using nlohmann::json;

// Each question is a row with all of its context.
constexpr int64_t kMostBytesOfRows = 256 * kMiB;

// Gives a parser the file's text, and refuses what would be too much for it to hold.
class BoundedText : public std::streambuf {
 public:
  explicit BoundedText(const DataFile& file) : lines_(file) {}

  int64_t line() const { return lines_.line_number(); }
  // What has been read so far is no longer held.
  void forget() { held_bytes_ = 0; }

 private:
  int_type underflow() override {
    LinePart part;
    if (!lines_.next_part(part)) return traits_type::eof();
    held_bytes_ += part.text.size();
    if (held_bytes_ > kMaxRowBytes) {
      lines_.file().refuse(line(), "a context and its questions are over the limit of {}",
                           format_bytes(kMaxRowBytes));
    }
    // The parser takes a zero byte for the end, and would pass over what follows.
    if (part.text.find('\0') != std::string_view::npos) {
      lines_.file().refuse(line(), "the file has a zero byte, which JSON forbids");
    }
    text_ = part.text;
    if (part.ends_line) text_ += '\n';
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return traits_type::to_int_type(text_.front());
  }

  LineReader lines_;
  std::string text_;
  size_t held_bytes_ = 0;
};

std::string text_under(const json& object, const char* key) {
  const json value = object.is_object() ? object.value(key, json()) : json();
  return value.is_string() ? value.get<std::string>() : value.is_number() ? value.dump() : "";
}

// MRQA's answers are only names, some of which the context lacks. It has the places apart.
bool take_detected_answer(const v1::JobSpec& job, const DataFile& file, const json& question,
                          TextExample& example) {
  const json::json_pointer first_place("/detected_answers/0/char_spans/0");
  if (!question.contains(first_place)) return take_answers(job, file, question, "answers", example);
  const json& place = question[first_place];
  const std::vector<int32_t> starts = character_starts(example.texts[1]);
  const auto end = [&](size_t which) {
    return place.is_array() && place.size() == 2 ? whole_number(place[which]).value_or(-1) : -1;
  };
  if (end(0) < 0 || end(1) < end(0) || end(1) + 1 >= std::ssize(starts)) {
    file.refuse(example.line,
                "char_spans must have a first and a last character of the context, but has {}",
                shortened(place.dump()));
  }
  const Span span = without_margins(example.texts[1], {starts[end(0)], starts[end(1) + 1]});
  example.spans = {span};
  for (const json& name : question.value("answers", json::array())) {
    if (name.is_string()) example.labels.push_back(name.get<std::string>());
  }
  if (example.labels.empty()) example.labels.emplace_back(span.in(example.texts[1]));
  return span.begin < span.end;
}

}  // namespace

SquadFile::SquadFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file)
    : ExampleSource(job, file), job_(job), needs_(needs) {
  sample_columns_ = {"question", "context", "answers"};
  if (needs.kind == LabelKind::kScores && needs.label == ColumnNeeds::Label::kRequired) {
    bad_input("{} has questions and their contexts, but no scores for the {} loss", file.name,
              job.loss());
  }
}

void SquadFile::read_paragraphs(const ParagraphVisitor& visit) const {
  if (is_squad(file_)) return read_nested(visit);
  JsonLinesReader rows(file_, {}, {});
  rows.keep_objects();
  for (Record row; rows.next(row);) {
    const json paragraph = json::parse(row.object);
    if (paragraph.contains("qas")) visit(paragraph, row.line);  // MRQA's first line is a header.
  }
}

void SquadFile::read_nested(const ParagraphVisitor& visit) const {
  using Event = json::parse_event_t;
  BoundedText text(file_);
  std::istream stream(&text);
  std::vector<int64_t> lines(kMaxJsonDepth + 1);  // Where the object at each depth began.
  const auto on_event = [&](int depth, Event event, json& value) {
    if (depth > kMaxJsonDepth) file_.refuse(text.line(), "it nests over {} deep", kMaxJsonDepth);
    if (event == Event::object_start) lines[depth] = text.line();
    if (event != Event::object_end) return true;
    const bool is_paragraph = value.contains("qas") || value.contains("context");
    if (is_paragraph) visit(value, lines[depth]);
    if (!is_paragraph && !value.contains("paragraphs")) return true;
    text.forget();
    return false;
  };
  try {
    std::ignore = json::parse(stream, on_event);
  } catch (const json::parse_error& error) {
    file_.refuse(text.line(), "it is not one valid JSON object: see byte {} of the file",
                 error.byte);
  } catch (const json::out_of_range&) {
    file_.refuse(text.line(), "it has a number that is too large");
  }
}

Findings SquadFile::read_rows(const Visitor& visit) const {
  const bool reads_answers = needs_.label != ColumnNeeds::Label::kIgnored;
  const bool is_search = needs_.kind != LabelKind::kAnswers;
  LineTally no_text, no_label, no_answer;
  int64_t rows = 0;
  read_paragraphs([&](const json& paragraph, int64_t line) {
    const std::string context = text_under(paragraph, "context");
    const json questions = paragraph.contains("qas") ? paragraph["qas"] : json::array({paragraph});
    if (!questions.is_array()) file_.refuse(line, "\"qas\" must be a list of questions");
    if (std::ssize(context) * std::ssize(questions) > kMostBytesOfRows) {
      file_.refuse(line, "a context's size times its number of questions is over the limit of {}",
                   format_bytes(kMostBytesOfRows));
    }
    for (const json& question : questions) {
      TextExample example{
          .line = line, .row = rows++, .texts = {text_under(question, "question"), context}};
      if (is_blank(example.texts[0]) || is_blank(context)) {
        no_text.add(line);
        continue;
      }
      example.id = question_id(question);
      if (is_search) {
        const bool is_unanswered = question.value("is_impossible", json()) == true;
        (reads_answers && is_unanswered) ? no_answer.add(line) : visit(example);
      } else if (reads_answers && !take_detected_answer(job_, file_, question, example)) {
        no_label.add(line);
      } else {
        visit(example);
      }
    }
  });
  if (rows == no_text.count() + no_label.count() + no_answer.count()) {
    bad_input("{} has no question with a context{}", file_.name,
              reads_answers ? " and answers" : "");
  }
  Findings findings;
  findings.skip(file_, no_text, "with no question or no context");
  findings.skip(file_, no_label, "with no label");
  findings.skip(file_, no_answer, "whose context does not answer the question");
  return findings;
}

}  // namespace berth

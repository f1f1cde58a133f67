#include "engine/data/spans.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <nlohmann/json.hpp>

#include "engine/data/printed_value.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

using nlohmann::json;

constexpr std::string_view kSpanForms =
    R"(a list of spans, as in [[0, 4, "PER"]] or [{"start": 0, "end": 4, "label": "PER"}])";

json first_member(const json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (object.contains(key)) return object[key];
  }
  return {};
}

struct WrittenSpan {
  std::optional<int64_t> start, end;
  std::string type;
  json text;  // What it is said to cover, if that is said.
};

// As doccano, spaCy, Prodigy, Label Studio and berth itself write them.
WrittenSpan read_span(const json& span) {
  json type;
  WrittenSpan written;
  if (span.is_array() && span.size() == 3) {
    written = {whole_number(span[0]), whole_number(span[1])};
    type = span[2];
  } else if (span.is_object()) {
    written = {.start = whole_number(first_member(span, {"start", "start_offset", "begin"})),
               .end = whole_number(first_member(span, {"end", "end_offset"})),
               .text = first_member(span, {"text"})};
    type = first_member(span, {"label", "labels", "type", "entity_group", "entity", "tag"});
  }
  if (type.is_array() && type.size() == 1) type = json(type[0]);
  if (type.is_string()) written.type = trim_space(type.get<std::string>());
  if (type.is_number_integer()) written.type = type.dump();
  return written;
}

using TypedSpan = std::pair<Span, std::string>;

// Where in bytes each code point starts, and each of UTF-16's units. Both end with the text's size.
struct Starts {
  explicit Starts(std::string_view text) : of_code_points(character_starts(text)) {
    for (const int32_t start : of_code_points) {
      const bool takes_two = !of_units.empty() && start - of_units.back() == 4;
      of_units.insert(of_units.end(), takes_two ? 2 : 1, start);
    }
  }

  std::vector<int32_t> of_code_points, of_units;
};

bool is_tidy(std::string_view text, std::span<const int32_t> starts, int64_t start, int64_t end) {
  if (start < 0 || end <= start || end >= std::ssize(starts)) return false;
  const Span span{starts[start], starts[end]};
  return without_margins(text, span) == span && is_whole_words(text, span, Controls::kPartWords);
}

TypedSpan locate(const WrittenSpan& written, const Starts& counted, const DataFile& file,
                 const TextExample& example) {
  const std::vector<int32_t>& starts = counted.of_code_points;
  const std::string& text = example.texts[0];
  const auto [start, end] = std::pair(written.start.value(), written.end.value());
  const auto refuse = [&](std::string_view problem) {
    file.refuse(example.line,
                "the span from {} to {} {}. Offsets count code points from 0, as Python does, and "
                "the end is the first one past the span",
                start, end, problem);
  };
  if (!is_tidy(text, starts, start, end) && is_tidy(text, counted.of_units, start, end)) {
    refuse("is whole words only if an emoji counts twice, as it does in JavaScript");
  }
  if (start < 0 || end <= start || end >= std::ssize(starts)) {
    refuse(fmt::format("is not within the text's {} characters", starts.size() - 1));
  }
  const Span span = without_margins(text, {starts[start], starts[end]});
  if (span.begin == span.end) refuse("is only white space");
  if (written.text.is_string() &&
      trim_space(written.text.get<std::string>()) != trim_space(span.in(text))) {
    refuse(fmt::format("is said to be {}, but is {}", excerpt(written.text.get<std::string>()),
                       excerpt(span.in(text))));
  }
  return {span, written.type};
}

}  // namespace

bool looks_like_spans(const std::string& cell) {
  const json value = cell_as_json(cell);
  return value.is_array() ? value.empty() || value[0].is_structured() : value.contains("entities");
}

std::optional<int64_t> whole_number(const json& value) {
  std::optional<double> number;
  if (value.is_number()) number = value.get<double>();
  if (value.is_string()) number = parse_decimal(trim_space(value.get<std::string>()));
  if (!number || *number != std::floor(*number) || std::abs(*number) > 1e15) return std::nullopt;
  return static_cast<int64_t>(*number);
}

Span without_margins(std::string_view text, Span span) {
  span.begin += static_cast<int32_t>(leading_space_size(span.in(text)));
  span.end -= static_cast<int32_t>(trailing_space_size(span.in(text)));
  return span;
}

bool is_between_words(std::string_view text, size_t place, Controls controls) {
  const auto parts_words = [&](size_t at) {
    while (at > 0 && continues_character(text[at])) --at;
    std::string_view rest = text.substr(at);
    const char32_t character = take_character(rest);
    const CharacterClass kind = classify_character(character);
    return kind == CharacterClass::kSpace || kind == CharacterClass::kPunctuation ||
           (kind == CharacterClass::kControl && controls == Controls::kPartWords) ||
           is_ideograph(character);
  };
  return place == 0 || place >= text.size() || parts_words(place - 1) || parts_words(place);
}

bool is_whole_words(std::string_view text, Span span, Controls controls) {
  return is_between_words(text, span.begin, controls) && is_between_words(text, span.end, controls);
}

bool take_spans(const v1::JobSpec& job, const DataFile& file, const json& row,
                const std::string& key, bool is_table, TextExample& example) {
  json list = row.value(key, json());
  if (list.contains("entities")) list = json(list["entities"]);
  if (list.is_null() || (list.is_string() && is_blank(list.get<std::string>()))) return false;
  const auto refuse_form = [&](const json& found) {
    file.refuse(example.line,
                "beside a text, {} must be {}, but it has {}. For a tag on each word, give a list "
                "of words",
                excerpt(key), kSpanForms, shortened(found.dump()));
  };
  if (!list.is_array()) refuse_form(list);

  const std::string& text = example.texts[0];
  const Starts starts(text);
  const size_t crlf = is_table ? text.find("\r\n") : text.npos;
  const int64_t before_crlf =
      crlf == text.npos ? INT64_MAX : static_cast<int64_t>(count_characters(text.substr(0, crlf)));
  std::vector<TypedSpan> found;
  for (const json& span : list) {
    const WrittenSpan written = read_span(span);
    if (!written.start || !written.end || written.type.empty()) refuse_form(span);
    if (!written.text.is_string() && *written.end > before_crlf) {
      file.refuse(example.line,
                  "the text has a CRLF, which may have been one character when its spans were "
                  "counted. Save the table with LF line ends, or as JSON Lines");
    }
    if (!job.literal_labels() &&
        (written.type.starts_with("B-") || written.type.starts_with("I-"))) {
      file.refuse(example.line,
                  "a span's type is {}, as if it were one word's tag. Give each entity as one span "
                  "or, if that is the name of its type, set `literal_labels: true`",
                  excerpt(written.type));
    }
    if (std::ranges::count(job.labels(), written.type) > 0) {
      file.refuse(example.line,
                  "labels must list tags, and not types: O, and then B-{0} and I-{0} for {0}",
                  shortened(written.type));
    }
    found.push_back(locate(written, starts, file, example));
  }
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());

  example.labels = {"O"};
  for (const auto& [span, type] : found) {
    if (!example.spans.empty() && span.begin < example.spans.back().end) {
      file.refuse(example.line,
                  "the spans {} and {} overlap, but a token has one tag. Keep only one of them",
                  excerpt(example.spans.back().in(text)), excerpt(span.in(text)));
    }
    example.spans.push_back(span);
    example.labels.insert(example.labels.end(), {"B-" + type, "I-" + type});
  }
  return true;
}

}  // namespace berth

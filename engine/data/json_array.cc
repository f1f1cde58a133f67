#include "engine/data/json_array.h"

#include <algorithm>

#include "engine/data/text.h"

namespace berth {

bool JsonArraySplitter::next(std::string_view& object, int64_t& line) {
  if (closed_) return false;
  const bool is_first = !std::exchange(opened_, true);
  if (is_first && !take('[')) refuse_other_than("\"[\"");
  closed_ = take(']');
  if (closed_) {
    if (peek()) refuse_other_than("nothing after its end");
    return false;
  }
  if (!is_first && !take(',')) refuse_other_than(R"("," or "]" after an object)");
  if (peek() != '{') refuse_other_than("an object for each row");
  line = lines_.line_number();
  take_object();
  object = object_;
  return true;
}

bool JsonArraySplitter::fill() {
  while (rest_.empty()) {
    LinePart part;
    if (std::exchange(owes_line_break_, false)) {
      rest_ = "\n";
    } else if (lines_.next_part(part)) {
      rest_ = part.text;
      owes_line_break_ = part.ends_line;
    } else {
      return false;
    }
  }
  return true;
}

std::optional<char> JsonArraySplitter::peek() {
  while (fill()) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.empty()) return rest_.front();
  }
  return std::nullopt;
}

bool JsonArraySplitter::take(char wanted) {
  if (peek() != wanted) return false;
  rest_.remove_prefix(1);
  return true;
}

void JsonArraySplitter::refuse_other_than(std::string_view wanted) const {
  lines_.file().refuse(lines_.line_number(),
                       "a JSON array needs {}, but {}. If the file is not JSON, set format", wanted,
                       rest_.empty() ? "the file ends" : "this has " + excerpt(rest_));
}

void JsonArraySplitter::take_object() {
  const int64_t line = lines_.line_number();
  object_.clear();
  bool in_string = false;
  bool escaped = false;
  int64_t depth = 0;
  do {
    if (!fill()) lines_.file().refuse(line, "the object is never closed");
    size_t count = 0;
    do {
      const char byte = rest_[count++];
      if (in_string) {
        if (byte == '\n') lines_.file().refuse(lines_.line_number(), "a string is never closed");
        in_string = escaped || byte != '"';
        escaped = !escaped && byte == '\\';
      } else {
        in_string = byte == '"';
        depth += (byte == '{' ? 1 : 0) - (byte == '}' ? 1 : 0);
      }
    } while (depth > 0 && count < rest_.size());
    object_ += rest_.substr(0, count);
    rest_.remove_prefix(count);
    if (object_.size() > kMaxRowBytes) {
      lines_.file().refuse(line, "the row is over the limit of {}", format_bytes(kMaxRowBytes));
    }
  } while (depth > 0);
}

}  // namespace berth

#include "engine/data/line_reader.h"

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

// Where to cut a text that is longer than kLinePartBytes.
size_t part_end(std::string_view text) {
  const auto is_visible = [](char byte) { return byte > ' ' && byte < '\x7F'; };
  for (size_t at = kLinePartBytes - 1; at > 0; --at) {
    if (text[at] == ' ' && is_visible(text[at - 1]) && is_visible(text[at + 1])) return at;
  }
  if (const size_t space = text.rfind(' ', kLinePartBytes - 1); space != text.npos && space > 0)
    return space;
  size_t end = kLinePartBytes;
  while (end > kLinePartBytes - 3 && continues_character(text[end])) --end;
  return end;
}

}  // namespace

LineReader::LineReader(DataFile file) : file_(std::move(file)), input_(file_) {
  read_more();
  const size_t first_end = buffer_.find_first_of("\r\n");
  const size_t after = buffer_.find_first_not_of('\r', first_end);
  if (after != std::string::npos && buffer_[after] != '\n') terminator_ = '\r';
}

bool LineReader::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  return input_.append_to(buffer_);
}

std::optional<std::string_view> LineReader::peek(size_t most_bytes) {
  size_t end = buffer_.find(terminator_, start_);
  while (end == std::string::npos && buffer_.size() - start_ <= most_bytes && read_more()) {
    end = buffer_.find(terminator_, start_);
  }
  if (start_ == buffer_.size()) return std::nullopt;
  return std::string_view(buffer_).substr(start_, end - start_);
}

std::string_view LineReader::take(std::string_view text, bool ends_line) {
  start_ = std::min(start_ + text.size() + (ends_line ? 1 : 0), buffer_.size());
  if (std::exchange(at_line_start_, ends_line)) {
    ++line_number_;
    // Files joined end to end have one on a later line too.
    while (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  }
  ended_in_crlf_ = text.ends_with('\r');
  while (ends_line && text.ends_with('\r')) text.remove_suffix(1);
  if (is_utf8(text)) return text;
  if (!file_.encoding.empty()) {
    file_.refuse(line_number_, "this is not {}; check encoding", file_.encoding);
  }
  file_.refuse(line_number_,
               "this is not UTF-8. Name the file's encoding, as in `encoding: cp1252`, or save it "
               "as UTF-8");
}

bool LineReader::next(std::string_view& line) {
  const std::optional<std::string_view> text = peek(kMaxRowBytes);
  if (!text) return false;
  if (text->size() > kMaxRowBytes) {
    file_.refuse(line_number_ + 1, "the row is over the limit of {}", format_bytes(kMaxRowBytes));
  }
  line = take(*text, /*ends_line=*/true);
  return true;
}

bool LineReader::next_part(LinePart& part) {
  const std::optional<std::string_view> text = peek(kLinePartBytes);
  if (!text) return false;
  part.starts_line = at_line_start_;
  part.ends_line = text->size() <= kLinePartBytes;
  part.text = take(part.ends_line ? *text : text->substr(0, part_end(*text)), part.ends_line);
  return true;
}

}  // namespace berth

#include "engine/data/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "engine/data/data_file.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

constexpr size_t kExcerptBytes = 60;
constexpr size_t kListedItems = 20;

const utf8proc_uint8_t* as_utf8(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool starts_with_space(std::string_view text) {
  const char32_t character = take_character(text);
  return classify_character(character) == CharacterClass::kSpace || character == 0x200B ||
         character == 0xFEFF;
}

std::string map_unicode(std::string_view text, int options) {
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(as_utf8(text), std::ssize(text), &mapped,
                                             static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(reinterpret_cast<const char*>(mapped), size);
}

// `items` is what lies between the brackets.
std::vector<std::string> split_printed_list(std::string_view items) {
  const std::string_view gaps = items.find(',') == std::string_view::npos ? " \n" : ",";
  std::vector<std::string> labels;
  while (!(items = trim_space(items)).empty()) {
    const bool quoted = items[0] == '"' || items[0] == '\'';
    const size_t start = quoted ? 1 : 0;
    const size_t end =
        std::min(items.find_first_of(quoted ? items.substr(0, 1) : gaps, start), items.size());
    labels.emplace_back(trim_space(items.substr(start, end - start)));
    items.remove_prefix(std::min(end + 1, items.size()));
  }
  return labels;
}

// At most kExcerptBytes, and whole characters.
std::string_view start_of(std::string_view text) {
  size_t end = std::min(text.size(), kExcerptBytes);
  while (end > 0 && end < text.size() && continues_character(text[end])) --end;
  return text.substr(0, end);
}

}  // namespace

std::string_view trim_space(std::string_view text) {
  while (!text.empty() && starts_with_space(text)) take_character(text);
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && continues_character(text[last])) --last;
    if (!starts_with_space(text.substr(last))) break;
    text = text.substr(0, last);
  }
  return text;
}

std::vector<std::string> trimmed(std::vector<std::string> texts) {
  for (std::string& text : texts) text = std::string(trim_space(text));
  return texts;
}

bool is_blank(std::string_view text) { return trim_space(text).empty(); }

void unify_line_breaks(std::string& text) {
  size_t kept = 0;
  for (const char byte : text) {
    while (byte == '\n' && kept > 0 && text[kept - 1] == '\r') --kept;
    text[kept++] = byte;
  }
  text.resize(kept);
}

std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find(separator, start) - start);
    parts.emplace_back(trim_space(part));
    start += part.size() + separator.size();
  }
  return parts;
}

std::vector<std::string> split_at_blanks(std::string_view text) {
  std::vector<std::string> runs;
  for (size_t start = text.find_first_not_of(" \t"); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(" \t", start);
    runs.emplace_back(text.substr(start, end - start));
    start = text.find_first_not_of(" \t", end);
  }
  return runs;
}

bool is_printed_list(std::string_view cell) {
  const auto lies_within = [&](char open, char close) {
    return cell.starts_with(open) && cell.find(close) == cell.size() - 1;
  };
  return lies_within('[', ']') || lies_within('{', '}') ||
         (lies_within('(', ')') && (cell == "()" || cell.find(',') != std::string_view::npos));
}

std::vector<std::string> split_labels(std::string_view cell, std::string_view separator) {
  cell = trim_space(cell);
  if (cell == "set()") return {};  // Python has no other way to print an empty set.
  const bool printed = is_printed_list(cell);
  std::vector<std::string> labels =
      printed ? split_printed_list(cell.substr(1, cell.size() - 2)) : split_at(cell, separator);
  std::erase(labels, "");
  return labels;
}

bool has_letter_or_digit(std::string_view name) {
  return std::ranges::any_of(name,
                             [](unsigned char c) { return c >= 0x80 || std::isalnum(c) != 0; });
}

std::string likeness_of(std::string_view label) {
  if (const std::optional<double> number = parse_decimal(label)) return fmt::format("{}", *number);
  // A lone mark may be a tag, and a mark at the end a grade's, as in A-.
  if (!has_letter_or_digit(label)) return std::string(label);
  const size_t first = label.find_first_not_of("'\"");
  const size_t last = label.find_last_not_of(".,;'\"");
  const std::string folded = fold_case(label.substr(first, last + 1 - first));
  std::string likeness;
  for (size_t i = 0; i < folded.size(); ++i) {
    const bool is_inside = i > 0 && i + 1 < folded.size();
    const bool is_gap = std::string_view(" \t\n_-").find(folded[i]) != std::string_view::npos;
    const bool parts_digits = is_inside && std::isdigit(folded[i - 1] & 0x7F) != 0 &&
                              std::isdigit(folded[i + 1] & 0x7F) != 0;
    if (!is_inside || !is_gap || parts_digits) likeness += folded[i];
  }
  return likeness;
}

std::string canonical_label(std::string_view label) {
  const size_t point = label.find('.');
  if (point == std::string_view::npos) return compose(label);
  const std::string_view whole = label.substr(0, point);
  const bool is_integer = label.find_first_not_of('0', point + 1) == std::string_view::npos &&
                          parse_decimal(whole) && parse_decimal(label);
  return compose(is_integer ? whole : label);
}

std::string compose(std::string_view text) { return map_unicode(text, UTF8PROC_COMPOSE); }

std::string fold_case(std::string_view text) {
  return map_unicode(text, UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD);
}

std::optional<double> parse_decimal(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::string shortened(std::string_view text) {
  return fmt::format("{}{}", start_of(text), text.size() > kExcerptBytes ? "..." : "");
}

std::string excerpt(std::string_view text) {
  return fmt::format("{:?}{}", start_of(text), text.size() > kExcerptBytes ? "..." : "");
}

std::string excerpts(std::span<const std::string> texts) {
  std::string list;
  for (const std::string& text : texts.first(std::min(texts.size(), kListedItems))) {
    list += (list.empty() ? "" : ", ") + excerpt(text);
  }
  if (texts.size() > kListedItems) list += fmt::format(" and {} more", texts.size() - kListedItems);
  return list;
}

std::string describe_line(int64_t line) {
  if (part_of_line(line) == 0) return std::to_string(line);
  return fmt::format("{} of file {}", line_within_part(line), part_of_line(line) + 1);
}

void LineTally::add(int64_t line) {
  ++count_;
  if (line == last_line_) return;
  last_line_ = line;
  if (lines_.size() < kListedItems) {
    lines_.push_back(line);
  } else {
    ++unlisted_;
  }
}

std::string LineTally::describe(std::string_view what) const {
  std::vector<std::string> lines(lines_.size());
  std::ranges::transform(lines_, lines.begin(), describe_line);
  return fmt::format("{} row{} {} (line{} {}{})", count_, count_ == 1 ? "" : "s", what,
                     lines_.size() == 1 ? "" : "s", fmt::join(lines, ", "),
                     unlisted_ > 0 ? fmt::format(" and {} more", unlisted_) : "");
}

}  // namespace berth

#include "engine/job/job_settings.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <sstream>
#include <string_view>

#include "common/error.h"
#include "common/units.h"
#include "engine/job/foreign_keys.h"

namespace berth {
namespace {

constexpr size_t kMaxJobFileBytes = kMiB;

constexpr const char* kSyntax =
    "a line is `key: value`, with a colon and an ordinary space, a value that starts with "
    "punctuation is in quotes, and a comment starts with #";

// Builds settings from the parser's events. Unlike a tree of nodes, these show duplicate keys and
// further documents, and let nesting be refused where it starts.
class SettingCollector : public YAML::EventHandler {
 public:
  SettingCollector(std::string file_name, const std::string& text)
      : file_name_(std::move(file_name)) {
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) {
      lines_.push_back(line.erase(line.find_last_not_of(" \t\r") + 1));
    }
  }

  std::vector<JobSetting> take() { return std::move(settings_); }

  // The parser often stumbles only on the line after a slip, so the one before is shown too.
  [[noreturn]] void refuse_syntax(const YAML::Mark& mark, std::string_view problem) const {
    std::string message = fmt::format("{}{}; {}", origin(mark.line), problem, kSyntax);
    for (int line = std::max(0, mark.line - 1); line <= mark.line && line < std::ssize(lines_);
         ++line) {
      message += fmt::format("\nline {}: {:.80?}", line + 1, lines_[line]);
    }
    bad_input("{}", message);
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // The parser reports empty documents for ever at a token that it cannot place.
    if (mark.pos == document_position_) refuse_shape(mark);
    document_position_ = mark.pos;
  }
  void OnDocumentEnd() override {}

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    if (place_ != Place::kBefore) refuse_shape(mark);
    place_ = Place::kKey;
  }
  void OnMapEnd() override { place_ = Place::kAfter; }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/,
                       YAML::anchor_t /*anchor*/, YAML::EmitterStyle::value /*style*/) override {
    if (place_ != Place::kValue) refuse_shape(mark);
    settings_.back().is_list = true;
    place_ = Place::kList;
  }
  void OnSequenceEnd() override { place_ = Place::kKey; }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& text) override {
    if (anchor != YAML::NullAnchor) anchors_[anchor] = text;
    if (place_ == Place::kKey) {
      settings_.push_back({.key = text, .origin = origin(mark.line)});
      key_line_ = mark.line;
      place_ = Place::kValue;
      return;
    }
    if (place_ != Place::kValue && place_ != Place::kList) refuse_shape(mark);
    if (text.find('\n') != std::string::npos || text.size() > kMaxValueBytes) {
      bad_input("{}the value of {:?} must be one line of at most {} bytes", origin(mark.line),
                settings_.back().key, kMaxValueBytes);
    }
    // To YAML, `delimiter: |` opens a block of text that has no lines.
    const bool bare_pipe = text.empty() && place_ == Place::kValue && after_key().starts_with('|');
    settings_.back().values.push_back(bare_pipe ? "|" : text);
    if (place_ == Place::kValue) place_ = Place::kKey;
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) refuse_shape(mark);
    OnScalar(mark, "", YAML::NullAnchor, anchors_[anchor]);
  }

  void OnNull(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override {
    if (place_ == Place::kKey) refuse_shape(mark);
    if (place_ == Place::kList) {
      bad_input("{}{:?} has an empty item; put quotes round a name that is null or starts with #",
                settings_.back().origin, settings_.back().key);
    }
    if (place_ != Place::kValue) return;
    const JobSetting& setting = settings_.back();
    const bool takes_names = setting.key.find("column") != std::string::npos ||
                             setting.key.find("label") != std::string::npos;
    const std::string_view rest = takes_names ? after_key() : "";
    if (rest.size() > 1 && rest[0] == '#' && rest[1] != ' ') {
      bad_input("{}{:.80?} is a comment; put quotes round a name that starts with #",
                setting.origin, rest);
    }
    place_ = Place::kKey;
  }

 private:
  enum class Place { kBefore, kKey, kValue, kList, kAfter };
  static constexpr size_t kMaxValueBytes = 4096;

  std::string origin(int line) const { return fmt::format("{}, line {}: ", file_name_, line + 1); }

  // What follows the colon on the latest key's line.
  std::string_view after_key() const {
    if (key_line_ >= std::ssize(lines_)) return "";
    const std::string_view line = lines_[key_line_];
    return line.substr(std::min(line.size(), line.find_first_not_of(" \t", line.find(':') + 1)));
  }

  [[noreturn]] void refuse_shape(const YAML::Mark& mark) const {
    const bool in_value = place_ == Place::kList || place_ == Place::kValue;
    if (in_value && foreign_key_advice().contains(settings_.back().key)) {
      bad_input("{}{}", settings_.back().origin, describe_unknown_key(settings_.back().key));
    }
    if (place_ == Place::kList) {
      bad_input("{}{:?} opens a list that is not closed, or is nested; is a bracket missing?",
                settings_.back().origin, settings_.back().key);
    }
    if (place_ == Place::kValue) {
      bad_input("{}{:?} has a nested value, but a job is flat: write every key at the top level",
                settings_.back().origin, settings_.back().key);
    }
    if (place_ == Place::kAfter) {
      bad_input("{}more follows the end of the job; a file holds one, with its keys aligned",
                origin(mark.line));
    }
    refuse_syntax(mark, "this is no key with its value");
  }

  std::string file_name_;
  std::vector<std::string> lines_;
  std::vector<JobSetting> settings_;
  std::map<YAML::anchor_t, std::string> anchors_;
  Place place_ = Place::kBefore;
  int key_line_ = 0;
  int document_position_ = -1;
};

// The value of a \uXXXX escape at the start of `text`, or 0.
unsigned escaped_code_unit(std::string_view text) {
  unsigned unit = 0;
  if (text.size() >= 6 && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + 6, unit, 16);
  }
  return unit;
}

// JSON is YAML, except that it escapes a character past U+FFFF as two halves.
std::string join_surrogate_escapes(std::string_view text) {
  std::string joined;
  while (!text.empty()) {
    const unsigned high = escaped_code_unit(text) - 0xD800;
    const unsigned low = high < 0x400 ? escaped_code_unit(text.substr(6)) - 0xDC00 : 0x400;
    if (low < 0x400) {
      joined += fmt::format("\\U{:08X}", 0x10000 + (high << 10) + low);
      text.remove_prefix(12);
    } else {
      const size_t count = text.starts_with("\\\\") ? 2 : 1;
      joined += text.substr(0, count);
      text.remove_prefix(count);
    }
  }
  return joined;
}

}  // namespace

std::vector<JobSetting> read_job_settings(const fs::path& file) {
  std::string text;  // It may come from a pipe, whose size is not known beforehand.
  read_in_pieces(file, [&](std::string_view piece) {
    if (text.append(piece).size() <= kMaxJobFileBytes) return;
    bad_input("{} is over {}, too large for a job file", file.string(),
              format_bytes(kMaxJobFileBytes));
  });
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  // yaml-cpp notices a quote that is never closed only if the text does not end in a line break.
  if (text.find('\0') == std::string::npos) text.erase(text.find_last_not_of(" \t\r\n") + 1);
  std::istringstream stream(join_surrogate_escapes(text));
  SettingCollector collector(file.string(), text);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(collector)) {
    }
  } catch (const YAML::Exception& error) {
    collector.refuse_syntax(error.mark, fmt::format("not valid YAML or JSON: {:?}", error.msg));
  }
  return collector.take();
}

}  // namespace berth

#include "cli/job_settings.h"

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

namespace berth {
namespace {

constexpr size_t kMaxJobFileBytes = kMiB;

// Builds settings from the parser's events. Unlike a tree of nodes, these show duplicate keys and
// further documents, and let nesting be refused where it starts.
class SettingCollector : public YAML::EventHandler {
 public:
  explicit SettingCollector(std::string file_name) : file_name_(std::move(file_name)) {}

  std::vector<JobSetting> take() { return std::move(settings_); }

  std::string origin(const YAML::Mark& mark) const {
    return fmt::format("{}, line {}: ", file_name_, mark.line + 1);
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
      settings_.push_back({.key = text, .origin = origin(mark)});
      place_ = Place::kValue;
      return;
    }
    if (place_ != Place::kValue && place_ != Place::kList) refuse_shape(mark);
    if (text.find('\n') != std::string::npos || text.size() > kMaxValueBytes) {
      bad_input("{}the value of {:?} must be one line of at most {} bytes", origin(mark),
                settings_.back().key, kMaxValueBytes);
    }
    settings_.back().values.push_back(text);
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
    if (place_ == Place::kValue) place_ = Place::kKey;
  }

 private:
  enum class Place { kBefore, kKey, kValue, kList, kAfter };
  static constexpr size_t kMaxValueBytes = 4096;

  [[noreturn]] void refuse_shape(const YAML::Mark& mark) const {
    if (place_ == Place::kList) {
      bad_input("{}{:?} must be a list of names, as in [a, b]; is a bracket or a quote missing?",
                settings_.back().origin, settings_.back().key);
    }
    if (place_ == Place::kValue) {
      bad_input("{}{:?} has a nested value, but a job is flat: write every key at the top level",
                settings_.back().origin, settings_.back().key);
    }
    if (place_ == Place::kAfter) {
      bad_input("{}more follows the end of the job; a file holds one, with its keys aligned",
                origin(mark));
    }
    bad_input("{}expected a line such as `model: NAME`", origin(mark));
  }

  std::string file_name_;
  std::vector<JobSetting> settings_;
  std::map<YAML::anchor_t, std::string> anchors_;
  Place place_ = Place::kBefore;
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
  std::string text(kMaxJobFileBytes + 1, '\0');
  text.resize(File::open(file).read(text.data(), text.size()));
  if (text.size() > kMaxJobFileBytes) {
    bad_input("{} is over {}, too large for a job file", file.string(),
              format_bytes(kMaxJobFileBytes));
  }

  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  // yaml-cpp notices a quote that is never closed only if the text does not end in a line break.
  if (text.find('\0') == std::string::npos) text.erase(text.find_last_not_of(" \t\r\n") + 1);
  std::istringstream stream(join_surrogate_escapes(text));
  SettingCollector collector(file.string());
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(collector)) {
    }
  } catch (const YAML::Exception& error) {
    bad_input("{}not valid YAML or JSON: {:?}", collector.origin(error.mark), error.msg);
  }
  return collector.take();
}

}  // namespace berth

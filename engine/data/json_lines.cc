#include "engine/data/json_lines.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "engine/data/columnar.h"
#include "engine/data/format.h"
#include "engine/data/json_array.h"
#include "engine/data/json_paths.h"
#include "engine/data/layouts.h"
#include "engine/data/line_reader.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr int kObjectsSampledForKeys = 1000;

struct JsonMember {
  enum class Kind { kNull, kScalar, kList, kObject, kNested };

  std::string key;
  Kind kind = Kind::kNull;
  std::string text;
  std::vector<std::string> items;
  std::vector<std::string> item_keys;

  bool has_items() const { return kind == Kind::kList || kind == Kind::kObject; }
};

// Collects the top level of one object from the parser's events, building no tree.
class MemberCollector : public nlohmann::json::json_sax_t {
 public:
  MemberCollector(const DataFile& file, int64_t line, std::vector<JsonMember>& members)
      : file_(file), line_(line), members_(members) {}

  bool null() override { return depth_ == 1 || scalar(""); }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return scalar(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return scalar(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override { return scalar(text); }
  bool string(std::string& text) override { return scalar(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }

  bool key(std::string& name) override {
    if (depth_ == 2) members_.back().item_keys.push_back(name);
    if (depth_ > 1) return true;
    if (members_.size() == kMaxColumns) refuse(fmt::format("has over {} keys", kMaxColumns));
    members_.push_back({.key = name});
    return true;
  }

  bool start_object(size_t /*size*/) override { return descend(JsonMember::Kind::kObject); }
  bool start_array(size_t /*size*/) override {
    if (depth_ == 0) refuse("is a list, not an object");
    return descend(JsonMember::Kind::kList);
  }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool parse_error(size_t position, const std::string& token,
                   const nlohmann::json::exception& /*error*/) override {
    const bool from_python = token.ends_with('N') || token.ends_with('I');
    refuse(fmt::format("is not one valid JSON object: see byte {}, in {}{}", position,
                       excerpt(token), from_python ? ". For NaN or Infinity, write null" : ""));
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    file_.refuse(line_, "the row {}", problem);
  }

  bool scalar(std::string text) {
    if (depth_ == 0) refuse("is not a JSON object");
    JsonMember& member = members_.back();
    if (depth_ == 1) {
      member.kind = JsonMember::Kind::kScalar;
      member.text = std::move(text);
    } else if (member.has_items()) {
      member.items.push_back(std::move(text));
    }
    return true;
  }

  bool descend(JsonMember::Kind kind) {
    if (depth_ > 0) members_.back().kind = depth_ == 1 ? kind : JsonMember::Kind::kNested;
    if (++depth_ > kMaxJsonDepth) refuse(fmt::format("nests over {} deep", kMaxJsonDepth));
    return true;
  }

  const DataFile& file_;
  int64_t line_;
  std::vector<JsonMember>& members_;
  int depth_ = 0;
};

JsonObjects open_objects(const DataFile& file, const ColumnChoice& columns) {
  if (is_columnar(file)) {
    const std::shared_ptr<ColumnarFile> rows = open_columnar(file);
    rows->select(columns);
    return [rows, count = int64_t{0}](std::string_view& object, int64_t& line) mutable {
      line = ++count;
      return rows->next(object);
    };
  }
  if (opens_with_bracket(file)) {
    return std::bind_front(&JsonArraySplitter::next, std::make_shared<JsonArraySplitter>(file));
  }
  return [lines = std::make_shared<LineReader>(file)](std::string_view& object, int64_t& line) {
    while (lines->next(object)) {
      line = lines->line_number();
      if (!is_blank(object)) return true;
    }
    return false;
  };
}

void collect_members(const DataFile& file, int64_t line, std::string_view object,
                     std::vector<JsonMember>& members) {
  members.clear();
  // The parser takes a zero byte for the end, and would pass over what follows.
  if (object.find('\0') != std::string_view::npos) {
    file.refuse(line, "the row has a zero byte, which JSON forbids");
  }
  MemberCollector collector(file, line, members);
  nlohmann::json::sax_parse(object, &collector);
}

// Returns the object's text, which is empty at the end of the file.
std::string next_object(const DataFile& file, const JsonObjects& objects,
                        const std::vector<std::string>& paths, int64_t& line,
                        std::vector<JsonMember>& members) {
  std::string_view object;
  if (!objects(object, line)) return {};
  collect_members(file, line, object, members);
  const auto is_key = [&](auto& path) {
    return std::ranges::count(members, path, &JsonMember::key);
  };
  if (std::ranges::all_of(paths, is_key)) return std::string(object);
  std::string fuller = with_paths_as_keys(object, paths);
  collect_members(file, line, fuller, members);
  return fuller;
}

}  // namespace

std::vector<std::string> json_lines_keys(const DataFile& file,
                                         const std::vector<std::string>& paths) {
  const bool has_schema = is_columnar(file);
  const JsonObjects objects = open_objects(file, {.needed = paths});
  int64_t line = 0;
  std::vector<std::string> keys;
  if (has_schema) keys = open_columnar(file)->names();
  if (has_schema && paths.empty()) return keys;
  std::set<std::string> seen(keys.begin(), keys.end());
  std::vector<JsonMember> members;
  int count = 0;
  bool only_nests = true;
  for (;
       count < kObjectsSampledForKeys && !next_object(file, objects, paths, line, members).empty();
       ++count) {
    for (const JsonMember& member : members) {
      only_nests &=
          member.kind == JsonMember::Kind::kObject || member.kind == JsonMember::Kind::kNested;
      if (keys.size() < kMaxColumns && seen.insert(member.key).second) keys.push_back(member.key);
    }
  }
  if (keys.empty()) bad_input("{} has no rows", file.name);
  if (count == 1 && only_nests && !has_schema) {
    bad_input(
        "{} is one JSON object, with the keys {}, but berth reads an object for each row. From "
        "pandas, save it with orient='records'; for rows under a key, use `jq -c '.KEY[]' FILE`",
        file.name, excerpts(keys));
  }
  return keys;
}

JsonLinesReader::JsonLinesReader(DataFile file, std::vector<std::string> keys,
                                 std::vector<std::string> list_keys)
    : file_(std::move(file)), keys_(std::move(keys)), list_keys_(std::move(list_keys)) {
  for (const std::string& key : keys_) {
    if (is_json_path(key) && std::ranges::count(paths_, key) == 0) paths_.push_back(key);
  }
}

bool JsonLinesReader::next(Record& record) {
  if (!objects_) {
    objects_ = open_objects(file_, {.needed = accepts_any_value_ ? paths_ : keys_,
                                    .with_others = accepts_any_value_ || keeps_objects_});
  }
  std::vector<JsonMember> members;
  std::string object = next_object(file_, objects_, paths_, record.line, members);
  if (object.empty()) return false;
  if (keeps_objects_) record.object = std::move(object);
  record.cells.clear();
  record.lists.clear();
  record.keys.clear();
  record.nested.clear();
  for (const std::string& key : keys_) {
    if (!accepts_any_value_ && std::ranges::count(members, key, &JsonMember::key) > 1) {
      file_.refuse(record.line, "the key {} appears twice", excerpt(key));
    }
    const auto found = std::ranges::find(members, key, &JsonMember::key);
    JsonMember member = found == members.end() ? JsonMember() : *found;
    const bool takes_list = std::ranges::count(list_keys_, key) > 0;
    const bool is_nested = member.kind == JsonMember::Kind::kNested;
    if (takes_list && is_nested) {
      if (!keeps_objects_) {
        file_.refuse(record.line,
                     "{} must be a plain list of texts or numbers, but holds lists or objects. {}",
                     excerpt(key), kHowToReachNested);
      }
      record.nested.insert(record.cells.size());
    } else if (takes_list && (member.has_items() || (member.kind == JsonMember::Kind::kScalar &&
                                                     is_blank(member.text)))) {
      record.lists[record.cells.size()] = std::move(member.items);
      if (!member.item_keys.empty()) record.keys[record.cells.size()] = std::move(member.item_keys);
    } else if (is_nested || member.has_items()) {
      const bool is_list = member.kind == JsonMember::Kind::kList;
      if (!accepts_any_value_) {
        file_.refuse(record.line, "{} is {}, not a text or a number. {}", excerpt(key),
                     is_list ? "a list" : "nested",
                     is_list ? "For several labels in a row, set `task: multi-label`; for words "
                               "and their tags, `task: token-classification`; for its first item, "
                               "add .0 to the name"
                             : kHowToReachNested);
      }
      member.text = is_list ? kListCell : kNestedCell;
    }
    record.cells.push_back(std::move(member.text));
  }
  return true;
}

}  // namespace berth

#include "engine/job/record.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/hf/folder.h"
#include "engine/job/json.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

bool shapes_the_result(const std::string& key) {
  const auto* field = v1::JobSpec::descriptor()->FindFieldByName(key);
  return field == nullptr ? key != "inputs" : !field->options().GetExtension(v1::key).may_resume();
}

// Whether a job may resume though its record lacks this file of the model's: the file is only
// passed on to the result, or else what it says shows in the job's keys.
bool may_be_new(const std::string& name, const ordered_json& record) {
  if (name == kModulesFile) return !record.contains("pooling");
  return is_side_file(name) || std::ranges::count(kSentenceFiles, name) > 0;
}

// An empty list is unset too, so that a new key does not keep a stored job from resuming.
ordered_json member_or_null(const ordered_json& object, const std::string& key) {
  return object.contains(key) && !object[key].empty() ? object[key] : ordered_json();
}

// Calls visit(key, value in a, value in b) where they differ. A missing member is null.
template <typename Visit>
void for_each_difference(const ordered_json& a, const ordered_json& b, const Visit& visit) {
  std::set<std::string> keys;
  for (const auto& entry : a.items()) keys.insert(entry.key());
  for (const auto& entry : b.items()) keys.insert(entry.key());
  for (const std::string& key : keys) {
    const ordered_json in_a = member_or_null(a, key);
    const ordered_json in_b = member_or_null(b, key);
    if (in_a != in_b) visit(key, in_a, in_b);
  }
}

}  // namespace

std::string job_record(const v1::JobSpec& job,
                       const std::map<std::string, std::string>& input_hashes) {
  ordered_json record = to_json(job);
  record["inputs"] = input_hashes;
  return record.dump();
}

std::vector<std::string> record_differences(const std::string& earlier, const std::string& now,
                                            const std::string& except_key) {
  const ordered_json before = ordered_json::parse(earlier);
  const ordered_json after = ordered_json::parse(now);
  const auto spell = [](const ordered_json& value) {
    return value.is_null() ? "unset" : value.dump();
  };
  std::vector<std::string> differences;
  for_each_difference(before, after, [&](const auto& key, const auto& was, const auto& is) {
    if (key == except_key || !shapes_the_result(key)) return;
    if (key == "use_prompts" && was.is_null() && is == false) return;  // Neither has any prompt.
    differences.push_back(fmt::format("{} was {} and is now {}", key, spell(was), spell(is)));
  });
  for_each_difference(member_or_null(before, "inputs"), member_or_null(after, "inputs"),
                      [&](const auto& name, const auto& was, const auto& is) {
                        if (was.is_null() && may_be_new(name, after)) return;
                        const char* how = was.is_null()  ? "is new"
                                          : is.is_null() ? "is gone"
                                                         : "has other contents";
                        differences.push_back(fmt::format("{} {}", name, how));
                      });
  return differences;
}

}  // namespace berth

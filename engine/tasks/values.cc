#include "engine/tasks/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "berth/v1/job.pb.h"

namespace berth {

bool same_word(std::string_view a, std::string_view b) {
  const auto fold = [](unsigned char c) { return c == '_' ? '-' : std::tolower(c); };
  return std::ranges::equal(a, b, {}, fold, fold);
}

std::string choose(std::string_view key, std::string_view value, const Choices& choices) {
  if (value.empty()) return std::string(*choices.supported.begin());
  for (const std::string_view word : choices.supported) {
    if (same_word(value, word)) return std::string(word);
  }
  for (const auto& [alias, word] : choices.aliases) {
    if (same_word(value, alias)) return std::string(word);
  }
  const bool planned = std::ranges::any_of(
      choices.planned, [&](std::string_view word) { return same_word(value, word); });
  throw BadKey(key, fmt::format("{}: {:?} is {}; choose from {}", key, value,
                                planned ? "not supported in this version" : "not a known value",
                                fmt::join(choices.supported, ", ")));
}

std::string choose_loss_named(std::string_view value, Choices choices) {
  // The name of each of sentence-transformers' many losses has this in it.
  if (fold_case(value).find("loss") != std::string::npos) choices.planned.push_back(value);
  return choose("loss", value, choices);
}

double declared_default(const std::string& key) {
  const auto* field = v1::JobSpec::descriptor()->FindFieldByName(key);
  return std::stod(field->options().GetExtension(v1::key).default_());
}

void require_number(std::string_view key, double value, bool holds, std::string_view rule) {
  if (!std::isfinite(value) || !holds) bad_key(key, "must be {}, not {}", rule, value);
}

}  // namespace berth

#include "engine/job/unknown_key.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/job/foreign_keys.h"
#include "engine/job/job_file.h"

namespace berth {
namespace {

size_t edit_distance(std::string_view typed, std::string_view known) {
  std::vector<size_t> row(known.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : typed) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= known.size(); ++j) {
      const size_t replaced = diagonal + (std::tolower(letter) == known[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// One of berth's keys, unless a foreign name is nearer and within a slip of the fingers.
std::string nearest_name(std::string_view typed) {
  constexpr size_t kSlip = 2;
  const auto distance_to = [&](const JobKey& key) { return edit_distance(typed, key.name); };
  std::string nearest = std::ranges::min(job_keys(), {}, distance_to).name;
  size_t least = std::min(edit_distance(typed, nearest), kSlip + 1);
  for (const auto* names : {&key_synonyms(), &foreign_key_advice()}) {
    for (const auto& entry : *names) {
      if (entry.first.size() > typed.size() + kSlip || typed.size() > entry.first.size() + kSlip)
        continue;
      if (const size_t distance = edit_distance(typed, entry.first); distance < least) {
        least = distance;
        nearest = entry.first;
      }
    }
  }
  return nearest;
}

}  // namespace

std::string describe_unknown_key(std::string_view name) {
  name = name.substr(0, 100);
  const auto& advice = foreign_key_advice();
  if (advice.contains(name)) return fmt::format("{} is not a key; {}", name, advice.at(name));
  if (name.find(':') != std::string_view::npos) {
    return fmt::format("a key is followed by a colon and an ordinary space: {:?}", name);
  }
  const std::string nearest = nearest_name(name);
  if (!advice.contains(nearest)) {
    return fmt::format("unknown key {:?}; the nearest is {}", name, nearest);
  }
  return fmt::format("unknown key {:?}; if {} was meant, {}", name, nearest, advice.at(nearest));
}

}  // namespace berth

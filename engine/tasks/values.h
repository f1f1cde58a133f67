#ifndef BERTH_ENGINE_TASKS_VALUES_H_
#define BERTH_ENGINE_TASKS_VALUES_H_

// Checks of one key's value. Each throws kBadInput with a message that opens with the key.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace berth {

struct Choices {
  std::vector<std::string_view> supported;  // The first is the default.
  std::vector<std::string_view> planned;    // Refused as unsupported rather than as mistakes.
  std::vector<std::pair<std::string_view, std::string_view>> aliases;
};

// Case, and the choice between `-` and `_`, mean nothing in a value.
bool same_word(std::string_view a, std::string_view b);

// The canonical spelling of `value`, or the default if it is empty.
std::string choose(std::string_view key, std::string_view value, const Choices& choices);

void require_number(std::string_view key, double value, bool holds, std::string_view rule);
void require_count(std::string_view key, int64_t value, int64_t least, int64_t most);

}  // namespace berth

#endif  // BERTH_ENGINE_TASKS_VALUES_H_

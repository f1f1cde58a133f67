#pragma once

#include <string>

namespace berth {

// A string without its quotes, and any other value as JSON. For either of nlohmann's types.
template <typename Json>
std::string as_text(const Json& value) {
  return value.is_string() ? value.template get<std::string>() : value.dump();
}

}  // namespace berth

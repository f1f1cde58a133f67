#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "common/error.h"

namespace berth {

// Whether `action` throws kBadInput with all of `phrases` in its message.
inline testing::AssertionResult refuses(const std::function<void()>& action,
                                        std::initializer_list<std::string_view> phrases) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.kind() != ErrorKind::kBadInput) {
      return testing::AssertionFailure() << "not reported as bad input: " << message;
    }
    for (const std::string_view phrase : phrases) {
      if (message.find(phrase) == std::string_view::npos) {
        return testing::AssertionFailure() << "'" << phrase << "' is not in: " << message;
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "accepted";
}

}  // namespace berth

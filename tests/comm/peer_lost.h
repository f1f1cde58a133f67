#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "common/error.h"

namespace berth {

inline void expect_peer_lost(const std::function<void()>& call) {
  try {
    call();
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kPeerLost) << error.what();
  }
}

}  // namespace berth

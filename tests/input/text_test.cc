// Users' text as messages show it.

#include "engine/data/text.h"

#include <gtest/gtest.h>

#include "common/text.h"

namespace berth {
namespace {

TEST(Printable, SpellsOutControlsAndKeepsText) {
  const std::string hostile = "\x1b[2J\r\n\t\x7f\xff\xc2\x9b";
  EXPECT_EQ(printable(hostile), R"(\x1b[2J\x0d\n\t\x7f\xff\u009b)");
  EXPECT_EQ(printable(printable(hostile)), printable(hostile));
  EXPECT_EQ(printable_lines("naïve\n日本語"), "naïve\n日本語");
}

TEST(Excerpt, IsShortAndHarmlessInATerminal) {
  EXPECT_EQ(excerpt("a\x1B[2J\né"), R"("a\x1b[2J\né")");
  EXPECT_EQ(excerpt(std::string(59, 'a') + "éé"), '"' + std::string(59, 'a') + "\"...");
}

}  // namespace
}  // namespace berth

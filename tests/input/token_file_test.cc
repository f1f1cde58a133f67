#include "engine/data/token_file.h"

#include <random>

#include "tests/input/refusal.h"

namespace berth {
namespace {

TEST(TokenFile, GivesBackWhatWasWritten) {
  const TempDir dir;
  std::mt19937 random(1);
  std::vector<std::vector<int32_t>> rows(3001);
  TokenFileWriter writer(dir.path() / "tokens");
  for (int32_t i = 0; i < std::ssize(rows); ++i) {
    rows[i].resize(1 + random() % 30);
    for (int32_t& id : rows[i]) id = static_cast<int32_t>(random() % 50000);
    writer.add({.ids = rows[i], .second_segment = 1, .class_id = i, .score = i * 0.5F});
  }
  EXPECT_FALSE(fs::exists(dir.path() / "tokens"));
  writer.finish();

  const TokenFile file(dir.path() / "tokens");
  ASSERT_EQ(file.rows(), std::ssize(rows));
  for (int32_t i = 0; i < file.rows(); ++i) {
    const Example row = file.row(i);
    ASSERT_TRUE(std::ranges::equal(row.ids, rows[i])) << i;
    ASSERT_EQ(std::tuple(row.second_segment, row.class_id, row.score), std::tuple(1, i, i * 0.5F));
  }
  EXPECT_THROW(file.row(file.rows()), Error);
}

TEST(TokenFile, KeepsAnnotationsAndWordsOfAnySize) {
  const TempDir dir;
  const std::vector<int32_t> numbers = {3, kNoTarget, 4, 1, 5};
  const std::vector<Word> words = {{1, 2, 0, 1}, {kNoTarget, 3, 1, 2}};
  const auto example = [&](int32_t i) -> Example {
    return {.ids = std::span(numbers).last(1 + i % 3),
            .annotations = std::span(numbers).first(i % 5),
            .words = std::span(words).first(i % 2 * 2),
            .word_texts = std::string_view("abcdefg").substr(i % 7),
            .input_row = int64_t{i} << 32};
  };
  TokenFileWriter writer(dir.path() / "tokens");
  for (int32_t i = 0; i < 2100; ++i) writer.add(example(i));
  writer.finish();

  const TokenFile file(dir.path() / "tokens");
  ASSERT_EQ(file.rows(), 2100);
  for (int32_t i = 0; i < file.rows(); ++i) {
    const Example got = file.row(i), wanted = example(i);
    ASSERT_TRUE(std::ranges::equal(got.ids, wanted.ids)) << i;
    ASSERT_TRUE(std::ranges::equal(got.annotations, wanted.annotations)) << i;
    ASSERT_TRUE(std::ranges::equal(std::as_bytes(got.words), std::as_bytes(wanted.words))) << i;
    ASSERT_EQ(std::tuple(got.word_texts, got.input_row),
              std::tuple(wanted.word_texts, wanted.input_row));
  }

  // The last row's counts of annotations, words and bytes.
  const std::string sound = read_file(dir.path() / "tokens");
  for (size_t at = sound.size() - 16; at < sound.size(); ++at) {
    std::string bytes = sound;
    bytes[at] ^= '\x80';
    write_file(dir.path() / "damaged", bytes);
    EXPECT_TRUE(refuses([&] { TokenFile(dir.path() / "damaged").rows(); }, {"is damaged"})) << at;
  }
}

// Version 2, byte for byte: stored jobs have such files, so later versions must read it.
const std::string kStoredTokenFile(
    "BERTHTOK\2\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"
    "\7\0\0\0\6\0\0\0\5\0\0\0\0\0\0\0"
    "\0\0\0\0\0\0\0\0\3\0\0\0\2\0\0\0\4\0\0\0\0\0\xC0\x3F"
    "\5\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0",
    96);

TEST(TokenFile, ReadsWhatIsStored) {
  const TempDir dir;
  write_file(dir.path() / "tokens", kStoredTokenFile);
  const TokenFile file(dir.path() / "tokens");
  ASSERT_EQ(file.rows(), 1);
  const Example row = file.row(0);
  EXPECT_TRUE(std::ranges::equal(row.ids, std::vector{7, 6, 5}));
  EXPECT_EQ(std::tuple(row.second_segment, row.class_id, row.score), std::tuple(2, 4, 1.5F));
  EXPECT_EQ(row.input_row, 5);
  EXPECT_TRUE(row.annotations.empty() && row.words.empty());
}

TEST(TokenFile, RefusesDamage) {
  const TempDir dir;
  const auto refused = [&](std::string_view bytes, std::string_view phrase) {
    write_file(dir.path() / "tokens", bytes);
    return refuses([&] { TokenFile(dir.path() / "tokens").rows(); }, {phrase});
  };
  for (size_t size = 0; size < kStoredTokenFile.size(); ++size) {
    EXPECT_TRUE(refused(kStoredTokenFile.substr(0, size), "token file")) << size;
  }
  // The header, and the row's place and lengths.
  for (size_t at = 0; at < 64; at = at == 31 ? 48 : at + 1) {
    std::string bytes = kStoredTokenFile;
    bytes[at] ^= '\x80';
    EXPECT_TRUE(refused(bytes, at / 8 == 1 ? "version" : "token file")) << at;
  }
}

}  // namespace
}  // namespace berth

// tests/e2e/test_tokenizer.py compares ids with the `tokenizers` library's.

#include "engine/tokenizer/tokenizer.h"

#include <random>

#include "engine/tokenizer/characters.h"
#include "tests/input/refusal.h"

namespace berth {
namespace {

using testing::ElementsAre;

class TokenizerTest : public testing::Test {
 protected:
  TokenizerTest() {
    write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nun\n##able\ncafe\nCafé\n!\na\n##a\n");
  }

  void write(const char* file, std::string_view text) const {
    write_file(dir_.path() / file, text);
  }
  Tokenizer load() const { return Tokenizer::load(dir_.path(), "owner/name"); }
  std::vector<int32_t> ids(std::string_view text) const { return load().encode(text, {}, 512).ids; }

 private:
  TempDir dir_;
};

TEST_F(TokenizerTest, CoversWordsWithTheLongestPieces) {
  EXPECT_THAT(ids("UNable!  CAFÉ unx[MASK]"), ElementsAre(2, 5, 6, 9, 7, 1, 4, 3));
  EXPECT_EQ(ids(std::string(100, 'a')).size(), 102U);
  EXPECT_THAT(ids(std::string(101, 'a')), ElementsAre(2, 1, 3));
}

TEST_F(TokenizerTest, KeepsCaseAndAccentsIfTold) {
  write("tokenizer_config.json", R"({"do_lower_case": false})");
  EXPECT_THAT(ids("Café CAFÉ"), ElementsAre(2, 8, 1, 3));
}

TEST_F(TokenizerTest, CutsTheLongerTextFirst) {
  const Encoding row = load().encode("a a a a a", "! !", 8);
  EXPECT_THAT(row.ids, ElementsAre(2, 10, 10, 10, 3, 9, 9, 3));
  EXPECT_EQ(row.second_segment, 5);
  EXPECT_TRUE(row.truncated);
  EXPECT_FALSE(load().encode("a a a", "! !", 8).truncated);
}

TEST_F(TokenizerTest, SurvivesAnyBytes) {
  const Tokenizer tokenizer = load();
  std::mt19937 random(2);
  for (int i = 0; i < 2000; ++i) {
    std::string text(random() % 40, 0);
    for (char& byte : text) byte = static_cast<char>(random());
    ASSERT_THAT(tokenizer.encode(text, text, 9).ids.size(),
                testing::AllOf(testing::Ge(3U), testing::Le(9U)));
  }
}

TEST_F(TokenizerTest, RefusesWhatItDoesNotImplement) {
  const auto refused = [&](const char* file, std::string_view text, std::string_view phrase) {
    write(file, text);
    return refuses([&] { load(); }, {"owner/name", phrase});
  };
  const char* config = "tokenizer_config.json";
  EXPECT_TRUE(refused(config, R"({"tokenizer_class": "BertJapaneseTokenizer"})", "BertJapanese"));
  EXPECT_TRUE(refused(config, R"({"split_special_tokens": true})", "split_special_tokens"));
  EXPECT_TRUE(refused(config, R"({"cls_token": "<s>"})", "<s>"));
  EXPECT_TRUE(refused(config, R"({"do_lower_case": "no"})", "damaged"));
  EXPECT_TRUE(refused(config, R"({"mask_token": {"content": "[MASK]", "single_word": true}})",
                      "single_word"));
  write(config, "{}");
  EXPECT_TRUE(refused("tokenizer.json", R"({"model": {"merges": []}})", "BPE"));
  EXPECT_TRUE(refused("tokenizer.json",
                      R"({"model": {"type": "WordPiece"}, "normalizer": {"type": "NFKC"}})",
                      "NFKC"));
  EXPECT_TRUE(refused("tokenizer.json", R"({"model": )", "tokenizer.json"));
}

TEST(BertNormalizer, WorksACharacterAtATime) {
  EXPECT_EQ(BertNormalizer{}.normalize("ΟΔΟΣ\u00A0\u200B中é"), "οδοσ  中 e");
  EXPECT_EQ(BertNormalizer{.strip_accents = false}.normalize("İ"), "i\u0307");
}

}  // namespace
}  // namespace berth

#include "engine/data/tag_scheme.h"

#include <gtest/gtest.h>

#include <random>

#include "engine/data/text.h"

namespace berth {
namespace {

// The entities of `tags`, as in "0-2 3-4", under the scheme of `names`.
std::string entities_of(std::string_view names, std::string_view tags) {
  const std::vector<std::string> all = split_at_blanks(names);
  const std::optional<TagScheme> scheme = TagScheme::of(all);
  if (!scheme) return "no scheme";
  std::vector<int32_t> ids;
  for (const std::string& tag : split_at_blanks(tags)) {
    ids.push_back(tag == "?" ? -1
                             : static_cast<int32_t>(std::ranges::find(all, tag) - all.begin()));
  }
  std::string text;
  for (const Entity& entity : scheme->entities(ids)) {
    text +=
        (text.empty() ? "" : " ") + std::to_string(entity.begin) + "-" + std::to_string(entity.end);
  }
  return text;
}

TEST(TagSchemes, AreToldFromTheWholeSet) {
  EXPECT_EQ(entities_of("O PER ORG", "PER PER O ORG PER"), "0-2 3-4 4-5");
  EXPECT_EQ(entities_of("O LOC MISC", "LOC LOC MISC"), "0-2 2-3");
  EXPECT_EQ(entities_of("O E-MAIL NAME", "E-MAIL E-MAIL"), "0-2");
  EXPECT_EQ(entities_of("O VITAMIN_B DRUG", "VITAMIN_B VITAMIN_B"), "0-2");
  EXPECT_EQ(entities_of("B I O", "B I B O I"), "0-2 2-3 4-5");
  EXPECT_EQ(entities_of("B M E S", "B M E S S"), "0-3 3-4 4-5");
  EXPECT_EQ(entities_of("B-O B-AC B-LF I-LF", "B-O B-LF I-LF B-O B-AC"), "1-3 4-5");
  EXPECT_EQ(entities_of("O B-P I-P B-O I-O", "B-O I-O O"), "0-2");
  EXPECT_EQ(entities_of("0 B-PER I-PER", "0 B-PER I-PER 0"), "1-3");
  EXPECT_EQ(entities_of("O B-PER I-PER X [CLS] [SEP]", "B-PER I-PER B-PER"), "0-2 2-3");
  EXPECT_EQ(entities_of("O BPER IPER BLOC", "BPER IPER BLOC BLOC"), "0-2 2-3 3-4");
  EXPECT_EQ(entities_of("O L-B L-I", "L-B L-I L-B"), "0-2 2-3");
  EXPECT_EQ(entities_of("O B-PER I-PER", "B-PER ? I-PER"), "0-1 2-3");
  EXPECT_EQ(entities_of("O Begin-PER Inside-PER", "Begin-PER Inside-PER Begin-PER"), "0-2 2-3");
  EXPECT_EQ(entities_of("O x_single x_begin x_end", "x_begin x_end x_single"), "0-2 2-3");
  EXPECT_EQ(entities_of("O end-date city", "end-date end-date"), "0-2");
}

TEST(TagSchemes, AreAbsentWhereTagsMarkNoSpans) {
  for (const char* names : {"IN NN RB VB", "CC IN LS MD NN PRP$ SYM UH WP WP$ -LRB- -RRB- , .",
                            "IN MD", "ADJ ADP AUX INTJ NOUN PUNCT SCONJ SYM VERB X _",
                            "N O ^ S V A L M E U ,", "NN VB O", "0 1 2", "O 1 2", "LABEL_0 LABEL_1",
                            "S M L", "O", "B-O O", "N-S V-S ADV PREP", "O Start-PER Cont-PER"}) {
    EXPECT_EQ(entities_of(names, ""), "no scheme") << names;
  }
}

TEST(TagSchemes, APositionIsOnEitherSideOfAType) {
  for (const char* tag : {"B-PER", "U_LOC", "PER-B", "creative-work_E", "B-O", "i-per"}) {
    EXPECT_TRUE(has_position(tag)) << tag;
  }
  for (const char* tag : {"", "O", "B", "B-", "PER", "-LRB-", "NN-TL", "U.S", "LABEL_1"}) {
    EXPECT_FALSE(has_position(tag)) << tag;
  }
}

TEST(TagSchemes, GiveBackTheEntitiesThatWereWritten) {
  const std::vector<std::string> types = {"PER", "ORG", "creative-work", "E-mail", "Other_B"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    // The positions of a first word, a middle one, a last one and an only one.
    constexpr std::string_view kSchemes[] = {"BIIB", "IIEE", "BIES", "BILU", "BMES", "BMEW"};
    const std::string_view positions = kSchemes[random() % std::size(kSchemes)];
    const bool type_first = random() % 2 == 0;
    const char separator = "-_"[random() % 2];
    std::vector<std::string> names = {random() % 2 == 0 ? "O" : "o"};
    for (const std::string& type : types) {
      for (const char position : positions) {
        std::string& name = names.emplace_back(1, separator);
        name.insert(type_first ? 0 : 1, type);
        name.insert(type_first ? name.size() : 0, 1, position);
      }
    }

    std::vector<int32_t> tags;
    std::vector<std::pair<int32_t, int32_t>> written;
    while (tags.size() < 40) {
      const auto begin = static_cast<int32_t>(tags.size());
      const auto length = static_cast<int32_t>(random() % 5);
      const auto first = static_cast<int32_t>(1 + 4 * (random() % types.size()));
      if (length == 0) tags.push_back(0);
      for (int32_t word = 0; word < length; ++word) {
        const int32_t of_many = word == 0 ? 0 : 1 + (word == length - 1 ? 1 : 0);
        tags.push_back(first + (length == 1 ? 3 : of_many));
      }
      if (length > 0) written.emplace_back(begin, begin + length);
    }

    const std::optional<TagScheme> scheme = TagScheme::of(names);
    ASSERT_TRUE(scheme.has_value()) << names[1];
    std::vector<std::pair<int32_t, int32_t>> found;
    for (const Entity& entity : scheme->entities(tags))
      found.emplace_back(entity.begin, entity.end);
    ASSERT_EQ(found, written) << names[1] << " of " << positions;
  }
}

}  // namespace
}  // namespace berth

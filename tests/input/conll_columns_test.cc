// A tagging file's words, tags and sentences are checked to be such.

#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::EndsWith;

TEST_F(DataTest, FindsTheWordsAndTagsAmongOtherColumns) {
  for (const char* text : {
           "0\ta\tB-x\n1\tb\tO\n\n0\tb\tO\n",
           "1 a B-x\n2 b O\n\n# text = b\n1 b O\n",
           "#\tsource\t[2009]\n1\ta\tB-x\n2\tb\tO\n\n#\tsource\n1\tb\tO\n",
           "a NN B-NC B-x\nb VB B-VC O\n\nb NN B-NC O\n",
           "a NNP B-NP B-x\nb VB B-VP O\n\nb NN B-NP O\n",
           "id\tNER\tWord\tPOS\n7\tB-x\ta\tNN\n9\tO\tb\tVB\n\n4\tO\tb\tNN\n",
       }) {
    EXPECT_THAT(rows(text, kTagging), ElementsAre(EndsWith("|a|b|B-x|O"), EndsWith("|b|O")))
        << text;
  }
  EXPECT_THAT(rows("The the DET\ncats cat NOUN\n", kTagging), ElementsAre("1|The|cats|DET|NOUN"));
  EXPECT_THAT(rows("Hà Nội\tB-x\nthủ đô\tO\n", kTagging), ElementsAre("1|Hà Nội|thủ đô|B-x|O"));
  EXPECT_THAT(rows("a NN B-x\n  O\n", kTagging), ElementsAre("1|a||B-x|O"));
}

TEST_F(DataTest, AsksWhichOfTwoColumnsHoldsTheTags) {
  for (const char* text :
       {"a B-x O\nb O B-y\n", "a B-x NN\nb O VB\n", "a B-x _\nb O _\n", "a B-x 7\nb O 7\n",
        "a B-x B-NP\nb O B-VP\n", "a x-B y-B\nb O O\n", "a NOUN NN\nb VERB VB\n", "a x y\nb O O\n",
        "a x B-x\nb O O\na x B-y\n"}) {
    EXPECT_TRUE(refused(text, {"line 1", "label_column"}, kTagging)) << text;
    EXPECT_EQ(tokenize(text, with(kTagging, {{"label_column", "1"}})).labels_size(), 2) << text;
  }
}

TEST_F(DataTest, RefusesWordsThatAreSomethingElse) {
  const JobFlags second = with(kTagging, {{"text_columns", "1"}});
  for (const char* text :
       {"7\ta\tB-x\n8\tb\tO\n\n9\tb\tO\n", "1-1\ta\tB-x\n1-2\tb\tO\n\n2-1\tb\tO\n",
        "s1\ta\tB-x\ns1\tb\tO\ns1\ta\tO\n\ns2\tb\tO\n"}) {
    EXPECT_TRUE(refused(text, {"column 0", "ids", "text_columns"}, kTagging)) << text;
    EXPECT_EQ(tokenize(text, second).train_rows(), 2) << text;
  }
  for (const char* swapped : {"B-x\ta\nO\tb\n", "en\ta\nen\tb\nen\tc\n", "NN\ta\nNN\tb\nNN\tc\n"}) {
    EXPECT_TRUE(refused(swapped, {"seems to hold tags"}, kTagging)) << swapped;
    EXPECT_THAT(rows(swapped, with(second, {{"label_column", "0"}})),
                ElementsAre(testing::StartsWith("1|a|b|")));
  }
  EXPECT_TRUE(refused(R"({"tokens": [101, 7], "tags": ["O", "B-x"]})", {"a token's id"}, kTagging));
  EXPECT_TRUE(refused("JJ\ta\tO\nNN\tb\tO\nJJ\tc\tB-x\n\nNN\td\tO\nJJ\te\tO\n",
                      {"seems to hold tags"}, kTagging));
  EXPECT_TRUE(refused("a b a\tx\nb b a\ty\n", {"whole sentences"}, kTagging));
}

TEST_F(DataTest, RefusesTagsThatAreSomethingElse) {
  const JobFlags positions = with(kTagging, {{"text_columns", "0"}, {"label_column", "1"}});
  EXPECT_TRUE(refused("a b\tB-x O\nb a\tO O\n", {"line 1", "whole sentence"}, positions));
  EXPECT_TRUE(refused("a\tO\nb\tB-x\na\tO\nb a\tB-x O\n", {"line 4", "several"}, positions));
  EXPECT_TRUE(
      refused("a\tB-x\nb\tI-x\na\tO\nb\t0\n", {"line 4", "unlike the other tags"}, kTagging));
  EXPECT_TRUE(
      refused("Wort\tKlasse\na\tB-x\nb\tO\n", {"line 1", "unlike the other tags"}, kTagging));
  EXPECT_TRUE(refused("a\tB-PER\nb\tB-per\na\tO\n", {"another spelling"}, kTagging));
  EXPECT_TRUE(refused("a\tNOUN\nb\tVERB\n\nb\t_\n", {"line 4", "ignore_labels"}, kTagging));
  EXPECT_TRUE(refused("#1\t7\na\tx\n\n#2\t8\nb\ty\n", {"a number among"}, kTagging));
  EXPECT_TRUE(
      refused(R"({"words": ["a"], "tags": {"0": "O"}})", {"must be a plain list"}, kTagging));
  for (const char* tags :
       {"B-x I-x 0", "B-x_y I-x_y O", ". , : `` '' ( -LRB- PRP PRP$ NA $. $, PRP+NA", "O x y"}) {
    std::string text;
    for (const std::string& tag : split_at_blanks(tags)) text += "a\t" + tag + "\n\n";
    EXPECT_EQ(tokenize(text, positions).labels_size(), split_at_blanks(tags).size()) << tags;
  }
}

TEST_F(DataTest, MakesNoWordOfAHeader) {
  std::string body;
  for (int i = 0; i < 40; ++i) body += "a\tNOUN\nb\tVERB\n\n";
  EXPECT_THAT(tokenize("Form\tupos\n" + body, kTagging).labels(), ElementsAre("NOUN", "VERB"));
  const std::string german = "Wort\tKlasse\n" + body;
  EXPECT_TRUE(refused(german, {"line 1", "set header"}, kTagging));
  EXPECT_EQ(tokenize(german, with(kTagging, {{"header", "true"}})).labels_size(), 2);
  EXPECT_EQ(
      tokenize(german, with(kTagging, {{"header", "false"}, {"format", "conll"}})).labels_size(),
      3);
  EXPECT_EQ(rows("word\tNOUN\n" + body, kTagging)[0], "1|word|a|b|NOUN|NOUN|VERB");
}

TEST_F(DataTest, RefusesAFileWithoutSentences) {
  const JobFlags second = with(kTagging, {{"text_columns", "1"}});
  for (const char* table :
       {"0\ta\tB-x\n0\tb\tO\n1\tb\tO\n", "s 1\ta\tB-x\n\tb\tO\n\tb\tO\ns 2\tb\tO\n"}) {
    EXPECT_TRUE(refused(table, {"a row for each word", "`format: conll`"}, second)) << table;
    EXPECT_EQ(tokenize(table, with(second, {{"format", "conll"}})).train_rows(), 1);
  }
  std::string unbroken;
  for (int i = 0; i < 10; ++i) unbroken += "a\tO\nb\tB-x\n";
  EXPECT_TRUE(refused(unbroken, {"14 of the 20 words", "blank line"}, kTagging));
  const std::string documents = unbroken + "\n" + unbroken;
  EXPECT_EQ(tokenize(documents, kTagging).truncated_rows(), 2);
  use_.has_models_length = true;
  EXPECT_TRUE(refused(documents, {"28 of the 40 words", "set max_length"}, kTagging));
}

}  // namespace
}  // namespace berth

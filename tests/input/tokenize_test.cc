#include "engine/data/labels.h"
#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(DataTest, WritesPairsAndSummarisesThem) {
  const v1::DataSummary summary =
      tokenize("sentence1,sentence2,score\na,b b,0.5\na a a a a,b b b,-2e0\n",
               {{"task", "regression"}}, R"({"score": 1, "sentence2": "b", "sentence1": "a"})");
  EXPECT_EQ(summary.ShortDebugString(),
            R"(train_rows: 2 validation_rows: 1 truncated_rows: 1 text_columns: "sentence1" )"
            R"(text_columns: "sentence2" label_column: "score" )"
            R"(train_lengths { rows: 2 tokens: 14 shortest: 6 longest: 8 } )"
            R"(validation_lengths { rows: 1 tokens: 5 shortest: 5 longest: 5 })");
  const TokenFile train(out() / kTrainTokens);
  EXPECT_TRUE(std::ranges::equal(train.row(0).ids, std::vector{2, 5, 3, 6, 6, 3}));
  EXPECT_EQ(train.row(0).second_segment, 3);
  EXPECT_EQ(train.row(1).score, -2);
  const TokenFile validation(out() / kValidationTokens);
  EXPECT_TRUE(std::ranges::equal(validation.row(0).ids, std::vector{2, 5, 3, 6, 3}));
  EXPECT_EQ(std::distance(fs::directory_iterator(out()), {}), 2);
}

TEST_F(DataTest, SortsLabelsWithNumbersAsNumbers) {
  EXPECT_THAT(tokenize("text,label\na,1\na,-1\na,0\n").labels(), ElementsAre("-1", "0", "1"));
  EXPECT_THAT(class_ids(), ElementsAre(2, 0, 1));
  EXPECT_THAT(tokenize("text,label\na,10\na,2.0\na,2\n", {}, "text,label\na,10.00").labels(),
              ElementsAre("2", "10"));
  EXPECT_THAT(class_ids(), ElementsAre(1, 0, 0));
  EXPECT_THAT(class_ids(kValidationTokens), ElementsAre(1));
  EXPECT_THAT(tokenize("text,label\na,pos\na,\" neg\u00A0\"\n").labels(),
              ElementsAre("neg", "pos"));
}

TEST_F(DataTest, TakesAnAccentInEitherForm) {
  EXPECT_THAT(tokenize("text,label\na,\u00E9\na,e\u0301\na,e\n").labels(),
              ElementsAre("e", "\u00E9"));
}

TEST_F(DataTest, ExpectsNoHeaderInValidationIfTrainingHadNone) {
  const JobFlags positions = {{"text_columns", "0"}, {"label_column", "1"}};
  EXPECT_EQ(tokenize("a,x\nb,x\na,y\n", positions, "a,y\nb,x\n").validation_rows(), 2);
}

TEST_F(DataTest, KeepsSimilarLabelsApartAndSaysSo) {
  EXPECT_THAT(tokenize("text,label\na,1.1\na,1.10\na,01\na,1\n").labels(),
              ElementsAre("01", "1", "1.1", "1.10"));
  EXPECT_THAT(tokenize("text,label\na,Pos\na,pos\na,neg\n").notes(),
              ElementsAre(HasSubstr(R"(separate classes: "Pos", "pos")")));
  EXPECT_THAT(tokenize("text,label\na,0\na,1\na,NA\n").notes(), ElementsAre(HasSubstr("\"NA\"")));
}

TEST_F(DataTest, TakesTheOrderAndNamesOfListedLabels) {
  const JobFlags listed = {{"labels", "pos"}, {"labels", "neg"}};
  EXPECT_THAT(tokenize("text,label\na,neg\na,pos\n", listed).labels(), ElementsAre("pos", "neg"));
  EXPECT_THAT(class_ids(), ElementsAre(1, 0));
  EXPECT_THAT(tokenize("text,label\na,1\na,0\n", listed).notes(), ElementsAre(HasSubstr("named")));
  EXPECT_THAT(class_ids(), ElementsAre(1, 0));
  EXPECT_TRUE(refused("text,label\na,1\na,2\n", {"line 2", "\"1\""}, listed));
  EXPECT_TRUE(refused("text,label\na,1\n", {"twice"}, {{"labels", "1"}, {"labels", "1.0"}}));
}

TEST_F(DataTest, RefusesAnUnseenLabelAndWritesNothing) {
  EXPECT_TRUE(
      refuses([&] { tokenize("text,label\na,x\nb,y\n", {}, "text,label\n\"a\na\",x\nb,z\n"); },
              {"dev.txt, line 4", "\"z\"", R"("x", "y")"}));
  EXPECT_TRUE(fs::is_empty(out()));
}

TEST_F(DataTest, RefusesLabelsThatCannotBeLearned) {
  EXPECT_TRUE(refused("text,label\na,1\nb,1.0\n", {"train.txt", "two classes"}));
  EXPECT_TRUE(refused("text,label\na," + std::string(kMaxLabelBytes + 1, 'x'), {"line 2", "256"}));
  std::string many = "text,label\n";
  for (size_t i = 0; i <= kMaxClasses; ++i) many += fmt::format("a,{}\n", i);
  EXPECT_TRUE(refused(many, {"line 10002", "regression"}));
  for (const char* score : {"high", "nan", "inf", "1e39", "3,5", "0x10"}) {
    EXPECT_TRUE(refused(fmt::format("text;label\na;1\nb;{}\n", score), {"line 3", score},
                        {{"task", "regression"}}));
  }
}

TEST_F(DataTest, CountsRowsWithNoTextOrNoLabel) {
  std::string lines;
  for (const char* text : {"null", R"("")", R"("  ")", R"("NA")", R"("null")", "42"}) {
    lines += fmt::format("{{\"text\": {}, \"label\": true}}\n", text);
  }
  lines += "{\"text\": \"a\"}\n{\"text\": 1.50, \"label\": false}\n";
  EXPECT_THAT(rows(lines), ElementsAre("4|NA|true", "5|null|true", "6|42|true", "8|1.50|false"));
  const v1::DataSummary summary = tokenize(lines);
  EXPECT_EQ(summary.train_rows(), 4);
  EXPECT_EQ(summary.skipped_rows(), 4);
  EXPECT_THAT(summary.notes(),
              ElementsAre("train.txt: left out 3 rows with no text (lines 1, 2, 3).",
                          "train.txt: left out 1 row with no label (line 7)."));
}

TEST_F(DataTest, KeepsAPairThatHasOneText) {
  const v1::DataSummary summary = tokenize("text1,text2,label\na,,x\na,b,y\n");
  EXPECT_EQ(summary.train_rows(), 2);
  EXPECT_THAT(summary.notes(), ElementsAre(HasSubstr("only one of the two texts (line 2)")));
}

TEST_F(DataTest, RefusesWhatTheModelCannotLookUp) {
  const char* pairs = "text1,text2,label\na,a,x\na,b,y\n";
  EXPECT_TRUE(refused(pairs, {"max_length 4"}, {{"max_length", "4"}}));
  limits_.vocab_size = 6;
  EXPECT_TRUE(refused(pairs, {"line 3", "vocab_size"}));
  limits_.type_vocab_size = 1;
  EXPECT_TRUE(refused(pairs, {"type_vocab_size"}));
}

}  // namespace
}  // namespace berth

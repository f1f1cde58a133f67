#include <random>
#include <set>

#include "engine/data/row_ledger.h"
#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(DataTest, WritesPairsAndSummarisesThem) {
  const v1::DataSummary summary =
      tokenize("sentence1,sentence2,score\na,b b,0.5\na a a a a,b b b,-2e0\n",
               {{"task", "regression"}}, R"({"score": 1, "sentence2": "b", "sentence1": "a"})");
  EXPECT_EQ(
      summary.ShortDebugString(),
      R"(train_rows: 2 validation_rows: 1 truncated_rows: 1 text_columns: "sentence1" )"
      R"(text_columns: "sentence2" label_column: "score" )"
      R"(train_lengths { rows: 2 tokens: 14 shortest: 6 longest: 8 )"
      R"(histogram: 0 histogram: 0 histogram: 0 histogram: 2 } )"
      R"(validation_lengths { rows: 1 tokens: 5 shortest: 5 longest: 5 )"
      R"(histogram: 0 histogram: 0 histogram: 0 histogram: 1 } )"
      R"(sample { column: "sentence1" value: "a" } sample { column: "sentence2" value: "b b" } )"
      R"(sample { column: "score" value: "0.5" is_label: true })");
  const TokenFile train(out() / kTrainTokens);
  EXPECT_TRUE(std::ranges::equal(train.row(0).ids, std::vector{2, 5, 3, 6, 6, 3}));
  EXPECT_EQ(train.row(0).second_segment, 3);
  EXPECT_EQ(train.row(1).score, -2);
  const TokenFile validation(out() / kValidationTokens);
  EXPECT_TRUE(std::ranges::equal(validation.row(0).ids, std::vector{2, 5, 3, 6, 3}));
  EXPECT_EQ(std::distance(fs::directory_iterator(out()), {}), 2);
}

TEST_F(DataTest, SortsLabelsWithNumbersAsNumbers) {
  EXPECT_THAT(tokenize("text,label\na,1\na,-1\na,0\n", {{"literal_labels", "true"}}).labels(),
              ElementsAre("-1", "0", "1"));
  EXPECT_THAT(class_ids(), ElementsAre(2, 0, 1));
  EXPECT_THAT(tokenize("text,label\na,5\na,1\na,3\na,2\na,4\n").labels(),
              ElementsAre("1", "2", "3", "4", "5"));
  EXPECT_THAT(class_ids(), ElementsAre(4, 0, 2, 1, 3));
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
  for (const char* score : {"high", "nan", "inf", "1e39", "1,234.5", "0x10"}) {
    EXPECT_TRUE(refused(fmt::format("text;label\na;1\nb;{}\n", score), {"line 3", score},
                        {{"task", "regression"}}));
  }
}

TEST_F(DataTest, ReadsADecimalCommaUnlessItMayPartThousands) {
  const JobFlags scored = {{"task", "regression"}};
  tokenize("text;score\na;1,250\nb;-0,5\na;3\n", scored);
  EXPECT_THAT(scores(), ElementsAre(1.25, -0.5, 3));
  EXPECT_THAT(rows("a\t2,5\nb\t1\n", {scored[0], {"text_columns", "0"}, {"label_column", "1"}}),
              ElementsAre("1|a|2,5", "2|b|1"));
  for (const char* cells : {"7\nb;1,250", "0.5\nb;1,250\na;0,5", "0,5\nb;1.250"}) {
    EXPECT_TRUE(refused(fmt::format("text;score\na;{}\n", cells), {"line 3", "thousands"}, scored));
  }
}

TEST_F(DataTest, RescalesScoresByTheirRange) {
  const auto range = [](const char* lowest, const char* highest, const char* task = "embedding") {
    return JobFlags{{"task", task}, {"score_range", lowest}, {"score_range", highest}};
  };
  const char* stars = "text1;text2;score\na;b;1\nb;a;4,000\na;a;5\n";
  EXPECT_TRUE(refused(stars, {"line 3", "score_range"}, {{"task", "embedding"}}));
  tokenize(stars, range("1", "5"));
  EXPECT_THAT(scores(), ElementsAre(0, 0.75, 1));
  EXPECT_TRUE(refused(stars, {"line 4", "0 to 4"}, range("0", "4")));
  EXPECT_TRUE(refused(stars, {"score_range", "[5, 1]"}, range("5", "1")));
  tokenize(stars, {{"task", "embedding"}, {"score_range", "1,5"}});
  EXPECT_THAT(scores(), ElementsAre(0, 0.75, 1));
  EXPECT_TRUE(refused(stars, {"score_range is for embedding"}, range("1", "5", "regression")));
}

TEST_F(DataTest, CountsClassesLengthsAndRowsInBothFiles) {
  const v1::DataSummary summary = tokenize("text,label\na,x\na b,y\na b a,y\na,x\nb b b,y\n", {},
                                           "text,label\nb,x\nA B,x\nb a,x\na,y\na,y\n");
  EXPECT_THAT(summary.train_label_counts(), ElementsAre(2, 3));
  EXPECT_THAT(summary.validation_label_counts(), ElementsAre(3, 2));
  EXPECT_THAT(summary.train_lengths().histogram(), ElementsAre(0, 0, 3, 2));
  EXPECT_EQ(summary.validation_rows_in_train(), 3);
  EXPECT_THAT(summary.notes(), ElementsAre(HasSubstr("also trained on (lines 3, 5, 6)")));
  EXPECT_THAT(
      tokenize("text,labels\na,\"x,y,x\"\nb,y\n", {{"task", "multi-label"}}).train_label_counts(),
      ElementsAre(1, 2));
  EXPECT_THAT(tokenize("a O\nb O\n\na B-x\n", {{"task", "ner"}}).train_label_counts(),
              ElementsAre(1, 2));
}

TEST(RowLedger, FindsTheSameRowsInLotsOfAnySize) {
  const TempDir dir;
  std::mt19937 random(9);
  RowLedger train(dir.path()), validation(dir.path());
  std::set<int32_t> trained;
  LineTally expected;
  const auto draw = [&] { return std::array{static_cast<int32_t>(random() % 9000)}; };
  for (int line = 1; line <= 5000; ++line) {
    const auto ids = draw();
    train.add(line, hash_of_tokens(ids));
    trained.insert(ids[0]);
  }
  for (int line = 1; line <= 300; ++line) {
    const auto ids = draw();
    validation.add(line, hash_of_tokens(ids));
    if (trained.contains(ids[0])) expected.add(line);
  }
  for (const size_t lot : {37, 300, 1000}) {
    EXPECT_EQ(rows_also_in(validation, train, lot).describe(""), expected.describe("")) << lot;
  }
}

// A different text of five tokens for each number below 32.
std::string text_numbered(unsigned number) {
  std::string text;
  for (int bit = 0; bit < 5; ++bit) text += (number >> bit) % 2 == 0 ? "a " : "b ";
  return text;
}

TEST_F(DataTest, HoldsOutATextsCopiesWithIt) {
  std::mt19937 random(3);
  std::string text = "text,score\n";
  for (int row = 0; row < 100; ++row)
    text += text_numbered(row < 20 ? row : random() % 20) + ",1\n";
  JobFlags flags = {{"task", "regression"}, {"validation_split", "0.25"}};
  const v1::DataSummary summary = tokenize(text, flags);
  const IdRows held = written(&Example::ids, kValidationTokens);
  const std::set distinct(held.begin(), held.end());
  EXPECT_EQ(distinct.size(), 5);
  for (const auto& row : written(&Example::ids)) EXPECT_FALSE(distinct.contains(row));
  EXPECT_EQ(summary.train_rows() + summary.validation_rows(), 100);
  EXPECT_TRUE(refused("text,score\na,1\na,2\n", {"copies"}, flags));
  flags.emplace_back("validation_split_by", "row");
  EXPECT_GT(tokenize(text, flags).validation_rows_in_train(), 20);
}

TEST_F(DataTest, RefusesToTrainOnTextThatIsMostlyUnknown) {
  const char* text = "text,label\na c c,x\nc c,y\n";
  EXPECT_TRUE(refused(text, {"80%", "owner/name", "`max_unknown_share: 1`"}));
  EXPECT_DOUBLE_EQ(tokenize(text, {{"max_unknown_share", "1"}}).unknown_share(), 0.8);
  EXPECT_TRUE(refused("a c c c\n", {"75%"}, {{"task", "masked-lm"}}));
}

TEST_F(DataTest, HoldsOutASeededShare) {
  constexpr int kRows = 20;
  std::string text = "text,score\n";
  for (int row = 0; row < kRows; ++row) text += fmt::format("{},{}\n", text_numbered(row), row);
  const auto held_out = [&](int seed) {
    const v1::DataSummary summary = tokenize(text, {{"task", "regression"},
                                                    {"validation_split", "0.25"},
                                                    {"data_seed", std::to_string(seed)},
                                                    {"seed", "1"}});
    EXPECT_EQ(std::tuple(summary.train_rows(), summary.validation_rows()), std::tuple(15, 5));
    const TokenFile validation(out() / kValidationTokens);
    std::vector<float> held(validation.rows());
    for (int64_t i = 0; i < validation.rows(); ++i) held[i] = validation.row(i).score;
    std::set<float> all(held.begin(), held.end());
    for (const float score : scores()) all.insert(score);
    EXPECT_EQ(all.size(), kRows);
    return held;
  };
  // A checkpoint resumes only if every build divides the rows alike.
  EXPECT_THAT(held_out(42), ElementsAre(2, 3, 11, 12, 19));
  std::set<float> ever_held;
  for (int seed = 0; seed < 20; ++seed) {
    for (const float row : held_out(seed)) ever_held.insert(row);
  }
  EXPECT_EQ(ever_held.size(), kRows);
  EXPECT_EQ(std::distance(fs::directory_iterator(out()), {}), 2);
}

TEST_F(DataTest, SaysWhatASplitCannotDo) {
  const JobFlags half = {{"validation_split", "0.5"}};
  EXPECT_TRUE(
      refused("text,label\na,x\nb,y\na,x\n", {"too few", "`validation_split_by: row`"}, half));
  for (int seed = 0; seed < 8; ++seed) {
    const JobFlags flags = {half[0], {"data_seed", std::to_string(seed)}};
    const char* text = "text,label\na,x\nb,y\nb b,y\na,x\nb a,y\n";
    EXPECT_EQ(tokenize(text, flags).train_label_counts(0), 2) << seed;
  }
  EXPECT_THAT(tokenize("text,label\na,x\nb,y\n", {half[0], {"validation_split_by", "row"}}).notes(),
              ElementsAre(HasSubstr("holds out every row with the label")));
  EXPECT_TRUE(refused("text,score\na,1\n", {"one row"}, {half[0], {"task", "regression"}}));
  EXPECT_TRUE(refused("", {"validation_split", "0.1"}, {{"validation_split", "10"}}));
  EXPECT_TRUE(refused("", {"only one"}, {half[0], {"validation_file", "dev.csv"}}));
}

TEST_F(DataTest, CountsRowsWithNoTextOrNoLabel) {
  std::string lines;
  for (const char* text : {"null", R"("")", R"("  ")", R"("NA")", R"("null")", "42"}) {
    lines += fmt::format("{{\"text\": {}, \"label\": true}}\n", text);
  }
  lines += "{\"text\": \"a\"}\n{\"text\": 1.50, \"label\": false}\n";
  EXPECT_THAT(rows(lines), ElementsAre("4|NA|true", "5|null|true", "6|42|true", "8|1.50|false"));
  const v1::DataSummary summary = tokenize(lines, {{"max_unknown_share", "1"}});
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
}

}  // namespace
}  // namespace berth

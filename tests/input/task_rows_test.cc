// The rows of tagging, multi-label and embedding jobs, and those of a file to evaluate or predict
// on.

#include <random>

#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(DataTest, ReadsOneTaggedCorpusInManyForms) {
  for (const char* text : {
           "#\tO\n\"\tB-x\n\na\tO\n",
           "#\tO\r\n\"\tB-x\r\n\t\r\n\r\na\tO",
           "-DOCSTART- -X- -X- O\n\n# SYM I-NP O\n\" \" O B-x\n\n-DOCSTART- -X- -X- O\na DT  I-NP "
           "O \n",
           "# sent_id = 1\n#\tO\t\n\"\t\tB-x\n\n# id 2\tdomain=en\na\tO\n\n\n",
           "word tag\n# O\n\" B-x\n \na\tO\n",
           R"({"id": 0, "tokens": ["#", "\""], "pos_tags": [1, 2], "ner_tags": ["O", "B-x"]})"
           "\n"
           R"({"tokens": ["a"], "ner_tags": ["O"]})",
       }) {
    EXPECT_THAT(rows(text, kTagging),
                ElementsAre(testing::EndsWith("|#|\"|O|B-x"), testing::EndsWith("|a|O")))
        << text;
  }
  EXPECT_THAT(
      rows("1\tNew York\tB-x\t_\n", with(kTagging, {{"text_columns", "1"}, {"label_column", "2"}})),
      ElementsAre("1|New York|B-x"));
  EXPECT_THAT(rows("a\uFEFF\tO\nb \tO\n\tO\n", kTagging), ElementsAre("1|a\uFEFF|b||O|O|O"));
}

TEST_F(DataTest, TellsRemarksFromHashtags) {
  EXPECT_THAT(rows("#begin document (a)\n#id=1\n#tag\tO\n#\tO\n", kTagging),
              ElementsAre("3|#tag|#|O|O"));
  const char* spaced = "# newdoc\n# 17\n# O\na B-x\n";
  EXPECT_THAT(rows(spaced, kTagging), ElementsAre("3|#|a|O|B-x"));
  EXPECT_THAT(tokenize(spaced, kTagging).notes(), ElementsAre(HasSubstr("(lines 1, 2)")));
  EXPECT_TRUE(refused("a\tO\n\n#tag\nb\tO\n", {"line 3", "1 field"}, kTagging));
}

TEST_F(DataTest, ReadsOnlyTheWordsOfConllU) {
  std::string text = "# text = del mar\n";
  for (const char* line : {"1-2\tdel\t_\t_", "1\tde\tde\tADP", "2\tel\tel\tDET",
                           "2.1\tes\tser\tAUX", "3\tmar\tmar\tNOUN"}) {
    text += fmt::format("{}\t_\t_\t0\troot\t_\t_\n", line);
  }
  EXPECT_THAT(rows(text, kTagging), ElementsAre("2|de|el|mar|ADP|DET|NOUN"));
  EXPECT_THAT(tokenize(text, with(kTagging, {{"max_unknown_share", "1"}})).notes(),
              ElementsAre(HasSubstr("(lines 2, 5)")));
  EXPECT_THAT(rows(text, with(kTagging, {{"text_columns", "2"}, {"label_column", "7"}})),
              ElementsAre("2|de|el|mar|root|root|root"));
  EXPECT_THAT(rows("1 CD O\n2-3 CD O\ngoals NNS O\n", kTagging),
              ElementsAre("1|1|2-3|goals|O|O|O"));
}

TEST_F(DataTest, RefusesTagsThatDoNotLineUp) {
  EXPECT_TRUE(refused("a\tO\nb\n", {"line 2", "1 field", "line 1 has 2"}, kTagging));
  EXPECT_TRUE(refused("a\nb\n", {"line 1", "no tag"}, kTagging));
  EXPECT_TRUE(
      refused("a O\n", {"label_column", "0 to 1"}, with(kTagging, {{"label_column", "ner"}})));
  EXPECT_TRUE(
      refused(R"({"words": ["a", "b"], "tags": ["O"]})", {"line 1", "2 words", "has 1"}, kTagging));
  EXPECT_TRUE(refused(R"({"words": "a b", "tags": ["O"]})", {"line 1", "list of words"}, kTagging));
  EXPECT_TRUE(refused(R"({"words": ["a"], "tags": [null]})", {"line 1", "empty item"}, kTagging));
  EXPECT_TRUE(refused(R"({"words": [["a"]], "tags": ["O"]})", {"line 1", "plain list"}, kTagging));
}

TEST_F(DataTest, RefusesNumberedTagsThatCouldBeMisread) {
  EXPECT_TRUE(refused(R"({"tokens": ["a", "b", "c"], "tags": [-100, 0, 1]})", {"-100", "aligned"},
                      kTagging));
  EXPECT_TRUE(refused(R"({"tokens": ["a", "b"], "tags": [1, 2]})", {"line 1", "labels"},
                      with(kTagging, {{"labels", "O"}, {"labels", "B-x"}, {"labels", "I-x"}})));
}

TEST_F(DataTest, NamesNumberedTags) {
  const char* numbered = R"({"tokens": ["a", "b"], "ner_tags": [0, 2]})";
  EXPECT_THAT(tokenize(numbered, kTagging).labels(), ElementsAre("0", "2"));
  const JobFlags named = with(kTagging, {{"labels", "O"}, {"labels", "I-x"}, {"labels", "B-x"}});
  EXPECT_THAT(tokenize(numbered, named, "a\tI-x\n").labels(), ElementsAre("O", "I-x", "B-x"));
  EXPECT_EQ(written(&Example::annotations), (IdRows{{-1, 0, 2, -1}}));
  EXPECT_EQ(written(&Example::annotations, kValidationTokens), (IdRows{{-1, 1, -1}}));
}

TEST_F(DataTest, KeepsTagsAlignedPastWordsThatTheModelDoesNotSee) {
  // Their numbers of tokens are their places here.
  const std::string spellings[] = {"\u00AD", "a", "a.", "b.b"};
  std::mt19937 random(7);
  std::vector<std::vector<std::pair<int, int>>> sentences(200);
  std::string text;
  for (auto& sentence : sentences) {
    for (size_t count = 1 + random() % 7; count > 0; --count) {
      const auto [spelling, tag] = sentence.emplace_back(random() % 4, random() % 3);
      text += fmt::format("{}\t{}\n", spellings[spelling], "XYZ"[tag]);
    }
    text += "\n";
  }
  const v1::DataSummary summary = tokenize(text, kTagging);
  const TokenFile file(out() / kTrainTokens);
  ASSERT_EQ(file.rows(), std::ssize(sentences));
  int64_t unscored = 0;
  for (int64_t i = 0; i < file.rows(); ++i) {
    const Example row = file.row(i);
    ASSERT_EQ(row.words.size(), sentences[i].size());
    std::vector<int32_t> tags(row.ids.size(), kNoTarget);
    int32_t next_token = 1;
    for (size_t place = 0; place < row.words.size(); ++place) {
      const auto [spelling, tag] = sentences[i][place];
      const bool seen = spelling > 0 && next_token < 7;
      ASSERT_EQ(row.words[place].token, seen ? next_token : kNoTarget);
      ASSERT_EQ(row.words[place].tag, tag);
      ASSERT_EQ(row.text_of(row.words[place]), spellings[spelling]);
      if (seen) tags[next_token] = tag;
      unscored += seen ? 0 : 1;
      next_token += spelling;
    }
    ASSERT_TRUE(std::ranges::equal(row.annotations, tags)) << i;
  }
  EXPECT_GT(summary.truncated_rows(), 0);
  EXPECT_EQ(summary.unscored_words(), unscored);
  EXPECT_THAT(summary.notes(), ElementsAre(HasSubstr(fmt::format(", {} in all", unscored))));
}

TEST_F(DataTest, ReadsListsOfLabelsInManyForms) {
  for (const char* text : {
           "text\tlabels\na\t10,2\nb\t\na\t2\n",
           "text,labels\na,\"2, 10, 2,\"\nb,\na,2.0\n",
           "text,labels\na,\"[2, 10]\"\nb,[]\na,['2']\n",
           "text,labels\na,[ 2 10]\nb,[]\na,[2]\n",
           R"({"text": "a", "labels": [2, "10"]})"
           "\n"
           R"({"text": "b", "labels": []})"
           "\n"
           R"({"text": "b", "labels": null})"
           "\n"
           R"({"text": "a", "labels": 2})",
       }) {
    const v1::DataSummary summary = tokenize(text, with(kMultiLabel, {{"empty_labels", "none"}}));
    EXPECT_THAT(summary.labels(), ElementsAre("2", "10")) << text;
    EXPECT_EQ(written(&Example::annotations), (IdRows{{0, 1}, {}, {0}})) << text;
  }
  EXPECT_THAT(
      rows("a\t4,27\tid\n", with(kMultiLabel, {{"text_columns", "0"}, {"label_column", "1"}})),
      ElementsAre("1|a|4|27"));
}

TEST_F(DataTest, QuestionsListsOfLabelsThatMayBeMisread) {
  const char* bars = "text,labels\na,x|y\nb,y\n";
  EXPECT_TRUE(refused(bars, {"line 2", R"(label_separator: "|")"}, kMultiLabel));
  EXPECT_THAT(tokenize(bars, with(kMultiLabel, {{"label_separator", "|"}})).labels(),
              ElementsAre("x", "y"));
  EXPECT_TRUE(refused("text,labels\na,[0 1. 0]\nb,[2]\n", {"line 2", "0 or a 1"}, kMultiLabel));
  const char* empty = "text,labels\na,x\nb,\nb,y\n";
  EXPECT_TRUE(
      refused(empty, {"line 3", "`empty_labels: none`", "`empty_labels: skip`"}, kMultiLabel));
  EXPECT_THAT(rows(empty, with(kMultiLabel, {{"empty_labels", "skip"}})),
              ElementsAre("2|a|x", "4|b|y"));
  EXPECT_THAT(rows("text,labels\na,[0 1]\nb,[1]\n", kMultiLabel), ElementsAre("2|a|0|1", "3|b|1"));
  EXPECT_THAT(rows("text\tlabels\na\t('x', 'y')\nb\t(2,)\na\t{3}\nb\t(z)\n", kMultiLabel),
              ElementsAre("2|a|x|y", "3|b|2", "4|a|3", "5|b|(z)"));
}

TEST_F(DataTest, FramesAndCutsEachTextOfAnEmbeddingRow) {
  const v1::DataSummary summary =
      tokenize("q1,q2,score\na a a,b,0.5\na,,1\nb,a,-1\n", with(kEmbedding, {{"max_length", "4"}}));
  EXPECT_EQ(written(&Example::ids), (IdRows{{2, 5, 5, 3, 2, 6, 3}, {2, 6, 3, 2, 5, 3}}));
  EXPECT_EQ(std::tuple(summary.texts_per_row(), summary.truncated_rows(), summary.skipped_rows()),
            std::tuple(2, 1, 1));
  const TokenFile file(out() / kTrainTokens);
  EXPECT_THAT(file.row(0).text_ends(), ElementsAre(4, 7));
  EXPECT_THAT(file.row(1).text_ends(), ElementsAre(3, 6));
  EXPECT_EQ(std::tuple(file.row(0).second_segment, file.row(0).score), std::tuple(7, 0.5F));
}

TEST_F(DataTest, TakesTheLabelsThatAnEmbeddingLossNeeds) {
  const char* stars = "text1,text2,score\na,b,1\nb,a,4.5\n";
  EXPECT_TRUE(refused(stars, {"line 3", "4.5", "cosent"}, kEmbedding));
  EXPECT_EQ(tokenize(stars, with(kEmbedding, {{"loss", "cosent"}})).train_rows(), 2);
  const char* classes = "premise,hypothesis,label\na,b,yes\nb,a,no\n";
  EXPECT_TRUE(refused(classes, {"line 2", "softmax"}, kEmbedding));
  EXPECT_THAT(tokenize(classes, with(kEmbedding, {{"loss", "softmax"}})).labels(),
              ElementsAre("no", "yes"));
  EXPECT_THAT(class_ids(), ElementsAre(1, 0));
  EXPECT_TRUE(refused(classes, {"\"label\" is a label column"},
                      with(kEmbedding, {{"loss", "multiple-negatives"}})));
}

TEST_F(DataTest, InfersAnchorsPositivesAndNegativesOnlyWhenPlain) {
  EXPECT_THAT(rows("id,negative_1,positive,anchor,negative_2\n1,n,p,a,m\n", kEmbedding),
              ElementsAre("2|a|p|n|m|"));
  EXPECT_THAT(rows("sentence1,sentence2\na,p\n", kEmbedding), ElementsAre("2|a|p|"));
  EXPECT_TRUE(refused("x,y,z\na,b,a\n", {"text_columns"}, kEmbedding));
  EXPECT_TRUE(refused("text_a,text_b,closeness,verdict\na,b,1,x\n",
                      {"label_column", "multiple-negatives"}, kEmbedding));
  EXPECT_TRUE(refused("text,label\na,1\n", {"two texts", "text_columns"}, kEmbedding));
}

TEST_F(DataTest, KnowsALabelByItsValuesWhereEveryRowIsTakenAsAMatch) {
  const JobFlags ranking = with(kEmbedding, {{"loss", "multiple-negatives"}});
  const JobFlags named = with(ranking, {{"text_columns", "q"}, {"text_columns", "p"}});
  EXPECT_TRUE(refused("anchor,positive,ok\na,b,1\nb,a,0\n", {"\"ok\"", "as a match"}, ranking));
  EXPECT_TRUE(refused("anchor,positive,negative\na,b,Nein\nb,a,Ja\na,a,Ja\nb,b,Ja\n",
                      {"\"negative\""}, kEmbedding));
  EXPECT_TRUE(refused(R"([{"q": "a", "p": "b", "same": true, "id": [1]},
                          {"q": "b", "p": "a", "same": false}])",
                      {"\"same\""}, named));
  for (const char* text : {"q,p,sim,n\na,b,0.9,1\nb,a,0.1,1\n", "q,p,sim\na,b,yes\nb,a,\n",
                           "q,p,sim\na,b,37%\nb,a,NA\n", "q,p,sim\na,b,exact\nb,a,off topic\n"}) {
    EXPECT_TRUE(refused(text, {R"(`ignore_columns: "sim"`)"}, named));
    EXPECT_EQ(tokenize(text, with(named, {{"ignore_columns", "sim"}})).train_rows(), 2);
  }
  EXPECT_TRUE(
      refused("q,p,ok\na,b,not a match\nb,a,a good match\na,a,a good match\nb,b,not a match\n",
              {"\"ok\""}, named));
  EXPECT_TRUE(refused("question,answer,year\na,b,1999\n", {"label_column", "multiple-negatives"},
                      kEmbedding));
  EXPECT_EQ(tokenize("q,p,n\na,b,3\nb,a,4\na,a,6\nb,b,9\n", named).train_rows(), 4);
  EXPECT_THAT(tokenize("id,q,p,ok\n0,a,b,1\n1,b,a,1\n", named).notes(), ElementsAre());
}

TEST_F(DataTest, GivesAPairOneTypeIfTheModelHasNone) {
  limits_.type_vocab_size = 0;
  tokenize("text1,text2,label\na,b,x\nb,a,y\n");
  EXPECT_EQ(TokenFile(out() / kTrainTokens).row(0).second_segment, 5);
}

TEST_F(DataTest, EvaluatesByTheModelsLabels) {
  use_ = {.purpose = v1::PURPOSE_EVALUATE, .model_labels = {"pos", "neg", "mixed"}};
  const v1::DataSummary summary = tokenize("text,label\na,neg\nb,neg\n");
  EXPECT_THAT(summary.labels(), ElementsAre("pos", "neg", "mixed"));
  EXPECT_EQ(std::tuple(summary.train_rows(), summary.validation_rows()), std::tuple(0, 2));
  EXPECT_THAT(class_ids(kValidationTokens), ElementsAre(1, 1));
  EXPECT_FALSE(fs::exists(out() / kTrainTokens));
  tokenize("text,label\na,2\nb,0\n");
  EXPECT_THAT(class_ids(kValidationTokens), ElementsAre(2, 0));
  EXPECT_TRUE(
      refused("text,label\na,neg\nb,good\n", {"dev.txt, line 3", "\"good\"", "the model's"}));
}

TEST_F(DataTest, NumbersTheRowsToPredictOn) {
  use_ = {.purpose = v1::PURPOSE_PREDICT, .model_labels = {"x", "y"}};
  for (const char* text :
       {"a, a\n\nb\n", "text\na, a\n\"\"\nb\n", "id,review\n1,\"a, a\"\n2,\n3,b\n",
        "text,label\n\"a, a\",unknown\n,x\nb,\n", "text,label\n\"a, a\",\n,\nb,\n",
        "{\"text\": \"a, a\"}\n{\"text\": null}\n\n{\"text\": \"b\", \"label\": [1]}\n"}) {
    const JobFlags flags =
        text[0] == 'i' ? JobFlags{{"format", "csv"}, {"label_column", "stars"}} : JobFlags{};
    EXPECT_EQ(tokenize(text, flags).skipped_rows(), 1) << text;
    EXPECT_EQ(written(&Example::ids, kValidationTokens), (IdRows{{2, 5, 1, 5, 3}, {2, 6, 3}}))
        << text;
    EXPECT_EQ(TokenFile(out() / kValidationTokens).row(1).input_row, 2) << text;
  }
}

TEST_F(DataTest, PredictsOnlyWhereItIsPlainWhatTheTextIs) {
  use_ = {.purpose = v1::PURPOSE_PREDICT, .model_labels = {"x", "y"}};
  EXPECT_THAT(rows("a\t3\nb\t4\n", {{"text_columns", "0"}}), ElementsAre("1|a|", "2|b|"));
  EXPECT_THAT(rows("sentence1,sentence2\na,b\n"), ElementsAre("2|a|b|"));
  EXPECT_TRUE(refused("ticket,message_body\n7,a b\n", {"text_columns"}));
  EXPECT_TRUE(refused("sentence1,sentence2\na,b\n", {"text_columns"}, kEmbedding));
  EXPECT_EQ(tokenize("a\nb\n", kEmbedding).texts_per_row(), 1);
  EXPECT_THAT(rows("a\nb\n\nb\n", kTagging), ElementsAre("1|a|b|", "4|b|"));
  EXPECT_THAT(rows("a b\nb\n", with(kTagging, {{"format", "text"}})),
              ElementsAre("1|a b|", "2|b|"));
  EXPECT_TRUE(refused("a b\n\nb\n", {"line 3", "format: text"}, kTagging));
  EXPECT_TRUE(refused("a b b\n\n", {"line 1", "format: text", "format: conll"}, kTagging));
  EXPECT_THAT(rows("a O\nb O\n\nb O\n", kTagging), ElementsAre("1|a|b|", "4|b|"));
  EXPECT_THAT(rows("a O\nb O\n", with(kTagging, {{"format", "conll"}})), ElementsAre("1|a|b|"));
  train_name_ = "new.csv";
  EXPECT_TRUE(refuses([&] { rows("sep=,\ntext\na\n"); }, {"line 1", "spreadsheet"}));
  EXPECT_TRUE(refuses([&] { rows("review\na\n"); }, {"line 1", "set header"}));
  EXPECT_THAT(rows("review\na\n", {{"header", "false"}}), ElementsAre("1|review|", "2|a|"));
}

TEST_F(DataTest, ReadsOrRefusesRandomBytesForEveryTask) {
  std::mt19937 random(8);
  const std::string_view bytes = "aab10#>,,\t\t\"\n\n\n\r  []'\xC3";
  for (int trial = 0; trial < 300; ++trial) {
    std::string text =
        std::array{"text,label\n", "a\tO\n", "{\"tokens\":[", ">\n", ""}[random() % 5];
    for (size_t count = random() % 30; count > 0; --count) text += bytes[random() % bytes.size()];
    const JobFlags flags =
        std::array{kTagging, kMultiLabel, kEmbedding, JobFlags{{"task", "masked-lm"}}}[trial % 4];
    use_ = {.purpose = static_cast<v1::Purpose>(random() % 3), .model_labels = {"a", "O"}};
    try {
      const v1::DataSummary summary = tokenize(text, flags);
      EXPECT_GT(summary.train_rows() + summary.validation_rows(), 0);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kBadInput);
      EXPECT_THAT(error.what(), HasSubstr(".txt"));
    }
  }
}

}  // namespace
}  // namespace berth

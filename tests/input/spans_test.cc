// Reading answers, entities' spans and a query's documents.

#include "engine/tasks/text_rows.h"
#include "tests/input/data_fixture.h"

namespace berth {
namespace {

const JobFlags kAnswering = {{"task", "qa"}};
const JobFlags kReranking = {{"task", "reranking"}};

class SpansTest : public DataTest {
 protected:
  // What each row's spans cover, with where it starts in bytes.
  Rows spans(std::string_view text, const JobFlags& flags) const {
    Rows found;
    const v1::JobSpec spec = job(flags);
    open_examples(spec, column_needs(spec, use_.purpose), {store("1", text), train_name_})
        ->read([&](const TextExample& row) {
          std::string& all = found.emplace_back();
          for (const Span& span : row.spans) {
            all += fmt::format("{}@{};", span.in(row.texts.back()), span.begin);
          }
        });
    return found;
  }

  static std::string question(std::string_view context, std::string_view answers) {
    return fmt::format(R"({{"id":"x7","question":"a","context":"{}","answers":{}}})", context,
                       answers);
  }
};

TEST_F(SpansTest, AnAnswerIsWhereItIsSaidToBeOrWhereItAloneIs) {
  const auto at = [](int start) {
    return fmt::format(R"({{"text":["b"],"answer_start":[{}]}})", start);
  };
  EXPECT_EQ(spans(question("é b b", at(4)), kAnswering), Rows{"b@5;"});
  EXPECT_EQ(spans(question("é b a", at(3)), kAnswering), Rows{"b@3;"});
  EXPECT_EQ(spans(question("a b b", R"(["b "])"), kAnswering), Rows{"b@2;"});
  EXPECT_EQ(spans("question,context,answer,answer_start\r\na,\"b\r\na b\",b,4.0\r\n", kAnswering),
            Rows{"b@4;"});
  EXPECT_EQ(spans("Quiz,,\n,,\nquestion,context,answer\na,1 [1],[1]\n", kAnswering),
            Rows{"[1]@2;"});
  for (const char* type : {"", ",\n dtype=int32"}) {
    EXPECT_EQ(spans(fmt::format("question,context,answers\na,(b) (b),\"{{'text': array(['(b)'], "
                                "dtype=object), 'answer_start': array([4]{})}}\"\n",
                                type),
                    kAnswering),
              Rows{"(b)@4;"});
  }
  EXPECT_TRUE(refuses([&] { spans(question("é b b", at(3)), kAnswering); },
                      {"line 1", "more than once", "code points", "x7"}));
  EXPECT_TRUE(refuses([&] { spans(question("a", at(0)), kAnswering); }, {"not in its context"}));
  EXPECT_TRUE(
      refuses([&] { spans(question("a", R"({"value":"a"})"), kAnswering); }, {"must be a text"}));
}

TEST_F(SpansTest, AnAnswerWithNoOffsetIsAWholeWordIfItCanBe) {
  EXPECT_EQ(spans(question("ab éb bé (b) b", R"("b")"), kAnswering), Rows{"b@12;"});
  EXPECT_EQ(spans(question("ab bb", R"("b")"), kAnswering), Rows{"b@1;"});
  EXPECT_EQ(spans(question("中文中 文", R"("文")"), kAnswering), Rows{"文@3;"});
}

TEST_F(SpansTest, MrqaHasItsAnswersPlacesApart) {
  const auto file = [](std::string_view place) {
    return fmt::format(R"({{"header":{{}}}}
{{"context":"é b b","qas":[{{"question":"a","answers":["an alias","B"],"detected_answers":[{{"text":"B","char_spans":[{}]}}]}}]}})",
                       place);
  };
  EXPECT_EQ(spans(file("[4,4]"), kAnswering), Rows{"b@5;"});
  EXPECT_EQ(rows(file("[4,4]"), kAnswering), Rows{"2|a|é b b|an alias|B"});
  for (const char* place : {"[4,5]", "[3,2]", "4", R"(["a",4])"}) {
    EXPECT_TRUE(refuses([&] { spans(file(place), kAnswering); }, {"line 2", "char_spans"}));
  }
}

TEST_F(SpansTest, AnEmptyAnswerMeansWhatTheJobSays) {
  const std::string table = "question,context,answer\na,b,\na,b,b\n";
  EXPECT_TRUE(refuses([&] { spans(table, kAnswering); }, {"line 2", "allow_no_answer"}));
  EXPECT_EQ(spans(table, with(kAnswering, {{"allow_no_answer", "true"}})), (Rows{"", "b@0;"}));
  EXPECT_EQ(spans(table, with(kAnswering, {{"allow_no_answer", "false"}})), Rows{"b@0;"});
  EXPECT_EQ(spans(question("a", "[]") + "\n" + question("a", "null"), kAnswering), Rows{""});
}

TEST_F(SpansTest, SquadThatIsCutShortOrTooLargeIsRefused) {
  const std::string start =
      R"({"data":[{"paragraphs":[{"context":"a","qas":[{"question":"b","answers":["a"]}]})";
  EXPECT_EQ(spans(start + "]}]}", kAnswering), Rows{"a@0;"});
  EXPECT_TRUE(refuses([&] { spans(start, kAnswering); }, {"not one valid JSON object"}));
  EXPECT_TRUE(refuses([&] { spans(start + "]}]}{}", kAnswering); }, {"not one valid JSON object"}));
  EXPECT_TRUE(
      refuses([&] { spans(start + "," + std::string(99, '['), kAnswering); }, {"nests over"}));
  EXPECT_TRUE(
      refuses([&] { spans(start + ",\"" + std::string(2 * kMaxRowBytes, 'a'), kAnswering); },
              {"over the limit"}));
}

TEST_F(SpansTest, EntitiesComeInEachToolsForm) {
  for (
      const char* spans_of_text :
      {R"("label":[[2,4,"x"],[0,1,"y"],[0,1,"y"]])",
       R"("spans":[{"start":1,"end":4,"label":"x"},{"start":0,"end":1,"label":"y"}],"tokens":[{}])",
       R"("entities":[{"start_offset":2,"end_offset":4,"label":"x"},{"start":0,"end":1,"type":"y"}])",
       R"("label":[{"start":2,"end":4,"text":"ab","labels":["x"]},{"start":0,"end":1,"labels":["y"]}])",
       R"("annotations":{"entities":[[0,1,"y"],[2,4,"x"]]})"}) {
    const std::string row = fmt::format(R"({{"text":"😀 ab",{}}})", spans_of_text);
    EXPECT_EQ(spans(row, kTagging), Rows{"😀@0;ab@5;"}) << row;
    EXPECT_EQ(rows(row, kTagging), Rows{"1|😀 ab|O|B-y|I-y|B-x|I-x"}) << row;
  }
}

TEST_F(SpansTest, ARowWithBothTagsAndSpansIsReadAsTheJobSays) {
  const std::string row =
      R"({"text":"a b","entities":[[0,1,"x"]],"words":["a","b"],"tags":["B-y","O"]})";
  EXPECT_TRUE(refused(row, {"may disagree", "text_columns"}, kTagging));
  EXPECT_EQ(rows(row, with(kTagging, {{"text_columns", "text"}})), Rows{"1|a b|O|B-x|I-x"});
  EXPECT_EQ(rows(row, with(kTagging, {{"text_columns", "words"}})), Rows{"1|a|b|B-y|O"});
}

TEST_F(SpansTest, SpansThatCannotBeMeantAreRefused) {
  const auto is_refused = [&](std::string_view label, Phrases phrases) {
    const std::string row = fmt::format(R"({{"text":"😀 ab a","label":{}}})", label);
    return refuses([&] { tokenize(row, kTagging); }, phrases);
  };
  EXPECT_TRUE(is_refused(R"([[6,8,"x"]])", {"not within the text's 6", "code points"}));
  EXPECT_TRUE(is_refused(R"([[3,5,"x"]])", {"JavaScript", "code points"}));
  EXPECT_TRUE(refused(R"({"text":"a","label":[[0,1,"x"]]})", {"B-x and I-x"},
                      with(kTagging, {{"labels", "x"}, {"labels", "y"}})));
  EXPECT_TRUE(is_refused(R"([{"start":5,"end":6,"text":"ab","label":"x"}])", {"is said to be"}));
  EXPECT_TRUE(is_refused(R"([[2,6,"x"],[5,6,"y"]])", {"overlap"}));
  EXPECT_TRUE(is_refused(R"([[2,3,"x"]])", {"within a token", "first one past"}));
  EXPECT_TRUE(is_refused(R"([[2,4,"B-x"]])", {"one span", "literal_labels"}));
  EXPECT_TRUE(is_refused(R"(["O","B-x","O"])", {"list of spans", "list of words"}));
  use_.purpose = v1::PURPOSE_PREDICT;
  tokenize(R"({"tokens":["a","b"]})", kTagging);
  const IdRows of_list = written(&Example::ids, kValidationTokens);
  tokenize(R"({"tokens":"['a', 'b']"})", kTagging);
  EXPECT_EQ(written(&Example::ids, kValidationTokens), of_list);
}

TEST_F(SpansTest, ARowIsMadeOfEachPositive) {
  const std::string lists = R"({"query":"a","pos":["a a","b"],"neg":["b b","b"]})"
                            "\n"
                            R"({"query":"b","pos":"a","neg":[]})";
  const v1::DataSummary summary = tokenize(lists, kEmbedding);
  EXPECT_EQ(summary.train_rows(), 3);
  EXPECT_EQ(summary.texts_per_row(), 3);
  EXPECT_TRUE(summary.has_shorter_rows());
  EXPECT_EQ(tokenize(lists, with(kEmbedding, {{"loss", "triplet"}})).train_rows(), 2);
  EXPECT_EQ(tokenize(lists, kReranking).train_rows(), 4);
  EXPECT_EQ(tokenize("query,pos,neg\na,b,\"['a a', 'b b']\"\n", kEmbedding).texts_per_row(), 4);
}

TEST_F(SpansTest, WhatMayNotBeAQueryAndItsDocumentsIsRefused) {
  const JobFlags matches = with(kEmbedding, {{"loss", "multiple-negatives"}});
  EXPECT_TRUE(refused("question,answer1,answer2\na,b,a b\n", {"text_columns"}, matches));
  EXPECT_TRUE(
      refused(R"({"query":"a","pos":[100],"neg":["D-7"]})", {"like an id", "100"}, matches));
  EXPECT_TRUE(
      refused("query,passage,rank\na,b,2\na,a,1\n", {"`label_column: \"rank\"`"}, kReranking));
}

TEST_F(SpansTest, AMatchMayBeTrue) {
  tokenize("q1,q2,label\na,b,True\nb,b,False\n", with(kEmbedding, {{"loss", "contrastive"}}));
  EXPECT_EQ(scores(), (std::vector<float>{1, 0}));
}

TEST_F(SpansTest, AListIsNotAllPositivesIfAnotherJudgesIt) {
  const std::string row =
      R"({"query":"a","docs":["a a","b","b b"],"doc_ids":[4,2,9],"is_selected":[0,1,0]})";
  const JobFlags matches = with(kEmbedding, {{"loss", "multiple-negatives"}});
  EXPECT_TRUE(refused(row, {"line 1", "is_selected", "ignore_columns"}, matches));
  EXPECT_EQ(tokenize(row, with(matches, {{"ignore_columns", "is_selected"}})).train_rows(), 3);
}

TEST_F(SpansTest, ThePositivesOfAScoredListAreItsBest) {
  const v1::DataSummary summary = tokenize(
      R"({"query":"a","docs":["a","b","a b","b b"],"scores":[0,2,1,2]}
{"query":"b","docs":["a","b"],"scores":[0,0]})",
      with(kEmbedding, {{"loss", "margin-mse"}}));
  EXPECT_EQ(summary.skipped_rows(), 1);
  EXPECT_EQ(written(&Example::ids), (IdRows{{2, 5, 3, 2, 6, 3, 2, 5, 3, 2, 5, 6, 3},
                                            {2, 5, 3, 2, 6, 6, 3, 2, 5, 3, 2, 5, 6, 3}}));
}

TEST_F(SpansTest, ATeachersScoresMayBeMarginsOrInSeveralColumns) {
  const JobFlags margins = with(kEmbedding, {{"loss", "margin-mse"}});
  const auto lead = [&](std::string_view text, const JobFlags& flags) {
    tokenize(text, flags);
    const TokenFile file(out() / kTrainTokens);
    const std::vector<Keyed> texts = keyed_values(file.row(0));
    return texts.at(1).value - texts.at(2).value;
  };
  EXPECT_EQ(lead("query,pos,neg,label\na,b,a,1.5\n", margins), 1.5);
  EXPECT_EQ(lead("query,pos,neg,scores\na,b,a,\"[2.0, 0.5]\"\n", margins), 1.5);
  const std::string apart = "query,pos,neg,pos_score,neg_score\na,b,a,2,0.5\n";
  EXPECT_EQ(lead(apart, margins), 1.5);
  EXPECT_EQ(
      lead(apart, with(margins, {{"label_columns", "neg_score"}, {"label_columns", "pos_score"}})),
      1.5);
  EXPECT_TRUE(refused(apart, {"label_columns"}, with(margins, {{"label_column", "neg_score"}})));
  EXPECT_TRUE(refused(R"({"query":"a","pos":["b"],"neg":["a","a a"],"x":[1,2],"y":[3]})",
                      {"has 2 scores", "1 documents"},
                      with(margins, {{"label_columns", "x"}, {"label_columns", "y"}})));
  EXPECT_TRUE(refuses([&] { tokenize("query,pos,neg,label\na,b,a,1.5\nb,a,b,2\n", kEmbedding); },
                      {"may hold labels"}));
  EXPECT_TRUE(
      refuses([&] { tokenize("query,pos,neg,label\na,b,a,1.5\n", kReranking); }, {"margin-mse"}));
}

}  // namespace
}  // namespace berth

#include <random>

#include "engine/data/data_file.h"
#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;

TEST_F(DataTest, ReadsOneTableInManyForms) {
  for (const char* text : {
           "text,label\none,x\ntwo,y\n",
           "\xEF\xBB\xBFtext,label\r\none,x\r\ntwo,y",
           "text,label\rone,x\rtwo,y\r",
           "\"text\";\"label\"\n\"one\";\"x\"\n\"two\";\"y\"\n;\n\n",
           "label\ttext\nx\tone\ny\ttwo\n",
           "Text | Label\none | x\ntwo | y\n",
           "text, label,\n\"one\", \"x\",\ntwo, y\n",
           ",text,label\n0,one,x\n1,two,y\n",
           "\n{\"text\":\"one\",\"label\":\"x\"}\r\n{\"label\":\"y\",\"n\":[{}],\"text\":\"two\"}",
       }) {
    EXPECT_THAT(rows(text), ElementsAre("2|one|x", "3|two|y")) << text;
  }
}

TEST_F(DataTest, ReadsQuotedFields) {
  EXPECT_THAT(
      rows("text,label\n\"a, b\",x\n\"say \"\"hi\"\"\",y\n\"one\n\ntwo\",x\n5\" disk,\"y\"\n"),
      ElementsAre("2|a, b|x", "3|say \"hi\"|y", "4|one\n\ntwo|x", "7|5\" disk|y"));
  EXPECT_THAT(rows("text\tlabel\n\"a\tb\"\tx\n\"\"\"hi\"\"\"\ty\n\"one\ntwo\"\tx\n"),
              ElementsAre("2|a\tb|x", "3|\"hi\"|y", "4|one\ntwo|x"));
}

TEST_F(DataTest, KeepsSpacesThatAreATextsOwn) {
  EXPECT_THAT(rows("text\tlabel\n one \t x \ntwo \ty\n"), ElementsAre("2| one |x", "3|two |y"));
  EXPECT_THAT(rows("label, text\nx, one \ny, \"a, b\"\n"), ElementsAre("2|one |x", "3|a, b|y"));
  EXPECT_THAT(rows(" Label , Text \nx,one\ny, two\nx,a\ny,b\n"), testing::Contains("3| two|y"));
}

TEST_F(DataTest, PassesOverATitleAndSaysSo) {
  for (const char* title : {"My data\n\n", "\"Reviews, 2024\",\n,\n", "sep=,\nExported:\n"}) {
    const std::string text = title + std::string("Text,label\na,x\nb,y\n");
    EXPECT_THAT(rows(text), ElementsAre("4|a|x", "5|b|y")) << title;
    EXPECT_THAT(tokenize(text).notes(), ElementsAre(testing::HasSubstr("header is on line 3")));
  }
  EXPECT_THAT(rows("A, B\nreview;mood\na;x\n", {{"text_columns", "review"}}), ElementsAre("3|a|x"));
  // What is as wide as the table may be data.
  const JobFlags positions = {{"text_columns", "0"}, {"label_column", "1"}};
  EXPECT_TRUE(refused("a,1\ntext,label\nb,0\n", {"line 2", "header"}, positions));
  EXPECT_THAT(rows("a,x\ntext,x\n", positions), ElementsAre("1|a|x", "2|text|x"));
  EXPECT_EQ(rows("a\t1\ntext , b\t0\na , b\t1\n", positions).size(), 3);
}

TEST_F(DataTest, TellsTotalsFromTheWordTotal) {
  const JobFlags scored = {{"task", "regression"}};
  for (const char* last : {"Total;4", "Summe:;4,0\n;\n", "TOTAL;=SUM(B2:B3)"}) {
    const v1::DataSummary summary =
        tokenize(fmt::format("text;score\na;1,5\nb;2,5\n{}", last), scored);
    EXPECT_EQ(std::tuple(summary.train_rows(), summary.skipped_rows()), std::tuple(2, 1)) << last;
    EXPECT_THAT(summary.notes(), ElementsAre("train.txt: left out 1 row of totals (line 4)."));
  }
  EXPECT_THAT(tokenize("label,text\nx,a\ny,b\nTotal,2\n").labels(), ElementsAre("x", "y"));
  EXPECT_EQ(tokenize("text,label\na,1\ntotal,0\nb,1\ntotal,1\n").train_rows(), 4);
  EXPECT_EQ(rows("text,label\na,:)\nb,=)\n").size(), 2);
}

TEST_F(DataTest, AsksAboutWhatMayBeTotals) {
  const auto with_totals = [](const char* value) {
    return JobFlags{{"task", "regression"}, {"totals", value}};
  };
  const char* average = "text,score\na,1\nb,2\nAverage,1.5\n";
  EXPECT_TRUE(
      refused(average, {"line 4", "`totals: true`", "`totals: false`"}, {{"task", "regression"}}));
  EXPECT_EQ(rows(average, with_totals("true")).size(), 2);
  EXPECT_EQ(rows(average, with_totals("false")).size(), 3);
  // In any language. The key holds for the validation file too, which may well have no totals.
  for (const std::string last : {"Razem,12", "Gesamt,2.4"}) {
    const std::string text = "text,score\na,1\na,2\nb,3\nb,2\na,4\n" + last;
    EXPECT_TRUE(refused(text, {"line 7", "`totals: true`"}, {{"task", "regression"}}));
    const v1::DataSummary summary = tokenize(text, with_totals("true"), "text,score\na,1\nb,2\n");
    EXPECT_EQ(std::tuple(summary.train_rows(), summary.validation_rows()), std::tuple(5, 2));
  }
  const char* subtotal = "text,score\na,1\nb,2\nSubtotal,3\na,5\n";
  EXPECT_TRUE(refused(subtotal, {"line 4", "remove the row"}, with_totals("true")));
  EXPECT_EQ(rows(subtotal, with_totals("false")).size(), 4);
}

TEST_F(DataTest, AsksAboutStrayQuotesThatJoinRows) {
  for (const char* text :
       {"text,label\n\"a,x\nb,y\na 15\",x\nb,y\n", "label,text\n1,\"a\n0,b\n1,15\"\n0,b\n",
        "text;label\n\"a;x\n15\";y\n\"a\nb\";y\nb;x\n"}) {
    EXPECT_TRUE(refused(text, {"line 2", "`quoting: none`"})) << text;
    EXPECT_EQ(rows(text, {{"quoting", "none"}, {"uneven_rows", "skip"}}).size(), 4) << text;
    EXPECT_LT(rows(text, {{"quoting", "csv"}}).size(), 4) << text;
  }
  EXPECT_TRUE(
      refused("anchor,positive\n\"a,b\nb\",a\n", {"line 2", "stray"}, {{"task", "embedding"}}));
  EXPECT_TRUE(refused("text,label\na,x\n\"b,x\nwell, a,y\n15\",y\n", {"line 3", "stray"}));
  EXPECT_THAT(rows("text,label\n\"a, b\nb\",x\n"), ElementsAre("2|a, b\nb|x"));
}

TEST_F(DataTest, ReadsBareQuotesBetweenTabsAsText) {
  EXPECT_THAT(rows("text\tlabel\none\tx\n\"never closed\ty\nthree\tx\n"),
              ElementsAre("2|one|x", "3|\"never closed|y", "4|three|x"));
  // Valid CSV too, but as one row of the right width.
  EXPECT_THAT(rows("label\ttext\nx\t\"opens\ny\tmiddle\nx\tcloses\"\n"),
              ElementsAre("2|\"opens|x", "3|middle|y", "4|closes\"|x"));
  EXPECT_THAT(rows("text\tlabel\n\"Whole\"\tx\nhe said \"no\"\ty\n"),
              ElementsAre("2|\"Whole\"|x", "3|he said \"no\"|y"));
}

TEST_F(DataTest, ObeysTheDialectKeys) {
  EXPECT_THAT(rows("text:label\n\"a\":x\n", {{"delimiter", ":"}, {"quoting", "none"}}),
              ElementsAre("2|\"a\"|x"));
  EXPECT_TRUE(
      refused("text\tlabel\n\"open\tx\n", {"line 2", "never closed"}, {{"quoting", "csv"}}));
  EXPECT_TRUE(refused("text,label\n", {"line 1", "JSON"}, {{"format", "jsonl"}}));
}

TEST_F(DataTest, ReadsOrRefusesRandomBytes) {
  std::mt19937 random(4);
  const std::string_view bytes = "ab1.,,\t\t\"\"\n\n\r {}:\xC3";
  for (int trial = 0; trial < 600; ++trial) {
    std::string text = std::array{"text,label\n", "text\tlabel\n", "{\"text\":", ""}[trial % 4];
    for (size_t count = random() % 40; count > 0; --count) text += bytes[random() % bytes.size()];
    try {
      EXPECT_FALSE(rows(text).empty());
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kBadInput);
      EXPECT_THAT(error.what(), testing::StartsWith("train.txt"));
    }
  }
}

TEST_F(DataTest, InfersColumnsOnlyWhenPlain) {
  EXPECT_THAT(rows("id,review,stars\n7,one,5\n"), ElementsAre("2|one|5"));
  EXPECT_THAT(rows("Quality,#1 ID,#2 ID,#1 String,#2 String\n1,8,9,one,two\n"),
              ElementsAre("2|one|two|1"));
  EXPECT_THAT(rows("hypothesis,genre,premise,label\ntwo,g,one,x\n"), ElementsAre("2|one|two|x"));
  EXPECT_TRUE(refused("title,body,label\na,b,x\n",
                      {"text_columns", R"("title", "body", "label")", R"("a", "b", "x")"}));
  EXPECT_TRUE(refused("title,body,label\na,{...},x\n", {"text_columns", R"("a", "{...}", "x")"}));
  EXPECT_TRUE(refused("reviewId,label\n1,x\n", {"text_columns"}));
  EXPECT_TRUE(refused("text,topic,mood\na,b,c\n", {"label_column"}));
  EXPECT_TRUE(refused("a good film,pos\na bad film,neg\n", {"text_columns", "header: false"}));
}

TEST_F(DataTest, FindsColumnsByNameOrPosition) {
  EXPECT_THAT(rows("a,b,c\none,two,x\n",
                   {{"text_columns", "1"}, {"text_columns", "A"}, {"label_column", "c"}}),
              ElementsAre("2|two|one|x"));
  EXPECT_TRUE(refused("a,b\n1,2\n", {"\"body\"", R"("a", "b")"}, {{"text_columns", "body"}}));
  EXPECT_TRUE(refused("a,a,b\n1,2,3\n", {"several"}, {{"text_columns", "a"}}));
  EXPECT_TRUE(refused("a,b\n1,2\n", {"twice"}, {{"text_columns", "a"}, {"label_column", "0"}}));
}

TEST_F(DataTest, TellsAHeaderFromData) {
  const JobFlags positions = {{"text_columns", "0"}, {"label_column", "1"}};
  EXPECT_THAT(rows("one,4.5\ntwo,1\n", positions), ElementsAre("1|one|4.5", "2|two|1"));
  EXPECT_THAT(rows("one,x\ntwo,x\n", positions), ElementsAre("1|one|x", "2|two|x"));
  EXPECT_THAT(rows("0,1\none,1\n", positions), ElementsAre("2|one|1"));
  EXPECT_TRUE(refused("review,mood\na,x\nb,y\n", {"line 1", "set header"}, positions));
  std::string long_file = "review,mood\n";
  for (int i = 0; i < 10; ++i) long_file += "a,x\nb,y\n";
  for (const std::string& text :
       {long_file, {"review,mood\na,1\nb,0\n"}, {"review,mood,n\na,x,1\nb,y,2\n"}}) {
    EXPECT_THAT(tokenize(text, positions).notes(),
                ElementsAre(testing::HasSubstr("line 1 is read as the header")));
  }
  EXPECT_TRUE(refused("a b a " + long_file, {"line 1", "set header"}, positions));
  EXPECT_TRUE(refused(long_file + "a,z\n", {"line 1", "set header"}, positions));
  EXPECT_THAT(rows("one,x\ntwo,y\n", {positions[0], positions[1], {"header", "false"}}),
              ElementsAre("1|one|x", "2|two|y"));
}

TEST_F(DataTest, LosesNoRowToAHeaderWhenOneColumnIsInferred) {
  for (const JobFlags& flags : {JobFlags{{"text_columns", "0"}}, JobFlags{{"label_column", "1"}}}) {
    EXPECT_TRUE(refused("a b,x\nb,y\na,x\n", {"no header", "0 to 1"}, flags));
    EXPECT_THAT(rows("review,mood\na,1\n", flags), ElementsAre("2|a|1"));
    EXPECT_TRUE(refused("review,mood\na,x\n", {"set header"}, flags));
  }
  EXPECT_TRUE(refused("7,a,x\n8,b,x\n9,b,y\n", {"no header"}, {{"text_columns", "1"}}));
}

TEST_F(DataTest, MakesNoRowOfAHeader) {
  const JobFlags positions = {{"text_columns", "0"}, {"label_column", "1"}};
  const char* indexed = ",0,1\n0,a,x\n1,b,y\n";
  EXPECT_TRUE(refused(indexed, {"line 1", "pandas", "header: true"}, positions));
  EXPECT_THAT(rows(indexed, {positions[0], positions[1], {"header", "true"}}),
              ElementsAre("2|a|x", "3|b|y"));
  EXPECT_TRUE(refused("Reviews,\n,\nreview,mood\na,x\nb,y\n", {"line 3", "title"}, positions));
  EXPECT_THAT(rows("a,\nb,x\na,x\n", positions), ElementsAre("2|b|x", "3|a|x"));
}

TEST_F(DataTest, ReadsALoneColumnAsPandasWritesIt) {
  use_ = {.purpose = v1::PURPOSE_PREDICT, .model_labels = {"x", "y"}};
  const char* column = "text\n\"a,\nb\"\na\tb\n\"\"\"b\"\"\"\n";
  EXPECT_THAT(rows(column), ElementsAre("2|a,\nb|", "4|a\tb|", "5|\"b\"|"));
  EXPECT_TRUE(refused("text\n\"a\nb\n15\"\n", {"line 2", "quoting: none"}));
  EXPECT_THAT(rows("text\n\"a\nb\"\n5\" b\n"), ElementsAre("2|\"a|", "3|b\"|", "4|5\" b|"));
  EXPECT_TRUE(refused("text\n1\ta\n2\tb\n", {"line 2", "2 fields"}));
}

TEST_F(DataTest, SaysWhatToChangeInOtherToolsDefaults) {
  const std::string header = "\"text\"\t\"label\"\n";
  EXPECT_TRUE(refused(header + "\"1\"\t\"a\"\t\"x\"\n", {"line 2", "write.table"}));
  EXPECT_TRUE(refused(header + "\"a \\\"b\\\"\"\t\"x\"\n", {"line 2", "a quote twice"}));
  EXPECT_TRUE(refused(R"({"text":{"0":"a"},"label":{"0":1}})", {"orient='records'"}));
  EXPECT_TRUE(refused(R"({"text": "a", "label": NaN})", {"line 1", "write null"}));
}

TEST_F(DataTest, AllowsRemarksOnlyWhereTheyCannotMoveTheLabel) {
  const JobFlags positions = {{"label_column", "0"}, {"text_columns", "1"}};
  EXPECT_TRUE(refused("1\ta\n2\tb\tstray\n", {"line 2", "uneven_rows"}, positions));
  const v1::DataSummary summary = tokenize("1\ta\n2\tb\tsource\tlicence\n", positions);
  EXPECT_EQ(summary.train_rows(), 2);
  EXPECT_THAT(summary.notes(), ElementsAre(testing::HasSubstr("(line 2)")));
  EXPECT_TRUE(refused("a\t1\nb\tb\t2\n", {"line 2", "3 fields"},
                      {{"label_column", "1"}, {"text_columns", "0"}}));
}

TEST_F(DataTest, ReadsPastColumnsWithNoNameOnlyWhereNothingHasMoved) {
  const std::string spilt = "label,text,,\nx,a,,\ny,b, b,\n";
  EXPECT_THAT(rows(spilt + "x,a,,\nx,a,,\n"), ElementsAre("2|a|x", "3|b|y", "4|a|x", "5|a|x"));
  EXPECT_TRUE(refused(spilt, {"line 3", "cut short", "`uneven_rows: keep`"}));
  const char* moved = "text,label,,\na,x,,\nb, b,y,\nb,y,,\n";
  EXPECT_TRUE(refused(moved, {"line 3", "3 fields", "uneven_rows"}));
  EXPECT_THAT(rows(moved, {{"uneven_rows", "skip"}}), ElementsAre("2|a|x", "4|b|y"));
  EXPECT_THAT(rows("text,label\na,x,why\nb\n", {{"uneven_rows", "keep"}}), ElementsAre("2|a|x"));
}

TEST_F(DataTest, RefusesRowsThatCannotBeTrusted) {
  EXPECT_TRUE(refused("text,label\na,x\nwell, no,y\n", {"train.txt, line 3", "3 fields"}));
  EXPECT_TRUE(refused("text,label\na,x\nb\n", {"line 3", "1 field"}));
  EXPECT_TRUE(refused("text,label\na,x\n\"open,y\nb,x\n", {"line 3", "never closed"}));
  EXPECT_TRUE(refused("text,label\n\"a\" b,x\n", {"line 2", "quoting: none"}));
  EXPECT_TRUE(refused("text,label\na,x\ncaf\xE9,y\n", {"line 3", "UTF-8", "encoding"}));
  EXPECT_TRUE(refused("text,label\na,x\n\xEF\xBB\xBFtext,label\nb,y\n", {"line 3", "header"}));
  EXPECT_TRUE(refused("text,label\na,x\nText,Label\nb,y\n", {"line 3", "header"}));
  const std::string good = "{\"text\": \"a\", \"label\": 1}\n";
  for (const char* line :
       {R"({"text": "a", "label": NaN})", R"({"text": ["a"], "label": 1})", R"(["a", 1])", "7",
        R"({"text": "a", "text": "b", "label": 1})", R"({"text": "a"} {"text": "b"})"}) {
    EXPECT_TRUE(refused(good + line, {"train.txt, line 2"})) << line;
  }
}

TEST_F(DataTest, NamesOtherKindsOfFile) {
  EXPECT_TRUE(refused("\x1F\x8B\x08", {"train.txt", "gzip", "cut short"}));
  EXPECT_TRUE(refused("\xFF\xFEt", {"line 1", "encoding: utf-16"}));
  EXPECT_TRUE(refused("PK\x03\x04", {"spreadsheet", "pandas.read_excel"}));
  EXPECT_TRUE(refused("PAR1\x15\x04", {"Parquet", "not read as text"}));
  EXPECT_TRUE(refused("{\n \"data\": []\n}", {"JSON Lines", "jq"}));
  EXPECT_TRUE(refused("My data\nreview,mood\na,x\n", {"line 1", "title"}));
  EXPECT_TRUE(refused("\n", {"no rows"}));
  EXPECT_TRUE(refused("text,label\n", {"no row"}));
}

TEST_F(DataTest, EnforcesItsLimits) {
  EXPECT_TRUE(refused("text,label\n" + std::string(kMaxRowBytes + 1, 'a'), {"line 2", "4.0 MiB"}));
  EXPECT_TRUE(refused("text,label\n" + std::string(kMaxColumns, ','), {"line 2", "16384"}));
  EXPECT_TRUE(refused("{\"text\":" + std::string(65, '['), {"line 1", "64 deep"}));
}

TEST_F(DataTest, ReadsLinesThatCrossItsBuffer) {
  const std::string text(300000, 'a');
  EXPECT_EQ(rows(fmt::format("text,label\r\n{0},x\r\n\"{0}\",y", text)),
            (std::vector{"2|" + text + "|x", "3|" + text + "|y"}));
}

}  // namespace
}  // namespace berth

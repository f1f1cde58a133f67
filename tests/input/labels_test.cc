// What a file's labels are taken for, and how they meet a model's classes.

#include <random>

#include "tests/input/data_fixture.h"

namespace berth {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

const JobFlags kLiteral = {{"literal_labels", "true"}};

// A row for each label.
std::string labelled(const std::vector<std::string>& labels) {
  std::string text = "text\tlabel\n";
  for (const std::string& label : labels) text += "a\t" + label + "\n";
  return text;
}

std::vector<std::string> numbers(int count, int step, int copies) {
  std::vector<std::string> labels(size_t{1} * count * copies);
  for (int i = 0; i < count * copies; ++i) labels[i] = std::to_string(i % count * step);
  return labels;
}

std::vector<std::string> with_stray(const std::string& stray) {
  std::vector<std::string> labels(12, "x");
  labels.insert(labels.end(), {"y", stray});
  return labels;
}

JobFlags listing(const std::string& key, const std::vector<std::string>& values) {
  JobFlags flags;
  for (const std::string& value : values) flags.emplace_back(key, value);
  return flags;
}

TEST_F(DataTest, AsksAboutLabelsThatMayNotBeClasses) {
  std::vector<std::string> names = numbers(20, 1, 1);
  for (std::string& name : names) name.insert(0, "row");
  const std::vector<std::pair<std::vector<std::string>, std::string_view>> cases = {
      {{"0.5", "1", "1.5"}, "`task: regression`"},
      {{"0,5", "1,5"}, "`task: regression`"},
      {numbers(40, 3, 2), "`task: regression`"},
      {names, "label_column"},
      {{"['x']", "['y']"}, "`task: multi-label`"},
      {{"x,y", "x,z", "w"}, "`task: multi-label`"},
      {{"x", "x; y"}, R"(`label_separator: ";"`)"},
      {{"x", "y", "x/y"}, R"(`label_separator: "/"`)"},
      {{"4 27", "3"}, R"(`label_separator: " "`)"},
      {{"Pos", "pos", "neg"}, "another spelling"},
      {{"not bad", "not_bad"}, "another spelling"},
      {{"01", "1"}, "another spelling"},
      {{"0", "1", "-1"}, R"(`ignore_labels: "-1"`)"},
      {{"1", "2", "-100"}, R"(`ignore_labels: "-100"`)"},
      {{"1", "2", "99"}, R"(`ignore_labels: "99"`)"},
      {{"0", "1", "unsure"}, R"(`ignore_labels: "unsure"`)"},
      {{"x", "y", "#N/A"}, R"(`ignore_labels: "#N/A"`)"},
      {{"x", "None"}, R"(`ignore_labels: "None"`)"},
      {{"0", "1", "2", "-1", "-100"}, R"(`ignore_labels: "-100"`)"},
      {{"-2", "0", "2", "-99"}, R"(`ignore_labels: "-99"`)"},
      {{"1", "5", "98", "99"}, R"(`ignore_labels: "99"`)"},
      {{"x", "y", "-1"}, R"(`ignore_labels: "-1"`)"},
      {{"x", "y", "#REF!"}, R"(`ignore_labels: "#REF!"`)"},
      {{"$0.99", "$1.99"}, "`task: regression`"},
      {{"x", "y", "x#y"}, R"(`label_separator: "#"`)"},
      {{"0", "1", "True", "False"}, "true and false"},
      {with_stray("sentiment"), "a text or a header"},
      {with_stray("this is a whole sentence"), "a text or a header"},
      {{"x", "y", "?"}, R"(`ignore_labels: "?"`)"},
  };
  for (const auto& [labels, advice] : cases) {
    const std::string text = labelled(labels);
    EXPECT_TRUE(refused(text, {"train.txt, line ", advice, "`literal_labels: true`"})) << text;
    const std::set distinct(labels.begin(), labels.end());
    EXPECT_THAT(tokenize(text, kLiteral).labels(), testing::UnorderedElementsAreArray(distinct));
    const std::vector listed(distinct.begin(), distinct.end());
    EXPECT_THAT(tokenize(text, listing("labels", listed)).labels(), ElementsAreArray(listed));
  }
}

TEST_F(DataTest, TakesUsualClassesUnasked) {
  for (const std::vector<std::string>& labels :
       std::vector<std::vector<std::string>>{{"-1", "1"},
                                             {"-2", "-1", "0", "1", "2"},
                                             {"0", "2", "4"},
                                             {"+", "-"},
                                             {"A", "A-", "A+", "B"},
                                             {"C", "C++", "C#"},
                                             {"Cause(e1,e2)", "Cause(e2,e1)", "Whole(e1,e2)"},
                                             {"1", "10", "100"},
                                             {"1-10", "11-0", "110+"},
                                             {"none", "toxic", "not toxic", "very toxic"},
                                             {"Sci/Tech", "Arts, Culture", "Food & Drink", "Food"},
                                             numbers(77, 1, 2)}) {
    EXPECT_EQ(tokenize(labelled(labels)).labels_size(),
              std::set(labels.begin(), labels.end()).size());
  }
}

TEST_F(DataTest, MergesSpellingsOfAListedClass) {
  tokenize(labelled({"Pos", "pos.", "NEG", "pos"}), listing("labels", {"neg", "pos"}));
  EXPECT_THAT(class_ids(), ElementsAre(1, 1, 0, 1));
  EXPECT_TRUE(refuses([&] { tokenize(labelled({"1.1", "1.2"}), kLiteral, labelled({"1.10"})); },
                      {"dev.txt", "not among"}));
}

TEST_F(DataTest, LeavesOutRowsWithAnIgnoredLabel) {
  const JobFlags ignoring = listing("ignore_labels", {"-1", "NA"});
  const v1::DataSummary summary =
      tokenize(labelled({"0", "-1.0", "1", "NA"}), ignoring, labelled({"-1", "1"}));
  EXPECT_THAT(summary.labels(), ElementsAre("0", "1"));
  EXPECT_EQ(std::tuple(summary.train_rows(), summary.validation_rows(), summary.skipped_rows()),
            std::tuple(2, 1, 3));
  EXPECT_TRUE(refused(labelled({"-1"}), {"every row"}, ignoring));
  EXPECT_THAT(rows("a\tO\nb\tNA\n\nb\tB-x\n", with(kTagging, ignoring)), ElementsAre("4|b|B-x"));

  const JobFlags scored = {{"task", "regression"}};
  const std::string marked = labelled({"0.5", "4", "-1", "2.5", "3", "1"});
  EXPECT_TRUE(refused(marked, {"line 4", "`ignore_labels: -1`"}, scored));
  tokenize(marked, with(scored, ignoring));
  EXPECT_THAT(scores(), ElementsAre(0.5, 4, 2.5, 3, 1));
  EXPECT_EQ(tokenize(labelled({"1", "0.5", "0", "0.2", "-1"}), scored).train_rows(), 5);
  EXPECT_EQ(tokenize(marked, with(scored, kLiteral)).train_rows(), 6);
  EXPECT_EQ(tokenize(marked + "a\t-0.5\n", scored).train_rows(), 7);
  EXPECT_TRUE(refused(marked + "a\t-0.5\na\t-999\n", {"line 9", "`ignore_labels: -999`"}, scored));
}

TEST_F(DataTest, NamesNumbersThatAreNotAllThere) {
  const JobFlags named = listing("labels", {"neg", "neu", "pos"});
  EXPECT_THAT(tokenize(labelled({"0", "2"}), named).notes(),
              ElementsAre(HasSubstr("in that order"), HasSubstr(R"(label "neu")")));
  EXPECT_THAT(class_ids(), ElementsAre(0, 2));
  EXPECT_TRUE(refused(labelled({"0", "1", "-1"}), {"line 4", R"(`ignore_labels: "-1"`)"}, named));
}

TEST_F(DataTest, ReadsTheSameLabelsFromListsColumnsVectorsAndObjects) {
  const std::vector<std::string> names = {"x", "y", "z"};
  std::mt19937 random(5);
  IdRows expected;
  std::string columns = "z,text,x,y\n", printed = "text\tlabels\n", printed_objects = printed;
  std::string keys, vectors, objects;
  for (int row = 0; row < 30; ++row) {
    const std::array on = {random() % 2, random() % 2, random() % 2};
    expected.emplace_back();
    for (int i = 0; i < 3; ++i) {
      if (on[i] == 1) expected.back().push_back(i);
    }
    const auto [x, y, z] = on;
    columns += fmt::format("{}.0,a,{},{}\n", z, x, y == 1 ? "TRUE" : "False");
    keys += fmt::format(R"({{"y": {}, "x": {}, "z": {}, "text": "a"}})"
                        "\n",
                        y == 1, x, z);
    vectors += fmt::format(R"({{"text": "a", "labels": [{}, {}.0, {}]}})"
                           "\n",
                           x, y, z);
    objects += fmt::format(R"({{"text": "a", "cats": {{"z": {}, "x": {}, "y": {}}}}})"
                           "\n",
                           z, x == 1, y);
    printed += fmt::format("a\t[{}. {}. {}.]\n", x, y, z);
    printed_objects += fmt::format("a\t{{'x': {}, 'y': {}, 'z': {}}}\n", x, y, z);
  }
  const JobFlags by_column = listing("label_columns", names);
  const JobFlags by_name = listing("labels", names);
  for (const auto& [text, flags] :
       std::vector<std::pair<std::string, JobFlags>>{{columns, by_column},
                                                     {keys, by_column},
                                                     {vectors, by_name},
                                                     {printed, by_name},
                                                     {objects, {}},
                                                     {printed_objects, {}}}) {
    EXPECT_THAT(tokenize(text, with(kMultiLabel, flags), text).labels(), ElementsAreArray(names))
        << text;
    EXPECT_EQ(written(&Example::annotations), expected) << text;
    EXPECT_EQ(written(&Example::annotations, kValidationTokens), expected) << text;
  }
  EXPECT_THAT(tokenize(vectors, kMultiLabel).labels(), ElementsAre("0", "1", "2"));
  EXPECT_EQ(written(&Example::annotations), expected);
  EXPECT_TRUE(refused(vectors, {"for 3 labels", "are 4"},
                      with(kMultiLabel, listing("labels", {"w", "x", "y", "z"}))));
}

TEST_F(DataTest, TakesListsOfZeroAndOneForLists) {
  tokenize(labelled({"[0]", "[1]"}), kMultiLabel, labelled({"[0, 1]", "[]"}));
  EXPECT_EQ(written(&Example::annotations, kValidationTokens), (IdRows{{0, 1}, {}}));
  tokenize(labelled({"[0]", "[1]", "[2]"}), kMultiLabel, labelled({"[0, 1]"}));
  EXPECT_EQ(written(&Example::annotations, kValidationTokens), (IdRows{{0, 1}}));
}

TEST_F(DataTest, RefusesIndicatorsThatAreNotWhatTheySeem) {
  const char* table = "text,x,y\na,1,0\nb,0,-1\nb,0,1\n";
  EXPECT_TRUE(refused(table, {"label_columns"}, kMultiLabel));
  EXPECT_TRUE(refused(table, {"label_columns"}, with(kMultiLabel, {{"label_column", "x"}})));
  const JobFlags both = with(kMultiLabel, listing("label_columns", {"x", "y"}));
  EXPECT_TRUE(refused(table, {"line 3", "\"-1\"", "ignore_labels"}, both));
  EXPECT_THAT(rows("My rows\ntext,x,y\na,1,1\n", both), ElementsAre("3|a|x|y"));
  EXPECT_THAT(rows(table, with(both, {{"ignore_labels", "-1"}})), ElementsAre("2|a|x", "4|b|y"));
  EXPECT_TRUE(refused(R"({"text": "a", "labels": {"x": 0.7}})", {"line 1", "0.7"}, kMultiLabel));
  for (const char* cell : {"[-1, 1, -1]", "[1, 1]"}) {
    EXPECT_TRUE(refused(labelled({cell, "[1]"}), {"line 2", "a value for each"}, kMultiLabel));
  }
  EXPECT_TRUE(refused(labelled({"010", "110"}), {"label_columns"}, kMultiLabel));
  EXPECT_TRUE(refused(labelled({R"(c("x", "y"))", "x"}), {"a piece of"}, kMultiLabel));
  EXPECT_THAT(tokenize(labelled({"{'x', 'y'}", "set()"}), kMultiLabel).labels(),
              ElementsAre("x", "y"));
  use_ = {.purpose = v1::PURPOSE_EVALUATE, .model_labels = {"x", "y", "z"}};
  EXPECT_TRUE(refused("text,x,y\na,1,0\n", {"for 2 labels", "are 3"}, both));
}

TEST_F(DataTest, KeepsAllOfAHeadsClassesForDataWithSomeOfThem) {
  use_.model_labels = {"POS", "NA", "NEG"};
  EXPECT_THAT(tokenize(labelled({"neg", "pos"})).labels(), ElementsAre("POS", "NA", "NEG"));
  EXPECT_THAT(class_ids(), ElementsAre(2, 0));
  EXPECT_THAT(tokenize(labelled({"neg", "pos", "NA"})).labels(), ElementsAre("NA", "neg", "pos"));
  EXPECT_THAT(tokenize(labelled({"neg", "odd"})).labels(), ElementsAre("neg", "odd"));
  EXPECT_THAT(tokenize(labelled({"2", "0"})).labels(), ElementsAre("0", "2"));
  const JobFlags keep = {{"head", "keep"}};
  EXPECT_THAT(tokenize(labelled({"2", "0"}), keep).labels(), ElementsAre("POS", "NA", "NEG"));
  EXPECT_THAT(class_ids(), ElementsAre(2, 0));
  use_.model_labels = {"0", "1", "2"};
  EXPECT_THAT(tokenize(labelled({"2", "0"})).labels(), ElementsAre("0", "1", "2"));
  EXPECT_THAT(tokenize(labelled({"1", "0"})).labels(), ElementsAre("0", "1"));
  use_.model_labels = {"LABEL_0", "LABEL_1", "LABEL_2"};
  EXPECT_THAT(tokenize(labelled({"2", "0"}), keep).labels(), ElementsAre("0", "1", "2"));
}

TEST_F(DataTest, EvaluatesNumbersInTheOrderThatLabelsGives) {
  use_ = {.purpose = v1::PURPOSE_EVALUATE, .model_labels = {"X", "Y", "Z"}};
  const std::string text = labelled({"0", "2"});
  EXPECT_TRUE(tokenize(text).labels_by_position());
  EXPECT_TRUE(refused(labelled({"1", "2"}), {"may count from 1", "--labels"}));
  EXPECT_TRUE(refused(labelled({"0", "1", "-1"}), {"line 4", "must be renumbered"}));
  tokenize(text, listing("labels", {"z", "x", "y"}));
  EXPECT_THAT(class_ids(kValidationTokens), ElementsAre(2, 1));
  EXPECT_TRUE(refused(text, {"the model's own"}, listing("labels", {"x", "w"})));
  tokenize(labelled({"z", "Y"}));
  EXPECT_THAT(class_ids(kValidationTokens), ElementsAre(2, 1));
}

TEST_F(DataTest, AsksAboutAReviewersVerdicts) {
  const char* reviewed = "text,label,verdict\na,x,accept\nb,y,Rejected\n";
  EXPECT_TRUE(refused(reviewed, {R"(`ignore_columns: "verdict"`)", "rejected"}));
  EXPECT_EQ(tokenize(reviewed, {{"ignore_columns", "verdict"}}, "text,label\na,x\n").train_rows(),
            2);
  EXPECT_TRUE(refused(reviewed, {"no such column"}, {{"ignore_columns", "verdikt"}}));
  EXPECT_TRUE(refused("text,label,v\na,x,Approved\nb,y,skip\nb,y,rejected\n",
                      {R"(`filter: "v=Approved"`)"}));
  EXPECT_EQ(tokenize(reviewed, {{"label_column", "verdict"}}).train_rows(), 2);
  EXPECT_EQ(tokenize("text,label,verdict\na,x,accept\nb,y,accept\n").train_rows(), 2);
}

}  // namespace
}  // namespace berth

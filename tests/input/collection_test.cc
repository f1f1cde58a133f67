// Reading a folder in BEIR's layout.

#include "engine/data/collection.h"

#include "engine/data/collection_files.h"
#include "tests/input/data_fixture.h"

namespace berth {
namespace {

class CollectionTest : public DataTest {
 protected:
  Rows pairs(std::string_view judgements) const {
    const v1::JobSpec spec = job(kEmbedding);
    const Collection collection(spec, column_needs(spec, v1::PURPOSE_TRAIN),
                                {store("1", judgements), "set/qrels/train.tsv", "",
                                 store("2", corpus_), store("3", queries_)});
    Rows found;
    collection.read(
        [&](auto& row) { found.push_back(fmt::format("{}", fmt::join(row.texts, "|"))); });
    return found;
  }

  std::string corpus_ = R"({"_id":"1","title":"A","text":"one "})"
                        "\n"
                        R"({"_id":2,"title":null,"text":"two"})";
  std::string queries_ = R"({"_id":"7","text":"first"})"
                         "\n"
                         R"({"_id":"8","text":"second"})";
};

TEST_F(CollectionTest, JudgementsAreReadAsTheyAreSaved) {
  for (const char* judgements :
       {"query-id\tcorpus-id\tscore\n7\t2\t2\n8\t1\t0\n7\t1\t1\n", "7\t2\t1\n7\t1\t1\n7\t2\t1",
        ",score,corpus-id,query-id,\n0,2,2,7,\n1,1,1,7,x\n",
        "\xEF\xBB\xBFquery_id,doc_id,relevance\r\n7,2,1.0\r\n\r\n7,1,1\r\n8,2,-1\r\n"}) {
    EXPECT_EQ(pairs(judgements), Rows{"first|two|A one"}) << judgements;
  }
}

TEST_F(CollectionTest, KeysMayBeInAnyCase) {
  corpus_ = R"({"ID":"1","Title":"A","Text":"one"})";
  EXPECT_EQ(pairs("7\t1\t1\n"), Rows{"first|A one"});
}

TEST_F(CollectionTest, FilesThatDisagreeAreRefused) {
  const auto is_refused = [&](const char* judgements, Phrases phrases) {
    return refuses([&] { pairs(judgements); }, phrases);
  };
  EXPECT_TRUE(is_refused("7\t1\t1\n9\t1\t1\n", {"line 2", "set/queries.jsonl", "\"9\""}));
  EXPECT_TRUE(is_refused("7\t01\t1\n8\t02\t1\n", {"set/corpus.jsonl lacks", "2 of the 2"}));
  EXPECT_TRUE(is_refused("7\t1\t1\n7\t1\t0\n", {"line 2", "the scores 1 and 0"}));
  EXPECT_TRUE(is_refused("7\t0\t1\t1\n", {"line 1", "a judgement is"}));
  EXPECT_TRUE(is_refused("7\t1\t0\n", {"no judgement with a score above 0"}));
  corpus_ += "\n{\"_id\":1,\"text\":\"other\"}";
  EXPECT_TRUE(is_refused("7\t1\t1\n", {"corpus.jsonl, line 3", "another document"}));
}

TEST_F(CollectionTest, AFolderStandsForTheJudgementsThatSuitItsUse) {
  const fs::path qrels = out() / "qrels";
  fs::create_directory(qrels);
  for (const char* name : {"dev.tsv", "test.tsv.gz"}) write_file(qrels / name, "");
  EXPECT_EQ(judgements_in(out(), CollectionUse::kValidate), qrels / "dev.tsv");
  EXPECT_EQ(judgements_in(out(), CollectionUse::kTest), qrels / "test.tsv.gz");
  EXPECT_TRUE(
      refuses([&] { judgements_in(out(), CollectionUse::kTrain); }, {"no qrels/train.tsv"}));
  write_file(out() / "corpus.jsonl", "");
  EXPECT_TRUE(refuses([&] { collection_files(qrels / "dev.tsv", "train"); }, {"queries.jsonl"}));
}

}  // namespace
}  // namespace berth

#include "engine/job/prepare.h"

#include "engine/data/token_file.h"
#include "engine/hf/sentence_folder.h"
#include "tests/input/refusal.h"

namespace berth {
namespace {

using testing::ElementsAre;

class PrepareTest : public testing::Test {
 protected:
  PrepareTest() { job_.set_model("m"); }

  v1::PreparedJob prepare(const char* task, std::string_view data = "",
                          v1::Purpose purpose = v1::PURPOSE_TRAIN) {
    job_.set_task(task);
    write_file(dir_.path() / "config.json", config_);
    JobFiles files{.model_dir = dir_.path()};
    if (!data.empty()) {
      write_file(dir_.path() / "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n");
      write_file(dir_.path() / "data", data);
      (purpose == v1::PURPOSE_TRAIN ? files.train_file : files.validation_file) =
          dir_.path() / "data";
    }
    return prepare_job(job_, files, dir_.path(), purpose);
  }

  TempDir dir_;
  v1::JobSpec job_;
  std::string config_ = R"({"model_type": "bert", "id2label": {"0": "pos", "1": "neg"}})";
};

TEST_F(PrepareTest, AssumesDataForEveryTaskFromTheConfigAlone) {
  job_.set_max_length(100);
  for (const std::string_view task :
       {"classification", "regression", "multi-label", "token-classification", "embedding",
        "masked-lm", "causal-lm"}) {
    if (task == "causal-lm") config_ = R"({"model_type": "gpt2"})";
    const v1::PreparedJob prepared = prepare(std::string(task).c_str());
    const v1::DataSummary& data = prepared.data();
    EXPECT_EQ(data.train_lengths().longest(), task == "embedding" ? 200 : 100) << task;
    EXPECT_EQ(data.labels_size(), task.ends_with("classification") || task == "multi-label" ? 2 : 0)
        << task;
    EXPECT_EQ(data.has_masking(), task == "masked-lm");
    EXPECT_EQ(prepared.job().has_loss() && prepared.job().has_pooling(), task == "embedding");
  }
  EXPECT_TRUE(refuses([&] { prepare("masked-lm"); }, {"gpt2", "causal-lm"}));
}

TEST_F(PrepareTest, KnowsThatRobertaHasTwoPositionsFewer) {
  config_ = R"({"model_type": "roberta", "max_position_embeddings": 514, "pad_token_id": 1})";
  EXPECT_EQ(prepare("classification").job().max_length(), 512);
  job_.set_max_length(512);
  EXPECT_EQ(prepare("classification").job().max_length(), 512);
  for (const int length : {513, 1024}) {
    job_.set_max_length(length);
    EXPECT_TRUE(
        refuses([&] { prepare("classification"); }, {std::to_string(length), "at most 512"}));
  }
}

TEST_F(PrepareTest, ChoosesTheEmbeddingLossByTheData) {
  EXPECT_EQ(prepare("embedding", "text1,text2,label\na,b,1\nb,a,0\n").job().loss(), "cosine");
  job_.set_early_stopping_patience(1);
  job_.set_metric_for_best_model("accuracy");
  const v1::PreparedJob triples = prepare("embedding", "anchor,positive,negative\na,b,a\n");
  EXPECT_EQ(triples.job().loss(), "multiple-negatives");
  EXPECT_EQ(triples.data().texts_per_row(), 3);
  EXPECT_TRUE(
      refuses([&] { prepare("embedding", "text1,text2,label\na,b,1\n"); }, {"accuracy", "cosine"}));
}

TEST_F(PrepareTest, FollowsASentenceTransformersFolder) {
  const auto summary = [&] {
    const v1::PreparedJob prepared = prepare("embedding", "text1,text2\nA,b\nb,a\n");
    return std::tuple(prepared.job().pooling(), prepared.job().max_length(),
                      prepared.normalize_embeddings(),
                      TokenFile(dir_.path() / "train.tokens").row(0).ids[1]);
  };
  write_file(dir_.path() / "tokenizer_config.json", R"({"do_lower_case": false})");
  job_.set_do_lower_case(false);  // Though the vocabulary is uncased.
  EXPECT_EQ(summary(), std::tuple("mean", 512, false, 1));
  job_.clear_do_lower_case();
  write_sentence_files(
      dir_.path(),
      {.pooling = "cls", .normalize = true, .max_seq_length = 64, .do_lower_case = true},
      /*width=*/768);
  EXPECT_EQ(summary(), std::tuple("cls", 64, true, 5));
  job_.set_pooling("mean");
  job_.set_max_length(100);
  EXPECT_EQ(summary(), std::tuple("mean", 100, true, 5));
}

TEST_F(PrepareTest, RefusesRowsThatAreAllAlike) {
  const auto refused = [&](const char* task, const char* data, const char* cause) {
    return refuses([&] { prepare(task, data); }, {cause, "nothing to learn"});
  };
  EXPECT_TRUE(refused("regression", "text,score\na,3.5\nb,3.5\n", "labelled alike"));
  EXPECT_TRUE(refused("classification", "text,label\na,x\nA,y\n", "same tokens"));
  job_.add_labels("O");
  job_.add_labels("B-x");
  EXPECT_TRUE(refused("token-classification", "a\tO\n\nb\tO\n", "labelled alike"));
  EXPECT_TRUE(refused("multi-label", "text,labels\na,[]\nb,[]\n", "labelled alike"));
}

TEST_F(PrepareTest, JudgesTheHeadOfAModelWithNoWeightsByItsConfig) {
  config_ = R"({"model_type": "bert", "architectures": ["BertForSequenceClassification"],
                "id2label": {"0": "1", "1": "2", "2": "3"}})";
  job_.set_head("keep");
  EXPECT_THAT(prepare("classification", "text,label\na,0\nb,1\nb,2\n").head_rows(),
              ElementsAre(0, 1, 2));
  EXPECT_TRUE(refuses([&] { prepare("classification", "text,label\na,x\nb,y\n"); }, {"3 outputs"}));
}

TEST_F(PrepareTest, RunsAModelOnOneFile) {
  const v1::PreparedJob prepared =
      prepare("classification", "text,label\na,neg\n", v1::PURPOSE_EVALUATE);
  EXPECT_EQ(prepared.purpose(), v1::PURPOSE_EVALUATE);
  EXPECT_THAT(prepared.data().labels(), ElementsAre("pos", "neg"));
  EXPECT_TRUE(refuses([&] { prepare("masked-lm", "a", v1::PURPOSE_PREDICT); }, {"berth evaluate"}));
  job_.set_loss("softmax");
  const v1::PreparedJob predicting = prepare("embedding", "a", v1::PURPOSE_PREDICT);
  EXPECT_EQ(predicting.data().texts_per_row(), 1);
  EXPECT_FALSE(predicting.job().has_loss());
  EXPECT_TRUE(
      refuses([&] { prepare("embedding", "a", v1::PURPOSE_EVALUATE); }, {"softmax", "not saved"}));

  job_.clear_loss();
  job_.add_labels("bad");
  job_.add_labels("good");
  EXPECT_TRUE(
      refuses([&] { prepare("classification", "a", v1::PURPOSE_PREDICT); }, {R"("pos", "neg")"}));
  config_ = R"({"model_type": "bert"})";
  EXPECT_THAT(prepare("classification", "a", v1::PURPOSE_PREDICT).data().labels(),
              ElementsAre("bad", "good"));
}

}  // namespace
}  // namespace berth

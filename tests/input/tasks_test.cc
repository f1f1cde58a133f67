#include <cmath>
#include <random>

#include "engine/tasks/losses/loss.h"
#include "engine/tasks/task.h"
#include "kernels/cpu/backend.h"
#include "tests/input/refusal.h"

namespace berth {
namespace {

TEST(Tasks, HaveAllThatIsNotOptional) {
  for (const TaskDefinition* task : kTasks) {
    EXPECT_EQ(&task_named(task->name), task);
    EXPECT_TRUE(task->metrics && task->columns && task->tokenize && task->objective && task->scorer)
        << task->name;
  }
  for (const EmbeddingLoss* loss : kEmbeddingLosses)
    EXPECT_TRUE(loss->run && loss->scorer) << loss->name;
  EXPECT_TRUE(refuses([] { task_named(""); }, {"not a known value"}));
}

TEST(Tasks, AreToldFromTheConfigsThatTheySave) {
  const TempDir folder;
  for (const TaskDefinition* task : kTasks) {
    v1::PreparedJob job;
    job.mutable_job()->set_task(std::string(task->name));
    job.set_model_config(task == &kCausalLmTask ? R"({"model_type": "gpt2"})"
                                                : R"({"model_type": "bert"})");
    for (const char* label : {"a", "b"}) job.mutable_data()->add_labels(label);
    write_file(folder.path() / "config.json", finetuned_config_json(job));
    // Only a file to read tells a reranker from a regression.
    EXPECT_EQ(task_of_model(folder.path()).name,
              task == &kRerankingTask ? "regression" : task->name);
  }
  write_file(folder.path() / "config.json",
             R"({"model_type": "bert", "architectures": ["BertForMultipleChoice"]})");
  EXPECT_TRUE(refuses([&] { task_of_model(folder.path()); }, {"BertForMultipleChoice", "--task"}));
  write_file(folder.path() / "modules.json", "[]");
  EXPECT_EQ(task_of_model(folder.path()).name, "embedding");
}

// Validation of random pairs, in a batch of 600 and then one of 100, against each loss's formula.
class LossValidationTest : public testing::Test {
 protected:
  static constexpr int kRows = 700, kBatch = 600, kSize = 8;

  LossValidationTest() : rows_(kRows), pairs_(kRows, RowOutput(2 * kSize)) {
    std::mt19937 random(1);
    std::uniform_real_distribution<float> uniform(-1, 1);
    for (int row = 0; row < kRows; ++row) {
      ids_[row] = {row, row};
      rows_[row].example = {.ids = ids_[row], .score = uniform(random), .annotations = kEnds};
      for (int i = 0; i < kSize; ++i) {
        pairs_[row][i] = uniform(random);
        pairs_[row][kSize + i] = pairs_[row][i] + 0.5F * uniform(random);
      }
    }
  }

  v1::Evaluation validate(const EmbeddingLoss& loss) const {
    v1::PreparedJob job;
    job.mutable_data()->set_texts_per_row(2);
    const TempDir scratch;
    const auto scorer = loss.scorer({job, scratch.path(), open_cpu_backend(1)});
    scorer->add(std::span(rows_).first(kBatch), std::span(pairs_).first(kBatch));
    scorer->add(std::span(rows_).subspan(kBatch), std::span(pairs_).subspan(kBatch));
    return scorer->finish();
  }

  // Of one row's first text and another's second.
  double cosine(int first, int second) const {
    double uv = 0, uu = 0, vv = 0;
    for (int i = 0; i < kSize; ++i) {
      const double u = pairs_[first][i], v = pairs_[second][kSize + i];
      uv += u * v;
      uu += u * u;
      vv += v * v;
    }
    return uv / std::sqrt(uu * vv);
  }

  double score(int row) const { return rows_[row].example.score; }

  static constexpr std::pair<int, int> kBatches[] = {{0, kBatch}, {kBatch, kRows}};
  static constexpr int32_t kEnds[] = {1, 2};
  std::array<std::array<int32_t, 2>, kRows> ids_{};
  std::vector<BatchRow> rows_;
  std::vector<RowOutput> pairs_;
};

TEST_F(LossValidationTest, Cosine) {
  double sum = 0;
  for (int row = 0; row < kRows; ++row) sum += std::pow(cosine(row, row) - score(row), 2);
  EXPECT_NEAR(validate(kCosineLoss).loss(), sum / kRows, 1e-5);
}

TEST_F(LossValidationTest, CosentCountsOnceForEachRow) {
  double sum = 0;
  for (const auto& [first, end] : kBatches) {
    double terms = 0;
    for (int low = first; low < end; ++low) {
      for (int high = first; high < end; ++high) {
        if (score(low) < score(high))
          terms += std::exp(20 * (cosine(low, low) - cosine(high, high)));
      }
    }
    sum += (end - first) * std::log1p(terms);
  }
  EXPECT_NEAR(validate(kCosentLoss).loss(), sum / kRows, 1e-5);
}

TEST_F(LossValidationTest, MultipleNegativesRanksAgainstTheWholeBatch) {
  double sum = 0, found = 0;
  for (const auto& [first, end] : kBatches) {
    for (int row = first; row < end; ++row) {
      double terms = 0, best = -1;
      for (int other = first; other < end; ++other) {
        terms += std::exp(20 * cosine(row, other));
        best = std::max(best, cosine(row, other));
      }
      sum += std::log(terms) - 20 * cosine(row, row);
      found += best == cosine(row, row) ? 1 : 0;
    }
  }
  const v1::Evaluation result = validate(kMultipleNegativesLoss);
  EXPECT_NEAR(result.loss(), sum / kRows, 1e-5);
  EXPECT_DOUBLE_EQ(result.metrics().at("accuracy"), found / kRows);
}

}  // namespace
}  // namespace berth

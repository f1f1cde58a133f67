#include <numeric>
#include <random>

#include "engine/nn/keys.h"
#include "engine/step/row_order.h"
#include "engine/step/split.h"
#include "tests/engine/jobs.h"

namespace berth {
namespace {

using testing::AllOf, testing::Eq, testing::Ge, testing::Le, testing::Lt;

v1::JobSpec order_job(int batch_size, int64_t seed = 42) {
  v1::JobSpec job = job_for("", batch_size, {}).job();
  job.set_seed(seed);
  return job;
}

TEST(RowOrder, EveryEpochTakesEveryRowOnce) {
  for (const int rows : {1, 2, 5, 16, 17, 33, 257}) {
    const RowOrder order(order_job(8), rows);
    std::vector<int> taken(rows);
    for (int step = 1; step <= order.total_steps(); ++step) {
      for (const int64_t row : order.rows_of_step(step)) ++taken.at(row);
      if (step % order.steps_per_epoch() != 0) continue;
      EXPECT_THAT(taken, ::testing::Each(step / order.steps_per_epoch())) << rows << " rows";
    }
  }
}

TEST(RowOrder, CountsStepsAsTrainerDoes) {
  v1::JobSpec job = order_job(32);
  EXPECT_EQ(RowOrder(job, 3668).total_steps(), 345);
  job.set_num_train_epochs(0.5);
  EXPECT_EQ(RowOrder(job, 3668).total_steps(), 58);
  job.set_max_steps(7);
  EXPECT_EQ(RowOrder(job, 3668).total_steps(), 7);
}

TEST(RowOrder, AnyRowIsAsLikelyInAnyPlace) {
  constexpr int kRows = 10;
  constexpr int kSeeds = 2000;
  std::vector<double> counts(kRows * kRows);
  for (int seed = 0; seed < kSeeds; ++seed) {
    const std::vector<int64_t> rows = RowOrder(order_job(kRows, seed), kRows).rows_of_step(1);
    for (int place = 0; place < kRows; ++place) ++counts[place * kRows + rows[place]];
  }
  constexpr double kExpected = 1.0 * kSeeds / kRows;
  double chi_squared = 0;
  for (const double count : counts)
    chi_squared += (count - kExpected) * (count - kExpected) / kExpected;
  EXPECT_LT(chi_squared, 150);  // Its mean is 90, and its deviation 14.
}

// Neighbouring columns, heads, sites, positions, examples and steps must drop independently.
TEST(DropoutKeys, NeighboursAreUncorrelatedAndTheRateIsRight) {
  constexpr int kDraws = 40'000;
  constexpr float kRate = 0.1F;
  const auto dropped = [&](const std::array<int, 6>& at) {
    const uint64_t token = derive_key(example_key(42, at[0], at[1]), at[2]);
    return draw(line_key(token, at[3], at[4]), at[5]) < drop_threshold(kRate);
  };
  for (int axis = 0; axis < 6; ++axis) {
    int single = 0;
    int both = 0;
    std::array<int, 6> at{};
    for (bool previous = false; at[axis] < kDraws; ++at[axis]) {
      const bool current = dropped(at);
      single += current;
      both += current && previous;
      previous = current;
    }
    EXPECT_NEAR(single, kDraws * kRate, 4 * std::sqrt(kDraws * kRate)) << "axis " << axis;
    EXPECT_NEAR(both, kDraws * kRate * kRate, 4 * std::sqrt(kDraws) * kRate) << "axis " << axis;
  }
}

TEST(SplitProperty, EveryRowLandsOnceWithinItsShareAndBudget) {
  const std::vector<int32_t> ids(50);
  std::mt19937 random(1);
  const auto between = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<int64_t> shares(between(1, 4));
    for (int64_t& share : shares) share = between(0, 9);
    shares[0] += 1;
    std::vector<BatchRow> rows;
    std::vector<int> lengths(between(1, std::accumulate(shares.begin(), shares.end(), 0L)));
    for (int& length : lengths) {
      length = between(2, 50);
      rows.push_back({{.ids = std::span(ids).first(length)}, rows.size()});
    }
    const Budget budget{between(50, 200), between(1, 6)};
    const BatchShape worst = worst_shape(budget, stats_of(lengths));

    std::vector<int> seen(rows.size());
    const auto hands = deal_rows(rows, shares);
    for (size_t rank = 0; rank < shares.size(); ++rank) {
      EXPECT_LE(std::ssize(hands[rank]), shares[rank]);
      for (const MicroBatch& batch : pack_rows(hands[rank], budget)) {
        const BatchShape bucket = bucketed(batch.shape, budget, stats_of(lengths));
        EXPECT_THAT(bucket.tokens, AllOf(Ge(batch.shape.tokens), Le(worst.tokens)));
        EXPECT_THAT(bucket.rows, AllOf(Eq(batch.shape.rows), Le(worst.rows)));
        EXPECT_THAT(bucket.longest, AllOf(Ge(batch.shape.longest), Le(worst.longest)));
        EXPECT_THAT(bucket.padding,
                    AllOf(Ge(bucket.tokens - batch.shape.tokens), Lt(bucket.tokens)));
        for (const BatchRow& row : batch.rows) ++seen[row.key];
      }
    }
    EXPECT_THAT(seen, ::testing::Each(1));
  }
}

TEST(Buckets, AreFewAndHoldLittlePadding) {
  const v1::LengthStats lengths = stats_of(std::vector<int>{10, 512, 100'000});
  std::map<int64_t, int64_t> padding_by_bucket;
  for (int64_t tokens = 1000; tokens < 20'000; ++tokens) {
    const BatchShape bucket = bucketed({tokens, 3, 20}, {100'000, 3}, lengths);
    EXPECT_LE(bucket.tokens - tokens, std::min(bucket.padding, tokens / 15));
    EXPECT_EQ(padding_by_bucket.emplace(bucket.tokens, bucket.padding).first->second,
              bucket.padding);
  }
  EXPECT_LT(padding_by_bucket.size(), 100);
}

TEST(Buckets, RowsOfOneLengthGetNoPadding) {
  const BatchShape bucket =
      bucketed({300, 3, 100}, {1000, 10}, stats_of(std::vector<int>(50, 100)));
  EXPECT_EQ(bucket.tokens, 300);
  EXPECT_EQ(bucket.padding, 0);
}

TEST(Dropout, TheShortCutDecidesAsAWholeDrawDoes) {
  for (uint32_t column = 0; column < 10'000; ++column) {
    const uint64_t key = derive_key(7, column);
    const uint32_t drawn = draw(key, column);
    for (const uint32_t threshold :
         {drawn, drawn + 1, drawn ^ (column & 0xffff), draw(1, column)}) {
      ASSERT_EQ(is_dropped(key, column, threshold), drawn < threshold);
    }
  }
}

}  // namespace
}  // namespace berth

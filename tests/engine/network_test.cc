// What the layers do with descriptions that no family gives yet.

#include <future>

#include "engine/comm/gloo.h"
#include "engine/models/config.h"
#include "engine/nn/forward.h"
#include "engine/nn/vocabulary_head.h"
#include "engine/step/optim/gradients.h"
#include "kernels/cpu/backend.h"
#include "kernels/random.h"
#include "tests/engine/jobs.h"
#include "tests/engine/local_rendezvous.h"

namespace berth {
namespace {

TEST(Sharding, PartialGradientsAreSummedAndReplicatedOnesAreTheFirstShards) {
  LocalRendezvous rendezvous;
  const auto gradients_on = [&](int rank) {
    const std::unique_ptr<Backend> backend = open_cpu_backend(1);
    Device device(*backend, kMiB);
    std::vector<Parameter> held;
    const Parameters parameters(device.arena(), {}, {rank, 2}, [&](Parameters& all) {
      held = {all.add_vector(2, Sharding::kByCols), all.add_vector(1, Sharding::kReplicated),
              all.add_vector(1, Sharding::kReplicatedPartial),
              all.add_matrix(1, 1, Sharding::kReplicatedPartial),
              all.add_matrix(1, 1, Sharding::kReplicated)};
    });
    device.run(Zero{parameters.all().gradient});
    for (const Parameter& each : held) *each.gradient.row<float>(0) = rank == 0 ? 1 : 2;
    const Tensor squared_norm = device.arena().tensor(DType::kF32, 1, 1);
    device.run(Zero{squared_norm});

    const std::unique_ptr<Communicator> shards = connect_gloo("127.0.0.1", rank, 2, rendezvous);
    SingleRank alone;
    GradientExchange(parameters, {{0, parameters.all().value.cols}}, /*words=*/{},
                     /*sharded=*/false, device, {*shards, alone, *shards})
        .finish(/*touched=*/{}, squared_norm);
    shards->all_reduce(squared_norm);
    rendezvous.put(fmt::format("done/{}", rank), "");
    rendezvous.get(fmt::format("done/{}", 1 - rank));
    std::vector<float> found = {*squared_norm.row<float>(0)};
    for (const Parameter& each : held) found.push_back(*each.gradient.row<float>(0));
    return found;
  };
  std::future<std::vector<float>> second = std::async(std::launch::async, gradients_on, 1);
  constexpr float kSquaredNorm = 1 + 4 + 1 + 9 + 9 + 1;
  EXPECT_THAT(gradients_on(0), testing::ElementsAre(kSquaredNorm, 1, 1, 3, 3, 1));
  EXPECT_THAT(second.get(), testing::ElementsAre(kSquaredNorm, 2, 1, 3, 3, 1));
}

// Pre-norm blocks between a norm of the embeddings and a final one, the first with no norm before
// its attention. The two differ in their heads and their MLPs. There is no table of positions.
ModelSpec uneven_network() {
  ModelSpec spec = parse_model_config(tiny_config(), /*dropout=*/0);
  for (BlockSpec& block : spec.blocks) block.placement = NormPlacement::kPreNorm;
  spec.embeddings.positions.clear();
  spec.blocks[0].attention_norm.reset();
  spec.blocks[0].attention.key_bias_cancels = false;
  spec.blocks[1].attention.heads = 1;
  spec.blocks[1].mlp.intermediate_size = 12;
  spec.final_norm = NormSpec{"final_norm", 1e-5F};
  spec.pooling = {};
  return spec;
}

// The loss is a fixed weighted sum of the final states.
TEST(Network, WithOptionalPartsHasTheGradientsThatFiniteDifferencesGive) {
  const std::vector<int32_t> ids = {3, 9, 4, 17, 9};
  MicroBatch batch;
  batch.add({.example = {.ids = ids, .second_segment = 3}});
  const auto uniform = [](uint64_t key, int64_t i) { return draw(key, i) * 0x1p-32F - 0.5F; };
  for (const bool recompute : {false, true}) {
    const std::unique_ptr<Backend> backend = open_cpu_backend(1);
    Device device(*backend, 4 * kMiB);
    SingleRank alone;
    const Model model(uneven_network(), {.recompute = recompute}, device, alone);
    const Parameter& all = model.parameters().all();
    float* weights = all.value.row<float>(0);
    for (int64_t i = 0; i < all.value.cols; ++i) weights[i] = uniform(1, i) * 2;
    device.run(Zero{all.gradient});
    const auto loss = [&](Forward::Mode mode) {
      const Forward forward(model, batch, mode);
      const Tensor states = forward.output().stream;
      const Tensor d_states = device.arena().like(states);
      double sum = 0;
      for (int64_t i = 0; i < states.size(); ++i) {
        d_states.row<float>(0)[i] = uniform(2, i);
        sum += states.row<float>(0)[i] * uniform(2, i);
      }
      if (mode == Forward::Mode::kTraining) forward.backward(d_states, {});
      return sum;
    };
    loss(Forward::Mode::kTraining);

    int moving = 0;
    for (const NamedParameter& named : model.parameters().named()) {
      constexpr float kStep = 0x1p-8F;
      // In a table of words, this is in the first token's row.
      const int64_t i = named.offset + (named.rows() == 30 ? 3 * named.cols() : 0) + 1;
      weights[i] += kStep;
      const double above = loss(Forward::Mode::kInference);
      weights[i] -= 2 * kStep;
      const double slope = (above - loss(Forward::Mode::kInference)) / (2 * kStep);
      weights[i] += kStep;
      EXPECT_NEAR(all.gradient.row<float>(0)[i], slope, 3e-4 + 0.01 * std::abs(slope))
          << named.name;
      moving += std::abs(slope) > 3e-3 ? 1 : 0;
    }
    EXPECT_GT(moving, 20);
  }
}

TEST(Network, HasLargerChunksOfLogitsOnlyWhereItKeepsALargeMicroBatch) {
  const auto chunk = [](int64_t tokens, bool recompute, Forward::Mode mode) {
    Device dry({.kind = DeviceKind::kCuda, .compute_capability = 90});
    SingleRank alone;
    const Model model(uneven_network(), {.recompute = recompute}, dry, alone);
    return vocabulary_chunk(Forward(model, {.shape = {tokens, tokens / 16, 16}}, mode).pass());
  };
  EXPECT_EQ(chunk(16'384, false, Forward::Mode::kTraining), 2048);
  EXPECT_EQ(chunk(40'000, false, Forward::Mode::kTraining), 4864);
  EXPECT_EQ(chunk(1'000'000, false, Forward::Mode::kTraining), 8192);
  EXPECT_EQ(chunk(40'000, true, Forward::Mode::kTraining), 2048);
  EXPECT_EQ(chunk(40'000, false, Forward::Mode::kInference), 2048);
}

TEST(Network, ThatTheOpsCannotRunIsRefused) {
  ModelSpec spec = uneven_network();
  spec.final_norm.reset();
  EXPECT_THAT([&] { list_parameters(spec); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("exactly one norm")));
  spec = uneven_network();
  spec.blocks[0].attention.qkv[1].bias = false;
  EXPECT_THAT([&] { list_parameters(spec); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("another form")));
}

}  // namespace
}  // namespace berth

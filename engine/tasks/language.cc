#include "engine/tasks/language.h"

#include <algorithm>
#include <numeric>

#include "engine/nn/vocabulary_head.h"
#include "kernels/random.h"

namespace berth {
namespace {

// prepare() makes a row's annotations the target of each token in turn, or kNoTarget.
class Language : public Task {
 public:
  explicit Language(double scored_share) : scored_share_(scored_share) {}

  std::vector<int32_t> made_up_annotations(int32_t tokens) const final {
    return std::vector<int32_t>(tokens);
  }

  void add_gradients(const Lesson& lesson) const final {
    const int64_t targets = std::max<int64_t>(1, count_targets(lesson.batch));
    train_each_micro_batch(lesson,
                           [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
                             VocabularyLoss loss = loss_for(forward, batch, lesson.loss);
                             loss.scale = lesson.weight_of_one(targets);
                             loss.d_states = d_output;
                             run_vocabulary_loss(forward.pass(), lesson.model.weights(), loss);
                           });
  }

  std::vector<Readout> read_out(const Model& model, const MicroBatch& batch) const final {
    Device& device = model.device();
    const Forward forward(model, batch, Forward::Mode::kInference);
    const VocabularyLoss loss = loss_for(forward, batch, device.arena().tensor(DType::kF32, 1, 1));
    device.run(Zero{loss.loss});
    run_vocabulary_loss(forward.pass(), model.weights(), loss);

    const std::vector<float> losses = download_floats(device, loss.token_losses);
    if (losses.empty()) return {};
    std::vector<Readout> readouts;
    auto next = losses.begin();
    for (const BatchRow& row : batch.rows) {
      const int64_t count = count_targets(row);
      readouts.push_back({static_cast<float>(std::accumulate(next, next + count, 0.0)),
                          static_cast<float>(count)});
      next += count;
    }
    return readouts;
  }

 private:
  VocabularyLoss loss_for(const Forward& forward, const MicroBatch& batch, Tensor loss) const {
    std::vector<int32_t> indices;
    std::vector<int32_t> targets;
    int32_t row_start = 0;
    for (const BatchRow& row : batch.rows) {
      for (int32_t i = 0; i < std::ssize(row.example.annotations); ++i) {
        if (row.example.annotations[i] == kNoTarget) continue;
        indices.push_back(row_start + i);
        targets.push_back(row.example.annotations[i]);
      }
      row_start += static_cast<int32_t>(row.example.ids.size());
    }
    Device& device = forward.pass().device;
    const int64_t tokens = batch.shape.tokens;
    const int64_t scored =
        device.is_dry() ? dry_targets(tokens, device.traits()) : std::ssize(targets);
    return {.states = forward.output().stream,
            .indices = upload_vector(device, DType::kI32, tokens, std::move(indices)),
            .targets = upload_vector(device, DType::kI32, tokens, std::move(targets)),
            .scored = scored,
            .token_losses = device.arena().tensor(DType::kF32, tokens, 1),
            .loss = loss};
  }

  // The usual number, for the time; but a full chunk at least, for the memory.
  int64_t dry_targets(int64_t tokens, const DeviceTraits& traits) const {
    const auto usual = static_cast<int64_t>(scored_share_ * static_cast<double>(tokens));
    return std::min(tokens, std::max(usual, vocabulary_chunk(traits)));
  }

  double scored_share_;
};

class CausalLanguage final : public Language {
 public:
  CausalLanguage() : Language(1) {}

  void prepare(Batch& batch) const override {
    for (BatchRow& row : batch.all) row.example.annotations = row.example.ids.subspan(1);
  }
};

// Each token that is not special is chosen with mlm_probability. Of those, eight in ten become the
// mask token, one a random token, and one stays as it is.
class MaskedLanguage final : public Language {
 public:
  explicit MaskedLanguage(const v1::PreparedJob& job)
      : Language(job.job().mlm_probability()),
        probability_(job.job().mlm_probability()),
        tokens_(job.data().masking()) {}

  void prepare(Batch& batch) const override {
    for (BatchRow& row : batch.all) {
      std::vector<int32_t>& ids =
          batch.made.emplace_back(row.example.ids.begin(), row.example.ids.end());
      std::vector<int32_t>& targets = batch.made.emplace_back(ids.size(), kNoTarget);
      for (size_t i = 0; i < ids.size(); ++i) {
        const uint64_t key = line_key(derive_key(row.key, i), kMaskingSite, 0);
        if (uniform(key, 0) >= probability_ || is_special(ids[i])) continue;
        targets[i] = ids[i];
        if (uniform(key, 1) < 0.8) {
          ids[i] = tokens_.mask_id();
        } else if (uniform(key, 1) < 0.9) {
          ids[i] = static_cast<int32_t>(uniform(key, 2) * tokens_.vocabulary_size());
        }
      }
      row.example.ids = ids;
      row.example.annotations = targets;
    }
  }

 private:
  // No dropout layer has this number. It is part of every result.
  static constexpr uint32_t kMaskingSite = 0xffffffff;

  static double uniform(uint64_t key, uint32_t column) { return draw(key, column) * 0x1p-32; }

  bool is_special(int32_t id) const {
    return std::binary_search(tokens_.special_ids().begin(), tokens_.special_ids().end(), id);
  }

  double probability_;
  const v1::MaskingTokens& tokens_;
};

}  // namespace

std::unique_ptr<Task> make_language_task(const v1::PreparedJob& job) {
  if (job.job().task() == "masked-lm") return std::make_unique<MaskedLanguage>(job);
  return std::make_unique<CausalLanguage>();
}

}  // namespace berth

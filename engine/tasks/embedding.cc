#include "engine/tasks/embedding.h"

#include <optional>

#include "engine/tasks/embedding_losses.h"

namespace berth {
namespace {

// A micro-batch's embeddings, made from the transformer's output.
class Pooled {
 public:
  Pooled(const Forward& forward, bool normalize)
      : pass_(forward.pass()), normalize_(normalize), raw_(forward.output().stream) {
    if (takes_mean()) {
      const Tensor states = raw_;
      raw_ = pass_.arena().tensor(DType::kF32, offsets().cols - 1, states.cols);
      pass_.device.run(MeanRows{raw_, states, offsets()});
    }
    final_ = normalize ? pass_.arena().like(raw_) : raw_;
    if (normalize) pass_.device.run(NormalizeRows{final_, raw_});
  }

  // Each row's texts side by side.
  Tensor by_row() const {
    const int64_t rows = pass_.batch.shape.rows;
    return final_.view(0, rows, final_.size() / rows);
  }

  // Uses up `d_by_row`.
  void backward(Tensor d_by_row, Tensor d_output) const {
    const Tensor d = d_by_row.view(0, raw_.rows, raw_.cols);
    if (normalize_) pass_.device.run(NormalizeRowsBackward{d, raw_});
    if (takes_mean()) {
      pass_.batch.all_tokens.clear_filler(pass_.device, d_output);
      pass_.device.run(MeanRowsBackward{d_output, d, offsets()});
    } else {
      pass_.device.run(Copy{.out = d_output, .in = d});
    }
  }

 private:
  bool takes_mean() const { return pass_.config.reading == Reading::kAllTokens; }
  Tensor offsets() const { return pass_.batch.all_tokens.offsets; }

  const Pass& pass_;
  bool normalize_;
  Tensor raw_;  // [texts, width], as is the other.
  Tensor final_;
};

Tensor upload_places(Device& device, const MicroBatch& batch) {
  std::vector<int32_t> places;
  places.reserve(batch.rows.size());
  for (const BatchRow& row : batch.rows) places.push_back(row.place);
  return upload_vector(device, DType::kI32, batch.shape.rows, std::move(places));
}

class Embedding final : public Task {
 public:
  explicit Embedding(const v1::PreparedJob& job) : job_(job) {}

  std::vector<int32_t> made_up_annotations(int32_t tokens) const override {
    const int64_t texts = std::max(1, job_.data().texts_per_row());
    std::vector<int32_t> ends;
    for (int64_t text = 1; text <= texts; ++text) {
      ends.push_back(static_cast<int32_t>(tokens * text / texts));
    }
    return ends;
  }

  void add_gradients(const Lesson& lesson) const override {
    const EmbeddingLoss& loss = embedding_loss_named(job_.job().loss());
    if (loss.spans_batch) return add_cached_gradients(lesson, loss);
    train_each_micro_batch(
        lesson, [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
          const Pooled pooled = pool(forward);
          const Tensor d_embeddings = forward.pass().arena().like(pooled.by_row());
          loss.run({lesson.model, pooled.by_row(), d_embeddings, batch.rows, lesson.loss,
                    lesson.loss_scale, lesson.weight_of_one(lesson.batch.rows)});
          pooled.backward(d_embeddings, d_output);
        });
  }

  std::vector<Readout> read_out(const Model& model, const MicroBatch& batch) const override {
    const Forward forward(model, batch, Forward::Mode::kInference);
    std::vector<Tensor> parts{pool(forward).by_row()};
    if (model.weights().head.outputs.present())
      parts.push_back(classify_pairs(model, parts[0]).logits);

    std::vector<Readout> readouts(model.device().is_dry() ? 0 : batch.shape.rows);
    for (const Tensor& part : parts) {
      const std::vector<float> values = download_floats(model.device(), part);
      auto next = values.begin();
      for (Readout& readout : readouts) {
        readout.insert(readout.end(), next, next + part.cols);
        next += part.cols;
      }
    }
    return readouts;
  }

 private:
  Pooled pool(const Forward& forward) const { return {forward, job_.normalize_embeddings()}; }

  // Gradient caching. Every row is embedded first, and every replica takes the loss over all of
  // them and keeps its gradient. Each micro-batch then goes forward again, with the same dropout,
  // to take its rows of that gradient back. The last is still there from the first time.
  void add_cached_gradients(const Lesson& lesson, const EmbeddingLoss& loss) const {
    const Model& model = lesson.model;
    Device& device = model.device();
    const std::vector<MicroBatch>& mine = lesson.batch.mine;
    const ArenaScope scope(device.arena());
    const Tensor embeddings =
        device.arena().tensor(DType::kF32, lesson.batch.rows,
                              int64_t{model.config().texts_per_row} * model.config().width);
    const Tensor d_embeddings = device.arena().like(embeddings);

    // Other replicas' rows are zero here, so the sum gathers them.
    device.run(Zero{embeddings});
    std::optional<Forward> forward;
    for (const MicroBatch& batch : mine) {
      forward.emplace(model, batch,
                      &batch == &mine.back() ? Forward::Mode::kTraining : Forward::Mode::kPreview);
      const ArenaScope scratch(device.arena());
      device.run(ScatterAddRows{embeddings, upload_places(device, batch), pool(*forward).by_row()});
    }
    lesson.replicas.all_reduce(embeddings);
    {
      const ArenaScope scratch(device.arena());
      loss.run({model, embeddings, d_embeddings, lesson.batch.all, lesson.loss, lesson.loss_scale,
                lesson.weight_of_one(lesson.batch.rows)});
    }
    if (lesson.replicas.rank() > 0) device.run(Zero{lesson.loss});

    for (auto batch = mine.rbegin(); batch != mine.rend(); ++batch) {
      if (batch != mine.rbegin()) forward.emplace(model, *batch, Forward::Mode::kTraining);
      const Tensor d_output = device.arena().like(forward->output().stream);
      {
        const ArenaScope scratch(device.arena());
        const Pooled pooled = pool(*forward);
        const Tensor d_mine = device.arena().like(pooled.by_row());
        device.run(GatherRows{.out = d_mine,
                              .lookups = {{{d_embeddings, upload_places(device, *batch)}}}});
        pooled.backward(d_mine, d_output);
      }
      forward->backward(d_output, &*batch == &mine.front() ? lesson.done : nullptr);
    }
  }

  const v1::PreparedJob& job_;
};

}  // namespace

std::unique_ptr<Task> make_embedding_task(const v1::PreparedJob& job) {
  return std::make_unique<Embedding>(job);
}

}  // namespace berth

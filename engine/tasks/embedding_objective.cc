#include "engine/tasks/embedding_objective.h"

#include "engine/nn/embedding_head.h"
#include "engine/tasks/losses/loss.h"
#include "engine/tasks/text_rows.h"

namespace berth {
namespace {

// Rows' embeddings side by side, as a loss takes them, with zeros for the texts that a row lacks.
class EmbeddingTable {
 public:
  // A micro-batch's rows go by their places in the global batch, or else by their own order.
  enum class Order { kOfBatch, kOwn };

  EmbeddingTable(const Model& model, int64_t rows, Order order)
      : model_(model),
        order_(order),
        by_row_(model.device().arena().tensor(
            DType::kF32, rows, model.config().texts_per_row * model.config().embedding_size())) {
    model.device().run(Zero{by_row_});
  }

  Tensor by_row() const { return by_row_; }

  void add(const MicroBatch& batch, Tensor embeddings) const {
    const ArenaScope scratch(model_.device().arena());
    model_.device().run(ScatterAddRows{by_text(by_row_), upload_places(batch), embeddings});
  }

  // The micro-batch's part of a tensor that is shaped as the table.
  Tensor take(const MicroBatch& batch, Tensor all) const {
    const Tensor part = model_.device().arena().tensor(DType::kF32, batch.texts(model_.config()),
                                                       model_.config().embedding_size());
    model_.device().run(
        GatherRows{.out = part, .lookups = {{{by_text(all), upload_places(batch)}}}});
    return part;
  }

 private:
  Tensor by_text(Tensor all) const {
    return all.view(0, all.rows * model_.config().texts_per_row, model_.config().embedding_size());
  }

  Tensor upload_places(const MicroBatch& batch) const {
    std::vector<int32_t> places;
    for (int32_t own = 0; own < std::ssize(batch.rows); ++own) {
      const BatchRow& row = batch.rows[own];
      const int32_t first =
          (order_ == Order::kOwn ? own : row.place) * model_.config().texts_per_row;
      for (int32_t text = 0; text < std::ssize(row.example.text_ends()); ++text) {
        places.push_back(first + text);
      }
    }
    return upload_vector(model_.device(), DType::kI32, batch.texts(model_.config()),
                         std::move(places));
  }

  const Model& model_;
  Order order_;
  Tensor by_row_;
};

class EmbeddingObjective final : public Objective {
 public:
  explicit EmbeddingObjective(const v1::PreparedJob& job)
      : job_(job), loss_(embedding_loss_of(job.job())) {}

  std::vector<int32_t> made_up_annotations(int32_t tokens) const override {
    return made_up_texts(tokens, job_.data().texts_per_row(), RowTexts::kSeveral);
  }

  void add_gradients(const StepContext& step) const override {
    if (spans_batch()) return add_cached_gradients(step);
    train_each_micro_batch(
        step, [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
          const EmbeddingHead head = head_of(step.model, forward);
          const EmbeddingTable table(step.model, batch.shape.rows, EmbeddingTable::Order::kOwn);
          table.add(batch, head.embeddings());
          const Tensor d_table = take_loss(step, table, batch.rows);
          head.backward(table.take(batch, d_table), d_output);
        });
  }

  std::vector<RowOutput> infer(const Model& model, const MicroBatch& batch) const override {
    const Forward forward(model, batch, Forward::Mode::kInference);
    const Tensor embeddings = head_of(model, forward).embeddings();
    const std::vector<float> values = download_floats(model.device(), embeddings);
    std::vector<float> logits;
    if (loss_ != nullptr && loss_->logits != nullptr) {
      const EmbeddingTable pairs(model, batch.shape.rows, EmbeddingTable::Order::kOwn);
      pairs.add(batch, embeddings);
      logits = download_floats(model.device(), loss_->logits(model, pairs.by_row()));
    }

    std::vector<RowOutput> outputs(values.empty() ? 0 : batch.rows.size());
    auto next = values.begin();
    for (int64_t row = 0; row < std::ssize(outputs); ++row) {
      RowOutput& output = outputs[row];
      for (size_t texts = batch.rows[row].example.text_ends().size(); texts > 0; --texts) {
        output.insert(output.end(), next, next + width_used(model));
        next += embeddings.cols;
      }
      // A corpus's rows have one text, and so no class.
      if (batch.rows[row].example.text_ends().size() == 1) continue;
      const int64_t classes = std::ssize(logits) / std::ssize(outputs);
      output.insert(output.end(), logits.begin() + row * classes,
                    logits.begin() + (row + 1) * classes);
    }
    return outputs;
  }

  int64_t output_size(const Model& model, const Example& row) const override {
    return std::ssize(row.text_ends()) * width_used(model) + job_.data().labels_size();
  }

  bool spans_batch() const override { return loss_ != nullptr && loss_->spans_batch; }

  // A loss on cosines is bounded, and one on distances or dot products has no natural size.
  double loss_limit(const TokenFile& rows, int64_t classes) const override {
    return loss_->logits ? Objective::loss_limit(rows, classes)
                         : std::numeric_limits<double>::max();
  }

 private:
  EmbeddingHead head_of(const Model& model, const Forward& forward) const {
    return {forward.pass(), model.weights().head, forward.output().stream,
            job_.normalize_embeddings()};
  }

  int64_t width_used(const Model& model) const {
    return job_.job().has_truncate_dim() ? job_.job().truncate_dim()
                                         : model.config().embedding_size();
  }

  // Returns the table's gradient.
  Tensor take_loss(const StepContext& step, const EmbeddingTable& table,
                   std::span<const BatchRow> rows) const {
    Device& device = step.model.device();
    const Tensor d_table = device.arena().like(table.by_row());
    const ArenaScope scratch(device.arena());
    const int64_t terms = std::max<int64_t>(1, loss_->terms_in(step.batch.all));
    take_nested_loss(
        loss_->run, {device, job_.job(), step.model.config().embedding_size(), table.by_row(), rows,
                     step.loss, step.loss_scale, step.weight_of_one(terms), d_table, &step.model});
    return d_table;
  }

  // Gradient caching. Every row is embedded first, and every replica takes the loss over all of
  // them and keeps its gradient. Each micro-batch then goes forward again, with the same dropout,
  // to take its rows of that gradient back. The last is still there from the first time.
  void add_cached_gradients(const StepContext& step) const {
    const Model& model = step.model;
    Device& device = model.device();
    const std::vector<MicroBatch>& mine = step.batch.mine;
    const ArenaScope scope(device.arena());
    const EmbeddingTable table(model, step.batch.rows, EmbeddingTable::Order::kOfBatch);

    // Other replicas' rows are zero here, so the sum gathers them.
    std::optional<Forward> forward;
    for (const MicroBatch& batch : mine) {
      forward.emplace(model, batch,
                      &batch == &mine.back() ? Forward::Mode::kTraining : Forward::Mode::kPreview);
      const ArenaScope scratch(device.arena());
      table.add(batch, head_of(model, *forward).embeddings());
    }
    step.replicas.all_reduce(table.by_row());
    {
      const ArenaScope scratch(device.arena());
      device.run(Copy{.out = table.by_row(), .in = take_loss(step, table, step.batch.all)});
    }
    const Tensor d_table = table.by_row();  // It outlasts the passes, so it now holds the gradient.
    if (step.replicas.rank() > 0) device.run(Zero{step.loss});

    for (auto batch = mine.rbegin(); batch != mine.rend(); ++batch) {
      if (batch != mine.rbegin()) forward.emplace(model, *batch, Forward::Mode::kTraining);
      const Tensor d_output = device.arena().like(forward->output().stream);
      {
        const ArenaScope scratch(device.arena());
        const EmbeddingHead head = head_of(model, *forward);
        head.backward(table.take(*batch, d_table), d_output);
      }
      forward->backward(d_output, step.turn(batch - mine.rbegin()));
    }
  }

  const v1::PreparedJob& job_;
  const EmbeddingLoss* loss_;  // Null when predicting.
};

}  // namespace

std::unique_ptr<Objective> make_embedding_objective(const v1::PreparedJob& job) {
  return std::make_unique<EmbeddingObjective>(job);
}

}  // namespace berth

#include "engine/tasks/labelling.h"

#include <algorithm>

#include "engine/nn/logits_head.h"

namespace berth {
namespace {

class Labelling : public Task {
 public:
  void add_gradients(const Lesson& lesson) const final {
    const HeadWeights& head = lesson.model.weights().head;
    Device& device = lesson.model.device();
    const int64_t terms = std::max<int64_t>(1, terms_in_mean(lesson.batch, head.outputs.outputs()));
    train_each_micro_batch(
        lesson, [&](const Forward& forward, const MicroBatch& batch, Tensor d_output) {
          const LogitsSaved saved = logits_forward(forward.pass(), head, forward.output());
          const Tensor d_logits = device.arena().like(saved.logits);
          device.run(loss_op(device, batch,
                             {lesson.loss, d_logits, saved.logits, lesson.weight_of_one(terms)}));
          logits_backward(forward.pass(), head, saved, d_logits, d_output);
        });
  }

  std::vector<Readout> read_out(const Model& model, const MicroBatch& batch) const final {
    const Forward forward(model, batch, Forward::Mode::kInference);
    const Tensor logits =
        logits_forward(forward.pass(), model.weights().head, forward.output()).logits;
    const std::vector<float> values = download_floats(model.device(), logits);
    if (values.empty()) return {};
    std::vector<Readout> readouts;
    auto next = values.begin();
    for (const BatchRow& row : batch.rows) {
      const int64_t read = model.config().head == Head::kToken ? std::ssize(row.example.ids) : 1;
      readouts.emplace_back(next, next + read * logits.cols);
      next += read * logits.cols;
    }
    return readouts;
  }

 protected:
  struct Operands {
    Tensor loss;
    Tensor d_logits;
    Tensor logits;
    float scale = 1;
  };

  virtual int64_t terms_in_mean(const Batch& batch, int64_t /*labels*/) const { return batch.rows; }
  // Uploads the targets too.
  virtual Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const = 0;
};

class Classification final : public Labelling {
  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const Tensor classes = upload_classes(device, batch.shape.rows, batch.rows);
    return CrossEntropy{with.loss, with.d_logits, with.logits, classes, with.scale};
  }
};

class Regression final : public Labelling {
  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const Tensor scores = upload_scores(device, batch.shape.rows, batch.rows);
    return SquaredError{with.loss, with.d_logits, with.logits, scores, with.scale};
  }
};

class MultiLabel final : public Labelling {
  int64_t terms_in_mean(const Batch& batch, int64_t labels) const override {
    return batch.rows * labels;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    const int64_t labels = with.logits.cols;
    std::vector<float> wanted(batch.rows.size() * labels);
    for (int64_t row = 0; row < std::ssize(batch.rows); ++row) {
      for (const int32_t label : batch.rows[row].example.annotations)
        wanted[row * labels + label] = 1;
    }
    const Tensor targets =
        upload_vector(device, DType::kF32, with.logits.size(), std::move(wanted));
    return BinaryCrossEntropy{with.loss, with.d_logits, with.logits,
                              targets.view(0, with.logits.rows, labels), with.scale};
  }
};

class Tagging final : public Labelling {
  std::vector<int32_t> made_up_annotations(int32_t tokens) const override {
    return std::vector<int32_t>(tokens);
  }

  int64_t terms_in_mean(const Batch& batch, int64_t /*labels*/) const override {
    return count_targets(batch);
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    std::vector<int32_t> tags;
    for (const BatchRow& row : batch.rows) {
      tags.insert(tags.end(), row.example.annotations.begin(), row.example.annotations.end());
    }
    if (!device.is_dry()) tags.resize(batch.shape.tokens, kNoTarget);  // For any filler.
    const Tensor classes = upload_vector(device, DType::kI32, batch.shape.tokens, std::move(tags));
    return CrossEntropy{with.loss, with.d_logits, with.logits, classes, with.scale};
  }
};

}  // namespace

std::unique_ptr<Task> make_labelling_task(const v1::PreparedJob& job) {
  const std::string& task = job.job().task();
  if (task == "regression") return std::make_unique<Regression>();
  if (task == "multi-label") return std::make_unique<MultiLabel>();
  if (task == "token-classification") return std::make_unique<Tagging>();
  return std::make_unique<Classification>();
}

}  // namespace berth

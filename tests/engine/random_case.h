#pragma once

// A random tiny job with its devices and pins, which can be planned and then really run.

#include <bit>
#include <cmath>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

#include "engine/hf/folder.h"
#include "engine/plan/planner.h"
#include "engine/tasks/losses/loss.h"
#include "engine/tasks/reranking_rows.h"
#include "engine/tasks/task.h"
#include "engine/tasks/tokenize.h"
#include "engine/train/rank.h"
#include "tests/engine/jobs.h"
#include "tests/engine/local_rendezvous.h"
#include "tests/engine/random_training.h"
#include "tests/engine/random_weights.h"

namespace berth {

struct Observed {
  std::vector<v1::StepProgress> steps;
  double validation_loss = 0;  // Unless there was something to score.
  std::vector<int64_t> peak_bytes;
  std::vector<int64_t> host_peak_bytes;  // Empty if nothing was pinned.
  std::string weights_file;
};

class RandomCase {
 public:
  // With a `fast_length`, heads are of 32, and the longest row allowed has that many tokens or
  // more.
  explicit RandomCase(int seed, int fast_length = 0) : random_(seed) {
    const bool for_fast_attention = fast_length > 0;
    const int most_tokens = for_fast_attention ? fast_length + 7 : 24;
    draw_model(for_fast_attention, most_tokens);
    draw_task();
    batch_size_ = between(1, 9);
    longest_ = between(for_fast_attention ? fast_length : kShortest, most_tokens);
    train_ = draw_lengths(between(1, 14));
    validation_ = draw_lengths(between(0, 6));
    write_random_weights(folder_.path() / kWeightsFile, config_for_job(job()));
    if (!for_fast_attention) draw_what_trains(task_, config_for_job(job()), random_);
    draw_devices();
    draw_pins();
  }

  // With every row as long as the longest, each micro-batch is the worst that its budget allows.
  void lengthen_rows() {
    is_lengthened_ = true;
    train_.assign(train_.size(), longest_);
    validation_.assign(validation_.size(), longest_);
    if (task_.job().has_mlm_probability()) task_.mutable_job()->set_mlm_probability(1);
  }

  v1::PreparedJob job() const {
    v1::PreparedJob job = unpinned_job();
    job.mutable_job()->MergeFrom(pins_);
    return job;
  }

  const std::vector<v1::Device>& devices() const { return devices_; }

  std::vector<v1::Device> with_more_memory(std::vector<v1::Device> devices) {
    v1::Device& device = devices[between(0, static_cast<int>(devices.size()) - 1)];
    device.set_limit_bytes(device.limit_bytes() + one_of<int>({1, 1000, 10'000, 1'000'000}));
    return devices;
  }

  v1::JobSpec& spec() { return *task_.mutable_job(); }
  v1::JobSpec& pins() { return pins_; }

  using RankBody = std::function<RunEnd(const RankTask&, Rendezvous&, const ProgressSink&)>;

  Observed run(const v1::Plan& plan) const {
    return run(plan, [](const RankTask& task, Rendezvous& rendezvous, const ProgressSink& sink) {
      return run_rank(task, rendezvous, sink);
    });
  }

  Observed run(const v1::Plan& plan, const RankBody& body) const {
    write_rows(kTrainTokens, train_);
    if (!validation_.empty()) write_rows(kValidationTokens, validation_);
    const TempDir output;
    RankTask task{.job = job(),
                  .plan = plan,
                  .model_dir = folder_.path(),
                  .tokens_dir = folder_.path(),
                  .output_dir = output.path()};
    Observed observed;
    LocalRendezvous rendezvous;
    std::vector<std::future<RunEnd>> ranks;
    for (task.rank = 0; task.rank < plan.devices_size(); ++task.rank) {
      ranks.push_back(std::async(std::launch::async, [&, task] {
        return body(task, rendezvous, [&](const v1::Progress& progress) {
          if (progress.has_step()) observed.steps.push_back(progress.step());
          if (progress.has_evaluation() && !std::isnan(progress.evaluation().loss())) {
            observed.validation_loss = progress.evaluation().loss();
          }
        });
      }));
    }
    for (std::future<RunEnd>& rank : ranks) rank.get();
    const auto report = nlohmann::json::parse(read_file(output.path() / "report.json"));
    report.at("peak_bytes").get_to(observed.peak_bytes);
    observed.host_peak_bytes = report.value("host_peak_bytes", std::vector<int64_t>());
    observed.weights_file = read_file(output.path() / kWeightsFile);
    return observed;
  }

  v1::Plan plan_alone(const char* device) const {
    return plan_job(unpinned_job(), devices_of(device));
  }

 private:
  static constexpr int kShortest = 3;
  static constexpr int kVocabulary = 31;

  int between(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }
  bool sometimes() { return between(0, 2) == 0; }
  template <typename T>
  T one_of(const std::vector<T>& choices) {
    return choices[between(0, static_cast<int>(choices.size()) - 1)];
  }

  v1::PreparedJob unpinned_job() const {
    v1::PreparedJob job = job_for(config_, batch_size_, train_, validation_);
    job.mutable_data()->clear_labels();
    job.mutable_job()->set_max_steps(2);
    job.mutable_job()->set_learning_rate(1e-4);
    job.MergeFrom(task_);
    return job;
  }

  // Each family reads its own names for the sizes, and its own options.
  void draw_model(bool wide_heads, int most_tokens) {
    const int heads = wide_heads ? between(1, 2) : one_of<int>({1, 2, 3, 4, 6});
    const Family* family = model_families()[between(0, std::ssize(model_families()) - 1)];
    const bool is_rotary = family->model_type == "esm" || family->model_type == "modernbert";
    nlohmann::json config = {{"model_type", family->model_type},
                             {"vocab_size", kVocabulary},
                             {"position_embedding_type", is_rotary ? "rotary" : "absolute"},
                             {"token_dropout", true},
                             {"mask_token_id", kVocabulary - 1},
                             {"local_attention", between(2, most_tokens)},
                             {"classifier_pooling", sometimes() ? "cls" : "mean"},
                             {"attention_dropout", 0.1},
                             {"mlp_dropout", 0.1},
                             {"mlp_bias", sometimes()},
                             {"relative_attention", true},
                             {"share_att_key", true},
                             {"pos_att_type", "p2c|c2p"},
                             {"norm_rel_ebd", "layer_norm"},
                             {"position_buckets", 8},
                             {"conv_kernel_size", sometimes() ? 3 : 0},
                             {"conv_act", "gelu"}};
    const auto set = [&](std::initializer_list<const char*> keys, int value) {
      for (const char* key : keys) config[key] = value;
    };
    set({"num_attention_heads", "n_heads", "n_head"}, heads);
    set({"hidden_size", "dim", "n_embd"}, heads * (wide_heads  ? 32
                                                   : is_rotary ? 2 * between(2, 3)
                                                               : between(4, 6)));
    set({"num_hidden_layers", "n_layers", "n_layer"}, between(1, 3));
    const int mlp_parts = one_of<int>({1, heads});
    set({"intermediate_size", "hidden_dim", "n_inner"}, mlp_parts * between(1, 5));
    set({"max_position_embeddings", "n_positions"}, most_tokens + 3);
    // Projected from the usual 128, these weights would saturate the first softmax. Its gradient is
    // then rounding noise, of which an optimizer makes full steps.
    if (family->model_type == "electra") config["embedding_size"] = 10;
    config_ = config.dump();
  }

  void draw_task() {
    const bool causal = parse_model_config(config_).family->causal;
    const bool is_protein_model = parse_model_config(config_).family->model_type == "esm";
    v1::JobSpec& spec = *task_.mutable_job();
    v1::DataSummary& data = *task_.mutable_data();
    const char* language = causal ? "causal-lm" : "masked-lm";
    spec.set_task(
        one_of<const char*>({"classification", "regression", "multi-label", "token-classification",
                             language, language, "embedding", "embedding", "embedding", "embedding",
                             "reranking", is_protein_model ? "reranking" : "question-answering"}));
    if (sometimes()) spec.set_optim("adafactor");
    if (spec.task() == "masked-lm") {
      spec.set_mlm_probability(0.3);
      data.mutable_masking()->set_mask_id(kVocabulary - 1);
      data.mutable_masking()->set_vocabulary_size(kVocabulary);
    } else if (spec.task() == "embedding") {
      draw_embedding(causal);
    } else if (spec.task() == "reranking") {
      spec.set_loss(one_of<const char*>({kPairwiseLoss, kMarginsLoss, kListwiseLoss}));
      data.set_texts_per_row(spec.loss() == kPairwiseLoss ? 1 : between(2, 5));
      fewest_texts_ = std::min(2, data.texts_per_row());
    }
    if (spec.task().ends_with("classification") || spec.task() == "multi-label" ||
        spec.loss() == "softmax") {
      for (const char* label : {"O", "B-thing"}) data.add_labels(label);
    }
  }

  void draw_embedding(bool causal) {
    v1::JobSpec& spec = *task_.mutable_job();
    const EmbeddingLoss& loss = *kEmbeddingLosses[between(0, kEmbeddingLosses.size() - 1)];
    spec.set_loss(std::string(loss.name));
    spec.set_pooling(one_of<const char*>({"mean", "mean", causal ? "lasttoken" : "cls",
                                          "max+weightedmean", "mean_sqrt_len_tokens"}));
    task_.set_normalize_embeddings(sometimes() || &loss == &kMarginMseLoss);
    fewest_texts_ = loss.has_term_for_each_negative ? 3 : 2;
    task_.mutable_data()->set_texts_per_row(loss.ranks() ? between(fewest_texts_, 5) : 2);
    if (sometimes()) {
      const auto pooled = static_cast<int32_t>(config_for_job(job_for_pooling()).embedding_size());
      v1::DenseModule& dense = *task_.add_dense_modules();
      dense.set_inputs(pooled);
      dense.set_outputs(between(4, 30));
      dense.set_bias(sometimes());
      dense.set_activation(sometimes() ? "Identity" : "Tanh");
    }
    if (&loss != &kSoftmaxLoss && sometimes()) {
      // The direction of only a few dimensions would magnify rounding.
      const auto size = static_cast<int32_t>(config_for_job(job_for_pooling()).embedding_size());
      for (const int32_t kept : {size - size / 3, size}) spec.add_matryoshka_dims(kept);
    }
  }

  v1::PreparedJob job_for_pooling() const {
    v1::PreparedJob job = task_;
    job.set_model_config(config_);
    return job;
  }

  // Unless the rows are to be the worst, some have fewer texts than others.
  std::vector<int32_t> annotations_of_texts(const std::vector<int32_t>& ids) const {
    const bool reranks = task_.job().task() == "reranking";
    const int most = task_.data().texts_per_row();
    const int texts = is_lengthened_ ? most : fewest_texts_ + ids[2] % (most - fewest_texts_ + 1);
    std::vector<int32_t> annotations =
        made_up_texts(static_cast<int32_t>(ids.size()), texts,
                      reranks ? RowTexts::kSeveralPairs : RowTexts::kSeveral);
    // The key of its query, and the end of its list.
    if (reranks) annotations.insert(annotations.end(), {ids[0], 0, std::bit_cast<int32_t>(2.0F)});
    return annotations;
  }

  std::vector<int32_t> annotations_of(const std::vector<int32_t>& ids) const {
    if (task_.data().texts_per_row() > 0) return annotations_of_texts(ids);
    std::vector<int32_t> annotations;
    if (task_.job().task() == "multi-label") annotations.push_back(ids[0] % 2);
    if (task_.job().task() == "token-classification") {
      for (const int32_t id : ids) annotations.push_back(id % 3 - 1);
    }
    if (task_.job().task() == "question-answering") annotations = {ids[0] % 2, 2};
    return annotations;
  }

  // Spread evenly, or short but for a few.
  std::vector<int> draw_lengths(int count) {
    const bool skewed = sometimes();
    std::vector<int> lengths(count);
    for (int& length : lengths)
      length = between(kShortest, skewed && between(0, 4) > 0 ? kShortest : longest_);
    return lengths;
  }

  // From too small for the job by itself, to more than it can use.
  void draw_devices() {
    const auto least = static_cast<int>(plan_alone("cpu@1").devices(0).planned_bytes());
    const auto most = static_cast<int>(plan_alone("cpu").devices(0).planned_bytes());
    devices_ = devices_of(fmt::format("{}xcpu", between(1, 6)));
    const bool alike = sometimes();
    for (v1::Device& device : devices_) {
      device.set_threads(alike ? 1 : between(1, 2));
      device.set_limit_bytes(between(least / 2, 3 * most / 2));
      if (alike) device.set_limit_bytes(devices_.front().limit_bytes());
    }
  }

  // One device is the fastest for a model this small, so most cases must pin a degree.
  void draw_pins() {
    const auto count = static_cast<int>(devices_.size());
    std::vector<int> degrees = tensor_parallel_degrees(parse_model_config(config_));
    std::erase_if(degrees, [&](int degree) { return degree > count; });
    const int shards = sometimes() ? one_of(degrees) : degrees.back();
    if (!sometimes()) pins_.set_tensor_parallel(shards);
    if (!sometimes()) {
      pins_.set_data_parallel(between(1, count / std::max(1, pins_.tensor_parallel())));
    }
    if (sometimes()) pins_.set_recompute(!sometimes());
    if (!sometimes() && !task_.job().has_optim()) pins_.set_shard_optimizer(!sometimes());
    if (sometimes()) pins_.set_micro_batch_tokens(between(longest_, 3 * longest_));
    if (!task_.job().has_optim() && sometimes()) pins_.set_offload_optimizer(!sometimes());
  }

  void write_rows(const char* name, const std::vector<int>& lengths) const {
    std::mt19937 random(lengths.size());
    TokenFileWriter writer(folder_.path() / name);
    for (const int length : lengths) {
      std::vector<int32_t> ids(length);
      for (int32_t& id : ids) id = static_cast<int32_t>(random() % kVocabulary);
      writer.add({.ids = ids,
                  .second_segment = length / 2,
                  .class_id = ids[0] % 2,
                  .score = static_cast<float>(ids[1]) / kVocabulary,
                  .annotations = annotations_of(ids)});
    }
    writer.finish();
  }

  std::mt19937 random_;
  TempDir folder_;
  std::string config_;
  v1::PreparedJob task_;  // Only what the task sets.
  int batch_size_ = 0;
  int longest_ = 0;
  int fewest_texts_ = 0;
  bool is_lengthened_ = false;
  std::vector<int> train_;
  std::vector<int> validation_;
  std::vector<v1::Device> devices_;
  v1::JobSpec pins_;
};

}  // namespace berth

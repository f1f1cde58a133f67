// One model embeds each of a row's texts, and a loss compares them.

#include <fmt/format.h>

#include "engine/hf/folder.h"
#include "engine/tasks/embedding_keys.h"
#include "engine/tasks/embedding_objective.h"
#include "engine/tasks/embedding_rows.h"
#include "engine/tasks/losses/loss_scorer.h"
#include "engine/tasks/prompts.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/classes.h"
#include "engine/tasks/score/ranking.h"
#include "engine/tasks/search/retrieval.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

// Under any loss, the validation rows may be a corpus.
NameList embedding_metrics(const v1::JobSpec& job) {
  NameList metrics = job.has_loss() ? embedding_loss_of(job)->metrics
                                    : NameList{"pearson", "spearman", "accuracy"};
  metrics.insert(metrics.end(), kSearchMetrics.begin(), kSearchMetrics.end());
  return metrics;
}

bool searches(const v1::PreparedJob& job) {
  const EmbeddingLoss* loss = embedding_loss_of(job.job());
  return loss != nullptr && job.data().validation_rows() > 0 &&
         (loss->ranks() || job.data().corpus_documents() > 0);
}

// Takes what the job leaves open from the model's sentence-transformers files.
void follow_sentence_files(const Preparation& given) {
  v1::PreparedJob& prepared = given.prepared;
  v1::JobSpec& job = *prepared.mutable_job();
  const SentenceSettings settings = sentence_settings_for(job, given.model_dir);
  job.set_pooling(settings.pooling);
  if (!job.has_max_length() && settings.max_seq_length) {
    job.set_max_length(std::min(*settings.max_seq_length, given.config.longest_text()));
  }
  for (const DenseModule& module : settings.dense_modules) {
    v1::DenseModule& dense = *prepared.add_dense_modules();
    dense.set_inputs(module.inputs);
    dense.set_outputs(module.outputs);
    dense.set_bias(module.bias);
    dense.set_activation(module.activation);
  }
  prepared.set_normalize_embeddings(settings.normalize);
  prepared.set_similarity(settings.similarity);
  const EmbeddingLoss* loss = embedding_loss_of(job);
  const int fewest = loss != nullptr && loss->has_term_for_each_negative ? 3 : 2;
  prepared.mutable_data()->set_texts_per_row(std::max(fewest, job.text_columns_size()));
  given.use.tokenizer.lower_case_first = settings.do_lower_case;
  given.use.prompts = choose_prompts(job, settings.prompts, given.use.purpose);

  if (given.use.purpose == v1::PURPOSE_TRAIN && job.has_truncate_dim()) {
    bad_key("truncate_dim",
            "is for `berth evaluate`, `predict` and `mine`. To train for smaller embeddings, set "
            "matryoshka_dims");
  }
  if (given.use.purpose == v1::PURPOSE_MINE) job.set_loss(std::string(kMultipleNegativesLoss.name));
  if (given.use.purpose == v1::PURPOSE_PREDICT) {
    job.clear_loss();
    job.clear_labels();
  } else if (given.use.purpose == v1::PURPOSE_EVALUATE && loss != nullptr &&
             loss->logits != nullptr) {
    bad_input(
        "loss is {}, whose classifier is not saved with a model, so it can be evaluated only "
        "during training",
        job.loss());
  }
}

void choose_loss(v1::PreparedJob& prepared) {
  v1::JobSpec& job = *prepared.mutable_job();
  if (job.has_loss() || prepared.purpose() == v1::PURPOSE_PREDICT) return;
  const bool labelled = !prepared.data().label_column().empty();
  job.set_loss(std::string((labelled ? kCosineLoss : kMultipleNegativesLoss).name));
  resolve_task_keys(job);  // The loss decides which keys and metrics there are.
}

void follow_data(const Preparation& given) {
  choose_loss(given.prepared);
  const EmbeddingLoss* loss = embedding_loss_of(given.prepared.job());
  announce_prompts(given.use.prompts, loss != nullptr && loss->ranks(), given.prepared);
  if (!searches(given.prepared)) return;
  if (!loss->ranks()) announce_prompts(given.use.prompts, /*retrieval=*/true, given.prepared);
  similarity_of_job(given.prepared);  // Refuses one that berth lacks.
}

void check_embedding_scores(const v1::PreparedJob& job) {
  check_class_scores(job);
  const std::string& metric = job.job().metric_for_best_model();
  if (std::ranges::count(kSearchMetrics, metric) == 0 || searches(job)) return;
  bad_key("metric_for_best_model",
          "is {}, a score of search, but the {} loss validates on labelled pairs. For that score, "
          "give a folder in BEIR's layout as validation_file",
          metric, job.job().loss());
}

void configure_embedding(const v1::PreparedJob& prepared, ModelConfig& config) {
  const v1::JobSpec& job = prepared.job();
  config.row_texts = RowTexts::kSeveral;
  config.loss_ignores_shifts = embedding_loss_of(job) == &kTripletLoss &&
                               !prepared.normalize_embeddings() && job.matryoshka_dims().empty();
  for (const std::string& mode : pooling_modes(job.has_pooling() ? job.pooling() : "mean")) {
    config.pooling.push_back(
        std::ranges::find(kPoolingNames, mode, [](auto& known) { return known.first; })->second);
  }
  if (config.family->causal && std::ranges::count(config.pooling, Pooling::kFirstToken) > 0) {
    bad_input("pooling is cls, but a {} model's first token sees no other; use mean or lasttoken",
              config.family->model_type);
  }
  for (const v1::DenseModule& module : prepared.dense_modules()) {
    if (module.inputs() != config.embedding_size()) {
      bad_input("the model has a Dense module of {} inputs, but it would get {} with pooling: {}",
                module.inputs(), config.embedding_size(), job.pooling());
    }
    DenseSpec layer{{usual_dense_folder(config.embedding_layers.size()) + ".linear", module.bias()},
                    module.outputs()};
    if (module.activation() == "Tanh") layer.activation = Nonlinearity::kTanh;
    if (module.activation() == "ReLU") layer.activation = Nonlinearity::kRelu;
    config.embedding_layers.push_back(layer);
  }
  const auto require_within = [&](const char* key, int32_t size) {
    if (size <= config.embedding_size()) return;
    bad_key(key, "has {}, but the model's embeddings have only {} dimensions", size,
            config.embedding_size());
  };
  require_within("truncate_dim", job.truncate_dim());
  for (const int32_t size : job.matryoshka_dims()) require_within("matryoshka_dims", size);
}

std::string describe_embedding(const PlanFacts& plan) {
  const std::string& pooling = plan.job.job().pooling();
  std::string text = "An embedding is ";
  text += pooling == "cls"    ? "the state of a text's first token"
          : pooling == "mean" ? "the mean of the states of a text's tokens"
                              : fmt::format("the {} pooling of a text's tokens", pooling);
  if (!plan.config.embedding_layers.empty()) {
    text += fmt::format(", taken by Dense modules to {} dimensions", plan.config.embedding_size());
  }
  return text + (plan.job.normalize_embeddings() ? ", scaled to length 1." : ".");
}

std::string describe_search(const v1::PreparedJob& job) {
  const v1::DataSummary& data = job.data();
  const int64_t queries = data.validation_rows() - data.corpus_documents();
  std::string text =
      fmt::format("Search is by {} similarity, among {}",
                  kSimilarityNames[static_cast<int>(similarity_of_job(job))],
                  data.corpus_documents() > 0
                      ? fmt::format("the {} documents of the corpus of {}", data.corpus_documents(),
                                    fs::path(job.job().validation_file()).filename().string())
                      : "the distinct documents of the rows that are scored");
  if (queries > most_queries(job)) {
    text += fmt::format(", for a fixed sample of at most {} queries", most_queries(job));
  }
  return text + ".";
}

std::vector<std::string> embedding_notes(const PlanFacts& plan) {
  const v1::JobSpec& job = plan.job.job();
  std::vector<std::string> notes = {describe_embedding(plan)};
  const v1::Purpose purpose = plan.job.purpose();
  if (purpose == v1::PURPOSE_TRAIN ||
      (purpose == v1::PURPOSE_EVALUATE && !plan.job.data().validation_lacks_loss())) {
    std::string loss = "The loss is " + job.loss();
    if (!job.matryoshka_dims().empty()) {
      loss += fmt::format(", summed for {} dimensions", fmt::join(job.matryoshka_dims(), ", "));
    }
    if (embedding_loss_of(job)->spans_batch) {
      loss += fmt::format(", over all {} rows of a batch however it is split", plan.batch_rows);
      if (plan.accumulates) loss += ", so all of a device's micro-batches but one go forward twice";
    }
    notes.push_back(loss + ".");
  }
  if (searches(plan.job)) notes.push_back(describe_search(plan.job));
  return notes;
}

void check_contrast(const v1::PreparedJob& job, const TokenFile& rows) {
  if (const auto check = embedding_loss_of(job.job())->require_contrast) check(job.job(), rows);
}

std::unique_ptr<Scorer> make_embedding_scorer(const Scoring& scoring) {
  const EmbeddingLoss& loss = *embedding_loss_of(scoring.job.job());
  if (scoring.is_sample || !searches(scoring.job)) return loss.scorer(scoring);
  const bool has_corpus = scoring.job.data().corpus_documents() > 0;
  return make_search_scorer(scoring, has_corpus ? nullptr : loss.scorer(scoring));
}

int64_t embedding_scoring_bytes(const v1::PreparedJob& job, const ModelConfig& config) {
  const EmbeddingLoss* loss = embedding_loss_of(job.job());
  const bool takes_batches = loss != nullptr && loss->spans_batch;
  return (takes_batches ? bytes_to_score_a_batch(job, config) : 0) + confusion_bytes(job) +
         (searches(job) ? ExactSearch::kMostBytes : 0);
}

// Besides the search's, there may be an AnswerPool's anchors.
int64_t embedding_disk_bytes(const v1::PreparedJob& job, const ModelConfig& config) {
  const int64_t anchors = job.data().corpus_documents() > 0 ? 0 : job.data().validation_rows();
  return anchors * config.embedding_size() * size_of(DType::kF32) + ClassRanking::disk_bytes(job) +
         (searches(job) ? search_disk_bytes(job, config) : 0);
}

std::string embedding_field(const Prediction& row) {
  return fmt::format(R"("embedding":[{}])", fmt::join(row.values, ","));
}

}  // namespace

const TaskDefinition kEmbeddingTask{
    .name = "embedding",
    .keys = {"pooling", "loss", "score_range", "use_prompts", "prompt_name", "query_prompt",
             "document_prompt", "positive_label", "scale", "margin", "matryoshka_dims",
             "truncate_dim", "similarity_fn_name", "label_columns"},
    .resolve = resolve_embedding,
    .metrics = embedding_metrics,
    .columns = embedding_columns,
    .tokenize = tokenize_for_embeddings,
    .before_data = follow_sentence_files,
    .after_data = follow_data,
    .check_scores = check_embedding_scores,
    .check_training = check_contrast,
    .head = Head::kPooling,
    .configure = configure_embedding,
    .plan_notes = embedding_notes,
    .objective = make_embedding_objective,
    .scorer = make_embedding_scorer,
    .scoring_bytes = embedding_scoring_bytes,
    .scoring_disk_bytes = embedding_disk_bytes,
    .is_scored_untrained = searches,
    .predictor = [](auto&) { return predict_each_row(embedding_field, R"("embedding":null)"); },
    .architectures = {"Model"},
    // A loss that spans a batch is comparable only over batches of the same size.
    .inherited = {"loss", "score_range", "scale", "margin", "matryoshka_dims", "batch_size",
                  "prompt_name", "query_prompt", "document_prompt"},
    // A job trains on several texts a row, and predicts on one.
    .only_to_evaluate = {"loss", "score_range", "scale", "margin", "matryoshka_dims", "batch_size",
                         "text_columns", "label_column", "prompt_name", "query_prompt",
                         "document_prompt"}};

}  // namespace berth

// A tag for each word. A row's annotations are each token's tag, or kNoTarget unless it begins a
// word. raw_tagging.h describes the rows of a text that is not given as words.

#include <fmt/format.h>

#include "engine/data/tag_scheme.h"
#include "engine/tasks/class_weights.h"
#include "engine/tasks/raw_tagging.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/tags.h"
#include "engine/tasks/task.h"
#include "engine/tasks/text_rows.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

static_assert(WordEncoding::kNoToken == kNoTarget);

ColumnNeeds tagging_columns(const v1::JobSpec& /*job*/) {
  return {.texts = ColumnNeeds::Texts::kWords, .kind = LabelKind::kTags};
}

void resolve_tagging(v1::JobSpec& job) {
  check_doc_stride(job);
  resolve_class_keys(job);
  if (!job.has_aggregation_strategy()) return;
  job.set_aggregation_strategy(
      choose("aggregation_strategy", job.aggregation_strategy(),
             {.supported = {"first", "simple"}, .planned = {"average", "max"}}));
}

class TaggingEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  void add(const TextExample& row) override {
    if (row.is_raw_text) return add_raw_text(row);
    const WordEncoding encoded = all_.tokenizer.encode_words(row.texts, all_.job.max_length());
    std::vector<int32_t> tags(encoded.ids.size(), kNoTarget);
    std::vector<Word> words;
    std::string word_texts;
    for (size_t i = 0; i < row.texts.size(); ++i) {
      const Word word{.token = encoded.first_tokens[i],
                      .tag = row.labels.empty() ? 0 : class_id(row, i),
                      .text_start = static_cast<int32_t>(word_texts.size()),
                      .text_bytes = static_cast<int32_t>(row.texts[i].size())};
      if (word.token != kNoTarget) tags[word.token] = word.tag;
      words.push_back(word);
      word_texts += row.texts[i];
    }
    if (const int64_t unscored = std::ranges::count(encoded.first_tokens, kNoTarget)) {
      unscored_words_ += unscored;
      with_unscored_words_.add(row.line);
    }
    words_ += std::ssize(words);
    numbers_ += std::ranges::count_if(row.texts,
                                      [](auto& text) { return column_position(text).has_value(); });
    const auto last_seen = std::ranges::max_element(encoded.first_tokens);
    if (encoded.truncated) cut_words_ += encoded.first_tokens.end() - last_seen - 1;
    write(row,
          {.ids = encoded.ids,
           .second_segment = static_cast<int32_t>(encoded.ids.size()),
           .annotations = tags,
           .words = words,
           .word_texts = word_texts},
          encoded.truncated);
  }

  void add_raw_text(const TextExample& row) {
    check_doc_stride(all_.job);
    const Windows cut = all_.tokenizer.encode_windows(
        std::nullopt, row.texts[0], all_.job.max_length(), doc_stride_of(all_.job));
    if (cut.offsets.empty()) return write(row, {}, /*truncated=*/false);
    std::vector<int32_t> tags(row.labels.size());
    for (size_t i = 0; i < tags.size(); ++i) tags[i] = class_id(row, i);
    const int64_t unfit_before = spans_.within_tokens;
    const uint64_t subject = key_of_text(row.texts[0]);
    encode_raw_text(row, tags, cut, spans_, [&](const Example& window) {
      write(row, window, /*truncated=*/false, subject);
    });
    if (spans_.within_tokens > unfit_before) with_unfit_spans_.add(row.line);
    if (is_first_file()) all_.summary.set_has_raw_text(true);
  }

  void account_for_spans(Findings& findings) const {
    if (2 * spans_.within_tokens > spans_.spans) {
      bad_input(
          "{}: {} of the {} spans begin or end within a token, in {}. Offsets count code points "
          "from 0, as Python does, and the end is the first one past the span",
          file_.name, spans_.within_tokens, spans_.spans, with_unfit_spans_.describe("in all"));
    }
    findings.note(file_, "kept", with_unfit_spans_,
                  "with a span that begins or ends within a token, and so cannot be found exactly");
    note_windows(findings, "texts");
    // A few are slips, for which it is not worth giving up whole words.
    if (is_training_file())
      all_.summary.set_spans_part_words(20 * spans_.within_words > spans_.spans);
  }

  // A file without breaks between its sentences would train on its first few words alone.
  void require_sentences() const {
    const bool is_one = rows_written() == 1 && cut_words_ > 0 && all_.job.format() == "auto";
    const bool are_documents = all_.use.has_models_length && 2 * cut_words_ > words_;
    if (!is_one && !are_documents) return;
    bad_input(
        "{}: {} of the {} words lie past max_length, and would not be trained on. Divide the text "
        "into sentences, which in CoNLL end with a blank line. To train on just their starts, set "
        "{}",
        file_.name, cut_words_, words_, is_one ? "format and max_length" : "max_length");
  }

  void finish(Findings& findings) override {
    if (is_training_file()) require_sentences();
    account_for_spans(findings);
    if (is_training_file() && words_ > 0 && numbers_ == words_ && all_.job.text_columns().empty()) {
      bad_input(
          "{}: every word is a number, as a token's id is. Give the words themselves or, if those "
          "are the words, name their column in text_columns",
          file_.name);
    }
    findings.note(file_, "kept", with_unscored_words_,
                  fmt::format("with words that yield no token or are past max_length, {} in all, "
                              "which are not trained on and are scored as wrong",
                              unscored_words_));
    all_.summary.set_unscored_words(all_.summary.unscored_words() + unscored_words_);
  }

  LineTally with_unscored_words_;
  SpanCensus spans_;
  LineTally with_unfit_spans_;
  int64_t unscored_words_ = 0;
  int64_t words_ = 0;
  int64_t numbers_ = 0;
  int64_t cut_words_ = 0;
};

class TaggingObjective final : public WeightedObjective {
 public:
  using WeightedObjective::WeightedObjective;

 private:
  std::vector<int32_t> made_up_annotations(int32_t tokens) const override {
    return std::vector<int32_t>(tokens);
  }

  double terms_in_mean(const Batch& batch, int64_t /*labels*/) const override {
    double sum = 0;
    for (const BatchRow& row : batch.all) {
      for (const int32_t tag : row.example.annotations.first(row.example.ids.size())) {
        if (tag != kNoTarget) sum += weight_of(tag);
      }
    }
    return sum;
  }

  Op loss_op(Device& device, const MicroBatch& batch, const Operands& with) const override {
    std::vector<int32_t> tags;
    for (const BatchRow& row : batch.rows) {
      const std::span<const int32_t> own = row.example.annotations.first(row.example.ids.size());
      tags.insert(tags.end(), own.begin(), own.end());
    }
    if (!device.is_dry()) tags.resize(batch.shape.tokens, kNoTarget);  // For any padding.
    const Tensor classes = upload_vector(device, DType::kI32, batch.shape.tokens, std::move(tags));
    return cross_entropy_op(device, with, classes);
  }
};

void follow_tags(const Preparation& given) {
  v1::PreparedJob& job = given.prepared;
  if (job.data().spans_part_words() && !job.job().has_aggregation_strategy()) {
    job.mutable_job()->set_aggregation_strategy("simple");
    job.add_notes("Spans often begin or end within a word, so each token gets its own tag.");
  }
  settle_class_weights(job);
  if (job.data().validation_rows() == 0 || job.purpose() == v1::PURPOSE_PREDICT ||
      TagScheme::of(label_names(job.data())))
    return;
  constexpr const char* kNote =
      "The tags do not show where entities start and end, so the only score is the words' "
      "accuracy.";
  if (std::ranges::count(job.data().notes(), kNote) == 0) job.mutable_data()->add_notes(kNote);
}

void check_entity_scores(const v1::PreparedJob& job) {
  const std::string& metric = job.job().metric_for_best_model();
  if (metric != "f1" && metric != "precision" && metric != "recall") return;
  const std::vector<std::string> names = label_names(job.data());
  const std::optional<TagScheme> scheme = TagScheme::of(names);
  if (!scheme) {
    bad_key("metric_for_best_model",
            "is {}, a score of entities, but the tags do not show where any starts and ends: {}. "
            "Choose accuracy or, if the tags are numbers, give their names in `labels`",
            metric, excerpts(names));
  }
  const auto& counts = job.data().validation_label_counts();
  for (int32_t tag = 0; tag < counts.size(); ++tag) {
    if (counts[tag] > 0 && !scheme->is_outside(tag)) return;
  }
  bad_key("metric_for_best_model",
          "is {}, a score of entities, but no validation row has one. Choose loss, or validate on "
          "other rows",
          metric);
}

}  // namespace

const TaskDefinition kTokenClassificationTask{
    .name = "token-classification",
    .alias = "ner",
    .keys = {"format conll", "doc_stride", "aggregation_strategy", "group_column", "class_weights",
             "label_smoothing_factor", "save_predictions"},
    .resolve = resolve_tagging,
    .metrics = [](auto&) { return NameList{"precision", "recall", "f1", "accuracy"}; },
    .columns = tagging_columns,
    .tokenize = encode_rows<TaggingEncoder>,
    .after_data = follow_tags,
    .check_scores = check_entity_scores,
    .head = Head::kToken,
    .objective = construct<Objective, TaggingObjective>,
    .scorer = make_tag_scorer,
    .scoring_bytes = [](auto& job, auto&) { return confusion_bytes(job); },
    .predictor = make_tag_predictor,
    .architectures = {"ForTokenClassification"},
    .inherited = {"doc_stride", "aggregation_strategy"},
    .only_to_evaluate = {"label_column"}};

}  // namespace berth

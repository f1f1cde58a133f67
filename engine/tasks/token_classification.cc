// A tag for each word. A row's annotations are each token's tag, or kNoTarget unless it begins a
// word.

#include <fmt/format.h>

#include "engine/data/tag_scheme.h"
#include "engine/tasks/score/numbering.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

static_assert(WordEncoding::kNoToken == kNoTarget);

ColumnNeeds tagging_columns(const v1::JobSpec& /*job*/) {
  return {.texts = ColumnNeeds::Texts::kWords, .kind = LabelKind::kTags};
}

class TaggingEncoder final : public RowEncoder {
  using RowEncoder::RowEncoder;

  void add(const TextExample& row) override {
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
    if (is_training_file() && numbers_ == words_ && all_.job.text_columns().empty()) {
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
  int64_t unscored_words_ = 0;
  int64_t words_ = 0;
  int64_t numbers_ = 0;
  int64_t cut_words_ = 0;
};

class TaggingObjective final : public LogitsObjective {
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
    if (!device.is_dry()) tags.resize(batch.shape.tokens, kNoTarget);  // For any padding.
    const Tensor classes = upload_vector(device, DType::kI32, batch.shape.tokens, std::move(tags));
    return CrossEntropy{with.loss, with.d_logits, with.logits, classes, with.scale};
  }
};

std::vector<std::string> tag_names(const v1::PreparedJob& job) {
  return {job.data().labels().begin(), job.data().labels().end()};
}

void note_lack_of_entities(const Preparation& given) {
  v1::PreparedJob& job = given.prepared;
  if (job.data().validation_rows() == 0 || job.purpose() == v1::PURPOSE_PREDICT ||
      TagScheme::of(tag_names(job)))
    return;
  job.mutable_data()->add_notes(
      "The tags do not show where entities start and end, so the only score is the words' "
      "accuracy.");
}

void check_entity_scores(const v1::PreparedJob& job) {
  const std::string& metric = job.job().metric_for_best_model();
  if (metric != "f1" && metric != "precision" && metric != "recall") return;
  const std::vector<std::string> names = tag_names(job);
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

// Accuracy is over words, and the rest over entities, if the tags mark any. A word with no token
// gets no tag: it is wrong, is in no predicted entity, and has no part in the loss.
class TaggingScorer final : public RowScorer {
 public:
  explicit TaggingScorer(const Scoring& scoring)
      : tags_(scoring.job.data().labels_size()),
        scheme_(TagScheme::of(tag_names(scoring.job))),
        numbering_(scoring.job) {}

 private:
  void add_row(const Example& example, std::span<const float> output) override {
    std::vector<int32_t> actual;
    std::vector<int32_t> predicted;
    for (const Word& word : example.words) {
      actual.push_back(word.tag);
      int32_t& tag = predicted.emplace_back(kNoTarget);
      if (word.token != kNoTarget) {
        const auto logits = output.subspan(word.token * tags_, tags_);
        add_loss(cross_entropy(logits, word.tag));
        tag = best_of(logits);
        numbering_.add(word.tag, tag);
      }
      words_.add(true, tag == word.tag);
    }
    if (!scheme_) return;

    const std::vector<Entity> wanted = scheme_->entities(actual);
    entities_.actual += static_cast<double>(wanted.size());
    for (const Entity& entity : scheme_->entities(predicted)) {
      entities_.predicted += 1;
      if (std::ranges::binary_search(wanted, entity)) entities_.correct += 1;
    }
  }

  void set_metrics(v1::Evaluation& result) override {
    numbering_.finish();
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = words_.recall();
    if (!scheme_) return;
    metrics["precision"] = entities_.precision();
    metrics["recall"] = entities_.recall();
    metrics["f1"] = entities_.f1();
    result.set_f1_average("micro");
  }

  size_t tags_;
  std::optional<TagScheme> scheme_;
  NumberingCheck numbering_;
  Counts words_;
  Counts entities_;
};

std::string tag_fields(const Prediction& row) {
  const size_t width = row.labels.size();
  std::vector<std::string> words;
  std::vector<std::string_view> tags;
  for (const Word& word : row.example.words) {
    words.push_back(json_string(row.example.text_of(word)));
    if (word.token == kNoTarget) {
      tags.emplace_back("null");
    } else {
      tags.emplace_back(row.labels[best_of(row.values.subspan(word.token * width, width))]);
    }
  }
  return fmt::format(R"("words":[{}],"tags":[{}])", fmt::join(words, ","), fmt::join(tags, ","));
}

}  // namespace

const TaskDefinition kTokenClassificationTask{
    .name = "token-classification",
    .alias = "ner",
    .keys = {"format conll"},
    .metrics =
        [](auto&) {
          return NameList{"precision", "recall", "f1", "accuracy"};
        },
    .columns = tagging_columns,
    .tokenize = encode_rows<TaggingEncoder>,
    .after_data = note_lack_of_entities,
    .check_scores = check_entity_scores,
    .head = Head::kToken,
    .objective = construct<Objective, TaggingObjective>,
    .scorer = construct<Scorer, TaggingScorer>,
    .prediction = {tag_fields, R"("words":null,"tags":null)"},
    .architectures = {"ForTokenClassification"},
    .only_to_evaluate = {"label_column"}};

}  // namespace berth

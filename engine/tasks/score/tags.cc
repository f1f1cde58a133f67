#include "engine/tasks/score/tags.h"

#include <fmt/format.h>

#include <map>

#include "engine/data/tag_scheme.h"
#include "engine/tasks/labels.h"
#include "engine/tasks/raw_tagging.h"
#include "engine/tasks/score/class_results.h"
#include "engine/tasks/score/numbering.h"
#include "engine/tokenizer/characters.h"

namespace berth {
namespace {

// Accuracy is over words, and the rest over entities, if the tags mark any. A word with no token
// gets no tag: it is wrong, is in no predicted entity, and has no part in the loss.
class TaggingScorer final : public RowScorer {
 public:
  explicit TaggingScorer(const Scoring& scoring)
      : tags_(scoring.job.data().labels_size()),
        scheme_(TagScheme::of(label_names(scoring.job.data()))),
        tally_(scheme_ ? scheme_->type_names() : label_names(scoring.job.data()),
               /*may_be_none=*/true),
        numbering_(scoring.job),
        joiner_(scoring.job.job()),
        is_sample_(scoring.is_sample) {}

 private:
  using EntityTypes = std::map<std::pair<int32_t, int32_t>, int32_t>;  // By their ends.

  void add_window(const Example& window, std::span<const float> output) {
    for (const Word& token : window.words) {
      add_loss(cross_entropy(output.subspan(token.token * tags_, tags_), token.tag));
    }
    const std::optional<TaggedText> text = is_sample_ ? std::nullopt : joiner_.add(window, output);
    if (!text) return;
    ++texts_;
    for (const TaggedText::Unit& unit : text->units) add_word(unit.actual, unit.predicted);
    if (!scheme_) return;
    EntityTypes wanted, found;
    for (const auto& [span, type] : text->actual(*scheme_)) wanted[{span.begin, span.end}] = type;
    for (const auto& [mention, chance] : text->predicted(*scheme_)) {
      found[{mention.span.begin, mention.span.end}] = mention.type;
    }
    add_entities(wanted, std::move(found));
  }

  void add_word(int32_t actual, int32_t predicted) {
    static_assert(kNoTarget == ConfusionTally::kNone);
    words_.add(true, predicted == actual);
    if (!scheme_) tally_.add(actual, predicted);
  }

  // An entity is taken for one of another type only if their ends are the same.
  void add_entities(const EntityTypes& wanted, EntityTypes found) {
    for (const auto& [ends, type] : wanted) {
      const auto same = found.extract(ends);
      tally_.add(type, same ? same.mapped() : ConfusionTally::kNone);
    }
    for (const auto& [ends, type] : found) tally_.add(ConfusionTally::kNone, type);
  }

  EntityTypes entities_in(std::span<const int32_t> tags) const {
    EntityTypes types;
    for (const Entity& each : scheme_->entities(tags)) types[{each.begin, each.end}] = each.type;
    return types;
  }

  void add_row(const Example& example, std::span<const float> output) override {
    if (is_window(example)) return add_window(example, output);
    ++texts_;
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
      add_word(word.tag, tag);
    }
    if (scheme_) add_entities(entities_in(actual), entities_in(predicted));
  }

  void set_metrics(v1::Evaluation& result) override {
    numbering_.finish();
    result.set_rows(texts_);
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = words_.recall();
    tally_.finish(result);
    if (!scheme_) return;
    const Counts entities = tally_.total();
    metrics["precision"] = entities.precision();
    metrics["recall"] = entities.recall();
    metrics["f1"] = entities.f1();
    result.set_f1_average("micro");
  }

  size_t tags_;
  std::optional<TagScheme> scheme_;
  ConfusionTally tally_;  // Of entities by type or, with no scheme, of words by tag.
  NumberingCheck numbering_;
  WindowJoiner joiner_;
  bool is_sample_;
  int64_t texts_ = 0;
  Counts words_;
};

// Gathers a row's words with their tags.
class TagFields {
 public:
  explicit TagFields(const Prediction& row) : row_(row) {}

  void add(std::string_view word, int32_t actual, int32_t predicted) {
    words_.push_back(json_string(word));
    actual_.emplace_back(row_.labels[actual]);
    predicted_.push_back(predicted == kNoTarget ? std::string_view("null")
                                                : row_.labels[predicted]);
  }

  std::string text() const {
    return fmt::format(
        R"("words":[{}],{}"tags":[{}])", fmt::join(words_, ","),
        row_.has_truth() ? fmt::format(R"("true_tags":[{}],)", fmt::join(actual_, ",")) : "",
        fmt::join(predicted_, ","));
  }

 private:
  const Prediction& row_;
  std::vector<std::string> words_;
  std::vector<std::string_view> actual_, predicted_;
};

std::string tag_fields(const Prediction& row) {
  const size_t width = row.labels.size();
  TagFields fields(row);
  for (const Word& word : row.example.words) {
    fields.add(row.example.text_of(word), word.tag,
               word.token == kNoTarget ? kNoTarget
                                       : best_of(row.values.subspan(word.token * width, width)));
  }
  return fields.text();
}

class TaggingPredictor final : public Predictor {
 public:
  explicit TaggingPredictor(const v1::PreparedJob& job)
      : scheme_(TagScheme::of(label_names(job.data()))),
        joiner_(job.job()),
        has_raw_text_(job.data().has_raw_text()) {}

  std::optional<std::string> fields(const Prediction& next) override {
    if (!is_window(next.example)) return tag_fields(next);
    const std::optional<TaggedText> text = joiner_.add(next.example, next.values);
    if (!text) return std::nullopt;
    TagFields fields(next);
    for (const TaggedText::Unit& unit : text->units) {
      fields.add(unit.span.in(text->text), unit.actual, unit.predicted);
    }
    return fmt::format(R"("entities":{},{})", entities_of(*text), fields.text());
  }

  std::string_view blank() const override {
    return has_raw_text_ ? R"("entities":null,"words":null,"tags":null)"
                         : R"("words":null,"tags":null)";
  }

 private:
  std::string entities_of(const TaggedText& text) const {
    if (!scheme_) return "null";
    const std::vector<int32_t> starts = character_starts(text.text);
    const auto offset = [&](int32_t byte) {
      return std::ranges::lower_bound(starts, byte) - starts.begin();
    };
    std::vector<std::string> entities;
    for (const auto& [mention, chance] : text.predicted(*scheme_)) {
      entities.push_back(fmt::format(
          R"({{"label":{},"text":{},"start":{},"end":{},"score":{}}})",
          json_string(scheme_->type_name(mention.type)), json_string(mention.span.in(text.text)),
          offset(mention.span.begin), offset(mention.span.end), static_cast<float>(chance)));
    }
    return fmt::format("[{}]", fmt::join(entities, ","));
  }

  std::optional<TagScheme> scheme_;
  WindowJoiner joiner_;
  bool has_raw_text_;
};

}  // namespace

std::unique_ptr<Scorer> make_tag_scorer(const Scoring& scoring) {
  return std::make_unique<TaggingScorer>(scoring);
}

std::unique_ptr<Predictor> make_tag_predictor(const v1::PreparedJob& job) {
  return std::make_unique<TaggingPredictor>(job);
}

}  // namespace berth

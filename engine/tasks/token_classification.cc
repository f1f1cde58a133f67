// A tag for each word. A row's annotations are each token's tag, or kNoTarget unless it begins a
// word.

#include <fmt/format.h>

#include "engine/tasks/task.h"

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
    if (!is_one && !(all_.use.has_models_length && 2 * cut_words_ > words_)) return;
    bad_input(
        "{}: {} of the {} words lie past max_length, and would not be trained on. Divide the text "
        "into sentences, which in CoNLL end with a blank line. To train on just their starts, set "
        "{}",
        file_.name, cut_words_, words_, is_one ? "format and max_length" : "max_length");
  }

  void finish(Findings& findings) override {
    if (is_training_file()) require_sentences();
    findings.note(file_, "kept", with_unscored_words_,
                  fmt::format("with words that yield no token or are past max_length, {} in all, "
                              "which count as outside any entity",
                              unscored_words_));
    all_.summary.set_unscored_words(all_.summary.unscored_words() + unscored_words_);
  }

  LineTally with_unscored_words_;
  int64_t unscored_words_ = 0;
  int64_t words_ = 0;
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

// "B-PER" is the prefix B and the type "PER".
struct Tag {
  std::string_view name = "O";
  std::string_view type;

  bool is(std::string_view prefixes) const {
    return prefixes.find(name.front()) != std::string_view::npos;
  }
};

Tag parse_tag(std::string_view name) {
  if (name.empty()) return {};
  const size_t dash = name.find('-', 1);
  return {name, name.substr(dash == std::string_view::npos ? 1 : dash + 1)};
}

// The rules of CoNLL's evaluation script, which serve IOB1, IOB2 and IOBES alike.
bool ends_entity(const Tag& before, const Tag& after) {
  return before.is("ES") || (before.is("BI") && after.is("BSO")) ||
         (!before.is("O.") && before.type != after.type);
}

bool starts_entity(const Tag& before, const Tag& after) {
  return after.is("BS") || (before.is("ESO") && after.is("EI")) ||
         (!after.is("O.") && before.type != after.type);
}

struct Entity {
  size_t begin = 0;
  size_t end = 0;
  std::string_view type;

  bool operator==(const Entity&) const = default;
};

// In the order of their ends, no two of which are the same.
std::vector<Entity> find_entities(std::span<const Tag> words) {
  std::vector<Entity> entities;
  Tag before;
  size_t begin = 0;
  for (size_t word = 0; word <= words.size(); ++word) {
    const Tag after = word < words.size() ? words[word] : Tag{};
    if (ends_entity(before, after)) entities.push_back({begin, word, before.type});
    if (starts_entity(before, after)) begin = word;
    before = after;
  }
  return entities;
}

// Accuracy is over words. The rest are over entities, found as seqeval finds them by default. A
// word that has no token is taken to be predicted "O", and has no part in the loss.
class TaggingScorer final : public RowScorer {
 public:
  explicit TaggingScorer(const Scoring& scoring) {
    for (const std::string& name : scoring.job.data().labels()) tags_.push_back(parse_tag(name));
  }

 private:
  void add_row(const Example& example, std::span<const float> output) override {
    std::vector<Tag> actual;
    std::vector<Tag> predicted;
    for (const Word& word : example.words) {
      actual.push_back(tags_[word.tag]);
      if (word.token == kNoTarget) {
        predicted.emplace_back();
      } else {
        const auto logits = output.subspan(word.token * tags_.size(), tags_.size());
        add_loss(cross_entropy(logits, word.tag));
        predicted.push_back(tags_[best_of(logits)]);
      }
      words_.add(true, predicted.back().name == actual.back().name);
    }

    const std::vector<Entity> wanted = find_entities(actual);
    entities_.actual += static_cast<double>(wanted.size());
    for (const Entity& entity : find_entities(predicted)) {
      entities_.predicted += 1;
      if (std::find(wanted.begin(), wanted.end(), entity) != wanted.end()) entities_.correct += 1;
    }
  }

  void set_metrics(v1::Evaluation& result) override {
    auto& metrics = *result.mutable_metrics();
    metrics["accuracy"] = words_.recall();
    metrics["precision"] = entities_.precision();
    metrics["recall"] = entities_.recall();
    metrics["f1"] = entities_.f1();
  }

  std::vector<Tag> tags_;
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
    .head = Head::kToken,
    .objective = construct<Objective, TaggingObjective>,
    .scorer = construct<Scorer, TaggingScorer>,
    .prediction = {tag_fields, R"("words":null,"tags":null)"},
    .architectures = {"ForTokenClassification"},
    .only_to_evaluate = {"label_column"}};

}  // namespace berth

#include "engine/tasks/score/tagging.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "engine/tasks/score/counts.h"
#include "engine/tasks/score/readouts.h"

namespace berth {
namespace {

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

class TaggingScorer final : public RowScorer {
 public:
  explicit TaggingScorer(const v1::DataSummary& data) {
    for (const std::string& name : data.labels()) tags_.push_back(parse_tag(name));
  }

 private:
  void add_row(const Example& example, std::span<const float> readout) override {
    std::vector<Tag> actual;
    std::vector<Tag> predicted;
    for (const Word& word : example.words) {
      actual.push_back(tags_[word.tag]);
      if (word.token == kNoTarget) {
        predicted.emplace_back();
      } else {
        const auto logits = readout.subspan(word.token * tags_.size(), tags_.size());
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

}  // namespace

std::unique_ptr<Scorer> make_tagging_scorer(const v1::DataSummary& data) {
  return std::make_unique<TaggingScorer>(data);
}

}  // namespace berth

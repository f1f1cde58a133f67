#include "engine/job/head_choice.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "common/error.h"
#include "engine/hf/folder.h"
#include "engine/job/weight_sources.h"
#include "engine/models/config_reader.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

constexpr int32_t kUnmatched = -1;

bool are_numbers(const std::vector<std::string>& labels) {
  return std::ranges::all_of(
      labels, [](const std::string& label) { return parse_decimal(label).has_value(); });
}

// Where each wanted label is among the stored ones, or kUnmatched. No place is given twice.
std::vector<int32_t> match_by_name(const std::vector<std::string>& wanted,
                                   const std::vector<std::string>& stored) {
  const Classes classes(stored, "the model's");
  std::vector<int32_t> rows(wanted.size(), kUnmatched);
  std::vector<bool> is_taken(stored.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const std::optional<int32_t> row = classes.find(wanted[i]);
    if (!row || is_taken[*row]) continue;
    rows[i] = *row;
    is_taken[*row] = true;
  }
  return rows;
}

// Gives the labels that are left the outputs that are left, in order. Returns those pairs.
std::vector<std::string> match_by_position(const std::vector<std::string>& wanted,
                                           const std::vector<std::string>& stored,
                                           std::vector<int32_t>& rows) {
  const std::set<int32_t> taken(rows.begin(), rows.end());
  std::vector<std::string> pairs;
  int32_t next = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] != kUnmatched) continue;
    while (taken.contains(next)) ++next;
    rows[i] = next++;
    pairs.push_back(fmt::format("{} to {}", excerpt(wanted[i]), excerpt(stored[rows[i]])));
  }
  return pairs;
}

// The names of a head's outputs, where its config.json may have another number of them.
std::vector<std::string> stored_labels(const v1::PreparedJob& job, int64_t outputs) {
  std::vector<std::string> labels = parse_model_config(job.model_config()).labels;
  if (std::ssize(labels) == outputs) return labels;
  labels.resize(outputs);
  for (int64_t i = 0; i < outputs; ++i) labels[i] = placeholder_label(i);
  return labels;
}

// `lack` completes "the model", and says why its head cannot be kept.
void announce_head(bool kept, const std::string& lack, v1::PreparedJob& job) {
  const std::string& choice = job.job().head();
  if (job.purpose() != v1::PURPOSE_TRAIN) {
    if (kept) return;
    if (choice == "new") bad_input("head: new is for training: a new head gives random answers");
    bad_input("the model {}, so its answers would be random; train it for {} first", lack,
              job.job().task());
  }
  if (kept) {
    job.add_notes("The model's own head is kept.");
  } else if (choice == "keep") {
    bad_input("head: keep cannot be honoured: the model {}", lack);
  } else if (choice == "auto") {
    job.add_notes(fmt::format("The model {}, so it gets a new head.", lack));
  }
}

bool has_outputs(const v1::PreparedJob& job) {
  const Head kind = task_of(job.job()).head;
  return kind == Head::kSequence || kind == Head::kToken || kind == Head::kSpan;
}

// A folder that serves only to plan may have no weights, and then its config.json must tell.
int64_t outputs_of_own_head(const fs::path& model_dir, const v1::PreparedJob& job) {
  if (has_weights(model_dir)) return WeightSources(model_dir, job).stored_outputs();
  const std::string name = architecture_in(nlohmann::json::parse(job.model_config()));
  const bool has_head = std::ranges::any_of(task_of(job.job()).architectures,
                                            [&](auto ending) { return name.ends_with(ending); });
  return has_head ? std::ssize(parse_model_config(job.model_config()).labels) : 0;
}

// As under PEFT, a classifier trains whole. What was pretrained with the body stays as it is, and
// so does a language model's head, unless either is new.
void freeze_pretrained_head(const WeightSources& sources, v1::PreparedJob& job) {
  const bool is_language_model = sources.config().head == Head::kVocabulary;
  // What an adapter has trained goes on training, with the rest of its part of the head.
  std::set<ParameterRole> trained;
  for (const NamedParameter& named : sources.parameters()) {
    if (sources.is_from_adapter(named)) trained.insert(named.role);
  }
  std::set<std::string> modules;
  for (const NamedParameter& named : sources.parameters()) {
    if (trained.contains(named.role)) continue;
    const bool may_stay = named.role == ParameterRole::kPretrainedHead ||
                          (named.role == ParameterRole::kHeadInner && is_language_model);
    if (may_stay && sources.stored(named) != nullptr) {
      modules.insert(module_of(named.name));
    }
  }
  job.mutable_frozen_head_modules()->Assign(modules.begin(), modules.end());
}

// PEFT saves only the modules that it is told to, and leaves any other new one random.
void refuse_lost_layer(const WeightSources& sources) {
  const ClassifierSpec& head = sources.config().classifier();
  const std::optional<AdapterWeights>& adapter = sources.adapter();
  if (!adapter || !head.dense || !sources.lacks_inner_head() ||
      adapter->saved(head.outputs.name + ".weight") == nullptr) {
    return;
  }
  bad_input(
      "the adapter's classifier needs {}, which neither it nor its base has, so its answers would "
      "be random. It must be trained with that layer among its modules_to_save",
      head.dense->name);
}

constexpr const char* kNoHead = "has no head of its own for this task";

}  // namespace

void choose_head(int64_t stored_outputs, v1::PreparedJob& job) {
  const std::string& choice = job.job().head();
  const std::vector<std::string> wanted = config_for_job(job).labels;
  const std::vector<std::string> stored = stored_labels(job, stored_outputs);
  const int64_t outputs = std::ssize(wanted);

  std::vector<int32_t> rows = match_by_name(wanted, stored);
  std::vector<std::string> by_position;
  if (stored_outputs == outputs &&
      (choice == "keep" || !has_classes(job.job()) || are_placeholders(stored))) {
    // Two scales, such as 0 to 4 and 1 to 5, agree in their order and not in their names.
    if (std::ranges::count(rows, kUnmatched) > 0 && are_numbers(wanted) && are_numbers(stored))
      rows.assign(outputs, kUnmatched);
    by_position = match_by_position(wanted, stored, rows);
  }
  // 0 and 1 are any binary task's labels, and so say nothing of a head that has more.
  const bool is_binary = wanted == std::vector<std::string>{"0", "1"} && choice != "keep";
  const bool may_be_some = (has_classes(job.job()) && !is_binary) || stored_outputs == outputs;
  const bool grows = choice == "keep" && has_classes(job.job()) && outputs > stored_outputs;
  if (grows && are_placeholders(stored)) {
    for (int32_t row = 0; row < stored_outputs; ++row) {
      if (wanted[row] == std::to_string(row)) rows[row] = row;
    }
  }
  const int64_t added = std::ranges::count(rows, kUnmatched);
  // Every output of the model's must be one of the job's classes, or it might be one renamed.
  const bool adds_classes = grows && stored_outputs > 0 && added == outputs - stored_outputs;
  if (choice == "new" || !may_be_some || (added > 0 && !adds_classes)) rows.clear();
  job.mutable_head_rows()->Assign(rows.begin(), rows.end());

  const std::string reason = stored_outputs == 0 ? kNoHead
                             : stored_outputs == outputs
                                 ? "has a head for other labels"
                                 : fmt::format("has a head with {} outputs where the job needs {}",
                                               stored_outputs, outputs);
  announce_head(!rows.empty(), reason, job);
  if (adds_classes) {
    std::vector<std::string> names;
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] == kUnmatched) names.push_back(wanted[i]);
    }
    job.add_notes(fmt::format("It gains a new output for {}.", excerpts(names)));
  }
  if (rows.empty() || by_position.empty() || !has_classes(job.job())) return;
  constexpr size_t kPairsShown = 20;
  const size_t hidden = by_position.size() - std::min(by_position.size(), kPairsShown);
  by_position.resize(by_position.size() - hidden);
  job.add_notes(fmt::format("Labels are matched to its outputs by position: {}{}.",
                            fmt::join(by_position, ", "),
                            hidden > 0 ? fmt::format(" and {} more", hidden) : ""));
}

void choose_masked_head(bool stored, v1::PreparedJob& job) {
  announce_head(stored && job.job().head() != "new", kNoHead, job);
}

void offer_own_head(const fs::path& model_dir, const v1::PreparedJob& job, DataUse& use) {
  if (job.job().head() == "new" || !has_outputs(job)) return;
  use.model_labels = stored_labels(job, outputs_of_own_head(model_dir, job));
  const nlohmann::json problem =
      nlohmann::json::parse(job.model_config()).value("problem_type", nlohmann::json());
  use.is_reranker =
      use.model_labels.size() == 1 && problem != "regression" && job.job().head() == "auto";
}

void inspect_pretrained(const fs::path& model_dir, v1::PreparedJob& job) {
  if (!has_weights(model_dir)) {
    if (job.purpose() == v1::PURPOSE_TRAIN && has_outputs(job))
      choose_head(outputs_of_own_head(model_dir, job), job);
    return;
  }
  const WeightSources sources(model_dir, job);
  const ModelConfig& config = sources.config();
  if (config.head == Head::kVocabulary) {
    sources.require_tied_outputs();
    if (config.language_head.transform) choose_masked_head(!sources.lacks_inner_head(), job);
  } else if (config.head != Head::kPooling) {
    if (sources.stored_outputs() == 0 && job.job().head() != "new" &&
        !sources.outer_layer().empty()) {
      bad_input(
          "the model was saved inside a module that has layers of its own, such as {:.200?}, and "
          "only that module's code says how they are used. Set `head: new` to train without them",
          sources.outer_layer());
    }
    if (job.purpose() != v1::PURPOSE_TRAIN) refuse_lost_layer(sources);
    choose_head(sources.stored_outputs(), job);
    const std::optional<LinearSpec>& dense = config.classifier().dense;
    if (sources.lacks_inner_head() && dense && dense->name == config.pretrained_dense) {
      job.add_notes(fmt::format("The model has no {}, so it gets a new one.",
                                config.classifier().norm ? dense->name : "pooler"));
    }
  }
  if (config.lora) freeze_pretrained_head(sources, job);
  for (const NamedParameter& named : sources.parameters()) sources.stored(named);
  for (const NamedParameter& named : sources.bare_pooler()) sources.stored(named);
  // Last, since these alone read whole files.
  if (const std::optional<AdapterWeights>& adapter = sources.adapter()) adapter->stored().verify();
  sources.weights().verify();
}

}  // namespace berth

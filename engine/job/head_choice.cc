#include "engine/job/head_choice.h"

#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "common/error.h"
#include "engine/job/weight_sources.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

// Where each wanted label is among the stored ones, or nothing if one is not there.
std::vector<int32_t> match_by_name(const std::vector<std::string>& wanted,
                                   const std::vector<std::string>& stored) {
  std::map<std::string, int32_t> places;
  for (int32_t i = 0; i < std::ssize(stored); ++i) places[stored[i]] = i;
  std::vector<int32_t> rows;
  for (const std::string& label : wanted) {
    if (!places.contains(label)) return {};
    rows.push_back(places[label]);
  }
  return rows;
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

constexpr const char* kNoHead = "has no head of its own for this task";

}  // namespace

void choose_head(int64_t stored_outputs, v1::PreparedJob& job) {
  const std::string& choice = job.job().head();
  const std::vector<std::string> wanted = config_for_job(job).labels;
  const std::vector<std::string> stored = parse_model_config(job.model_config()).labels;
  const int64_t outputs = std::ssize(wanted);

  std::vector<int32_t> rows;
  if (choice != "new" && stored_outputs == outputs) {
    if (stored.size() == wanted.size()) rows = match_by_name(wanted, stored);
    if (rows.empty() && (choice == "keep" || outputs == 1 || are_placeholders(stored))) {
      rows.resize(outputs);
      std::iota(rows.begin(), rows.end(), 0);
    }
  }
  job.mutable_head_rows()->Assign(rows.begin(), rows.end());

  const std::string reason = stored_outputs == 0 ? kNoHead
                             : stored_outputs == outputs
                                 ? "has a head for other labels"
                                 : fmt::format("has a head with {} outputs where the job needs {}",
                                               stored_outputs, outputs);
  announce_head(!rows.empty(), reason, job);
}

void choose_masked_head(bool stored, v1::PreparedJob& job) {
  announce_head(stored && job.job().head() != "new", kNoHead, job);
}

void inspect_pretrained(const fs::path& model_dir, v1::PreparedJob& job) {
  const WeightSources sources(model_dir, job);
  const ModelConfig& config = sources.config();
  if (config.head == Head::kVocabulary) {
    sources.require_tied_outputs();
    if (config.language_head.transform) choose_masked_head(!sources.lacks_inner_head(), job);
  } else if (config.head != Head::kPooling) {
    choose_head(sources.stored_outputs(), job);
    const std::optional<LinearSpec>& dense = config.classifier().dense;
    if (sources.lacks_inner_head() && dense && dense->name.starts_with(config.body_prefix)) {
      job.add_notes("The model has no pooler, so it gets a new one.");
    }
  }
  for (const NamedParameter& named : sources.parameters()) sources.stored(named);
  if (config.head == Head::kPooling) {
    for (const NamedParameter& named : sources.bare_pooler()) sources.stored(named);
  }
  sources.weights().verify();  // Last, since it alone reads whole files.
}

}  // namespace berth

#include "engine/report/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "common/error.h"
#include "common/sha256.h"
#include "engine/job/keys.h"
#include "engine/report/evaluation.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr const char* kTrainLoss = "train_loss";
constexpr size_t kDigitsOfDigest = 8;

// Of the job's inputs whose names start so. With no prefix, of the model's files.
std::string digest_of_inputs(const ordered_json& job, std::string_view prefix) {
  std::string digests;
  for (const auto& input : job.at("inputs").items()) {
    const bool is_data =
        input.key().starts_with("train_") || input.key().starts_with("validation_");
    if (prefix.empty() ? !is_data : input.key().starts_with(prefix))
      digests += input.value().dump();
  }
  return digests.empty() ? "" : Sha256().update(digests).finish().substr(0, kDigitsOfDigest);
}

// All that may shape a job's result. Files that have no name in a report go by their contents.
ordered_json settings_of_report(const ordered_json& report) {
  const ordered_json& job = report["job"];
  ordered_json settings = {{"model", job.value("model", "#" + digest_of_inputs(job, ""))}};
  if (job.contains("model_revision")) {
    settings["model_revision"] = job.value("model_revision", "").substr(0, kDigitsOfDigest);
  }
  for (const std::string role : {"train_", "validation_"}) {
    const std::string digest = digest_of_inputs(job, role);
    if (!digest.empty()) settings[role + "file"] = "#" + digest;
  }
  for (const JobKey& key : job_keys()) {
    const ordered_json value = job.value(key.name, ordered_json());
    if (!key.options->may_resume() && !value.empty()) settings[key.name] = value;
  }
  settings["berth_version"] = report.value("berth_version", "");
  return settings;
}

std::string setting_as_text(const ordered_json& value) {
  if (value.is_null()) return "unset";
  std::vector<std::string> items;
  for (const ordered_json& item : value) {
    items.push_back(item.is_string()         ? item.get<std::string>()
                    : item.is_number_float() ? fmt::format("{}", item.get<double>())
                                             : item.dump());
  }
  return fmt::format("{}", fmt::join(items, ","));
}

ordered_json evaluation_of_run(const ComparedRun& run) {
  ordered_json scores = ordered_json::object();
  if (!run.report.contains("validation")) return scores;
  for (const auto& entry : run.report["validation"].items()) {
    if (!entry.value().is_structured()) scores[entry.key()] = entry.value();
  }
  return scores;
}

// Equal for runs that were scored on the same rows.
std::string validation_rows_of(const ordered_json& report) {
  const ordered_json& job = report["job"];
  const std::string own = digest_of_inputs(job, "validation_");
  if (own.empty()) {
    return digest_of_inputs(job, "train_") + report["plan"].at("data").value("held_out_sha256", "");
  }
  return own + report.value("/validation/rows"_json_pointer, ordered_json()).dump();
}

}  // namespace

bool is_same_run(const ComparedRun& one, const ComparedRun& other) {
  const auto identity = [](const ordered_json& report) {
    return std::pair(nlohmann::json(settings_of_report(report)),
                     report["plan"].value("precision", ""));
  };
  return identity(one.report) == identity(other.report);
}

void find_differing_settings(std::vector<ComparedRun>& runs) {
  std::vector<ordered_json> all;
  ordered_json keys;
  for (const ComparedRun& run : runs) keys.update(all.emplace_back(settings_of_report(run.report)));
  for (const auto& key : keys.items()) {
    const auto value_in = [&](const ordered_json& job) {
      return job.value(key.key(), ordered_json());
    };
    const auto differs = [&](const ordered_json& job) { return value_in(job) != value_in(all[0]); };
    if (std::ranges::none_of(all, differs)) continue;
    for (size_t i = 0; i < runs.size(); ++i) runs[i].settings[key.key()] = value_in(all[i]);
  }
}

std::string describe_run_settings(const ordered_json& settings) {
  std::vector<std::string> pairs;
  for (const auto& entry : settings.items()) {
    pairs.push_back(entry.key() + "=" + setting_as_text(entry.value()));
  }
  return fmt::format("{}", fmt::join(pairs, " "));
}

Comparison::Comparison(std::vector<ComparedRun> runs, const std::string& metric)
    : runs_(std::move(runs)) {
  choose_metric(metric);
  form_groups();
  take_notes();
}

void Comparison::choose_metric(const std::string& wanted) {
  metric_ = wanted;
  for (const ComparedRun& run : runs_) {
    if (run.report.is_null()) continue;
    const ordered_json scores = evaluation_of_run(run);
    const ordered_json& job = run.report["job"];
    const std::string of_job = job.value("metric_for_best_model", "");
    if (metric_.empty()) metric_ = scores.empty() ? kTrainLoss : main_metric(scores, of_job);
    greater_is_better_ = metric_ == of_job ? job.value("greater_is_better", true)
                                           : !metric_.ends_with("loss") && metric_ != "perplexity";
    if (metric_ == kTrainLoss || (scores.contains(metric_) && is_score(metric_, scores[metric_]))) {
      continue;
    }
    std::vector<std::string> names = {kTrainLoss};
    for (const auto& entry : scores.items()) {
      if (is_score(entry.key(), entry.value())) names.push_back(entry.key());
    }
    bad_input("{} has no {:.80?} to be ranked by; --metric may be {}", run.name, metric_,
              fmt::join(names, ", "));
  }
}

std::string Comparison::metric_title() const {
  std::set<std::string> titles;
  for (const ComparedRun& run : runs_) {
    if (!run.report.is_null()) titles.insert(score_title(metric_, evaluation_of_run(run)));
  }
  if (titles.size() == 1) return *titles.begin();
  return metric_.empty() ? "score" : metric_;
}

std::optional<double> Comparison::score_of(size_t run) const {
  const ordered_json& report = runs_[run].report;
  if (report.is_null()) return std::nullopt;
  const ordered_json& value =
      metric_ == kTrainLoss ? report.at(kTrainLoss) : report["validation"][metric_];
  return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
}

void Comparison::form_groups() {
  for (size_t run = 0; run < runs_.size(); ++run) {
    ordered_json settings = ordered_json::object();
    for (const auto& entry : runs_[run].settings.items()) {
      if (!is_seed_key(entry.key())) settings[entry.key()] = entry.value();
    }
    auto group = std::ranges::find(groups_, settings, &Group::settings);
    if (group == groups_.end()) group = groups_.insert(group, {.settings = settings});
    group->runs.push_back(run);
  }
  for (Group& group : groups_) {
    std::vector<double> scores;
    for (const size_t run : group.runs) {
      if (const std::optional<double> score = score_of(run)) scores.push_back(*score);
    }
    group.scored = scores.size();
    if (scores.empty()) continue;
    const auto count = static_cast<double>(scores.size());
    group.mean = std::accumulate(scores.begin(), scores.end(), 0.0) / count;
    group.least = std::ranges::min(scores);
    group.most = std::ranges::max(scores);
    double squares = 0;
    for (const double score : scores) squares += std::pow(score - group.mean, 2);
    if (count > 1) group.deviation = std::sqrt(squares / (count - 1));
  }
  std::ranges::stable_sort(groups_, {}, [&](const Group& group) {
    return std::tuple(!group.is_ranked(), group.scored == 0,
                      greater_is_better_ ? -group.mean : group.mean);
  });
}

void Comparison::take_notes() {
  std::set<std::set<std::string>> rows_of_groups;
  std::set<std::string> titles, precisions;
  for (const Group& group : groups_) {
    std::set<std::string> rows;
    for (const size_t run : group.runs) {
      const ordered_json& report = runs_[run].report;
      if (report.is_null()) continue;
      rows.insert(validation_rows_of(report));
      titles.insert(score_title(metric_, evaluation_of_run(runs_[run])) +
                    report["job"].value("task", ""));
      if (!group.settings.contains("precision"))
        precisions.insert(report["plan"].value("precision", ""));
    }
    if (group.is_ranked()) rows_of_groups.insert(rows);
  }
  if (metric_ == kTrainLoss) {
    notes_.emplace_back(
        "The ranking is by the training loss, which says little of how good a model is.");
  } else if (rows_of_groups.size() > 1) {
    notes_.emplace_back(
        "These were not all scored on the same rows, so their scores are not comparable.");
  }
  if (titles.size() > 1)
    notes_.push_back(fmt::format("{} does not mean the same in all of these.", metric_));
  if (precisions.size() > 1) {
    notes_.push_back(
        fmt::format("They ran in different precisions: {}.", fmt::join(precisions, ", ")));
  }
  if (groups_.size() < 2 || !groups_[1].is_ranked()) return;
  const Group &first = groups_[0], &second = groups_[1];
  if (!first.deviation || !second.deviation) {
    notes_.emplace_back("With one seed, nothing shows how much of a difference is chance.");
  } else if (first.least <= second.most && second.least <= first.most) {
    notes_.emplace_back("The scores of the first two overlap, so their order may be chance.");
  }
}

size_t Comparison::best_run_of(const Group& group) const {
  const double best = greater_is_better_ ? group.most : group.least;
  const auto run =
      std::ranges::find_if(group.runs, [&](size_t each) { return score_of(each) == best; });
  return run == group.runs.end() ? group.runs.front() : *run;
}

std::vector<std::vector<std::string>> Comparison::table(
    const std::vector<std::string>& names) const {
  std::vector<std::vector<std::string>> rows = {{"rank"}};
  for (const auto& entry : groups_.front().settings.items()) rows[0].push_back(entry.key());
  rows[0].insert(rows[0].end(), {metric_title(), "sd", "range", "runs", "best run"});
  for (const Group& group : groups_) {
    const size_t best = best_run_of(group);
    std::vector<std::string> row = {group.is_ranked() ? std::to_string(rows.size()) : "-"};
    for (const ordered_json& value : group.settings) row.push_back(setting_as_text(value));
    row.insert(
        row.end(),
        {group.scored > 0 ? score_as_text(group.mean) : "-",
         group.deviation ? score_as_text(*group.deviation) : "-",
         group.deviation ? score_as_text(group.least) + " to " + score_as_text(group.most) : "-",
         group.is_ranked() ? std::to_string(group.scored)
                           : fmt::format("{} of {}", group.scored, group.runs.size()),
         group.scored == 0 ? "-"
         : names.empty()   ? runs_[best].name
                           : names[best]});
    rows.push_back(std::move(row));
  }
  return rows;
}

ordered_json Comparison::to_json() const {
  const auto or_null = [](std::optional<double> value) {
    return value ? ordered_json(*value) : ordered_json();
  };
  ordered_json runs = ordered_json::array(), groups = ordered_json::array();
  for (size_t i = 0; i < runs_.size(); ++i) {
    const ComparedRun& run = runs_[i];
    const char* state = !run.failure.empty()   ? "FAILED"
                        : run.report.is_null() ? "UNFINISHED"
                                               : "SUCCEEDED";
    runs.push_back({{run.is_job ? "job_id" : "output_dir", run.name},
                    {"settings", run.settings},
                    {"state", state},
                    {"score", or_null(score_of(i))}});
    if (!run.failure.empty()) runs.back()["failure"] = run.failure;
    if (run.report.contains("validation")) runs.back()["validation"] = evaluation_of_run(run);
  }
  for (const Group& group : groups_) {
    const auto if_scored = [&](double value) {
      return group.scored > 0 ? ordered_json(value) : ordered_json();
    };
    groups.push_back(
        {{"rank", group.is_ranked() ? ordered_json(groups.size() + 1) : ordered_json()},
         {"settings", group.settings},
         {"mean", if_scored(group.mean)},
         {"std", or_null(group.deviation)},
         {"min", if_scored(group.least)},
         {"max", if_scored(group.most)},
         {"runs", group.runs}});
  }
  return {{"metric", metric_},
          {"greater_is_better", greater_is_better_},
          {"ranking", groups},
          {"runs", runs},
          {"notes", notes_}};
}

}  // namespace berth

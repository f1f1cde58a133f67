#pragma once

// Several runs side by side, ranked by the mean of a metric over their seeds.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace berth {

struct ComparedRun {
  std::string name;  // Its folder, or its job's id.
  bool is_job = false;
  // The keys that tell it from the others.
  nlohmann::ordered_json settings = nlohmann::ordered_json::object();
  nlohmann::ordered_json report;  // Null unless it has finished.
  std::string failure;            // Empty unless it has failed.
  fs::path logs;                  // The folder that has them.
};

// Whether two finished runs are of one job, seeds and all, and so say nothing of the spread.
bool is_same_run(const ComparedRun& one, const ComparedRun& other);

// For finished runs: gives each the keys and inputs in which any two differ.
void find_differing_settings(std::vector<ComparedRun>& runs);

// Whether runs that differ only in this key are samples of one result.
inline bool is_seed_key(std::string_view key) { return key == "seed" || key == "data_seed"; }

class Comparison {
 public:
  // Runs that differ only in their seeds.
  struct Group {
    nlohmann::ordered_json settings;
    std::vector<size_t> runs;
    size_t scored = 0;  // Of those, how many have a number for the metric.
    double mean = 0, least = 0, most = 0;
    std::optional<double> deviation;  // That of a sample, which takes two runs.

    // A mean over the runs that happened to work would flatter the others.
    bool is_ranked() const { return scored == runs.size(); }
  };

  // With no `metric`, it takes the jobs' own. Throws kBadInput if a finished run lacks it.
  Comparison(std::vector<ComparedRun> runs, const std::string& metric);

  const std::vector<ComparedRun>& runs() const { return runs_; }
  // The best first, and those with no rank last.
  const std::vector<Group>& groups() const { return groups_; }
  const std::string& metric() const { return metric_; }
  // As in "f1 (macro)".
  std::string metric_title() const;
  std::optional<double> score_of(size_t run) const;
  // What makes the ranking mean less than it seems to, a sentence each.
  const std::vector<std::string>& notes() const { return notes_; }

  // A header, and a row for each group. The last cell is its best run, as `names` has it if given.
  std::vector<std::vector<std::string>> table(const std::vector<std::string>& names = {}) const;
  nlohmann::ordered_json to_json() const;

 private:
  void choose_metric(const std::string& wanted);
  void form_groups();
  void take_notes();
  size_t best_run_of(const Group& group) const;

  std::vector<ComparedRun> runs_;
  std::string metric_;
  bool greater_is_better_ = true;
  std::vector<Group> groups_;
  std::vector<std::string> notes_;
};

// As in "learning_rate=2e-5 seed=1".
std::string describe_run_settings(const nlohmann::ordered_json& settings);

// In comparison_page.cc: the table and the runs' curves, as one page.
std::string comparison_page(const Comparison& comparison);

}  // namespace berth

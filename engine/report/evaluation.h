#pragma once

// An evaluation as JSON, and what a reader should take from it. docs/output.md has the keys.

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "berth/v1/progress.pb.h"

namespace berth {

// With the task's metrics beside the loss, not under a key of their own. One that is not finite is
// null. What F1 means, and the counts of a ranking, are left out where there is none.
nlohmann::ordered_json evaluation_to_json(const v1::Evaluation& evaluation);
// The reverse, which passes over any details.
v1::Evaluation evaluation_from_json(const nlohmann::ordered_json& fields);

// What that leaves out: the classes, their confusions and the best threshold. An object.
nlohmann::ordered_json details_to_json(const v1::Evaluation& evaluation);
v1::Evaluation without_details(v1::Evaluation evaluation);

// Whether a member of an evaluation is its loss or a metric, and not a count, a name or a detail.
bool is_score(const std::string& key, const nlohmann::ordered_json& value);
// The one to show where there is room for no more: the job's metric_for_best_model, if it has one.
std::string main_metric(const nlohmann::ordered_json& evaluation, const std::string& of_job = "");
// As in "f1 (macro)".
std::string score_title(const std::string& key, const nlohmann::ordered_json& evaluation);
std::string score_as_text(const nlohmann::ordered_json& value);

// Those of an evaluation's classes that occur or are predicted, the lowest F1 first.
std::vector<nlohmann::ordered_json> weakest_classes(const nlohmann::ordered_json& evaluation);
// A sentence that names the classes that occur and are never found, or nothing if there are none.
std::string describe_missed_classes(const nlohmann::ordered_json& evaluation);
// That, and others on how the model does against a blind guess and on its threshold.
std::vector<std::string> describe_results(const nlohmann::ordered_json& evaluation);

}  // namespace berth

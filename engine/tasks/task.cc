#include "engine/tasks/task.h"

#include <nlohmann/json.hpp>

#include "engine/hf/folder.h"
#include "engine/hf/settings_file.h"

namespace berth {
namespace {

// As transformers takes it where a config.json has none.
std::string_view problem_type_of(const nlohmann::json& config) {
  const size_t labels = parse_model_config(config.dump()).labels.size();
  const nlohmann::json stated = config.value("problem_type", nlohmann::json());
  if (stated == "multi_label_classification") return "multi_label_classification";
  return stated == "regression" || labels == 1 ? "regression" : "single_label_classification";
}

}  // namespace

const TaskDefinition& task_named(std::string_view name) {
  for (const TaskDefinition* task : kTasks) {
    if (task->name == name) return *task;
  }
  bad_input("task: {:?} is not a known value", name);
}

const TaskDefinition& task_of_model(const fs::path& folder) {
  const nlohmann::json config = read_settings(folder, kConfigFile);
  const std::string_view problem_type = problem_type_of(config);
  const nlohmann::json names = config.value("architectures", nlohmann::json());
  std::string name;
  if (names.is_array() && !names.empty())
    name = names[0].is_string() ? names[0].get<std::string>() : names[0].dump();
  // sentence-transformers loads the bare model, whatever head was saved with it.
  if (fs::exists(folder / kModulesFile)) name = "AutoModel";

  // The longest ending that fits decides.
  for (std::string_view ending = name; !ending.empty(); ending.remove_prefix(1)) {
    for (const TaskDefinition* task : kTasks) {
      const bool same_problem = task->problem_type.empty() || task->problem_type == problem_type;
      if (same_problem && std::ranges::count(task->architectures, ending) > 0) return *task;
    }
  }
  bad_input("the model's {} {}; pass --task", kConfigFile,
            name.empty() ? "names no architecture"
                         : fmt::format("names {}, which is none of berth's tasks", excerpt(name)));
}

}  // namespace berth

#include "engine/report/model_card.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/json_text.h"
#include "common/text.h"
#include "engine/report/chart.h"
#include "engine/report/evaluation.h"

namespace berth {
namespace {

using nlohmann::ordered_json;

constexpr size_t kClassesInCard = 100;

// How a task's models are known on the hub, and used.
struct HubTask {
  std::string_view task;
  const char* title;
  const char* pipeline;
  const char* library;
  const char* use;  // With {} for the model.
};

constexpr const char* kFolderInCode = "\"path/to/this/folder\"";
constexpr HubTask kHubTasks[] = {
    {"classification", "A classifier", "text-classification", "transformers",
     R"(pipeline("text-classification", model={})("A text"))"},
    {"multi-label", "A multi-label classifier", "text-classification", "transformers",
     R"(pipeline("text-classification", model={}, top_k=None)("A text"))"},
    {"regression", "A regression model", "text-classification", "transformers",
     R"(pipeline("text-classification", model={}, function_to_apply="none")("A text"))"},
    {"token-classification", "A tagger", "token-classification", "transformers",
     R"(pipeline("token-classification", model={})("A text"))"},
    {"question-answering", "A model that answers questions", "question-answering", "transformers",
     "AutoModelForQuestionAnswering.from_pretrained({})"},
    {"embedding", "An embedding model", "sentence-similarity", "sentence-transformers",
     R"(SentenceTransformer({}).encode(["A text"]))"},
    {"reranking", "A reranker", "text-ranking", "sentence-transformers",
     R"(CrossEncoder({}).rank("A query", ["A document", "Another"]))"},
    {"masked-lm", "A masked language model", "fill-mask", "transformers",
     R"(pipeline("fill-mask", model={}))"},
    {"causal-lm", "A language model", "text-generation", "transformers",
     R"(pipeline("text-generation", model={})("A text"))"}};

const HubTask& hub_task_of(const ordered_json& report) {
  const auto* found =
      std::ranges::find(kHubTasks, report.at("job").value("task", ""), &HubTask::task);
  return found == std::end(kHubTasks) ? kHubTasks[0] : *found;
}

ordered_json data_summary_of(const ordered_json& report) {
  return report.at("plan").value("data", ordered_json::object());
}

// Stays text in a heading, a paragraph or a table's cell.
std::string markdown_text(std::string_view plain) {
  const std::string text = printable(plain);
  const auto is_word = [&](size_t i) {
    return i < text.size() && std::isalnum(text[i] & 0xFF) != 0;
  };
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool marks = std::string_view("\\`*[]()#!|~$").find(c) != std::string_view::npos ||
                       (c == '_' && !(is_word(i - 1) && is_word(i + 1)));
    // These are left to entities, which also keep an address from becoming a link.
    const bool links = c == '<' || c == '>' || c == '&' || c == '@' ||
                       (c == ':' && is_word(i - 1) && text[i + 1] != ' ') ||
                       (c == '.' && i >= 3 && text.compare(i - 3, 3, "www") == 0);
    escaped += links ? fmt::format("&#{:d};", c) : fmt::format("{}{}", marks ? "\\" : "", c);
  }
  return escaped;
}

// JSON's strings are YAML's too.
std::string yaml_text(std::string_view text) { return ordered_json(printable(text)).dump(); }

// YAML 1.1 takes 1e-05 for text.
std::string yaml_number(double number) { return fmt::format("{:.10f}", number); }

std::string card_metadata(const ordered_json& report) {
  const ordered_json& job = report["job"];
  const HubTask& task = hub_task_of(report);
  std::string text = fmt::format("library_name: {}\npipeline_tag: {}\ntags:\n- berth\n",
                                 task.library, task.pipeline);
  const char* base = job.contains("base_model") ? "base_model" : "model";
  if (job.contains(base)) text += fmt::format("base_model: {}\n", yaml_text(job.value(base, "")));
  const std::string dataset = job.value("dataset_name", "");
  if (!dataset.empty()) text += fmt::format("datasets:\n- {}\n", yaml_text(dataset));

  const ordered_json evaluation = report.value("validation", ordered_json::object());
  std::string names, results;
  for (const auto& entry : evaluation.items()) {
    if (!is_score(entry.key(), entry.value()) || entry.value().is_null()) continue;
    if (entry.key() != "loss") names += fmt::format("- {}\n", entry.key());
    results +=
        fmt::format("    - type: {}\n      value: {}\n      name: {}\n", entry.key(),
                    yaml_number(entry.value()), yaml_text(score_title(entry.key(), evaluation)));
  }
  if (!names.empty()) text += "metrics:\n" + names;
  if (results.empty()) return text;
  // A score is the data set's only if it was taken on a whole split of it.
  std::string source = "      name: held-out rows\n      type: unknown\n";
  if (!dataset.empty() && job.contains("validation_split_name") &&
      job.value("filter", ordered_json()).empty() &&
      job.value("validation_filter", ordered_json()).empty()) {
    source = fmt::format("      name: {0}\n      type: {0}\n", yaml_text(dataset));
    for (const auto& [name, key] : {std::pair("config", "dataset_config_name"),
                                    {"split", "validation_split_name"},
                                    {"revision", "dataset_revision"}}) {
      if (job.contains(key))
        source += fmt::format("      {}: {}\n", name, yaml_text(job.value(key, "")));
    }
  }
  return text +
         fmt::format(
             "model-index:\n- name: {}\n  results:\n  - task:\n      type: {}\n    dataset:\n{}"
             "    metrics:\n{}",
             yaml_text(title_of_model(report)), task.pipeline, source, results);
}

std::string card_usage(const ordered_json& report) {
  const HubTask& task = hub_task_of(report);
  const std::string_view use = task.use;
  std::string module = task.library;
  std::ranges::replace(module, '-', '_');
  std::string text = fmt::format("## Use\n\n```python\nfrom {} import {}\n\n{}\n```\n", module,
                                 use.substr(0, use.find_first_of("(.")),
                                 fmt::format(fmt::runtime(use), kFolderInCode));
  const ordered_json& job = report["job"];
  text +=
      fmt::format("\nIt was trained on up to {} tokens of each text.", job.value("max_length", 0));
  if (!job.value("threshold", ordered_json()).empty()) {
    text +=
        " Its scores below are at the job's threshold, which `berth predict` applies and "
        "transformers does not.";
  }
  return text + "\n";
}

std::string card_classes(const ordered_json& evaluation) {
  const std::vector<ordered_json> classes = weakest_classes(evaluation);
  if (classes.empty()) return "";
  std::string text = "\n| Class | Precision | Recall | F1 | Support |\n|---|--:|--:|--:|--:|\n";
  for (size_t i = 0; i < std::min(classes.size(), kClassesInCard); ++i) {
    const ordered_json& each = classes[i];
    text +=
        fmt::format("| {} | {} | {} | {} | {} |\n", markdown_text(each["label"].get<std::string>()),
                    score_as_text(each["precision"]), score_as_text(each["recall"]),
                    score_as_text(each["f1"]), format_figure(each["support"]));
  }
  if (classes.size() <= kClassesInCard) return text;
  return text + fmt::format("\nThose are the weakest of {}. `report.json` has them all.\n",
                            format_figure(classes.size()));
}

std::string card_results(const ordered_json& report) {
  if (!report.contains("validation")) return "## Results\n\nIt has not been evaluated.\n";
  const ordered_json& evaluation = report["validation"];
  const int64_t repeated = data_summary_of(report).value("validation_rows_in_train", 0L);
  std::string text = fmt::format(
      "## Results\n\nOn {} validation rows{}{}.\n\n| Metric | Value |\n|---|--:|\n",
      format_figure(evaluation.at("rows")),
      repeated > 0 ? fmt::format(", of which {} are like training rows", format_figure(repeated))
                   : "",
      report["job"].value("load_best_model_at_end", false) ? ", which also chose the best step"
                                                           : "");
  for (const auto& entry : evaluation.items()) {
    if (!is_score(entry.key(), entry.value())) continue;
    text += fmt::format("| {} | {} |\n", markdown_text(score_title(entry.key(), evaluation)),
                        score_as_text(entry.value()));
  }
  if (const std::string missed = describe_missed_classes(evaluation); !missed.empty()) {
    text += "\n" + markdown_text(missed) + "\n";
  }
  return text + card_classes(evaluation);
}

std::string card_training(const ordered_json& report) {
  const ordered_json& job = report["job"];
  std::string text =
      fmt::format("## Training\n\n{} steps on {} rows, in {}.\n\n| Setting | Value |\n|---|---|\n",
                  format_figure(report.at("steps")),
                  format_figure(data_summary_of(report).value("train_rows", 0.0)),
                  report["plan"].value("precision", ""));
  for (const char* key :
       {"model_revision", "dataset_config_name", "dataset_revision", "loss", "batch_size",
        "learning_rate", "lr_scheduler_type", "warmup_steps", "warmup_ratio", "weight_decay",
        "optim", "class_weights", "label_smoothing_factor", "threshold", "lora_r", "freeze_layers",
        "seed"}) {
    const ordered_json value = job.value(key, ordered_json());
    if (value.empty() || (value == 0 && std::string_view(key) != "seed")) continue;
    std::vector<std::string> items;
    for (const ordered_json& item : value) {
      items.push_back(markdown_text(as_text(item)));
    }
    text += fmt::format("| {} | {} |\n", key, fmt::join(items, ", "));
  }
  return text;
}

}  // namespace

std::string title_of_model(const ordered_json& report) {
  if (report.at("job").contains("run_name")) return report["job"]["run_name"];
  const HubTask& task = hub_task_of(report);
  const size_t labels = data_summary_of(report).value("labels", ordered_json()).size();
  if (labels == 0 || task.task == "embedding") return task.title;
  return fmt::format("{} for {} {}", task.title, format_figure(labels),
                     task.task == "classification" ? "classes"
                     : task.task == "multi-label"  ? "labels"
                                                   : "tags");
}

std::string model_card(const ordered_json& report) {
  const ordered_json& job = report.at("job");
  return fmt::format(
      "---\n{}---\n\n# {}\n\nFine-tuned for {} from {}, on {}, with berth {}. `report.html` has "
      "the curves and the errors.\n\n{}\n{}\n{}",
      card_metadata(report), markdown_text(title_of_model(report)), job.value("task", ""),
      markdown_text(job.value("model", "a local model")),
      markdown_text(job.value("dataset_name", "its author's own data")),
      report.value("berth_version", ""), card_usage(report), card_results(report),
      card_training(report));
}

}  // namespace berth

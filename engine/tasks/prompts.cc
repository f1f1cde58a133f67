#include "engine/tasks/prompts.h"

#include <fmt/format.h>

#include "engine/data/text.h"
#include "engine/hf/folder.h"
#include "engine/tasks/values.h"

namespace berth {

SentenceSettings sentence_settings_for(const v1::JobSpec& job, const fs::path& model_dir) {
  SentenceSettings settings = read_sentence_settings(model_dir, job.pooling());
  if (job.has_do_lower_case() && !job.do_lower_case()) settings.do_lower_case = false;
  Prompts& prompts = settings.prompts;
  if (job.has_use_prompts() && !job.use_prompts()) prompts = {};
  if (job.has_query_prompt()) prompts.by_name["query"] = job.query_prompt();
  if (job.has_document_prompt()) prompts.by_name["document"] = job.document_prompt();
  if (job.has_similarity_fn_name()) settings.similarity = job.similarity_fn_name();
  if (settings.similarity.empty() && job.loss() == "margin-mse") settings.similarity = "dot";
  if (!job.has_prompt_name()) return settings;

  std::vector<std::string> names;
  for (const auto& [name, text] : prompts.by_name) {
    if (!text.empty()) names.push_back(name);
  }
  if (names.empty()) bad_key("prompt_name", "would have no effect: the model has no prompts");
  if (!prompts.by_name.contains(job.prompt_name())) {
    bad_key("prompt_name", "is {}, but the model's prompts are {}", excerpt(job.prompt_name()),
            excerpts(names));
  }
  prompts.default_name = job.prompt_name();
  return settings;
}

PromptTexts choose_prompts(const v1::JobSpec& job, const Prompts& prompts, v1::Purpose purpose) {
  PromptTexts texts;
  texts.plain = prompts.text(prompts.default_name);
  texts.query = prompts.text("query");
  texts.document = prompts.text("document");
  texts.are_pooled = prompts.are_pooled;
  texts.are_given = job.has_query_prompt() || job.has_document_prompt();
  if (purpose == v1::PURPOSE_PREDICT && texts.are_given) {
    if (job.has_query_prompt() && job.has_document_prompt()) {
      bad_input("`berth predict` embeds one column: give --query_prompt or --document_prompt");
    }
    texts.query = texts.document = job.query_prompt() + job.document_prompt();
  }
  // A model that does not tell queries from documents is used through encode alone.
  if (job.has_prompt_name() || (texts.query.empty() && texts.document.empty())) {
    texts.query = texts.document = texts.plain;
  }
  return texts;
}

void announce_prompts(const PromptTexts& texts, bool retrieval, v1::PreparedJob& prepared) {
  const std::string& first = texts.of(retrieval, 0);
  const std::string& others = texts.of(retrieval, 1);
  if (first.empty() && others.empty()) {
    if (prepared.purpose() != v1::PURPOSE_PREDICT || texts.query == texts.document) return;
    return prepared.add_notes(
        "No text gets a prompt. For search, give --prompt_name query or --prompt_name document.");
  }
  if (!texts.are_pooled) {
    bad_input(
        "the model's {} has include_prompt: false, which this version of berth does not implement. "
        "Set `use_prompts: false` to do without the model's prompts",
        kPoolingFile);
  }
  prepared.mutable_job()->set_use_prompts(true);
  const auto show = [](const std::string& prompt) {
    return prompt.empty() ? "no prompt" : "the prompt " + excerpt(prompt);
  };
  const std::string note = first == others
                               ? fmt::format("Every text gets {}.", show(first))
                               : fmt::format("A row's first text gets {}, and the others {}.",
                                             show(first), show(others));
  if (std::ranges::count(prepared.notes(), note) == 0) prepared.add_notes(note);
}

}  // namespace berth

#include "engine/job/inheritance.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "common/json_text.h"
#include "common/sha256.h"
#include "engine/data/format.h"
#include "engine/data/json_lines.h"
#include "engine/data/json_paths.h"
#include "engine/job/migration.h"
#include "engine/job/table_opening.h"
#include "engine/tasks/task.h"

namespace berth {
namespace {

using nlohmann::json;
using Names = std::vector<std::string>;

// Null unless `object` is one, and has the key.
json member_of(const json& object, std::string_view key) {
  const auto found = object.find(key);
  return found == object.end() ? json() : *found;
}

// As flags give them. A single value iterates as a list of one, and null as an empty one.
Names values_of(const json& object, std::string_view key) {
  Names values;
  for (const json& value : member_of(object, key)) {
    std::string text = as_text(value);
    if (!text.empty()) values.push_back(std::move(text));
  }
  return values;
}

std::optional<std::vector<size_t>> as_positions(const Names& columns) {
  std::vector<size_t> positions;
  for (const std::string& column : columns) {
    const std::optional<size_t> position = column_position(column);
    if (!position) return std::nullopt;
    positions.push_back(*position);
  }
  return positions;
}

bool is_same_name(std::string_view a, std::string_view b) {
  return fold_case(trim_space(a)) == fold_case(trim_space(b));
}

bool has_names(const Names& header, const Names& wanted) {
  return !wanted.empty() && std::ranges::all_of(wanted, [&](const std::string& name) {
    return std::ranges::any_of(header, [&](auto& cell) { return is_same_name(cell, name); });
  });
}

// Nothing if the input is bad. That is said once the job is run.
template <typename Attempt>
auto unless_bad(const Attempt& attempt) -> std::optional<decltype(attempt())> {
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return std::nullopt;
  }
}

class Heir {
 public:
  Heir(const json& report, const JobFlags& given, const DataFile& rows, v1::Purpose purpose)
      : trained_(member_of(report, "job")),
        data_(member_of(member_of(report, "plan"), "data")),
        given_(given),
        rows_(rows.parts.empty() ? rows : rows.part(0)),
        purpose_(purpose),
        texts_(values_of(data_, "text_columns")) {
    // An earlier release's job has no key for what were then the only readings.
    const json release = member_of(report, "berth_version");
    if (release.is_string() && has_old_defaults(release.get<std::string>())) {
      trained_["append_eos_token"] = false;
      trained_["empty_labels"] = "none";
    }
  }

  JobFlags inherit(const fs::path& model_dir) {
    const json trained_task = member_of(trained_, "task");
    if (!is_given("task")) {
      taken_.emplace_back("task", trained_task.is_string()
                                      ? trained_task.get<std::string>()
                                      : std::string(task_of_folder(model_dir).name));
    }
    take("max_length", values_of(trained_, "max_length"));
    const TaskDefinition& task = task_named(name_of_task());
    if (trained_task != task.name) return taken_;

    // Another loss may want other labels, or none.
    if (is_given("loss")) withheld_ = {"score_range", "label_column"};
    const bool has_corpus = !rows_.corpus.empty();
    if (purpose_ == v1::PURPOSE_MINE || (has_corpus && &task == &kEmbeddingTask)) {
      withheld_ = {"loss",          "score_range",   "scale",  "margin",         "matryoshka_dims",
                   "label_column",  "label_columns", "labels", "positive_label", "ignore_labels",
                   "literal_labels"};
    }
    if (purpose_ == v1::PURPOSE_PREDICT) {
      withheld_.insert(withheld_.end(), task.only_to_evaluate.begin(), task.only_to_evaluate.end());
      withheld_.insert(withheld_.end(), {"label_column", "label_columns", "ignore_columns",
                                         "labels", "ignore_labels", "literal_labels",
                                         "positive_label", "empty_labels", "label_separator"});
    }
    if (names_other_positive_class()) withheld_.emplace_back("threshold");
    trained_["batch_size"] =
        std::min(member_of(data_, "train_rows"), member_of(trained_, "batch_size"));
    take_from_job(task.inherited);
    if (const std::optional<v1::JobSpec> job = job_with({}); job && !has_corpus) take_layout(*job);
    take_from_job({"labels", "ignore_labels", "positive_label", "empty_labels"});
    take_from_job({"literal_labels", "append_eos_token"});
    if (purpose_ == v1::PURPOSE_PREDICT) take_positive_label();
    if (const std::optional<v1::JobSpec> job = job_with({})) require_plausible_texts(*job);
    return taken_;
  }

 private:
  Names given(std::string_view key) const {
    Names values;
    for (const auto& [name, value] : given_) {
      if (name == key) values.push_back(value);
    }
    return values;
  }
  bool is_given(std::string_view key) const { return !given(key).empty(); }

  // One output is a regression's, unless the file has more documents for a query than that reads.
  const TaskDefinition& task_of_folder(const fs::path& model_dir) const {
    const TaskDefinition& task = task_of_model(model_dir);
    if (&task != &kRegressionTask) return task;
    const std::optional<v1::JobSpec> job = job_with({{"task", std::string(kRerankingTask.name)}});
    const std::optional<bool> has_candidates = unless_bad([&] {
      return job &&
             (!rows_.corpus.empty() ||
              names_candidates(open_examples(*job, column_needs(*job, purpose_), file_of(*job))
                                   ->text_columns()));
    });
    return has_candidates == true ? kRerankingTask : task;
  }

  std::string name_of_task() const {
    JobFlags flags = {{"model", given("model").at(0)}};
    for (const std::string& name : given("task")) flags.emplace_back("task", name);
    if (!is_given("task")) flags.push_back(taken_.front());
    return read_job({}, flags).task();
  }

  std::optional<v1::JobSpec> job_with(JobFlags flags) const {
    flags.insert(flags.end(), given_.begin(), given_.end());
    flags.insert(flags.end(), taken_.begin(), taken_.end());
    return unless_bad([&] { return read_job({}, flags); });
  }

  // Empty if the key is settled already, or is not to be passed on.
  JobFlags offer(std::string_view key, const Names& values) const {
    JobFlags flags;
    const bool is_settled = is_given(key) || std::ranges::count(withheld_, key) > 0 ||
                            std::ranges::count(taken_, key, &JobFlags::value_type::first) > 0;
    if (is_settled) return flags;
    for (const std::string& value : values) flags.emplace_back(key, value);
    return flags;
  }

  JobFlags offer_from_job(const NameList& keys) const {
    JobFlags flags;
    for (const std::string_view key : keys) {
      const Names values = values_of(trained_, key);
      if (values == Names{"auto"} && key == "format") continue;
      std::ranges::move(offer(key, values), std::back_inserter(flags));
    }
    return flags;
  }

  // A setting that would spoil a sound job gives way to the flags.
  void take(const JobFlags& flags) {
    if (flags.empty() || (!job_with(flags) && job_with({}))) return;
    taken_.insert(taken_.end(), flags.begin(), flags.end());
  }
  void take(std::string_view key, const Names& values) { take(offer(key, values)); }
  void take_from_job(const NameList& keys) {
    for (const std::string_view key : keys) take(offer_from_job({key}));
  }

  DataFile file_of(const v1::JobSpec& job) const {
    DataFile file = rows_;
    file.encoding = job.encoding();
    return file;
  }

  bool names_other_positive_class() const {
    Names trained = values_of(trained_, "positive_label");
    if (trained.empty()) trained = values_of(data_, "labels");
    return is_given("positive_label") && !trained.empty() &&
           fold_case(given("positive_label").back()) != fold_case(trained.back());
  }

  // A threshold is for the class whose F1 the job reported, which no labels in this file will show.
  void take_positive_label() {
    const std::optional<v1::JobSpec> job = job_with({});
    const Names labels = values_of(data_, "labels");
    if (!job || job->threshold().empty() || labels.size() != 2) return;
    std::erase(withheld_, "positive_label");
    take_from_job({"positive_label"});
    if (member_of(data_, "labels_by_position") == true ||
        member_of(data_, "labels_are_declared") == true) {
      take("positive_label", {labels[1]});
    }
  }

  Names trained_paths() const {
    Names paths = texts_;
    std::ranges::move(values_of(data_, "label_column"), std::back_inserter(paths));
    for (const char* key : {"label_columns", "group_column"}) {
      std::ranges::move(values_of(trained_, key), std::back_inserter(paths));
    }
    std::erase_if(paths, [](const std::string& name) { return !is_json_path(name); });
    return paths;
  }

  void take_layout(v1::JobSpec job) {
    const std::string hash = sha256_of_file(rows_.path);
    for (const char* key : {"train_file", "validation_file"}) {
      is_own_ = is_own_ || member_of(member_of(trained_, "inputs"), key) == hash;
      for (const std::string& name : values_of(trained_, key)) {
        is_alike_ = is_alike_ || data_extension(name) == data_extension(rows_.name);
      }
    }
    is_alike_ = (is_alike_ || is_own_) && !is_given("format");
    if (is_own_ && purpose_ != v1::PURPOSE_PREDICT) {
      const bool validated = member_of(member_of(trained_, "inputs"), "validation_file") == hash;
      if (validated) take("filter", values_of(trained_, "validation_filter"));
      take_from_job({"filter"});
    }
    if (is_own_ && is_alike_) {
      take_from_job({"format", "delimiter", "quoting", "quote_char", "group_column", "header",
                     "totals", "uneven_rows"});
      job = job_with({}).value_or(job);
    }
    const DataFile file = file_of(job);
    const std::optional<Format> format =
        unless_bad([&] { return find_format(job, column_needs(job, purpose_), file); });
    const bool was_conll = member_of(trained_, "format") == "conll";
    if (format == Format::kJsonLines) {
      take_named_columns(
          unless_bad([&] { return json_lines_keys(file, trained_paths()); }).value_or(Names()));
    } else if (format == Format::kConll || (was_conll && is_alike_)) {
      take_conll_layout();
    } else if (format == Format::kTable || (format == Format::kText && is_alike_)) {
      take_table_layout(/*may_be_text=*/format == Format::kText);
    }
  }

  // Tags that are not the model's are refused, so a column of tags vouches for the layout.
  void take_conll_layout() {
    if (!is_alike_) return require_same_words();
    if (member_of(trained_, "format") == "conll") take_from_job({"format"});
    const bool is_checked = purpose_ == v1::PURPOSE_EVALUATE && trained_.contains("label_column");
    if ((is_own_ || is_checked) && !is_given("text_columns") && !is_given("label_column")) {
      take_from_job({"text_columns", "label_column", "header"});
    }
    require_same_words();
  }

  // Where the job had to say which column has the words, a file that has such a column must too.
  void require_same_words() const {
    const auto words_of = [&](const JobFlags& flags) {
      const std::optional<v1::JobSpec> job = job_with(flags);
      return unless_bad([&] {
               return job ? open_examples(*job, column_needs(*job, purpose_), file_of(*job))
                                ->sample_columns()
                          : Names();
             })
          .value_or(Names());
    };
    const JobFlags trained = offer_from_job({"text_columns"});
    if (trained.empty()) return;
    const Names as_trained = words_of(trained);
    const Names inferred = words_of({});
    if (as_trained.empty() || inferred.empty() || as_trained[0] == inferred[0]) return;
    bad_input(
        "the model was trained on the words in column {}, but {} may have them in {}; give "
        "--text_columns",
        as_trained[0], rows_.name, inferred[0]);
  }

  // The training file's dialect is taken only along with columns that it reveals.
  void take_table_layout(bool may_be_text) {
    if (texts_.empty()) return;
    const std::optional<std::vector<size_t>> positions = as_positions(texts_);
    std::vector<JobFlags> dialects = {{}};
    if (is_alike_) {
      NameList keys = {"delimiter", "quoting", "quote_char"};
      if (!positions) keys.emplace_back("header");
      dialects.insert(dialects.begin(), offer_from_job(keys));
    }
    std::optional<TableOpening> table;
    for (const JobFlags& dialect : dialects) {
      std::optional<v1::JobSpec> job = job_with(dialect);
      if (!job) continue;
      // Names tell a header from a title above it.
      if (!positions) job->mutable_text_columns()->Assign(texts_.begin(), texts_.end());
      table = TableOpening::read(*job, file_of(*job), values_of(data_, "labels"));
      if (table && may_be_text && !is_own_ && !table->is_evenly_divided()) table.reset();
      if (!table) continue;
      const bool may_have_header = !job->has_header() || job->header();
      if (!positions && may_have_header && has_names(table->first_row(), texts_)) {
        take(dialect);
        return take_named_columns(table->first_row());
      }
      // Under a delimiter that it does not use, any file is one column of words.
      const bool is_undivided = job->has_delimiter() && table->first_row().size() == 1;
      if (positions && !has_own_names(*job, *table) &&
          (is_own_ || (!is_undivided && bears_out(*table, *positions)))) {
        take(dialect);
        return take_positions(*table);
      }
    }
    if (table && table->is_evenly_divided() && table->opens_with_data()) {
      require_positions(*table, may_be_text);
    }
  }

  // For a table with no header, and not in the training file's order.
  void require_positions(const TableOpening& table, bool may_be_text) {
    if (is_given("header") || std::ranges::count(withheld_, "text_columns") > 0) return;
    if (!is_given("text_columns")) {
      bad_input(
          "{} has no header, and does not look laid out as the model's training file, whose text "
          "was in column {}. Its first row is {}; give --text_columns{}, counting from 0{}",
          rows_.name, excerpts(texts_), excerpts(table.first_row()),
          purpose_ == v1::PURPOSE_EVALUATE ? " and any --label_column" : "",
          may_be_text ? ", or --format text" : "");
    }
    if (as_positions(given("text_columns"))) take("header", {"false"});
  }

  bool bears_out(const TableOpening& table, std::span<const size_t> texts) const {
    const std::vector<size_t> label =
        as_positions(values_of(data_, "label_column")).value_or(std::vector<size_t>());
    // Classes are checked against the model's, but any number would pass for a score.
    const bool takes_ids_for_scores = purpose_ == v1::PURPOSE_EVALUATE && !label.empty() &&
                                      values_of(data_, "labels").empty() &&
                                      table.numbers_rows_in(label[0]);
    return table.has_most_words_in(texts) && !takes_ids_for_scores;
  }

  bool has_own_names(const v1::JobSpec& job, const TableOpening& table) const {
    if (!as_positions(given("text_columns"))) return true;
    return !is_own_ && (job.has_header() ? job.header() : table.opens_with_names());
  }

  void take_positions(const TableOpening& table) {
    if (table.opens_with_data()) take("header", {"false"});
    const Names label = values_of(data_, "label_column");
    // A flag that moves one column shows that the others cannot be trusted.
    const bool has_moved = (is_given("text_columns") && given("text_columns") != texts_) ||
                           (is_given("label_column") && given("label_column") != label);
    if (has_moved) return;
    take_columns([](const Names& /*columns*/) { return true; }, /*header=*/{});
  }

  void take_named_columns(const Names& header) {
    take_columns([&](const Names& columns) { return has_names(header, columns); }, header);
  }

  // Takes each key whose columns are there, and are not put to another use by a flag.
  template <typename Test>
  void take_columns(const Test& are_there, const Names& header) {
    Names claimed;
    for (const char* key : {"text_columns", "label_column", "label_columns", "ignore_columns"}) {
      for (const std::string& column : given(key)) {
        const size_t position = column_position(column).value_or(header.size());
        claimed.push_back(position < header.size() ? header[position] : column);
      }
    }
    const auto are_free = [&](const Names& columns) {
      return are_there(columns) &&
             std::ranges::none_of(columns, [&](auto& name) { return has_names(claimed, {name}); });
    };
    if (are_free(texts_)) take("text_columns", texts_);
    if (const Names group = values_of(trained_, "group_column"); are_free(group)) {
      take("group_column", group);
    }
    if (!is_given("label_column") && !is_given("label_columns")) {
      const Names one = values_of(data_, "label_column");
      const Names several = values_of(trained_, "label_columns");
      if (are_free(one)) take("label_column", one);
      if (are_free(several) || (is_own_ && claimed.empty())) take("label_columns", several);
    }
    Names ignored = values_of(trained_, "ignore_columns");
    std::erase_if(ignored, [&](const std::string& name) { return !is_own_ && !are_free({name}); });
    if (claimed.empty() || are_free(ignored)) take("ignore_columns", ignored);
  }

  // A model of pairs gives answers for single texts too, and any model for its own labels. They
  // mean nothing.
  void require_plausible_texts(const v1::JobSpec& job) const {
    const ColumnNeeds needs = column_needs(job, purpose_);
    if (needs.texts != ColumnNeeds::Texts::kOneOrPair || needs.corpus || texts_.empty() ||
        !job.text_columns().empty() || job.format() == "text") {
      return;
    }
    const std::optional<Names> found =
        unless_bad([&] { return open_examples(job, needs, file_of(job))->text_columns(); });
    const Names label = values_of(data_, "label_column");
    if (found && !label.empty() && !as_positions(label) && has_names(*found, label)) {
      bad_input(
          "{} has no column {}, and {} held the model's labels; give --text_columns if it now "
          "holds texts",
          job.validation_file(), excerpts(texts_), excerpts(label));
    }
    if (!found || std::max<size_t>(found->size(), 1) == texts_.size()) return;
    bad_input("the model was trained on {}, {}, but {} seems to have {}; give {}",
              texts_.size() == 1 ? "one text" : "a pair of texts", excerpts(texts_),
              job.validation_file(), found->size() > 1 ? "a pair" : "one",
              found->empty() ? "--format text if that is meant" : "--text_columns for each");
  }

  json trained_;  // The job that made the model.
  json data_;     // What that job found in its files.
  const JobFlags& given_;
  const DataFile rows_;  // Of several files, the first.
  v1::Purpose purpose_;
  Names texts_;  // The columns that it trained on.
  NameList withheld_;
  bool is_own_ = false;    // The file is one of that job's.
  bool is_alike_ = false;  // It has the extension of one, and no flag gives its format.
  JobFlags taken_;
};

}  // namespace

JobFlags inherited_settings(const fs::path& model_dir, const nlohmann::json& report,
                            const JobFlags& given, const DataFile& rows, v1::Purpose purpose) {
  return Heir(report, given, rows, purpose).inherit(model_dir);
}

}  // namespace berth

#include "engine/tasks/tokenize.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

[[noreturn]] void refuse_split(const v1::JobSpec& job, std::string_view lack) {
  bad_input(
      "{} has {}, so validation_split has none to hold out. Add rows, or set `validation_split_by: "
      "row` to hold out any",
      job.train_file(), lack);
}

// Deals out a token file's rows, in their order. Every choice of texts to hold out is as likely,
// and a text's copies go with it, or the model would be scored on what it has trained on.
void hold_out(const v1::JobSpec& job, const TokenFile& whole,
              std::span<const RowLedger::Placed> rows, RowWriter& train, RowWriter& validation) {
  const bool by_text = job.validation_split_by() != "row";
  // The rows that were made from one of the file's always stay together.
  const auto leader_of = [&](const RowLedger::Placed& each) {
    if (by_text) return each.first_copy;
    int64_t first = each.row;
    while (first > 0 && whole.row(first - 1).input_row == whole.row(each.row).input_row) --first;
    return first;
  };
  const auto is_copy = [&](const RowLedger::Placed& each) { return leader_of(each) != each.row; };
  int64_t left = std::ssize(rows) - std::ranges::count_if(rows, is_copy);
  if (whole.row(0).input_row == whole.row(whole.rows() - 1).input_row)
    bad_input("{} has one row, which validation_split cannot divide", job.train_file());
  if (left < 2) refuse_split(job, "only copies of one text");
  auto wanted = std::clamp<int64_t>(std::llround(job.validation_split() * left), 1, left - 1);
  // The standard fixes its output, but no distribution's.
  std::mt19937_64 random(job.has_data_seed() ? job.data_seed()
                                             : std::llround(declared_default("data_seed")));
  std::vector<bool> held_out(rows.size());
  std::set<int32_t> trained_classes;
  for (const RowLedger::Placed& each : rows) {
    if (is_copy(each)) {
      held_out[each.row] = held_out[leader_of(each)];
    } else if (static_cast<int64_t>(random() % left--) < wanted) {
      held_out[each.row] = true;
      --wanted;
    }
    if (!held_out[each.row]) trained_classes.insert(whole.row(each.row).class_id);
  }
  // A class with no training row could never be predicted, so it gets its first text back.
  for (const RowLedger::Placed& each : rows) {
    if (by_text && trained_classes.insert(whole.row(each.row).class_id).second)
      held_out[each.first_copy] = false;
  }
  for (const RowLedger::Placed& each : rows) {
    const bool validates = held_out[by_text ? each.first_copy : each.row];
    (validates ? validation : train)
        .add(each.line, whole.row(each.row), /*truncated=*/false, each.hash);
  }
  if (validation.lengths().rows() == 0)
    refuse_split(job, "too few different texts for its classes");
}

void require_known_tokens(const v1::JobSpec& job, const RowWriter& file) {
  const double most =
      job.has_max_unknown_share() ? job.max_unknown_share() : declared_default("max_unknown_share");
  if (file.unknown_share() <= most) return;
  bad_input(
      "{:.0f}% of the tokens of {} are unknown to the vocabulary of {}, and it can make nothing "
      "of those. Choose a model for this text's language and script, or check text_columns and "
      "encoding. To train on the rest, set `max_unknown_share: 1`",
      100 * file.unknown_share(), file.source().name, job.model());
}

void note_classes_held_out(const RowWriter& train, const RowWriter& validation,
                           v1::DataSummary& summary) {
  std::vector<std::string> lost;
  for (int id = 0; id < summary.labels_size(); ++id) {
    if (train.label_counts()[id] == 0 && validation.label_counts()[id] > 0) {
      lost.push_back(summary.labels(id));
    }
  }
  if (lost.empty()) return;
  summary.add_notes(
      fmt::format("validation_split holds out every row with the label {}.", excerpts(lost)));
}

// What rows must share to count as copies.
std::string_view subject_of_rows(const ColumnNeeds& needs, const v1::DataSummary& summary) {
  if (needs.texts == ColumnNeeds::Texts::kQuestion) return "context";
  const bool ranks = needs.kind == LabelKind::kScores || summary.label_column().empty();
  return needs.texts == ColumnNeeds::Texts::kPairOrMore && ranks ? "query" : "text";
}

// Neither file appears unless both are sound, so this comes last. Either may be null.
void conclude(RowWriter* train, RowWriter* validation, const ColumnNeeds& needs,
              v1::Purpose purpose, v1::DataSummary& summary) {
  if (train != nullptr && validation != nullptr) {
    const LineTally repeated = rows_also_in(validation->ledger(), train->ledger());
    summary.set_validation_rows_in_train(repeated.count());
    Findings findings;
    findings.note(validation->source(), "validates on", repeated,
                  fmt::format("whose {} is also trained on", subject_of_rows(needs, summary)));
    validation->add_findings(findings);
  }
  if (train != nullptr) {
    const std::vector<int64_t>& counts = train->label_counts();
    summary.mutable_train_label_counts()->Add(counts.begin(), counts.end());
    *summary.mutable_train_lengths() = train->lengths();
    train->finish();
  }
  if (validation != nullptr) {
    const std::vector<int64_t>& counts = validation->label_counts();
    if (purpose != v1::PURPOSE_PREDICT) {
      summary.mutable_validation_label_counts()->Add(counts.begin(), counts.end());
    }
    *summary.mutable_validation_lengths() = validation->lengths();
    summary.set_continued_rows(validation->continued_rows());
    validation->finish();
  }
  summary.set_train_rows(summary.train_lengths().rows());
  summary.set_validation_rows(summary.validation_lengths().rows());
}

}  // namespace

v1::DataSummary tokenize_data(const v1::JobSpec& job, const JobFiles& files,
                              const TokenLimits& limits, const fs::path& out_dir,
                              const DataUse& use) {
  v1::DataSummary summary;
  const ColumnNeeds needs = column_needs(job, use.purpose);
  const Tokenizer tokenizer = Tokenizer::load(files.model_dir, job.model(), use.tokenizer);
  std::deque<RowWriter> writers;
  const auto add_writer = [&](const DataFile& file, const fs::path& tokens) -> RowWriter& {
    return writers.emplace_back(job, limits, tokenizer.roles(), needs.kind, file, tokens, summary);
  };
  const auto data_file = [&](const std::string& role, const fs::path& path, const auto& name) {
    const auto part = [&](const char* suffix) {
      const auto found = files.collection_files.find(role + suffix);
      return found == files.collection_files.end() ? fs::path() : found->second;
    };
    DataFile file{path, name, job.encoding(), part("_corpus"), part("_queries")};
    if (file.corpus.empty() != file.queries.empty()) {
      bad_input("{0}_corpus and {0}_queries must be given together", role);
    }
    return file;
  };
  const DataFile train_file = data_file("train", files.train_file, job.train_file());
  const DataFile validation_file =
      data_file("validation", files.validation_file, job.validation_file());
  const bool trains = use.purpose == v1::PURPOSE_TRAIN;
  const bool validates = !trains || !files.validation_file.empty();
  // Only once a file is tokenised is it known how many rows there are to divide.
  std::optional<TempDir> undivided;
  if (!validates && job.has_validation_split()) undivided.emplace(out_dir, ".undivided-");
  const fs::path train_tokens = (undivided ? undivided->path() : out_dir) / kTrainTokens;
  if (trains) add_writer(train_file, train_tokens);
  if (validates) add_writer(validation_file, out_dir / kValidationTokens);

  task_of(job).tokenize({job, use, needs, tokenizer, limits, writers, summary, out_dir});
  summary.set_unknown_share(writers.front().unknown_share());
  for (const RowWriter& each : writers) {
    if (trains) require_known_tokens(job, each);
  }

  if (undivided) {
    writers.front().finish();
    RowWriter& train = add_writer(train_file, out_dir / kTrainTokens);
    RowWriter& validation = add_writer(train_file, out_dir / kValidationTokens);
    writers.front().ledger().with_copies([&](std::span<const RowLedger::Placed> rows) {
      hold_out(job, TokenFile(train_tokens), rows, train, validation);
    });
    note_classes_held_out(train, validation, summary);
    writers.pop_front();
  }
  conclude(trains ? &writers.front() : nullptr, validates || undivided ? &writers.back() : nullptr,
           needs, use.purpose, summary);
  return summary;
}

}  // namespace berth

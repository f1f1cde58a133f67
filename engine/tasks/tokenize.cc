#include "engine/tasks/tokenize.h"

#include <algorithm>

#include "engine/data/kept_columns.h"
#include "engine/tasks/hold_out.h"
#include "engine/tasks/task.h"
#include "engine/tasks/values.h"

namespace berth {
namespace {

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

// Predictions of words or of answers show their text already.
std::vector<std::string> columns_to_keep(const v1::JobSpec& job, const ExampleSource& source) {
  if (!job.keep_columns().empty()) return {job.keep_columns().begin(), job.keep_columns().end()};
  const bool shows_words = task_of(job).head == Head::kToken;
  if (!job.save_predictions() || shows_words || !source.has_columns()) return {};
  return source.text_columns();
}

void keep_columns(const v1::JobSpec& job, v1::Purpose purpose, const ExampleSource& source,
                  const fs::path& out_dir, v1::DataSummary& summary) {
  const std::vector<std::string> columns = columns_to_keep(job, source);
  const bool predicts = purpose == v1::PURPOSE_PREDICT;
  if (columns.empty() && (!predicts || job.filter().empty())) return;
  const TokenFile rows(out_dir / kValidationTokens);
  int64_t next = 0;
  const auto is_wanted = [&](int64_t row) {
    if (predicts) return true;
    while (next < rows.rows() && rows.row(next).input_row < row) ++next;
    return next < rows.rows() && rows.row(next).input_row == row;
  };
  write_kept_columns(source, columns, is_wanted, out_dir / kKeptColumnsFile);
  summary.set_kept_bytes(static_cast<int64_t>(fs::file_size(out_dir / kKeptColumnsFile)));
  summary.mutable_kept_columns()->Add(columns.begin(), columns.end());
}

DataFile with_companions(DataFile file, const std::string& role,
                         const std::map<std::string, fs::path>& companions) {
  const auto companion = [&](const char* suffix) {
    const auto found = companions.find(role + suffix);
    return found == companions.end() ? fs::path() : found->second;
  };
  file.corpus = companion("_corpus");
  file.queries = companion("_queries");
  file.features = companion("_features");
  if (file.corpus.empty() != file.queries.empty() ||
      (!file.corpus.empty() && !file.parts.empty())) {
    bad_input("{0}_corpus and {0}_queries must be given together, and with one {0}_file", role);
  }
  return file;
}

}  // namespace

DataFile JobFiles::train(const v1::JobSpec& job) const {
  return with_companions({.path = train_file,
                          .name = job.train_file(),
                          .encoding = job.encoding(),
                          .parts = train_parts},
                         "train", companion_files);
}

DataFile JobFiles::validation(const v1::JobSpec& job) const {
  return with_companions({.path = validation_file,
                          .name = job.validation_file(),
                          .encoding = job.encoding(),
                          .parts = validation_parts},
                         "validation", companion_files);
}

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
  const DataFile train_file = files.train(job);
  const bool trains = use.purpose == v1::PURPOSE_TRAIN;
  const bool validates = !trains || !files.validation_file.empty();
  // Only once a file is tokenised is it known how many rows there are to divide.
  std::optional<TempDir> undivided;
  if (!validates && job.has_validation_split()) undivided.emplace(out_dir, ".undivided-");
  const fs::path train_tokens = (undivided ? undivided->path() : out_dir) / kTrainTokens;
  if (trains) add_writer(train_file, train_tokens);
  if (validates) add_writer(files.validation(job), out_dir / kValidationTokens);

  std::vector<std::unique_ptr<ExampleSource>> sources;
  task_of(job).tokenize({job, use, needs, tokenizer, limits, writers, summary, out_dir, sources});
  summary.set_unknown_share(writers.front().unknown_share());
  for (const RowWriter& each : writers) {
    if (trains) require_known_tokens(job, each);
  }

  if (undivided) {
    writers.front().finish();
    RowWriter& train = add_writer(train_file, out_dir / kTrainTokens);
    RowWriter& validation = add_writer(train_file, out_dir / kValidationTokens);
    writers.front().ledger().with_copies([&](std::span<const RowLedger::Placed> rows) {
      summary.set_held_out_sha256(hold_out(job, TokenFile(train_tokens), rows, train, validation));
    });
    note_classes_held_out(train, validation, summary);
    writers.pop_front();
  }
  conclude(trains ? &writers.front() : nullptr, validates || undivided ? &writers.back() : nullptr,
           needs, use.purpose, summary);
  if (!sources.empty() && summary.validation_rows() > 0) {
    summary.set_groups_words(sources.back()->groups_words());
    keep_columns(job, use.purpose, *sources.back(), out_dir, summary);
  }
  return summary;
}

}  // namespace berth

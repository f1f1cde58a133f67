#include "engine/data/tokenize.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <random>

#include "engine/data/corpus.h"
#include "engine/data/format.h"
#include "engine/data/row_encoder.h"
#include "engine/tasks/task_keys.h"

namespace berth {
namespace {

void require_room(const v1::JobSpec& job, const Tokenizer& tokenizer, bool pair) {
  const int32_t least = tokenizer.frame_length(pair) + (pair ? 2 : 1);
  if (job.max_length() < least) {
    bad_input("max_length {} leaves no room for text beside the special tokens; it needs {}",
              job.max_length(), least);
  }
}

// What was inferred for the training file holds for the validation file too.
v1::JobSpec with_columns_of(v1::JobSpec job, const ExampleSource& train) {
  if (job.text_columns().empty()) {
    job.mutable_text_columns()->Add(train.text_columns().begin(), train.text_columns().end());
  }
  if (!job.has_label_column() && !train.label_column().empty()) {
    job.set_label_column(train.label_column());
  }
  if (job.task() == "embedding" && !job.has_loss()) {
    job.set_loss(default_loss(!train.label_column().empty()));
  }
  if (train.is_headerless_table()) job.set_header(false);
  return job;
}

// One of the job's files, and the token file that it becomes.
struct Conversion {
  DataFile file;
  std::unique_ptr<RowWriter> out;
};

void convert_corpora(const v1::JobSpec& job, const Tokenizer& tokenizer,
                     const std::vector<Conversion>& conversions, v1::DataSummary& summary) {
  require_room(job, tokenizer, /*pair=*/false);
  for (const Conversion& conversion : conversions) {
    const std::vector<std::string> columns =
        encode_corpus(job, tokenizer, conversion.file, *conversion.out);
    if (summary.text_columns().empty()) {
      summary.mutable_text_columns()->Add(columns.begin(), columns.end());
    }
  }
}

void convert_rows(const v1::JobSpec& job, const Tokenizer& tokenizer, const DataUse& use,
                  const std::vector<Conversion>& conversions, v1::DataSummary& summary) {
  const std::unique_ptr<ExampleSource> first = open_examples(job, use.purpose, conversions[0].file);
  std::unique_ptr<ExampleSource> second;
  if (conversions.size() == 2) {
    // CoNLL has no names for the keys that were inferred in JSON Lines.
    const DataFile& file = conversions[1].file;
    const bool named = find_format(job, use.purpose, file) != Format::kConll;
    second = open_examples(named ? with_columns_of(job, *first) : job, use.purpose, file);
  }
  const std::vector<std::string>& columns = first->text_columns();
  summary.mutable_text_columns()->Add(columns.begin(), columns.end());
  summary.set_label_column(first->label_column());
  const bool embedding = job.task() == "embedding";
  if (embedding) summary.set_texts_per_row(std::max(1, summary.text_columns_size()));
  require_room(job, tokenizer, /*pair=*/!embedding && columns.size() == 2);

  std::optional<Classes> classes;
  if (has_classes(job)) {
    classes = use.purpose == v1::PURPOSE_TRAIN ? Classes::of_training_file(job, *first)
                                               : Classes::of_model(use, *first);
    summary.mutable_labels()->Add(classes->names().begin(), classes->names().end());
    summary.mutable_notes()->Add(classes->notes().begin(), classes->notes().end());
  }
  const RowEncoding encoding{job, tokenizer, classes ? &*classes : nullptr};
  encode_rows(encoding, *first, *conversions[0].out);
  if (second) encode_rows(encoding, *second, *conversions[1].out);
}

// Deals out a token file's rows, in their order. Every choice of rows to hold out is as likely.
void hold_out(const v1::JobSpec& job, const TokenFile& whole, RowLedger& ledger, RowWriter& train,
              RowWriter& validation) {
  const int64_t rows = whole.rows();
  if (rows < 2) bad_input("{} has one row, which validation_split cannot divide", job.train_file());
  auto wanted = std::clamp<int64_t>(std::llround(job.validation_split() * rows), 1, rows - 1);
  std::mt19937_64 random(job.seed());  // The standard fixes its output, but no distribution's.
  int64_t row = 0;
  ledger.read(kEntriesPerRead, [&](std::span<const RowLedger::Entry> entries) {
    for (const RowLedger::Entry& entry : entries) {
      const bool held_out = static_cast<int64_t>(random() % (rows - row)) < wanted;
      wanted -= held_out ? 1 : 0;
      (held_out ? validation : train).add(entry.line, whole.row(row++), /*truncated=*/false);
    }
  });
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

// Neither file appears unless both are sound, so this comes last. Either may be null.
void conclude(Conversion* train, Conversion* validation, v1::Purpose purpose,
              v1::DataSummary& summary) {
  if (train != nullptr && validation != nullptr) {
    const LineTally repeated = rows_also_in(validation->out->ledger(), train->out->ledger());
    summary.set_validation_rows_in_train(repeated.count());
    Findings findings;
    findings.note(validation->file, "validates on", repeated, "whose text is also trained on");
    validation->out->add_findings(findings);
  }
  if (train != nullptr) {
    const std::vector<int64_t>& counts = train->out->label_counts();
    summary.mutable_train_label_counts()->Add(counts.begin(), counts.end());
    *summary.mutable_train_lengths() = train->out->lengths();
    train->out->finish();
  }
  if (validation != nullptr) {
    const std::vector<int64_t>& counts = validation->out->label_counts();
    if (purpose != v1::PURPOSE_PREDICT) {
      summary.mutable_validation_label_counts()->Add(counts.begin(), counts.end());
    }
    *summary.mutable_validation_lengths() = validation->out->lengths();
    validation->out->finish();
  }
  summary.set_train_rows(summary.train_lengths().rows());
  summary.set_validation_rows(summary.validation_lengths().rows());
}

}  // namespace

v1::DataSummary tokenize_data(const v1::JobSpec& job, const JobFiles& files,
                              const TokenLimits& limits, const fs::path& out_dir,
                              const DataUse& use) {
  v1::DataSummary summary;
  const auto conversion = [&](const DataFile& file, const fs::path& tokens) {
    return Conversion{file, std::make_unique<RowWriter>(job, limits, file, tokens, summary)};
  };
  const DataFile train_file{files.train_file, job.train_file(), job.encoding()};
  const DataFile validation_file{files.validation_file, job.validation_file(), job.encoding()};
  const bool trains = use.purpose == v1::PURPOSE_TRAIN;
  const bool validates = !trains || !files.validation_file.empty();
  // Only once a file is tokenised is it known how many rows there are to divide.
  std::optional<TempDir> undivided;
  if (!validates && job.has_validation_split()) undivided.emplace(out_dir, ".undivided-");
  const fs::path train_tokens = (undivided ? undivided->path() : out_dir) / kTrainTokens;
  std::vector<Conversion> conversions;
  if (trains) conversions.push_back(conversion(train_file, train_tokens));
  if (validates) conversions.push_back(conversion(validation_file, out_dir / kValidationTokens));

  const Tokenizer tokenizer = Tokenizer::load(files.model_dir, job.model(), use.lower_case);
  if (job.task() == "masked-lm")
    *summary.mutable_masking() = masking_tokens(job, tokenizer, limits);
  if (is_language_task(job)) {
    convert_corpora(job, tokenizer, conversions, summary);
  } else {
    convert_rows(job, tokenizer, use, conversions, summary);
  }

  if (undivided) {
    const std::unique_ptr<RowWriter> whole = std::move(conversions[0].out);
    whole->finish();
    conversions[0] = conversion(train_file, out_dir / kTrainTokens);
    conversions.push_back(conversion(train_file, out_dir / kValidationTokens));
    hold_out(job, TokenFile(train_tokens), whole->ledger(), *conversions[0].out,
             *conversions[1].out);
    note_classes_held_out(*conversions[0].out, *conversions[1].out, summary);
  }
  conclude(trains ? &conversions.front() : nullptr,
           validates || undivided ? &conversions.back() : nullptr, use.purpose, summary);
  return summary;
}

}  // namespace berth

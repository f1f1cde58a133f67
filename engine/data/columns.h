#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/column_names.h"
#include "engine/data/data_file.h"

namespace berth {

inline constexpr size_t kMostColumnsToInferFrom = 100;

// The most texts in a row that trains: an anchor, a positive and negatives.
inline constexpr int kMaxTextsPerRow = 64;

enum class LabelKind {
  kNone,
  kScore,
  kScores,  // Of the texts after a row's first.
  kClass,
  kClassList,
  kTags,
  kAnswers,
};

// What a job looks for in a file. It is all that the readers know of the job's task.
struct ColumnNeeds {
  enum class Texts {
    kOne,
    kWords,  // One list of them, or a raw text.
    kOneOrPair,
    kPair,
    // A query, its positives and any negatives; just a pair, if there is a label other than
    // kScores. In JSON, each column but the first may hold lists.
    kPairOrMore,
    kQuestion,  // And its context.
  };
  enum class Label { kRequired, kOptional, kIgnored, kRefused };

  Texts texts = Texts::kOneOrPair;
  Label label = Label::kRequired;
  LabelKind kind = LabelKind::kNone;
  bool corpus = false;                // Running text, which may also come as plain text or FASTA.
  std::string_view unlabelled_loss;   // The one that takes every row as a match, for messages.
  bool follows_another_file = false;  // Whose ignore_columns this one need not have.
  bool reads_texts_together = false;  // So that it needs them all to predict, too.

  bool has_classes() const {
    return kind == LabelKind::kClass || kind == LabelKind::kClassList || kind == LabelKind::kTags;
  }
  bool compares_texts() const {
    return texts == Texts::kPair || texts == Texts::kPairOrMore || texts == Texts::kQuestion;
  }
  // No label is read, and texts that would be embedded apart come one at a time.
  ColumnNeeds for_prediction() const {
    return {.texts = compares_texts() && !reads_texts_together ? Texts::kOne : texts,
            .label = Label::kIgnored,
            .kind = kind,
            .reads_texts_together = reads_texts_together};
  }
};

// The positions of the columns that a job reads.
struct Columns {
  std::vector<size_t> texts;
  std::vector<size_t> labels;      // One or none, but for label_columns and scores that are apart.
  std::vector<size_t> filters;     // For each of parse_filter's.
  std::optional<size_t> group;     // Where each row is a word, the one that names its sentence.
  std::optional<size_t> document;  // With that, any in which the sentences are numbered afresh.
};

// Finds the job's columns by name or position, and infers those that it leaves out if the choice
// is plain. Without a header, `names` is empty. Throws kBadInput listing the columns, with
// the cells of `sample`, a row of the data.
Columns choose_columns(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file,
                       const std::vector<std::string>& names, size_t width, const Record& sample);

// Likewise for those that `key` lists, whatever else they are used for.
std::vector<size_t> find_columns(std::string_view key, const std::vector<std::string>& wanted,
                                 const DataFile& file, const std::vector<std::string>& names,
                                 size_t width);

// Those of the job's columns that may be paths into JSON.
std::vector<std::string> paths_named_by(const v1::JobSpec& job);

}  // namespace berth

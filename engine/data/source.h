#pragma once

// What every reader of rows gives, whatever the format of its file.

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/columns.h"
#include "engine/data/line_reader.h"
#include "engine/data/text.h"

namespace berth {

// Bytes of a text, from `begin` up to `end`.
struct Span {
  int32_t begin = 0;
  int32_t end = 0;

  auto operator<=>(const Span&) const = default;
  std::string_view in(std::string_view text) const { return text.substr(begin, end - begin); }
};

// A row as text.
struct TextExample {
  int64_t line = 0;
  int64_t row = 0;  // Among the file's rows, from 0, counting those that are left out.
  // Its texts, or a sentence's words. At least one is not blank.
  std::vector<std::string> texts;
  // Trimmed, and none empty: its label, its labels or scores, a tag for each word, or a question's
  // answers. None where the job reads no labels.
  std::vector<std::string> labels;
  bool has_list = false;  // Whether those are written as one, in brackets.
  // Where a row has a 0 or a 1 for each label, those that have 0.
  std::vector<std::string> other_labels;
  // Of each of `labels`, where they are not all on `line`.
  std::vector<int64_t> label_lines;

  // Of the texts after a query, how many the first of their columns gave, and whether any column
  // gave a list.
  int64_t positives = 1;
  bool lists_texts = false;

  // Whether the one text is to be tagged as it stands. Its labels are then O, and for each span in
  // turn the tags of its first token and of its others.
  bool is_raw_text = false;
  // In the last text, in order and with no space at their ends: its entities, or its first answer.
  std::vector<Span> spans;
  std::string id;  // A question's, as JSON, if it has one.

  int64_t line_of_label(size_t i) const { return label_lines.empty() ? line : label_lines[i]; }
};

// What reading a file through has found.
struct Findings {
  int64_t skipped_rows = 0;
  std::vector<std::string> notes;

  // If there are any such rows, notes them as in "train.csv: kept 2 rows `what` (lines 4, 9)."
  void note(const DataFile& file, std::string_view action, const LineTally& rows,
            std::string_view what);
  // The same, counting them as skipped.
  void skip(const DataFile& file, const LineTally& rows, std::string_view what);
};

// A data file whose format and columns have been settled. It can be read any number of times.
class ExampleSource {
 public:
  using Visitor = std::function<void(const TextExample&)>;
  // Gets a row's number and a list of values, or null for a row that the filter leaves out.
  using CellVisitor = std::function<void(int64_t row, const nlohmann::ordered_json& cells)>;

  virtual ~ExampleSource() = default;

  // Visits each row that has all that the job needs and none of its ignore_labels. There must be
  // one, unless the file is one of several.
  Findings read(const Visitor& visit) const;
  // Visits the rows, with a text or not, with what they have in those columns. Returns how many
  // rows the file has. Throws kBadInput if there are no such columns.
  virtual int64_t read_cells(const std::vector<std::string>& columns,
                             const CellVisitor& visit) const;
  // What the summary shows of a row. `as_words` says that its texts are one sentence's.
  std::vector<v1::Sample> sample(const TextExample& row, bool as_words) const;
  virtual bool has_columns() const { return false; }
  virtual bool is_headerless_table() const { return false; }
  // Whether it has a word on each row, and so numbers its sentences and not those rows.
  virtual bool groups_words() const { return false; }
  // Whether each text is a sequence from FASTA, with nothing between its residues.
  virtual bool has_runs_of_residues() const { return false; }

  const DataFile& file() const { return file_; }
  // Names, or positions where there is no header. Empty if the format has no named columns, and
  // the second also if no label is read, or if there are label_columns.
  const std::vector<std::string>& text_columns() const { return text_names_; }
  const std::string& label_column() const { return label_name_; }
  // Each text's and then the label's, by name or position, even where the two above are empty.
  const std::vector<std::string>& sample_columns() const { return sample_columns_; }
  // The labels that label_columns stand for, in their order.
  const std::vector<std::string>& labels_of_columns() const { return labels_of_columns_; }
  // The classes in order, if the file names them itself. Its rows then have them by those names.
  const std::vector<std::string>& declared_labels() const { return declared_labels_; }

 protected:
  ExampleSource(const v1::JobSpec& job, DataFile file);

  bool is_ignored(std::string_view label) const;

  DataFile file_;
  std::vector<std::string> text_names_;
  std::string label_name_;
  std::vector<std::string> labels_of_columns_;
  std::vector<std::string> declared_labels_;
  std::vector<std::string> sample_columns_;

 private:
  virtual Findings read_rows(const Visitor& visit) const = 0;

  std::set<std::string> ignored_labels_;
};

// For a resolved job. Throws kBadInput if the file's format does not suit it.
std::unique_ptr<ExampleSource> open_examples(const v1::JobSpec& job, const ColumnNeeds& needs,
                                             const DataFile& file);
// The same, where what was inferred for `first` holds for this file too.
std::unique_ptr<ExampleSource> open_like(const ExampleSource& first, v1::JobSpec job,
                                         ColumnNeeds needs, const DataFile& file);

}  // namespace berth

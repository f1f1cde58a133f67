#include "engine/data/joined.h"

#include <algorithm>
#include <set>

namespace berth {
namespace {

// The parts leave out the rows with ignore_labels, and say in which file those are.
v1::JobSpec without_ignored_labels(v1::JobSpec job) {
  job.clear_ignore_labels();
  return job;
}

}  // namespace

JoinedFiles::JoinedFiles(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file)
    : ExampleSource(without_ignored_labels(job), file) {
  const ExampleSource& first = *parts_.emplace_back(open_examples(job, needs, file.part(0)));
  text_names_ = first.text_columns();
  label_name_ = first.label_column();
  labels_of_columns_ = first.labels_of_columns();
  sample_columns_ = first.sample_columns();
  declared_labels_ = first.declared_labels();
  for (size_t i = 1; i < file.parts.size(); ++i) {
    const ExampleSource& part = *parts_.emplace_back(open_like(first, job, needs, file.part(i)));
    const std::vector<std::string>& names = part.declared_labels();
    if (names.empty() != declared_labels_.empty()) {
      bad_input("only one of {} and {} names its classes, so they may number them differently",
                first.file().name, part.file().name);
    }
    const std::set<std::string> known(declared_labels_.begin(), declared_labels_.end());
    std::ranges::copy_if(names, std::back_inserter(declared_labels_),
                         [&](const std::string& name) { return !known.contains(name); });
  }
}

Findings JoinedFiles::read_rows(const Visitor& visit) const {
  constexpr size_t kMostNotes = 12;
  Findings all;
  int64_t rows_before = 0;
  int64_t visited = 0;
  for (size_t i = 0; i < parts_.size(); ++i) {
    int64_t rows = 0;
    int64_t end = 0;
    const Findings findings = parts_[i]->read([&](TextExample row) {
      ++rows;
      end = std::max(end, row.row + 1);
      row.row += rows_before;
      row.line = line_in_part(i, row.line);
      for (int64_t& line : row.label_lines) line = line_in_part(i, line);
      visit(row);
    });
    visited += rows;
    rows_before += std::max(end, rows + findings.skipped_rows);
    all.skipped_rows += findings.skipped_rows;
    all.notes.insert(all.notes.end(), findings.notes.begin(), findings.notes.end());
  }
  if (visited == 0) {
    bad_input("none of the files has a row to read: {}",
              all.notes.empty() ? file_.name : all.notes.front());
  }
  if (const size_t count = all.notes.size(); count > kMostNotes) {
    all.notes.resize(kMostNotes - 1);
    all.notes.push_back(
        fmt::format("The later files have {} more such notes.", count - all.notes.size()));
  }
  return all;
}

int64_t JoinedFiles::read_cells(const std::vector<std::string>& columns,
                                const CellVisitor& visit) const {
  int64_t rows_before = 0;
  for (const std::unique_ptr<ExampleSource>& part : parts_) {
    rows_before += part->read_cells(
        columns, [&](int64_t row, const auto& cells) { visit(rows_before + row, cells); });
  }
  return rows_before;
}

}  // namespace berth

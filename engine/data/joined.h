#pragma once

#include <memory>
#include <vector>

#include "engine/data/source.h"

namespace berth {

// Several files, read one after another. Each has its own format, and the columns of the first.
class JoinedFiles final : public ExampleSource {
 public:
  JoinedFiles(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file);

  int64_t read_cells(const std::vector<std::string>& columns,
                     const CellVisitor& visit) const override;
  bool has_columns() const override { return parts_.front()->has_columns(); }
  bool is_headerless_table() const override { return parts_.front()->is_headerless_table(); }
  bool groups_words() const override { return parts_.front()->groups_words(); }
  bool has_runs_of_residues() const override { return parts_.front()->has_runs_of_residues(); }

 private:
  Findings read_rows(const Visitor& visit) const override;

  std::vector<std::unique_ptr<ExampleSource>> parts_;
};

}  // namespace berth

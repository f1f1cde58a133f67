#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/row_ledger.h"
#include "engine/data/source.h"
#include "engine/data/token_file.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

// Makes one data file's token file: checks that the model can look each row up, and keeps the
// accounts in a summary. The arguments must outlive it.
class RowWriter {
 public:
  RowWriter(const v1::JobSpec& job, const TokenLimits& limits, const TokenRoles& roles,
            LabelKind labels, DataFile source, const fs::path& path, v1::DataSummary& summary);

  // `line` is for messages. Rows with the same `subject`, such as a query, count as copies of each
  // other, and so by default do rows with the same tokens.
  void add(int64_t line, Example example, bool truncated, std::optional<uint64_t> subject = {});
  void add_findings(const Findings& findings);

  const DataFile& source() const { return source_; }
  const v1::LengthStats& lengths() const { return lengths_; }
  // Those that have the input_row of the one before.
  int64_t continued_rows() const { return continued_rows_; }
  // For each of the summary's labels.
  const std::vector<int64_t>& label_counts() const { return label_counts_; }
  // Of the tokens of its texts, those that the vocabulary lacks.
  double unknown_share() const;
  RowLedger& ledger() { return ledger_; }
  // The token file does not appear before this.
  void finish() { tokens_.finish(); }

 private:
  void count_labels(const Example& example);

  const v1::JobSpec& job_;
  const TokenLimits& limits_;
  const TokenRoles& roles_;
  LabelKind labels_;
  DataFile source_;
  v1::DataSummary& summary_;
  TokenFileWriter tokens_;
  RowLedger ledger_;
  v1::LengthStats lengths_;
  std::vector<int64_t> label_counts_;
  int64_t last_input_row_ = -1;
  int64_t continued_rows_ = 0;
  int64_t unknown_tokens_ = 0;
  int64_t known_tokens_ = 0;
};

}  // namespace berth

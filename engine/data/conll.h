#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/conll_columns.h"
#include "engine/data/source.h"

namespace berth {

// A word on each line, and a blank line after each sentence.
class ConllFile : public ExampleSource {
 public:
  ConllFile(const v1::JobSpec& job, bool with_tags, const DataFile& file);

 private:
  enum class LineKind { kWord, kBreak, kHeader, kDoubtfulRemark };
  using LineVisitor =
      std::function<void(LineKind, int64_t line, const std::vector<std::string>& fields)>;

  Findings read_rows(const Visitor& visit) const override;
  void measure();
  bool opens_with_header() const;
  // Passes over plain remarks. A word's line has as many fields as the others, or is refused.
  void read_lines(const LineVisitor& visit) const;
  void refuse_lines_of_sentences() const;
  // Of a line that comes between sentences.
  bool is_remark(std::string_view line, const std::vector<std::string>& fields) const;
  // Of such a line that has a word's shape too.
  bool has_no_tag(const std::vector<std::string>& fields) const;

  bool with_tags_;
  // The first line that is surely a word's, which the others must resemble.
  int64_t model_line_ = 0;
  size_t width_ = 0;
  bool tabbed_ = false;
  std::vector<std::string> model_fields_;
  bool has_header_ = false;
  bool numbered_ = false;
  ConllColumns::Choice columns_;
};

}  // namespace berth

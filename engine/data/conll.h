#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/source.h"

namespace berth {

// A word on each line, and a blank line after each sentence. The word is the first field and its
// tag the last, unless the lines are numbered, as in CoNLL-U, or the job gives their positions.
class ConllFile : public ExampleSource {
 public:
  ConllFile(const v1::JobSpec& job, bool with_tags, const DataFile& file);

  Findings read(const Visitor& visit) const override;

 private:
  void measure();
  bool are_lines_numbered() const;
  void refuse_lines_of_sentences() const;
  size_t position_of(std::string_view key, const std::string& value) const;
  // Of a line that comes between sentences.
  bool is_remark(std::string_view line, const std::vector<std::string>& fields) const;
  // Of such a line that has a word's shape too.
  bool has_no_tag(const std::vector<std::string>& fields) const;

  bool with_tags_;
  // The first line that is surely a word's, which the others must resemble.
  int64_t model_line_ = 0;
  size_t width_ = 0;
  bool tabbed_ = false;
  std::string model_tag_;  // Its last field.
  bool numbered_ = false;
  std::vector<std::string> notes_;
  size_t word_column_ = 0;
  size_t tag_column_ = 0;
};

}  // namespace berth

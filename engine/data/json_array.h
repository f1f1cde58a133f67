#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "engine/data/line_reader.h"

namespace berth {

// Cuts a JSON array into its objects, holding one at a time, however the array is laid out in
// lines. It checks what lies between them, and leaves what lies within to a parser.
class JsonArraySplitter {
 public:
  explicit JsonArraySplitter(DataFile file) : lines_(std::move(file)) {}

  // The next object's text, valid until the next call, and the line where it starts.
  bool next(std::string_view& object, int64_t& line);

 private:
  // Makes rest_ more than empty, or returns false at the end of the file.
  bool fill();
  // The next character that is not white space, which stays unread. Nothing at the end.
  std::optional<char> peek();
  bool take(char wanted);
  [[noreturn]] void refuse_other_than(std::string_view wanted) const;
  void take_object();

  LineReader lines_;
  std::string_view rest_;  // Of the part of a line that is being read.
  bool owes_line_break_ = false;
  bool opened_ = false;
  bool closed_ = false;
  std::string object_;
};

}  // namespace berth

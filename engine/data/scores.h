#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "berth/v1/job.pb.h"
#include "engine/data/data_file.h"

namespace berth {

// The value of a text that is wholly a finite number, with a decimal point or a decimal comma.
std::optional<double> parse_score(std::string_view text);
// That of "true" or "false", in any case.
std::optional<bool> parse_truth(std::string_view text);

// Of distinct numbers in order, one that seems to stand for "no label": the only one below 0, as -1
// is among 0, 1 and 2, or a code such as 99 or -999 far from the rest.
std::optional<double> likely_marker(std::span<const double> numbers);

// Reads one file's labels as scores. The arguments must outlive it.
class ScoreReader {
 public:
  // How the messages end.
  struct Advice {
    std::string_view not_a_score;
    std::string_view may_be_thousands;
  };

  ScoreReader(const v1::JobSpec& job, const DataFile& file, Advice advice)
      : job_(job), file_(file), advice_(advice) {}

  // Rescaled by score_range. Throws kBadInput unless it is a number in that range.
  float read(int64_t line, const std::string& label);
  // Throws kBadInput if a score such as 1,234 may have meant over a thousand, or if one seems to
  // stand for "no label", which only the whole file can tell.
  void finish() const;

 private:
  // How the file uses the point, or the comma.
  struct Mark {
    bool used = false;
    bool surely_decimal = false;
    int64_t doubtful_line = 0;  // Of the first score in which it may part thousands.
    std::string doubtful_label;
  };

  void observe(int64_t line, const std::string& label, double score);
  bool is_in_range(double score) const;

  const v1::JobSpec& job_;
  const DataFile& file_;
  Advice advice_;
  Mark point_;
  Mark comma_;
  int64_t count_ = 0;
  std::map<double, int64_t> extremes_;  // The few lowest and highest scores, and their first lines.
};

}  // namespace berth

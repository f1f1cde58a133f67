#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

// Turns predictions' lines of JSON into rows of CSV. Each class's score gets a column, and any
// other list or object stays JSON.
class PredictionTable {
 public:
  // The columns are those of `line`. If scores are `ranked`, columns go by place and not by class.
  PredictionTable(std::string_view line, bool ranked);

  // These end with a line break. The second throws kBadInput if the line has other fields.
  std::string header() const;
  std::string row(std::string_view line) const;

 private:
  using Cells = std::vector<std::pair<std::string, std::string>>;

  Cells cells_of(std::string_view line) const;

  bool ranked_;
  std::vector<std::string> names_;
  std::map<std::string, size_t> places_;
};

}  // namespace berth

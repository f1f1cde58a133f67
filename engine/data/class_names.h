#pragma once

// The names that `datasets` gives to classes that a file has as numbers.

#include <string>
#include <vector>

#include "engine/data/data_file.h"

namespace berth {

// Of a column that is a ClassLabel or a list of them, by its data set's card or else by the file's
// own metadata. Any other column has none.
class DeclaredNames {
 public:
  DeclaredNames() = default;
  // Throws kBadInput if the names are numbers too, and nothing says which the cells are.
  DeclaredNames(const DataFile& file, const std::string& column, bool is_table);

  const std::vector<std::string>& names() const { return names_; }
  bool has(std::string_view name) const;
  // Null unless the cell is the number of a class.
  const std::string* name_of(std::string_view cell) const;
  // Whether it is a number past the last class, and yet would be taken for a name.
  bool is_miscounted(std::string_view cell) const;

 private:
  std::vector<std::string> names_;
  bool cells_are_names_ = false;
};

}  // namespace berth

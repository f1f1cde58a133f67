#pragma once

// Lists and objects in a table's cells, as JSON, Python or NumPy prints them.

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/data_file.h"

namespace berth {

// A table's cell as a list or an object, if it is one in JSON or as Python prints it. Otherwise,
// and for bare numbers such as [12], as the string that it is.
nlohmann::json cell_as_json(const std::string& cell);

// The items of a cell that is a list of quoted texts: ["a", "b"], ['a', "it's"], ['a' 'b'] or [].
// Nothing for any other cell. Throws kBadInput if it starts and ends as one but cannot be read, or
// if NumPy has left its middle out.
std::optional<std::vector<std::string>> printed_texts(const DataFile& file, int64_t line,
                                                      std::string_view cell);

}  // namespace berth

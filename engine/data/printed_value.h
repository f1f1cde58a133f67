#pragma once

// Lists and objects in a table's cells, as JSON, Python or NumPy prints them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/data/data_file.h"

namespace berth {

// As pandas leaves a list or a dict in a cell. What is no such thing comes out as invalid JSON.
std::string python_as_json(std::string_view printed);

// The items of a cell that is a list of quoted texts: ["a", "b"], ['a', "it's"], ['a' 'b'] or [].
// Nothing for any other cell. Throws kBadInput if it starts and ends as one but cannot be read, or
// if NumPy has left its middle out.
std::optional<std::vector<std::string>> printed_texts(const DataFile& file, int64_t line,
                                                      std::string_view cell);

}  // namespace berth

#pragma once

// Arrow's values as JSON.

#include <arrow/type_fwd.h>

#include <cstdint>
#include <nlohmann/json_fwd.hpp>

namespace berth {

// In rising order of doubt. A nested type has that of its most doubtful part.
enum class Readability {
  kSure,
  kIfUtf8,  // Bytes, as which older writers store text.
  kNone,
};

Readability readability_of(const arrow::DataType& type);

// NaN is null, as pandas means it. Decimals, dates and times are text. Counts the value's size down
// from `room`, and throws std::length_error once that runs out.
nlohmann::ordered_json value_as_json(const arrow::Array& array, int64_t index, int64_t& room);

}  // namespace berth

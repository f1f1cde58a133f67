#include "engine/data/arrow/values.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>
#include <arrow/util/float16.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "common/json_text.h"
#include "engine/data/json_lines.h"

// NOLINTBEGIN(misc-no-recursion): no deeper than kMaxJsonDepth.
namespace berth {
namespace {

using arrow::Type;
using nlohmann::ordered_json;

Readability readability_at(const arrow::DataType& type, int depth) {
  const Type::type id = type.id();
  if (depth >= kMaxJsonDepth) return Readability::kNone;
  if (id == Type::DICTIONARY) {
    return readability_at(*static_cast<const arrow::DictionaryType&>(type).value_type(), depth + 1);
  }
  if (id == Type::EXTENSION) {
    return readability_at(*static_cast<const arrow::ExtensionType&>(type).storage_type(),
                          depth + 1);
  }
  if (id == Type::STRUCT || arrow::is_list_like(id) || arrow::is_list_view(id)) {
    Readability worst = Readability::kSure;
    for (const auto& field : type.fields()) {
      worst = std::max(worst, readability_at(*field->type(), depth + 1));
    }
    return worst;
  }
  if (id == Type::BINARY || id == Type::LARGE_BINARY || id == Type::BINARY_VIEW ||
      id == Type::FIXED_SIZE_BINARY) {
    return Readability::kIfUtf8;
  }
  const bool is_plain = id == Type::NA || id == Type::BOOL || arrow::is_numeric(id) ||
                        arrow::is_decimal(id) || arrow::is_temporal(id) || arrow::is_string(id) ||
                        id == Type::STRING_VIEW;
  return is_plain ? Readability::kSure : Readability::kNone;
}

// One value of one array.
class ArrowValue {
 public:
  ArrowValue(const arrow::Array& array, int64_t index, int64_t& room)
      : array_(array), index_(index), room_(room) {}

  ordered_json json() const {
    spend(1);
    if (array_.IsNull(index_)) return nullptr;
    switch (array_.type_id()) {
      case Type::BOOL:
        return plain<arrow::BooleanArray>();
      case Type::INT8:
        return plain<arrow::Int8Array>();
      case Type::INT16:
        return plain<arrow::Int16Array>();
      case Type::INT32:
        return plain<arrow::Int32Array>();
      case Type::INT64:
        return plain<arrow::Int64Array>();
      case Type::UINT8:
        return plain<arrow::UInt8Array>();
      case Type::UINT16:
        return plain<arrow::UInt16Array>();
      case Type::UINT32:
        return plain<arrow::UInt32Array>();
      case Type::UINT64:
        return plain<arrow::UInt64Array>();
      case Type::HALF_FLOAT:
        return real(
            arrow::util::Float16::FromBits(as<arrow::HalfFloatArray>().Value(index_)).ToDouble());
      case Type::FLOAT:  // As it was written: 0.1, and not 0.10000000149.
        return real(
            std::strtod(fmt::format("{}", as<arrow::FloatArray>().Value(index_)).c_str(), nullptr));
      case Type::DOUBLE:
        return real(as<arrow::DoubleArray>().Value(index_));
      case Type::STRING:
      case Type::BINARY:
        return text<arrow::BinaryArray>();
      case Type::LARGE_STRING:
      case Type::LARGE_BINARY:
        return text<arrow::LargeBinaryArray>();
      case Type::STRING_VIEW:
      case Type::BINARY_VIEW:
        return text<arrow::BinaryViewArray>();
      case Type::FIXED_SIZE_BINARY:
        return text<arrow::FixedSizeBinaryArray>();
      case Type::LIST:
        return list<arrow::ListArray>();
      case Type::LARGE_LIST:
        return list<arrow::LargeListArray>();
      case Type::LIST_VIEW:
        return list<arrow::ListViewArray>();
      case Type::LARGE_LIST_VIEW:
        return list<arrow::LargeListViewArray>();
      case Type::FIXED_SIZE_LIST:
        return list<arrow::FixedSizeListArray>();
      case Type::MAP:
        return map();
      case Type::STRUCT:
        return members();
      case Type::DICTIONARY:
        return of(*as<arrow::DictionaryArray>().dictionary(),
                  as<arrow::DictionaryArray>().GetValueIndex(index_));
      case Type::EXTENSION:
        return of(*as<arrow::ExtensionArray>().storage(), index_);
      default:
        return array_.GetScalar(index_).ValueOrDie()->ToString();
    }
  }

 private:
  template <typename Typed>
  const Typed& as() const {
    return static_cast<const Typed&>(array_);
  }

  ordered_json of(const arrow::Array& other, int64_t index) const {
    return ArrowValue(other, index, room_).json();
  }

  void spend(int64_t bytes) const {
    room_ -= bytes;
    if (room_ < 0) throw std::length_error("the row is too large");
  }

  static ordered_json real(double number) {
    if (std::isinf(number)) return fmt::format("{}", number);
    return std::isnan(number) ? ordered_json() : ordered_json(number);
  }

  template <typename Typed>
  ordered_json plain() const {
    return as<Typed>().Value(index_);
  }

  template <typename Typed>
  ordered_json text() const {
    const std::string_view bytes = as<Typed>().GetView(index_);
    spend(std::ssize(bytes));
    return bytes;
  }

  template <typename Typed>
  ordered_json list() const {
    const Typed& lists = as<Typed>();
    ordered_json items = ordered_json::array();
    for (int64_t i = 0; i < lists.value_length(index_); ++i) {
      items.push_back(of(*lists.values(), lists.value_offset(index_) + i));
    }
    return items;
  }

  ordered_json map() const {
    nlohmann::json object = nlohmann::json::object();
    for (const ordered_json& entry : list<arrow::MapArray>()) {
      const ordered_json& key = entry.front();
      object[as_text(key)] = entry.back();
    }
    return object;
  }

  ordered_json members() const {
    const auto& structs = as<arrow::StructArray>();
    ordered_json object = ordered_json::object();
    for (int i = 0; i < structs.num_fields(); ++i) {
      object[structs.type()->field(i)->name()] = of(*structs.field(i), index_);
    }
    return object;
  }

  const arrow::Array& array_;
  int64_t index_;
  int64_t& room_;
};

}  // namespace

Readability readability_of(const arrow::DataType& type) { return readability_at(type, 1); }

ordered_json value_as_json(const arrow::Array& array, int64_t index, int64_t& room) {
  return ArrowValue(array, index, room).json();
}

}  // namespace berth
// NOLINTEND(misc-no-recursion)

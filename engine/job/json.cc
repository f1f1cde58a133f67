#include "engine/job/json.h"

#include <google/protobuf/descriptor.h>

#include <algorithm>

namespace berth {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using nlohmann::ordered_json;

// A singular field's value, or the element `index` of a repeated one.
ordered_json value_to_json(const Message& message, const FieldDescriptor* field, int index = 0) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
#define BERTH_GET(Type)                                                   \
  (field->is_repeated() ? fields.GetRepeated##Type(message, field, index) \
                        : fields.Get##Type(message, field))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return BERTH_GET(Int32);
    case FieldDescriptor::CPPTYPE_INT64:
      return BERTH_GET(Int64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return BERTH_GET(UInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return BERTH_GET(UInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return BERTH_GET(Double);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return BERTH_GET(Float);
    case FieldDescriptor::CPPTYPE_BOOL:
      return BERTH_GET(Bool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return BERTH_GET(Enum)->name();
    case FieldDescriptor::CPPTYPE_STRING:
      return BERTH_GET(String);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return to_json(BERTH_GET(Message));
  }
#undef BERTH_GET
  return nullptr;
}

ordered_json repeated_to_json(const Message& message, const FieldDescriptor* field) {
  ordered_json list = ordered_json::array();
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    list.push_back(value_to_json(message, field, i));
  }
  if (!field->is_map()) return list;
  nlohmann::json sorted = nlohmann::json::object();
  for (const ordered_json& entry : list) sorted[entry["key"].get<std::string>()] = entry["value"];
  return sorted;
}

}  // namespace

ordered_json to_json(const Message& message) {
  ordered_json object = ordered_json::object();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->is_repeated()) {
      object[field->name()] = repeated_to_json(message, field);
    } else if (!field->has_presence() || message.GetReflection()->HasField(message, field)) {
      object[field->name()] = value_to_json(message, field);
    }
  }
  return object;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the value.
std::string indented_json(const nlohmann::ordered_json& value, bool in_ascii) {
  const auto plain = [&](const ordered_json& part) {
    return part.dump(-1, ' ', in_ascii, ordered_json::error_handler_t::replace);
  };
  if (!value.is_structured() || value.empty() ||
      (value.is_array() && std::ranges::all_of(value, &ordered_json::is_number))) {
    return plain(value);
  }
  std::string text(1, value.is_array() ? '[' : '{');
  for (const auto& member : value.items()) {
    text += text.size() > 1 ? ",\n  " : "\n  ";
    if (value.is_object()) text += plain(member.key()) + ": ";
    for (const char letter : indented_json(member.value(), in_ascii)) {
      text += letter;
      if (letter == '\n') text += "  ";
    }
  }
  return text + (value.is_array() ? "\n]" : "\n}");
}

}  // namespace berth

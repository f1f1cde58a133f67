#pragma once

#include <google/protobuf/message.h>

#include <nlohmann/json.hpp>

namespace berth {

// A message as JSON under its protobuf field names. Unlike protobuf's own mapping, this writes
// 64-bit integers as numbers, so that `planned_bytes <= limit_bytes` means what it says in any
// script. Plain fields appear even at their defaults; unset optional ones are left out.
nlohmann::ordered_json to_json(const google::protobuf::Message& message);

// Indented by two, but with each list of numbers on one line, as a matrix's rows are best read.
std::string indented_json(const nlohmann::ordered_json& value, bool in_ascii = false);

}  // namespace berth

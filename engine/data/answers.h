#pragma once

// The answers to a question, in the forms that data sets give them.

#include <nlohmann/json_fwd.hpp>

#include "engine/data/source.h"

namespace berth {

// As JSON. Empty if the row has none.
std::string question_id(const nlohmann::json& row);

// Sets the labels of a question to the texts of `row[key]`, and its span to where the first is in
// the context. It has neither if there is no answer. Returns false if the row was never labelled.
// Throws kBadInput.
bool take_answers(const v1::JobSpec& job, const DataFile& file, const nlohmann::json& row,
                  const std::string& key, TextExample& example);

}  // namespace berth

#pragma once

#include <functional>

#include "engine/tokenizer/files.h"

namespace berth {

// Gives the id of the token in a role such as "cls_token".
using RoleId = std::function<int32_t(const char* role)>;

// tokenizer.json's post-processor, or the class's where that takes its place.
nlohmann::json read_post_processor(const TokenizerFiles& files, const RoleId& id_of);

RowFrame read_frame(const TokenizerFiles& files, const nlohmann::json& post_processor);

// Whether the class of transformers 5, which is not the generic one, would put rows in `frame`.
bool class_gives_frame(const TokenizerFiles& files, const RowFrame& frame, const RoleId& id_of);

}  // namespace berth

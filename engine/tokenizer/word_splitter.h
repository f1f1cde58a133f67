#pragma once

#include <functional>
#include <string_view>

namespace berth {

// Cuts valid UTF-8 as GPT-2 does: into runs of letters, of digits and of other symbols, each with
// the space before it, English contractions, and what white space is left. Nothing is dropped.
void split_as_gpt2(std::string_view text, const std::function<void(std::string_view)>& take_word);

}  // namespace berth

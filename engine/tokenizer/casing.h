#pragma once

#include "engine/tokenizer/load.h"

namespace berth {

// In a result's tokenizer_config.json: the job set do_lower_case, so it is not in doubt again.
inline constexpr const char* kCaseConfirmedKey = "do_lower_case_confirmed";

// Throws kBadInput if lower-casing would leave much of a WordPiece vocabulary unused, or if without
// it every capitalised word would be unknown.
void check_case(const TokenizerParts& parts);

}  // namespace berth

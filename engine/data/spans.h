#pragma once

// Entities that are given as spans of a text's characters.

#include <nlohmann/json_fwd.hpp>

#include "engine/data/source.h"

namespace berth {

bool looks_like_spans(const std::string& cell);

// The value of a whole number, also as a table or pandas writes it.
std::optional<int64_t> whole_number(const nlohmann::json& value);

// Those of its bytes that lie between any white space at its ends.
Span without_margins(std::string_view text, Span span);

// What control and format characters, such as a soft hyphen, do to a word. BERT's pre-tokenizer
// does not part one there.
enum class Controls { kPartWords, kWithinWords };

// Whether the place, in bytes, is not in the middle of a word. Words are parted by spaces, and
// around each punctuation mark and each ideograph.
bool is_between_words(std::string_view text, size_t place, Controls controls);
// Whether both of its ends are.
bool is_whole_words(std::string_view text, Span span, Controls controls);

// Sets the spans and the labels of a raw text from `row[key]`. Returns false if the row was never
// labelled. Throws kBadInput.
bool take_spans(const v1::JobSpec& job, const DataFile& file, const nlohmann::json& row,
                const std::string& key, bool is_table, TextExample& example);

}  // namespace berth

#pragma once

// Ways of keeping data that berth reads only when told how, or not at all. They are known so that a
// refusal can name the layout, and the keys or the conversion. Each throws kBadInput.

#include <string>
#include <string_view>

#include "engine/data/data_file.h"

namespace berth {

// Returns unless the line is one of fastText's.
void refuse_if_fasttext(const DataFile& file, std::string_view first_line);

// Returns unless the row has a field in single quotes that its delimiter has split.
void refuse_if_single_quoted(const DataFile& file, const Record& row);

// For a table that is given to a tagger, and has a single word in each row.
[[noreturn]] void refuse_table_of_words(const DataFile& file, size_t width, char delimiter);

// Each line is a word, and the column `id` has its sentence's name.
[[noreturn]] void refuse_word_rows(const DataFile& file, size_t id);

// Each line is a sentence's words, a tab, and its tags.
[[noreturn]] void refuse_sentence_lines(const DataFile& file, int64_t line);

inline constexpr std::string_view kHowToReachNested =
    "Name what is within by its path, such as data.text, choices.0 or passages.*.text";

}  // namespace berth

#pragma once

// Ways of keeping data that berth does not read. They are known so that a refusal can name the
// layout, and the conversion. Each throws kBadInput.

#include <string>
#include <string_view>

#include "engine/data/data_file.h"

namespace berth {

// Returns unless the line is one of fastText's.
void refuse_if_fasttext(const DataFile& file, std::string_view first_line);

// Returns unless the row has a field in single quotes that its delimiter has split.
void refuse_if_single_quoted(const DataFile& file, const Record& row, char delimiter);

// Returns unless a cell that should be one document is a list of them, as Python prints it.
void refuse_if_list_of_texts(const DataFile& file, int64_t line, std::string_view cell);

// For a table that is given to a tagger. `second` is empty if there is only one row.
[[noreturn]] void refuse_table_of_tags(const DataFile& file, const Record& first,
                                       const Record& second, char delimiter);

// Each line is a word, and the column `id` has its sentence's name.
[[noreturn]] void refuse_word_rows(const DataFile& file, size_t id, char delimiter);

// Each line is a sentence's words, a tab, and its tags.
[[noreturn]] void refuse_sentence_lines(const DataFile& file, int64_t line);

inline constexpr std::string_view kHowToFlatten =
    "Only the keys at the top of an object are read: bring nested ones up, as with `jq -c "
    "'(arrays[], objects) | {text: .data.text, \"label\": .answers[0].choice}' FILE > rows.jsonl`";

}  // namespace berth

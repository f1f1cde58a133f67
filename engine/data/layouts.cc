#include "engine/data/layouts.h"

#include <algorithm>

#include "engine/data/table.h"
#include "engine/data/text.h"

namespace berth {

void refuse_if_fasttext(const DataFile& file, std::string_view first_line) {
  const std::string_view label = first_line.substr(0, first_line.find(' '));
  if (!label.starts_with("__label__") || label.find_first_of(kDelimiters) != label.npos) return;
  bad_input(
      "{} is in fastText's format, which berth does not read. Convert it with `sed -E -e '1i "
      R"(label\ttext' -e 's/\t/ /g; s/ __label__/,/g; s/^__label__(\S+) /\1\t/' FILE > rows.tsv`)",
      file.name);
}

void refuse_if_single_quoted(const DataFile& file, const Record& row) {
  const auto opens = std::ranges::find_if(row.cells, [](std::string_view cell) {
    return trim_space(cell).starts_with('\'') && !trim_space(cell).ends_with('\'');
  });
  const auto closes = [](std::string_view cell) { return trim_space(cell).ends_with('\''); };
  if (std::none_of(opens, row.cells.end(), closes)) return;
  file.refuse(row.line, "a field seems to be in single quotes. If so, set `quote_char: \"'\"`");
}

void refuse_table_of_words(const DataFile& file, size_t width, char delimiter) {
  if (width > 2) {
    bad_input(
        "{} seems to be a table with a row for each word. Set group_column to the column that says "
        "which sentence each is in{}",
        file.name, delimiter == '\t' ? "; or, if it is CoNLL, set `format: conll`" : "");
  }
  bad_input(
      "{} is taken for a table, but its rows have no spans, no lists of words and no sentence ids. "
      "CoNLL has a word, a tab and its tag on each line, and a blank line after each sentence{}",
      file.name, delimiter == '\t' ? ". If this is that, set `format: conll`" : "");
}

void refuse_word_rows(const DataFile& file, size_t id) {
  bad_input(
      "{0} seems to be a table with a row for each word, and its sentence's id in column {1}. If "
      "so, set `group_column: {1}`; if it is CoNLL, `format: conll`",
      file.name, id);
}

void refuse_sentence_lines(const DataFile& file, int64_t line) {
  file.refuse(line,
              "the line holds a whole sentence and its tags, but CoNLL has one word on each. "
              "Convert the file with `{}`, or name its two columns and set `format: table`. If a "
              "tag does hold spaces, set `literal_labels: true`",
              R"(awk -F'\t' '{n = split($1, w, " "); split($2, t, " "); )"
              R"(for (i = 1; i <= n; i++) print w[i] "\t" t[i]; print ""}' FILE > rows.conll)");
}

}  // namespace berth

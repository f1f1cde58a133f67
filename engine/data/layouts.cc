#include "engine/data/layouts.h"

#include <algorithm>

#include "engine/data/table.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr std::string_view kToJsonLines = ".to_json('rows.jsonl', orient='records', lines=True)";

}  // namespace

void refuse_if_fasttext(const DataFile& file, std::string_view first_line) {
  const std::string_view label = first_line.substr(0, first_line.find(' '));
  if (!label.starts_with("__label__") || label.find_first_of(kDelimiters) != label.npos) return;
  bad_input(
      "{} is in fastText's format, which berth does not read. Convert it with `sed -E -e '1i "
      R"(label\ttext' -e 's/\t/ /g; s/ __label__/,/g; s/^__label__(\S+) /\1\t/' FILE > rows.tsv`)",
      file.name);
}

void refuse_if_single_quoted(const DataFile& file, const Record& row, char delimiter) {
  const auto opens = std::ranges::find_if(row.cells, [](std::string_view cell) {
    return trim_space(cell).starts_with('\'') && !trim_space(cell).ends_with('\'');
  });
  const auto closes = [](std::string_view cell) { return trim_space(cell).ends_with('\''); };
  if (std::none_of(opens, row.cells.end(), closes)) return;
  file.refuse(row.line,
              "a field is in single quotes, but berth knows only double ones. Convert the file "
              "with `pandas.read_csv(FILE, sep={0:?}, quotechar=\"'\", header=None, dtype=str, "
              "keep_default_na=False).to_csv('rows.csv', sep={0:?}, header=False, index=False)`",
              delimiter);
}

void refuse_if_list_of_texts(const DataFile& file, int64_t line, std::string_view cell) {
  cell = trim_space(cell);
  const auto is_quote = [](char c) { return c == '\'' || c == '"'; };
  const bool has_items = cell.size() > 4 && cell.front() == '[' && is_quote(cell[1]) &&
                         cell.back() == ']' && is_quote(cell[cell.size() - 2]);
  if (!has_items && cell != "[]") return;
  file.refuse(line,
              "a cell holds a list of texts, and berth reads such lists only from JSON. Save a "
              "DataFrame whose cells are lists with `frame{}`",
              kToJsonLines);
}

void refuse_table_of_tags(const DataFile& file, const Record& first, const Record& second,
                          char delimiter) {
  const auto holds_several = [](std::string_view cell) {
    return is_printed_list(trim_space(cell)) || split_at_blanks(cell).size() > 1;
  };
  if (std::ranges::count_if(second.cells, holds_several) > 1) {
    file.refuse(second.line,
                "a cell holds all of a sentence's words or tags, and berth reads such lists only "
                "from JSON. Save a DataFrame whose cells are lists with `frame{}`",
                kToJsonLines);
  }
  if (first.cells.size() > 2) {
    const auto id = std::ranges::find_if(first.cells, [](const std::string& name) {
      return fold_case(name).find("sent") != std::string::npos;
    });
    refuse_word_rows(file, id == first.cells.end() ? 0 : id - first.cells.begin(), delimiter);
  }
  bad_input(
      "{} is taken for a table, but it has no spans, and words' tags are read from CoNLL or JSON. "
      "CoNLL has a word, a tab and "
      "its tag on each line, and a blank line after each sentence{}",
      file.name, delimiter == '\t' ? ". If this is that, set `format: conll`" : "");
}

void refuse_word_rows(const DataFile& file, size_t id, char delimiter) {
  bad_input(
      "{0} seems to be a table with a row for each word, and its sentence's id in column {1}, "
      "which berth does not read. If it has a header, gather the sentences with `rows = "
      "pandas.read_csv(FILE, sep={2:?}, {3}dtype=str, keep_default_na=False); "
      "rows.groupby(rows.iloc[:, {1}].replace('', None).ffill().values, sort=False).agg(list){4}`. "
      "If it is CoNLL, set `format: conll`",
      file.name, id, delimiter, delimiter == ',' ? "" : "quoting=3, ", kToJsonLines);
}

void refuse_sentence_lines(const DataFile& file, int64_t line) {
  file.refuse(line,
              "the line holds a whole sentence and its tags, but CoNLL has one word on each. "
              "Convert the file with `{}`. If a tag does hold spaces, set `literal_labels: true`",
              R"(awk -F'\t' '{n = split($1, w, " "); split($2, t, " "); )"
              R"(for (i = 1; i <= n; i++) print w[i] "\t" t[i]; print ""}' FILE > rows.conll)");
}

}  // namespace berth

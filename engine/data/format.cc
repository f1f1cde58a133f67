#include "engine/data/format.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "engine/data/columnar.h"
#include "engine/data/fasta.h"
#include "engine/data/json_lines.h"
#include "engine/data/layouts.h"
#include "engine/data/line_reader.h"
#include "engine/data/table.h"
#include "engine/data/text.h"

namespace berth {
namespace {

constexpr size_t kKeptBytes = 4096;

// How the first two lines that are not blank begin.
struct Opening {
  std::string first;
  std::string second;
  bool adjacent = false;  // No blank line is between them.
};

Opening read_opening(const DataFile& file) {
  Opening opening;
  LineReader lines(file);
  int64_t first_line = 0;
  // A line that comes in parts may have no end worth waiting for.
  for (LinePart part; opening.second.empty() && part.ends_line && lines.next_part(part);) {
    if (is_blank(part.text)) continue;
    if (opening.first.empty()) first_line = lines.line_number();
    (opening.first.empty() ? opening.first : opening.second) = part.text.substr(0, kKeptBytes);
  }
  opening.adjacent = !opening.second.empty() && lines.line_number() == first_line + 1;
  return opening;
}

bool has_extension(const DataFile& file, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, data_extension(file.name)) > 0;
}

std::string without_blanks(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t'; });
  return text;
}

std::string unquoted(std::string text) {
  std::erase(text, '"');
  return text;
}

bool is_named_fasta(const DataFile& file) {
  return has_extension(file, {".fasta", ".fa", ".faa", ".fna", ".fas"});
}

// A quotation in an email or in Markdown opens with ">" too, but no sequence follows it.
bool is_fasta(const DataFile& file, const Opening& opening) {
  if (is_named_fasta(file)) return true;
  const std::string_view sequence = trim_space(opening.second);
  return opening.first.starts_with('>') && !sequence.empty() &&
         std::ranges::all_of(sequence, is_residue);
}

// Prose may open with a word such as "Text" too, so the next line must be able to be a row.
bool opens_with_header(const Opening& opening, const ColumnNeeds& needs) {
  if (is_usual_text_name(trim_space(unquoted(opening.first)))) return opening.adjacent;
  return std::ranges::any_of(kDelimiters, [&](char delimiter) {
    const std::vector<std::string> cells =
        split_at(unquoted(opening.first), std::string_view(&delimiter, 1));
    const auto is_short = [](const std::string& cell) { return split_at_blanks(cell).size() <= 3; };
    const bool may_be_row = opening.second.empty() || opening.second.size() == kKeptBytes ||
                            opening.second.find_first_of({delimiter, '"'}) != std::string::npos;
    // Prose has spaces.
    const bool are_names = opening.adjacent && opening.first.find(' ') == std::string::npos &&
                           !needs.corpus && std::ranges::count(cells, "") == 0;
    return cells.size() > 1 && may_be_row && std::ranges::all_of(cells, is_short) &&
           (are_names || looks_like_header(cells));
  });
}

// MRQA's form: SQuAD's paragraphs, one on each line.
bool has_paragraph_rows(const DataFile& file) {
  return std::ranges::count(json_lines_keys(file), "qas") > 0;
}

// As from a spreadsheet of texts to tag, whose second line is more than a word and its tag.
bool is_table_of_texts(const Opening& opening) {
  const std::vector<std::string> names = split_at(unquoted(opening.first), "\t");
  return opening.adjacent && std::ranges::any_of(names, is_usual_text_name) &&
         std::ranges::none_of(names, is_words_name) &&
         std::ranges::any_of(split_at(opening.second, "\t"), is_phrase);
}

bool is_called_table(const v1::JobSpec& job, const DataFile& file) {
  return job.format() == "table" || job.has_delimiter() || job.has_quoting() ||
         job.has_quote_char() || job.has_group_column() || has_extension(file, {".csv"});
}

// CoNLL may have a column of sentence ids too, but it has blank lines besides.
bool is_table_of_words(const DataFile& file, const Opening& opening) {
  constexpr int64_t kLongerThanASentence = 1000;
  const std::vector<std::string> names = split_at(unquoted(opening.first), "\t");
  if (std::ranges::none_of(names, is_words_name)) return false;
  const std::vector<std::string> cells = split_at(unquoted(opening.second), "\t");
  const auto is_list = [](const std::string& cell) { return cell.starts_with("['"); };
  if (opening.adjacent && std::ranges::any_of(cells, is_list)) return true;
  if (std::ranges::none_of(names, is_sentence_id_name)) return false;
  LineReader lines(file);
  bool has_paused = false;
  for (std::string_view line; lines.line_number() < kLongerThanASentence && lines.next(line);) {
    if (has_paused && !is_blank(line) && lines.line_number() > 3) return false;
    has_paused = is_blank(line);
  }
  return true;
}

}  // namespace

bool is_said_to_have_columns(const v1::JobSpec& job, const DataFile& file) {
  return is_called_table(job, file) || job.has_header() || !job.text_columns().empty() ||
         job.has_label_column() || !job.filter().empty() || has_extension(file, {".tsv"});
}

bool is_squad(const DataFile& file) {
  if (is_columnar(file)) return false;
  std::string start;
  LineReader lines(file);
  for (LinePart part; start.size() < kKeptBytes && lines.next_part(part);) {
    start += without_blanks(std::string(part.text));
    if (!start.empty() && start[0] != '{') return false;
  }
  const size_t data = start.find(R"("data":[{)");
  const size_t first_row = std::min(start.find(R"("context":)"), start.find(R"("question":)"));
  return data < first_row &&
         (first_row != start.npos || start.find(R"("paragraphs":)") != start.npos);
}

bool opens_with_bracket(const DataFile& file) {
  return trim_space(read_opening(file).first).starts_with('[');
}

std::string data_extension(const fs::path& name) {
  const std::string extension = fold_case(name.extension().string());
  return extension == ".gz" ? fold_case(name.stem().extension().string()) : extension;
}

namespace {

Format format_of(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file) {
  if (!file.corpus.empty()) return Format::kCollection;
  if (is_columnar(file)) return Format::kJsonLines;
  const std::string& format = job.format();
  if (format == "text") return Format::kText;
  if (format == "conll") return Format::kConll;
  if (format == "fasta") return Format::kFasta;
  if (format == "table" || job.has_delimiter()) return Format::kTable;

  if (has_extension(file, {".parquet", ".arrow", ".feather"})) {
    refuse_other_formats(file);
    bad_input("{} is damaged: it does not start as Parquet or Arrow does", file.name);
  }
  const Opening opening = read_opening(file);
  const std::string start = without_blanks(opening.first);
  if (!needs.corpus) refuse_if_fasttext(file, opening.first);
  const bool tagging = needs.texts == ColumnNeeds::Texts::kWords;
  const bool may_be_text =
      needs.label == ColumnNeeds::Label::kIgnored && !tagging && !needs.compares_texts();
  const bool takes_questions = needs.texts == ColumnNeeds::Texts::kQuestion ||
                               needs.texts == ColumnNeeds::Texts::kPairOrMore;
  if (takes_questions && is_squad(file)) return Format::kSquad;
  if (start.starts_with("query-idcorpus-id")) {
    bad_input(
        "{} has judgements in BEIR's layout. They are read from the folder qrels, beside which are "
        "corpus.jsonl and queries.jsonl",
        file.name);
  }
  if (start == "{") {
    bad_input(
        "{} is a JSON object over several lines, but berth reads JSON Lines or an array of "
        "objects. Convert it with `jq -c . FILE` or, for rows under a key, `jq -c '.KEY[]' FILE`{}",
        file.name, may_be_text ? ". If it is plain text, set `format: text`" : "");
  }
  if (has_extension(file, {".json"}) &&
      (start.starts_with("//") || start.starts_with("/*") || start.starts_with("```"))) {
    bad_input("{} begins with a comment or a Markdown fence, which JSON cannot have: remove it{}",
              file.name, may_be_text ? ". If it is plain text, set `format: text`" : "");
  }
  const bool is_array = start == "[" || start.starts_with("[{") ||
                        (start.starts_with('[') && has_extension(file, {".json"}));
  if (format == "jsonl" || format == "json" || is_array || start.starts_with("{\"") ||
      has_extension(file, {".jsonl", ".ndjson"})) {
    return takes_questions && has_paragraph_rows(file) ? Format::kSquad : Format::kJsonLines;
  }

  if (!needs.corpus && is_named_fasta(file)) {
    if (needs.label == ColumnNeeds::Label::kIgnored) return Format::kFasta;
    if (opening.first.starts_with('>')) {
      bad_input(
          "{} is FASTA, which has no labels for {}. To adapt the model to it, set `task: "
          "masked-lm`, or `task: causal-lm` for GPT-2",
          file.name, job.task());
    }
  }
  if (tagging) {
    const bool is_table = is_called_table(job, file) || is_table_of_texts(opening) ||
                          is_table_of_words(file, opening);
    return is_table ? Format::kTable : Format::kConll;
  }
  if (!may_be_text && has_extension(file, {".conll", ".conllu", ".iob", ".iob2", ".bio"})) {
    bad_input(
        "{} is named as CoNLL, a word and its tag on each line, but task is {}. To tag words, set "
        "`task: token-classification`; if it is a table, `format: table`",
        file.name, job.task());
  }
  if (!may_be_text || is_said_to_have_columns(job, file) || opens_with_header(opening, needs)) {
    return Format::kTable;
  }
  if (is_fasta(file, opening)) return Format::kFasta;
  return needs.corpus || opening.first.find('\t') == std::string::npos ? Format::kText
                                                                       : Format::kTable;
}

}  // namespace

Format find_format(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file) {
  const Format format = format_of(job, needs, file.parts.empty() ? file : file.part(0));
  if (format == Format::kTable || format == Format::kJsonLines) return format;
  if (job.filter().empty() && !job.has_group_column()) return format;
  bad_input("{} is for a table, JSON rows or Parquet, and {} is not read as one of those",
            job.filter().empty() ? "group_column" : "filter", file.name);
}

}  // namespace berth

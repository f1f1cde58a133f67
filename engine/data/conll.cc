#include "engine/data/conll.h"

#include <algorithm>

#include "engine/data/column_names.h"
#include "engine/data/format.h"
#include "engine/data/tag_scheme.h"

namespace berth {
namespace {

constexpr std::string_view kDocumentStart = "-DOCSTART-";

// None for a blank line. Quotes are never special. Before a tab, a word may hold spaces or be
// nothing else.
std::vector<std::string> conll_fields(std::string_view line) {
  if (is_blank(line)) return {};
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  if (line.find('\t') == std::string_view::npos) return split_at_blanks(line);
  std::vector<std::string> fields = split_at(line, "\t");
  // An invisible character is part of the word, and a byte-level tokenizer has tokens for it.
  const std::string_view word = line.substr(0, line.find('\t'));
  if (word.find(' ') == std::string_view::npos) fields[0] = word;
  fields.erase(std::remove(fields.begin() + 1, fields.end(), ""), fields.end());
  return fields;
}

}  // namespace

ConllFile::ConllFile(const v1::JobSpec& job, bool with_tags, const DataFile& file)
    : ExampleSource(job, file), with_tags_(with_tags) {
  measure();
  if (!with_tags && job.format() != "conll" && job.text_columns().empty()) {
    refuse_lines_of_sentences();
  }
  has_header_ = job.has_header() ? job.header() : opens_with_header();
  ConllColumns columns(job, file_, width_);
  read_lines([&](LineKind kind, int64_t line, const std::vector<std::string>& fields) {
    if (kind == LineKind::kWord) columns.add_word(line, fields);
    if (kind == LineKind::kBreak) columns.end_sentence();
    if (kind == LineKind::kHeader) columns.add_header(fields);
  });
  numbered_ = columns.are_lines_numbered();
  columns_ = columns.choose(with_tags);
  sample_columns_ = {std::to_string(columns_.words), std::to_string(columns_.tags)};
}

void ConllFile::measure() {
  LineReader lines(file_);
  for (std::string_view line; lines.next(line);) {
    const std::vector<std::string> fields = conll_fields(line);
    if (fields.empty() || line.starts_with(kDocumentStart)) continue;
    model_line_ = lines.line_number();
    width_ = fields.size();
    model_fields_ = fields;
    tabbed_ = trim_space(line).find('\t') != std::string_view::npos;
    if (!line.starts_with('#')) break;
  }
  if (width_ == 0) bad_input("{} has no rows", file_.name);
  if (width_ > kMaxColumns) {
    file_.refuse(model_line_, "the line is over the limit of {} columns", kMaxColumns);
  }
}

// Where the names are unusual, a header shows by a "tag" that no other line has.
bool ConllFile::opens_with_header() const {
  constexpr int64_t kLinesToTell = 100;
  if (is_tagging_header(model_fields_)) return true;
  if (width_ < 2 || std::ranges::any_of(model_fields_, is_entity_tag)) return false;
  LineReader lines(file_);
  for (std::string_view line; lines.next(line);) {
    const std::vector<std::string> fields = conll_fields(line);
    if (lines.line_number() > model_line_ && !fields.empty() &&
        fields.back() == model_fields_.back())
      return false;
  }
  if (lines.line_number() < kLinesToTell) return false;
  if (std::ranges::any_of(model_fields_, is_words_name)) return true;
  if (!with_tags_) return false;
  file_.refuse(model_line_,
               "it is not plain whether {} is a header or a word; set header to true or false",
               excerpts(model_fields_));
}

// Sentences of one length, and so any lone sentence, would pass for CoNLL and lose all but their
// first words. Only a tab, a blank line between words or the file's name says that it is CoNLL.
void ConllFile::refuse_lines_of_sentences() const {
  if (tabbed_ || width_ == 1 || data_extension(file_.name) == ".conll") return;
  LineReader lines(file_);
  bool after_blank = false;
  for (std::string_view line; lines.next(line);) {
    if (lines.line_number() <= model_line_) continue;
    if (after_blank && !is_blank(line)) return;
    after_blank = is_blank(line);
  }
  file_.refuse(model_line_,
               "it is not plain whether this is a sentence, or a word and its tags; set `format: "
               "text` for a sentence on each line, or `format: conll`");
}

// "#" is also a word, and then its line is like any other's.
bool ConllFile::is_remark(std::string_view line, const std::vector<std::string>& fields) const {
  if (!line.starts_with('#')) return false;
  const bool has_tab = line.find('\t') != line.npos;
  const bool has_equals = line.find('=') != line.npos;
  if (!line.starts_with("# ")) {
    // A hashtag whose line lacks a field is no remark, and must be refused.
    return !has_tab && fields.size() != width_ && (fields.size() > 1 || has_equals) &&
           !is_entity_tag(fields.back());
  }
  if (tabbed_ && fields[0] == "#" && has_tab) return false;
  return tabbed_ || fields.size() != width_ || has_equals;
}

// As in "# newdoc" or "# sentence 1", among words that are parted from their tags by spaces.
bool ConllFile::has_no_tag(const std::vector<std::string>& fields) const {
  if (fields.size() < 2) return false;
  if (fields[1] == "document" && (fields[0] == "#begin" || fields[0] == "#end")) return true;
  if (tabbed_ || fields[0] != "#") return false;
  const std::string& last = fields.back();
  if (last == "newdoc" || last == "newpar") return true;
  return is_entity_tag(model_fields_.back()) && !is_entity_tag(last) &&
         last.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos;
}

void ConllFile::read_lines(const LineVisitor& visit) const {
  // Where a number opens a word's line, one that opens with "#" is a remark.
  const bool opens_with_number = width_ > 2 && (column_position(model_fields_[0]).has_value() ||
                                                is_range_or_empty_node(model_fields_[0]));
  bool in_sentence = false;
  LineReader lines(file_);
  for (std::string_view line; lines.next(line);) {
    std::vector<std::string> fields = conll_fields(line);
    // A word that is itself a space leaves only its tags.
    if (!fields.empty() && fields.size() < width_ && fields.size() + 2 >= width_ &&
        line.starts_with(' ') && is_entity_tag(fields.back())) {
      fields.insert(fields.begin(), width_ - fields.size(), "");
    }
    LineKind kind = LineKind::kWord;
    if (fields.empty() || line.starts_with(kDocumentStart)) {
      kind = LineKind::kBreak;
    } else if ((opens_with_number && line.starts_with('#') &&
                (fields.size() != width_ || !is_entity_tag(fields.back()))) ||
               (!in_sentence && is_remark(line, fields))) {
      continue;
    } else if (!in_sentence && has_no_tag(fields)) {
      kind = LineKind::kDoubtfulRemark;
    } else if (lines.line_number() == model_line_ && has_header_) {
      kind = LineKind::kHeader;
    } else if (fields.size() != width_) {
      file_.refuse(lines.line_number(),
                   "the line has {} field{}, but line {} has {}. CoNLL has one word on each line{}",
                   fields.size(), fields.size() == 1 ? "" : "s", model_line_, width_,
                   with_tags_ ? ", with its tag" : "; for a sentence on each, set `format: text`");
    }
    in_sentence = kind == LineKind::kWord;
    visit(kind, lines.line_number(), fields);
  }
  visit(LineKind::kBreak, lines.line_number(), {});
}

Findings ConllFile::read_rows(const Visitor& visit) const {
  TextExample sentence;
  size_t sentence_bytes = 0;
  LineTally no_text, empty_words, doubtful_remarks, not_words;
  const auto end_sentence = [&] {
    if (sentence.texts.empty()) return;
    if (std::ranges::all_of(sentence.texts, is_blank)) {
      no_text.add(sentence.line);
    } else {
      visit(sentence);
    }
    sentence = {.row = sentence.row + 1};
    sentence_bytes = 0;
  };

  read_lines([&](LineKind kind, int64_t line, const std::vector<std::string>& fields) {
    if (kind == LineKind::kBreak) end_sentence();
    if (kind == LineKind::kDoubtfulRemark) doubtful_remarks.add(line);
    if (kind != LineKind::kWord) return;
    if (sentence.line == 0) sentence.line = line;
    if (numbered_ && columns_.words != 0 && is_range_or_empty_node(fields[0])) {
      return not_words.add(line);
    }
    for (const std::string& field : fields) sentence_bytes += field.size() + 1;
    if (sentence_bytes > kMaxRowBytes) {
      file_.refuse(sentence.line,
                   "the sentence is over the limit of {}; end each with a blank line",
                   format_bytes(kMaxRowBytes));
    }
    if (fields[columns_.words].empty()) empty_words.add(line);
    sentence.texts.push_back(fields[columns_.words]);
    if (with_tags_) sentence.labels.push_back(fields[columns_.tags]);
    sentence.label_lines.push_back(line);
  });
  if (no_text.count() == sentence.row) bad_input("{} has no words", file_.name);

  Findings findings;
  findings.skip(file_, no_text, "with no text");
  findings.note(file_, "kept", empty_words, "whose word is empty");
  findings.note(file_, "passed over", doubtful_remarks, "as remarks");
  findings.note(file_, "passed over", not_words, "numbered as a range or an empty node");
  return findings;
}

}  // namespace berth

#include "engine/data/corpus.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "engine/data/fasta.h"
#include "engine/data/format.h"

namespace berth {
namespace {

// Cuts the tokens of a file's texts into rows.
class CorpusCutter {
 public:
  CorpusCutter(const v1::JobSpec& job, bool causal, const Tokenizer& tokenizer, RowWriter& out)
      : tokenizer_(tokenizer),
        out_(out),
        causal_(causal),
        by_line_(job.line_by_line()),
        max_length_(job.max_length()),
        before_(tokenizer.frame().before),
        after_(tokenizer.frame().after) {}

  bool is_causal() const { return causal_; }
  // Of the first text.
  const std::string& opening() const { return opening_; }

  // Frames texts with this token in place of the tokenizer's. In a block, two texts share one.
  void separate_texts_with(int32_t end_token) {
    before_ = after_ = {end_token};
    shares_frames_ = !by_line_;
  }

  // Follows each text with this token, unless the text has one of its own.
  void end_texts_with(int32_t end_token) { end_token_ = end_token; }

  // Of several files, the one that the next passages are from.
  void begin_part(size_t part) { part_ = part; }

  void add(const Passage& passage) {
    line_ = line_in_part(part_, passage.line);
    if (!has_text_ && !is_blank(passage.text)) opening_ = shortened(trim_space(passage.text));
    std::vector<int32_t> pieces = tokenizer_.pieces(passage.text);
    if (end_token_ && passage.ends_text && std::ranges::count(pieces, *end_token_) == 0 &&
        std::ranges::count(after_, *end_token_) == 0) {
      pieces.push_back(*end_token_);
    }
    has_text_ = has_text_ || !is_blank(passage.text);
    if (by_line_) {
      add_to_line(pieces, passage.ends_text);
    } else {
      if (passage.starts_text && !(shares_frames_ && started_)) add_to_block(before_);
      add_to_block(pieces);
      if (passage.ends_text) add_to_block(after_);
    }
    started_ = true;
  }

  void finish(const DataFile& file) {
    if (has_target(held_)) write(held_, /*truncated=*/false);
    if (!has_text_ || out_.lengths().rows() == 0) {
      bad_input("{} has no text to learn from{}", file.name,
                has_text_ && causal_ ? ": a row needs two tokens" : "");
    }
    Findings findings;
    findings.skip(file, no_target_, "with no token to predict");
    out_.add_findings(findings);
  }

 private:
  bool has_target(std::span<const int32_t> ids) const {
    if (causal_) return ids.size() > 1;
    return std::ranges::any_of(ids, [&](int32_t id) {
      return !std::ranges::binary_search(tokenizer_.roles().special, id);
    });
  }

  void write(std::span<const int32_t> ids, bool truncated) {
    out_.add(line_,
             {.ids = ids,
              .second_segment = static_cast<int32_t>(ids.size()),
              .input_row = out_.lengths().rows()},
             truncated);
  }

  void add_to_block(std::span<const int32_t> ids) {
    for (const int32_t id : ids) {
      held_.push_back(id);
      if (held_.size() < max_length_) continue;
      write(held_, /*truncated=*/false);
      held_.clear();
    }
  }

  void add_to_line(std::span<const int32_t> pieces, bool ends_text) {
    // A causal model must not learn that a text ends where it was only cut.
    const size_t room = max_length_ - before_.size() - (causal_ ? 0 : after_.size());
    held_.insert(held_.end(), pieces.begin(), pieces.end());
    if (ends_text && causal_) held_.insert(held_.end(), after_.begin(), after_.end());
    if (held_.size() > room) {
      if (tokenizer_.frame().truncate_left) held_.erase(held_.begin(), held_.end() - room);
      held_.resize(room);
      truncated_ = true;
    }
    if (!ends_text) return;

    held_.insert(held_.begin(), before_.begin(), before_.end());
    if (!causal_) held_.insert(held_.end(), after_.begin(), after_.end());
    if (has_target(held_)) {
      write(held_, truncated_);
    } else {
      no_target_.add(line_);
    }
    held_.clear();
    truncated_ = false;
  }

  const Tokenizer& tokenizer_;
  RowWriter& out_;
  bool causal_;
  bool by_line_;
  size_t max_length_;
  std::vector<int32_t> before_;
  std::vector<int32_t> after_;
  bool shares_frames_ = false;
  std::optional<int32_t> end_token_;

  std::vector<int32_t> held_;  // The row being made.
  bool truncated_ = false;
  size_t part_ = 0;
  int64_t line_ = 0;
  bool started_ = false;
  bool has_text_ = false;
  std::string opening_;
  LineTally no_target_;
};

// Each line is a text. As in run_clm, it keeps its line break in a causal model's blocks; as in
// run_mlm, a blank one is dropped only with line_by_line.
void cut_plain_text(const v1::JobSpec& job, const DataFile& file, CorpusCutter& cutter) {
  const bool keeps_breaks = cutter.is_causal() && !job.line_by_line();
  LineReader lines(file);
  std::string text;
  for (LinePart part; lines.next_part(part);) {
    if (job.line_by_line() && part.starts_line && part.ends_line && is_blank(part.text)) continue;
    text = part.text;
    if (keeps_breaks && part.ends_line) text += '\n';
    cutter.add({lines.line_number(), text, part.starts_line, part.ends_line});
  }
}

int32_t end_token(const v1::JobSpec& job, const Tokenizer& tokenizer, const DataFile& file,
                  std::string_view advice) {
  const std::optional<int32_t> token = tokenizer.roles().end_of_text;
  if (!token) {
    bad_input("the tokenizer of {} has no eos_token to put between the texts of {}{}", job.model(),
              file.name, advice);
  }
  return *token;
}

// A causal model gets ProtGPT2's layout: the end token on a line of its own, where the header was,
// and a line break after every line of residues.
Findings cut_fasta(const v1::JobSpec& job, const Tokenizer& tokenizer, const DataFile& file,
                   CorpusCutter& cutter) {
  const bool causal = cutter.is_causal();
  if (causal) cutter.separate_texts_with(end_token(job, tokenizer, file, ""));
  const bool apart = needs_residues_apart(tokenizer);
  const bool lacks_stop =
      !apart && std::ranges::count(tokenizer.pieces("*"), tokenizer.roles().unknown) > 0;
  return read_fasta(
      file, lacks_stop ? FinalStop::kDropped : FinalStop::kKept, [&](Passage passage) {
        std::string text = causal && passage.starts_text ? "\n" : "";
        text += fmt::format("{}{}", fmt::join(passage.text, apart ? " " : ""), causal ? "\n" : "");
        passage.text = text;
        cutter.add(passage);
      });
}

}  // namespace

v1::Sample encode_corpus(const v1::JobSpec& job, bool causal, const Tokenizer& tokenizer,
                         RowWriter& out) {
  const DataFile& file = out.source();
  CorpusCutter cutter(job, causal, tokenizer, out);
  v1::Sample sample;
  const Format format = find_format(job, kCorpusNeeds, file);
  // A line of plain text ends in its break. Nothing else would part one cell from the next.
  const bool joins_cells =
      !job.line_by_line() && format != Format::kText && format != Format::kFasta;
  if (causal && (job.has_append_eos_token() ? job.append_eos_token() : joins_cells)) {
    cutter.end_texts_with(end_token(job, tokenizer, file, "; set `append_eos_token: false`"));
  }
  if (format != Format::kText && format != Format::kFasta) {
    const std::unique_ptr<ExampleSource> source = open_examples(job, kCorpusNeeds, file);
    sample.set_column(source->text_columns()[0]);
    out.add_findings(source->read(
        [&](const TextExample& row) { cutter.add({.line = row.line, .text = row.texts[0]}); }));
  } else {
    for (size_t i = 0; i < std::max<size_t>(file.parts.size(), 1); ++i) {
      const DataFile part = file.parts.empty() ? file : file.part(i);
      if (find_format(job, kCorpusNeeds, part) != format) {
        bad_input("{} is not in the format of the first file; if it is, set format", part.name);
      }
      cutter.begin_part(i);
      if (format == Format::kText) cut_plain_text(job, part, cutter);
      if (format == Format::kFasta) out.add_findings(cut_fasta(job, tokenizer, part, cutter));
    }
  }
  cutter.finish(file);
  sample.set_value(cutter.opening());
  return sample;
}

}  // namespace berth

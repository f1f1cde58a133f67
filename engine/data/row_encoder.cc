#include "engine/data/row_encoder.h"

#include <algorithm>
#include <optional>

#include "engine/data/scores.h"

namespace berth {
namespace {

static_assert(WordEncoding::kNoToken == kNoTarget);

class RowEncoder {
 public:
  RowEncoder(const RowEncoding& encoding, const DataFile& file, RowWriter& out)
      : job_(encoding.job),
        tokenizer_(encoding.tokenizer),
        classes_(encoding.classes),
        file_(file),
        out_(out),
        scores_(job_, file) {}

  void add(const TextExample& row) {
    if (job_.task() == "embedding") return add_separate_texts(row);
    if (job_.task() == "token-classification") return add_words(row);
    add_text_or_pair(row);
  }

  void finish() {
    scores_.finish();
    if (out_.lengths().rows() == 0) bad_input("{} has no text that yields a token", file_.name);
    Findings findings;
    findings.skip(file_, no_tokens_, "with a text that yields no token");
    findings.note(file_, "kept", with_unscored_words_,
                  fmt::format("with words that yield no token or are past max_length, {} in all, "
                              "which count as outside any entity",
                              unscored_words_));
    out_.add_findings(findings);
    out_.add_unscored_words(unscored_words_);
  }

 private:
  void add_text_or_pair(const TextExample& row) {
    std::optional<std::string_view> second;
    if (row.texts.size() == 2) second = row.texts[1];
    const Encoding encoded = tokenizer_.encode(row.texts[0], second, job_.max_length());
    Example example{.ids = encoded.ids, .second_segment = encoded.second_segment};
    std::vector<int32_t> label_ids;
    if (job_.task() == "multi-label") {
      for (const std::string& label : row.labels) label_ids.push_back(class_id(row, label));
      std::ranges::sort(label_ids);
      label_ids.erase(std::unique(label_ids.begin(), label_ids.end()), label_ids.end());
      example.annotations = label_ids;
    } else {
      set_label(row, example);
    }
    write(row, example, encoded.truncated);
  }

  // Each text is framed by itself, as sentence-transformers has it.
  void add_separate_texts(const TextExample& row) {
    std::vector<int32_t> ids;
    std::vector<int32_t> ends;
    bool truncated = false;
    for (const std::string& text : row.texts) {
      const Encoding encoded = tokenizer_.encode(text, std::nullopt, job_.max_length());
      if (encoded.ids.empty()) return no_tokens_.add(row.line);
      ids.insert(ids.end(), encoded.ids.begin(), encoded.ids.end());
      ends.push_back(static_cast<int32_t>(ids.size()));
      truncated = truncated || encoded.truncated;
    }
    Example example{.ids = ids, .second_segment = ends.back(), .annotations = ends};
    set_label(row, example);
    write(row, example, truncated);
  }

  void add_words(const TextExample& row) {
    const WordEncoding encoded = tokenizer_.encode_words(row.texts, job_.max_length());
    std::vector<int32_t> tags(encoded.ids.size(), kNoTarget);
    std::vector<Word> words;
    std::string word_texts;
    for (size_t i = 0; i < row.texts.size(); ++i) {
      const Word word{.token = encoded.first_tokens[i],
                      .tag = row.labels.empty() ? 0 : class_id(row, row.labels[i]),
                      .text_start = static_cast<int32_t>(word_texts.size()),
                      .text_bytes = static_cast<int32_t>(row.texts[i].size())};
      if (word.token != kNoTarget) tags[word.token] = word.tag;
      words.push_back(word);
      word_texts += row.texts[i];
    }
    if (const int64_t unscored = std::ranges::count(encoded.first_tokens, kNoTarget)) {
      unscored_words_ += unscored;
      with_unscored_words_.add(row.line);
    }
    write(row,
          {.ids = encoded.ids,
           .second_segment = static_cast<int32_t>(encoded.ids.size()),
           .annotations = tags,
           .words = words,
           .word_texts = word_texts},
          encoded.truncated);
  }

  int32_t class_id(const TextExample& row, std::string_view label) const {
    return classes_->id_of(file_, row.line, label);
  }

  void set_label(const TextExample& row, Example& example) {
    if (row.labels.empty()) return;
    if (classes_ != nullptr) {
      example.class_id = class_id(row, row.labels[0]);
    } else {
      example.score = scores_.read(row.line, row.labels[0]);
    }
  }

  void write(const TextExample& row, Example example, bool truncated) {
    if (example.ids.empty()) return no_tokens_.add(row.line);
    example.input_row = row.row;
    out_.add(row.line, example, truncated);
  }

  const v1::JobSpec& job_;
  const Tokenizer& tokenizer_;
  const Classes* classes_;
  const DataFile& file_;
  RowWriter& out_;
  ScoreReader scores_;
  LineTally no_tokens_;
  LineTally with_unscored_words_;
  int64_t unscored_words_ = 0;
};

}  // namespace

void encode_rows(const RowEncoding& encoding, const ExampleSource& source, RowWriter& out) {
  RowEncoder encoder(encoding, source.file(), out);
  out.add_findings(source.read([&](const TextExample& row) { encoder.add(row); }));
  encoder.finish();
}

}  // namespace berth

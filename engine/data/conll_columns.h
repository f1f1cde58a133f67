#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/data_file.h"

namespace berth {

// CoNLL-U numbers a contraction 3-4, above its words, and a word that is only implied 8.1.
bool is_range_or_empty_node(std::string_view id);

// Tells from what a CoNLL file's columns hold which has the words and which the tags.
class ConllColumns {
 public:
  struct Choice {
    size_t words = 0;
    size_t tags = 0;
  };

  // The arguments must outlive it.
  ConllColumns(const v1::JobSpec& job, const DataFile& file, size_t width)
      : job_(job), file_(file), columns_(width) {}

  // Take each of the file's lines in turn, but for remarks.
  void add_header(const std::vector<std::string>& names) { names_ = names; }
  void add_word(int64_t line, const std::vector<std::string>& fields);
  void end_sentence() { in_sentence_ = false; }

  // Whether each line opens with its word's place in the sentence, from 0 or from 1.
  bool are_lines_numbered() const { return columns_.size() > 2 && counts_places_ && has_places_; }

  // The job's, or those that are plain. Throws kBadInput if they are not, or if the file has no
  // sentences.
  Choice choose(bool with_tags) const;

 private:
  // How many of a column's values are of each kind.
  struct Profile {
    int64_t numbers = 0;    // Or blank.
    int64_t repeats = 0;    // Of the line above.
    int64_t phrases = 0;    // Of two words or more,
    int64_t sentences = 0;  // and of three or more.
    int64_t echoes = 0;     // That start as the field before them does, as a lemma does.
    int64_t entity_tags = 0;
    int64_t with_digits = 0;
    bool has_chunks = false;    // Noun phrases, which CoNLL-2003 marks beside its entities.
    bool has_returned = false;  // Whether a value has come again after another.
    std::set<std::string> some_values;
    std::string first;
    std::string last;

    void add(const std::string& value, bool is_first);
  };

  size_t named(std::string_view key, const std::string& value) const;
  bool holds_ids(size_t column) const;
  bool marks_entities(size_t column) const;
  size_t infer_words() const;
  size_t infer_tags(size_t words) const;
  void check_words(const Choice& choice, bool with_tags) const;

  const v1::JobSpec& job_;
  const DataFile& file_;
  std::vector<std::string> names_;
  std::vector<Profile> columns_;
  int64_t first_line_ = 0;
  int64_t lines_ = 0;
  int64_t sentences_ = 0;
  bool in_sentence_ = false;
  std::optional<size_t> place_;  // The number of the sentence's latest word.
  bool has_places_ = false;
  bool counts_places_ = true;
};

}  // namespace berth

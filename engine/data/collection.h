#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/data/source.h"

namespace berth {

// A folder in BEIR's layout, by one file of its judgements. Memory follows those, and not the
// corpus. As rows, it has each query with the documents that are relevant to it or, for a job that
// reads scores, with all that were judged.
class Collection : public ExampleSource {
 public:
  struct Judgement {
    std::string document;  // Its id.
    float grade = 0;       // Above 0 is relevant.
  };
  struct Query {
    std::string id;
    std::string text;
    int64_t line = 0;  // Of its first judgement.
    std::vector<Judgement> judgements;
    bool is_in_corpus = false;  // Under the same id and with the same text.
  };

  // Reads all three files through. Throws kBadInput.
  Collection(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file);

  // Those that have a relevant document, in the order of the judgements.
  const std::vector<Query>& queries() const { return queries_; }
  const Findings& findings() const { return findings_; }

  struct Document {
    int64_t line = 0;
    std::string id;
    std::string text;       // Its title, a space and its body.
    std::string_view body;  // Within that.
  };
  void read_corpus(const std::function<void(const Document&)>& visit) const;

 private:
  Findings read_rows(const Visitor& visit) const override;
  void read_judgements(const v1::JobSpec& job);
  void read_queries();
  void check_corpus();

  bool reads_grades_;
  DataFile corpus_file_;
  DataFile queries_file_;
  std::vector<Query> queries_;
  std::unordered_map<std::string, size_t> places_;  // Among those, by id.
  Findings findings_;
};

}  // namespace berth

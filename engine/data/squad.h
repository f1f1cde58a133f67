#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/data/source.h"

namespace berth {

// JSON in which a context has its questions under "qas", or has one beside it: within one object,
// as SQuAD has them, or a row each, as MRQA does. One context is held at a time. A row is a
// question and its context, which for search are a query and its positive.
class SquadFile : public ExampleSource {
 public:
  SquadFile(const v1::JobSpec& job, const ColumnNeeds& needs, const DataFile& file);

 private:
  using ParagraphVisitor = std::function<void(const nlohmann::json&, int64_t line)>;

  Findings read_rows(const Visitor& visit) const override;
  void read_paragraphs(const ParagraphVisitor& visit) const;
  void read_nested(const ParagraphVisitor& visit) const;

  v1::JobSpec job_;
  ColumnNeeds needs_;
};

}  // namespace berth

#pragma once

#include <string>
#include <vector>

#include "berth/v1/job.pb.h"
#include "engine/data/row_writer.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

inline constexpr ColumnNeeds kCorpusNeeds{
    .texts = ColumnNeeds::Texts::kOne, .label = ColumnNeeds::Label::kIgnored, .corpus = true};

// Writes a language model's rows from plain text, FASTA or a column: blocks of max_length, or with
// line_by_line a row for each text. In a `causal` model's, each token is the target of the one
// before. Returns the start of the first text, with its column if the file has columns.
v1::Sample encode_corpus(const v1::JobSpec& job, bool causal, const Tokenizer& tokenizer,
                         RowWriter& out);

}  // namespace berth

#pragma once

#include "engine/tasks/row_encoder.h"

namespace berth {

// Each text is framed by itself, as sentence-transformers has it. text_rows.h describes the rows,
// and search/retrieval.h those of a corpus.
void tokenize_for_embeddings(const Tokenization& all);

}  // namespace berth

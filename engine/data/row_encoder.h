#ifndef BERTH_ENGINE_DATA_ROW_ENCODER_H_
#define BERTH_ENGINE_DATA_ROW_ENCODER_H_

#include "berth/v1/job.pb.h"
#include "engine/data/labels.h"
#include "engine/data/row_writer.h"
#include "engine/data/source.h"
#include "engine/tokenizer/tokenizer.h"

namespace berth {

// What it takes to encode the rows of any task but a language model's.
struct RowEncoding {
  const v1::JobSpec& job;
  const Tokenizer& tokenizer;
  const Classes* classes = nullptr;  // Null if the labels are scores, or there are none.
};

// Writes one row for each of the source's.
void encode_rows(const RowEncoding& encoding, const ExampleSource& source, RowWriter& out);

}  // namespace berth

#endif  // BERTH_ENGINE_DATA_ROW_ENCODER_H_

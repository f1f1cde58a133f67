#pragma once

// The self-check's jobs, which need no files and take a moment. Between them they use every op, and
// each way of attending: causal, in a window, by relative positions or plainly, with dropout and
// without, on heads that suit tensor cores or do not.

#include <vector>

#include "kernels/device.h"

namespace berth {

struct TinyJob {
  const char* name;
  const char* model_type;
  const char* task;
  const char* loss;  // Of embeddings or of a reranker.
  const char* optimizer;
  double dropout;
  int layers;
  int head_size;
  int32_t longest;  // The first row's tokens.
  int heads = 2;
  int short_rows = 1;         // Of three tokens, after one of a quarter of the longest.
  double weight_decay = 0.1;  // With none, only the rows of the words seen are updated.
  int shards = 1;             // Only the first is run.
  int lora_rank = 0;          // Of an adapter on every linear layer.
  const char* pooling = "mean";
  bool weighs_classes = false;  // And, for one label in a row, smooths it.
};

// An encoder's classifier and a decoder's language model come first.
std::vector<TinyJob> tiny_jobs(const DeviceTraits& traits, DType compute_dtype);

}  // namespace berth

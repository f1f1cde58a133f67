#include "engine/tasks/tiny_jobs.h"

#include "kernels/cuda/attention_paths.h"

namespace berth {

// A row of 70 tokens spans more than one of attention's tiles, one of 130 makes attention reuse its
// shared memory, one of 140 has tiles outside a window, and one of 260 is long enough for cuDNN.
// Three heads of 64 take two warps of a norm. Each size of head has kernels of its own. Many short
// rows pack the tiles, and make relative terms be summed in parts.
std::vector<TinyJob> tiny_jobs(const DeviceTraits& traits, DType compute_dtype) {
  const int32_t for_cudnn = cuda::may_use_cudnn(traits) && compute_dtype != DType::kF32 ? 260 : 70;
  return {
      {"a classifier", "bert", "classification", "", "adamw", 0.1, 2, 64, 70},
      {"a language model", "gpt2", "causal-lm", "", "adafactor", 0, 1, 64, for_cudnn},
      {"a wider language model", "gpt2", "causal-lm", "", "adamw", 0.1, 1, 64, 130, 3},
      {"a second classifier", "roberta", "classification", "", "adamw", 0, 1, 64, 20, 2, 1, 0, 1, 0,
       "mean", true},
      {"a decoder's embeddings", "gpt2", "embedding", "softmax", "adamw", 0.1, 1, 32, 20},
      {"an encoder's embeddings", "bert", "embedding", "cosine", "adamw", 0, 1, 32, 70},
      {"narrow embeddings", "mpnet", "embedding", "cosent", "adamw", 0.1, 1, 12, 20, 2, 20},
      {"pairs to part", "bert", "embedding", "contrastive", "adamw", 0, 1, 12, 20},
      {"triplets", "bert", "embedding", "triplet", "adamw", 0.1, 1, 12, 20, 2, 1, 0.1, 1, 0,
       "weightedmean+max"},
      {"a reranker", "bert", "reranking", "listnet", "adamw", 0.1, 1, 12, 20},
      {"a third classifier", "distilbert", "multi-label", "", "adamw", 0.1, 1, 12, 20, 2, 1, 0.1, 1,
       0, "mean", true},
      {"half a language model", "gpt2", "causal-lm", "", "adamw", 0, 1, 12, 20, 2, 1, 0.1, 2},
      {"a model with windows", "modernbert", "classification", "", "adamw", 0.1, 2, 128, 140, 1},
      {"a ragged batch", "modernbert", "classification", "", "adamw", 0, 2, 32, 330, 1, 20},
      {"a model with a relative bias", "mpnet", "embedding", "cosine", "adamw", 0.1, 1, 64, 140, 1},
      {"a model of proteins", "esm", "classification", "", "adamw", 0, 1, 16, 70},
      {"a disentangled model", "deberta-v2", "classification", "", "adamw", 0.1, 2, 64, 40, 1},
      {"a wider disentangled model", "deberta-v2", "classification", "", "adamw", 0, 1, 72, 40, 1},
      {"a model with adapters", "bert", "classification", "", "adamw", 0.1, 1, 32, 20, 2, 1, 0.1, 1,
       8},
      {"narrow adapters", "gpt2", "causal-lm", "", "adamw", 0, 1, 12, 20, 1, 1, 0.1, 1, 3}};
}

}  // namespace berth

#pragma once

// The files by which sentence-transformers turns a transformer into a model of embeddings.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "kernels/ops/embeddings.h"

namespace berth {

// Whether that is a way to write the whole name of the class of that name in torch.
bool is_torch_class(std::string_view path, std::string_view name);

// Texts that go before those to be embedded.
struct Prompts {
  std::map<std::string, std::string> by_name;
  std::string default_name;  // Empty if there is none.
  bool are_pooled = true;    // include_prompt: whether their tokens count in the embedding.

  // Empty if there is no such prompt.
  std::string text(const std::string& name) const;
};

// Its names for them, in the order in which its older dialect sets several side by side.
inline constexpr std::pair<std::string_view, Pooling> kPoolingNames[] = {
    {"cls", Pooling::kFirstToken},
    {"max", Pooling::kMax},
    {"mean", Pooling::kMean},
    {"mean_sqrt_len_tokens", Pooling::kMeanSqrtLength},
    {"weightedmean", Pooling::kWeightedMean},
    {"lasttoken", Pooling::kLastToken}};

// The parts of a SentenceSettings::pooling.
std::vector<std::string> pooling_modes(std::string_view pooling);

struct DenseModule {
  int32_t inputs = 0;
  int32_t outputs = 0;
  bool bias = true;
  std::string activation;  // Tanh, ReLU or Identity.
};

// The defaults are what that library makes of a folder that has none of its files.
struct SentenceSettings {
  std::string pooling = "mean";  // One of kPoolingNames, or several with "+" between them.
  std::vector<DenseModule> dense_modules;
  bool normalize = false;
  // Of each text, in tokens. It may be above what the model takes.
  std::optional<int32_t> max_seq_length;
  bool do_lower_case = false;  // Before the tokenizer sees the text.
  Prompts prompts;
  std::string similarity;  // Empty if the folder names none.
};

// Reads either dialect. `pooling`, unless empty, replaces the folder's. Throws kBadInput if the
// folder leaves the pooling open, or for a module or an option that berth does not implement, so it
// is for the embedding task alone.
SentenceSettings read_sentence_settings(const fs::path& folder, const std::string& pooling = "");

// Writes the older dialect, which every release reads, for a transformer of that width. The Dense
// modules' weights are left to the caller.
void write_sentence_files(const fs::path& folder, const SentenceSettings& settings, int32_t width);

// The tokenizer's model_max_length, at which transformers and that library cut a text.
std::optional<int32_t> tokenizer_length_limit(const fs::path& folder);

// What a CrossEncoder keeps beside config.json, from version 6.
struct CrossEncoderSettings {
  std::string activation;  // The class of a torch module, or empty.
  std::string default_prompt;
};

// Nothing unless the folder is one of those.
std::optional<CrossEncoderSettings> read_cross_encoder_settings(const fs::path& folder);

}  // namespace berth

#include "engine/nn/weights.h"

#include <fmt/core.h>

#include <string>

namespace berth {
namespace {

// Where shards divide a linear layer's inputs, each makes a partial sum of every output, and the
// bias is added once to the total.
enum class Divide { kNothing, kOutputs, kInputs };

struct LinearShape {
  int64_t outputs = 0;
  int64_t inputs = 0;
  Divide divide = Divide::kNothing;
  bool inputs_first = false;
  bool has_bias = true;

  int64_t rows() const { return inputs_first ? inputs : outputs; }
  int64_t cols() const { return inputs_first ? outputs : inputs; }
  Split weight_split() const {
    if (divide == Divide::kNothing) return Split::kNone;
    return (divide == Divide::kInputs) == inputs_first ? Split::kRows : Split::kCols;
  }
  Split bias_split() const { return divide == Divide::kOutputs ? Split::kCols : Split::kNone; }
};

class WeightDeclarer {
 public:
  WeightDeclarer(const ModelConfig& config, Parameters& parameters)
      : config_(config),
        family_(*config.family),
        names_(family_.names),
        parameters_(parameters),
        body_(config.head == Head::kPooling ? "" : family_.body_prefix) {}

  ModelWeights model() {
    ModelWeights weights{.embeddings = embeddings()};
    for (int index = 0; index < config_.layers; ++index) weights.layers.push_back(layer(index));
    weights.head = head(weights.embeddings.words);
    return weights;
  }

 private:
  std::string in_body(std::string_view name) const { return fmt::format("{}{}", body_, name); }
  std::string in_layer(int index, std::string_view name) const {
    return fmt::format("{}{}.{}.{}", body_, names_.layers, index, name);
  }

  Linear unnamed_linear(const LinearShape& shape) {
    return {
        parameters_.add_matrix(shape.rows(), shape.cols(), shape.weight_split()),
        shape.has_bias ? parameters_.add_vector(shape.outputs, shape.bias_split()) : Parameter{},
        shape.inputs_first};
  }

  void name_linear(const std::string& name, const LinearShape& shape, const Linear& held,
                   Role role = Role::kBody, int stacks = 1) {
    parameters_.add_name({name + ".weight",
                          {shape.rows(), shape.cols()},
                          shape.weight_split(),
                          held.weight.offset,
                          role,
                          stacks});
    if (!shape.has_bias) return;
    parameters_.add_name(
        {name + ".bias", {shape.outputs}, shape.bias_split(), held.bias.offset, role, stacks});
  }

  Linear linear(std::string_view name, const LinearShape& shape, Role role = Role::kBody) {
    const Linear held = unnamed_linear(shape);
    name_linear(std::string(name), shape, held, role);
    return held;
  }

  Norm norm(std::string_view name, Role role = Role::kBody) {
    const auto term = [&](const char* suffix, bool starts_at_one) {
      const Parameter held = parameters_.add_vector(config_.width, Split::kNone);
      parameters_.add_name({.name = fmt::format("{}.{}", name, suffix),
                            .shape = {config_.width},
                            .offset = held.offset,
                            .role = role,
                            .starts_at_one = starts_at_one});
      return held;
    };
    return {term("weight", true), term("bias", false)};
  }

  EmbeddingTable table(std::string_view name, int64_t rows, int64_t rows_with_filler) {
    if (rows == 0) return {};
    const Parameter held = parameters_.add_matrix(rows_with_filler, config_.width, Split::kRows);
    parameters_.add_name(
        {in_body(name) + ".weight", {rows, config_.width}, Split::kRows, held.offset});
    const Range part = parameters_.shard().part_of(rows);
    return {held.slice_rows(0, part.count), static_cast<int32_t>(part.first)};
  }

  // Tensor cores want a product's every dimension in multiples of 16 bytes, which vocabularies
  // seldom are. Each shard of a language model's output layer is filled up to that.
  int64_t words_with_filler() const {
    if (config_.head != Head::kVocabulary) return config_.vocab_size;
    const Shard& shard = parameters_.shard();
    return shard.count * round_up(shard.part_of(config_.vocab_size).count, 8);
  }

  // The norm that comes just before that layer, or after the last.
  Norm norm_before(int index) {
    if (family_.norm_first) {
      return norm(index == config_.layers ? in_body(names_.outer_norm)
                                          : in_layer(index, names_.attention_norm));
    }
    return norm(index == 0 ? in_body(names_.outer_norm) : in_layer(index - 1, names_.mlp_norm));
  }

  EmbeddingWeights embeddings() {
    const int64_t positions = config_.first_position() + config_.max_positions;
    return {.words = table(names_.words, config_.vocab_size, words_with_filler()),
            .types = table(names_.types, config_.type_vocab_size, config_.type_vocab_size),
            .positions = table(names_.positions, positions, positions),
            .norm = norm_before(0)};
  }

  // A shard stacks its own heads' queries, keys and values.
  Linear qkv(int index) {
    const LinearShape one{config_.width, config_.width, Divide::kOutputs, family_.inputs_first};
    LinearShape three = one;
    three.outputs *= 3;
    const Linear held = unnamed_linear(three);
    if (names_.qkv[1].empty()) {
      name_linear(in_layer(index, names_.qkv[0]), three, held, Role::kBody, /*stacks=*/3);
      return held;
    }
    const int64_t each = held.outputs() / 3;
    for (int i = 0; i < 3; ++i) {
      name_linear(in_layer(index, names_.qkv[i]), one, held.slice_outputs(i * each, each));
    }
    return held;
  }

  // Each sublayer starts with its outputs divided and ends with its inputs divided, so that between
  // the two a shard needs nothing from the others.
  LayerWeights layer(int index) {
    const int64_t width = config_.width;
    const int64_t wide = config_.mlp_width;
    const auto own = [&](std::string_view name, int64_t outputs, int64_t inputs, Divide divide) {
      return linear(in_layer(index, name), {outputs, inputs, divide, family_.inputs_first});
    };
    const std::string_view middle_norm =
        family_.norm_first ? names_.mlp_norm : names_.attention_norm;
    return {.attention = {.qkv = qkv(index),
                          .out = own(names_.attention_out, width, width, Divide::kInputs),
                          .norm = norm(in_layer(index, middle_norm))},
            .mlp = {.up = own(names_.up, wide, width, Divide::kOutputs),
                    .down = own(names_.down, width, wide, Divide::kInputs),
                    .norm = norm_before(index + 1)}};
  }

  HeadWeights head(const EmbeddingTable& words) {
    const int64_t width = config_.width;
    const int64_t labels = std::ssize(config_.labels);
    HeadWeights weights;
    if (config_.head == Head::kSequence) {
      if (!names_.sequence_dense.empty()) {
        weights.dense = linear(names_.sequence_dense, {width, width}, Role::kHeadInner);
      }
      weights.outputs =
          linear(names_.sequence_outputs,
                 {.outputs = labels, .inputs = width, .has_bias = family_.sequence_head_has_bias},
                 Role::kOutputs);
    } else if (config_.head == Head::kToken) {
      weights.outputs = linear("classifier", {labels, width}, Role::kOutputs);
    } else if (config_.head == Head::kVocabulary) {
      weights.outputs.weight =
          words.rows.slice_rows(0, words_with_filler() / parameters_.shard().count);
      if (names_.masked_dense.empty()) return weights;
      weights.dense = linear(names_.masked_dense, {width, width}, Role::kHeadInner);
      weights.norm = norm(names_.masked_norm, Role::kHeadInner);
      weights.outputs.bias = parameters_.add_vector(words_with_filler(), Split::kCols);
      parameters_.add_name({fmt::format("{}.bias", names_.masked_bias),
                            {config_.vocab_size},
                            Split::kCols,
                            weights.outputs.bias.offset,
                            Role::kHeadInner});
    } else if (labels > 0) {
      weights.outputs = linear("softmax_loss.classifier", {labels, 3 * width}, Role::kLossOnly);
    }
    return weights;
  }

  const ModelConfig& config_;
  const Family& family_;
  const ModuleNames& names_;
  Parameters& parameters_;
  std::string_view body_;
};

}  // namespace

std::vector<int> tensor_parallel_degrees(const ModelConfig& config) {
  std::vector<int> degrees;
  for (int degree = 1; degree <= config.heads; ++degree) {
    const bool last_has_words =
        Shard{degree - 1, degree}.part_of(config.vocab_size).first < config.vocab_size;
    if (config.heads % degree == 0 && config.mlp_width % degree == 0 && last_has_words) {
      degrees.push_back(degree);
    }
  }
  return degrees;
}

ModelWeights declare_weights(const ModelConfig& config, Parameters& parameters) {
  return WeightDeclarer(config, parameters).model();
}

}  // namespace berth

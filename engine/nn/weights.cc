#include "engine/nn/weights.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "common/error.h"
#include "engine/nn/lora.h"
#include "engine/nn/pass.h"

namespace berth {
namespace {

// The whole of a linear layer.
struct LinearShape {
  int64_t outputs = 0;
  int64_t inputs = 0;
  Parallel parallel = Parallel::kReplicated;
  Parameters::ReadIn read_in = Parameters::ReadIn::kComputePrecision;

  static LinearShape in_fp32(int64_t outputs, int64_t inputs) {
    return {outputs, inputs, Parallel::kReplicated, Parameters::ReadIn::kFp32};
  }
  std::vector<int64_t> stored(bool conv1d) const {
    return {conv1d ? inputs : outputs, conv1d ? outputs : inputs};
  }
  Sharding of_weight(bool conv1d) const {
    if (parallel == Parallel::kReplicated) return Sharding::kReplicated;
    return (parallel == Parallel::kRow) == conv1d ? Sharding::kByRows : Sharding::kByCols;
  }
  Sharding of_bias() const {
    return parallel == Parallel::kColumn ? Sharding::kByCols : Sharding::kReplicated;
  }
  // Of the adapter's factor that is split, in that way, in a layer of that kind.
  Sharding of_factor(Parallel split_in, Sharding way) const {
    if (parallel == Parallel::kReplicated) return Sharding::kReplicated;
    return parallel == split_in ? way : Sharding::kReplicatedPartial;
  }
};

// Parameters are declared in the order in which a token meets them.
class WeightDeclarer {
 public:
  WeightDeclarer(const ModelSpec& spec, Parameters& parameters, Device& device,
                 Communicator& shards)
      : spec_(spec), parameters_(parameters), device_(device), shards_(shards) {
    if (spec.lora) modules_ = linear_modules(spec);
  }

  ModelWeights model() {
    prefix_ = spec_.saved_prefix();
    is_frozen_ = spec_.frozen.embeddings;
    ModelWeights weights{.embeddings = embeddings(), .relative = relative()};
    for (const BlockSpec& each : spec_.blocks) {
      is_frozen_ = std::ssize(weights.blocks) < spec_.frozen.blocks;
      weights.blocks.push_back(block(each));
    }
    is_frozen_ = spec_.frozen.blocks > 0;
    weights.convolution = convolution();
    is_frozen_ = spec_.frozen.blocks == std::ssize(spec_.blocks);
    weights.final_norm = norm(spec_.final_norm);
    role_ = ParameterRole::kBuffer;
    for (const IdleLayer& each : spec_.idle_layers) idle(each);
    prefix_.clear();
    weights.head = head(weights.embeddings.words);
    return weights;
  }

 private:
  using ReadIn = Parameters::ReadIn;

  Parameter vector(int64_t size, Sharding sharding = Sharding::kReplicated) {
    return is_frozen_ ? parameters_.add_frozen_vector(size, sharding)
                      : parameters_.add_vector(size, sharding);
  }

  Parameter matrix(int64_t rows, int64_t cols, Sharding sharding, ReadIn read_in) {
    return is_frozen_ ? parameters_.add_frozen_matrix(rows, cols, sharding, read_in)
                      : parameters_.add_matrix(rows, cols, sharding);
  }

  void name(const std::string& module, const char* term, const Parameter& held,
            NamedParameter named) {
    named.name = prefix_ + module + term;
    named.role = role_;
    parameters_.add_name(std::move(named), held);
  }

  // The layers that a tensor group splits are the blocks'.
  Linear unnamed_linear(const LinearSpec& spec, const LinearShape& shape) {
    const std::vector<int64_t> stored = shape.stored(spec.conv1d);
    const Sharding sharding = shape.of_weight(spec.conv1d);
    return {&device_,
            &shards_,
            shape.parallel,
            spec.conv1d,
            is_split(sharding) && !is_frozen_
                ? parameters_.add_block_matrix(stored[0], stored[1], sharding)
                : matrix(stored[0], stored[1], sharding, shape.read_in),
            spec.bias ? vector(shape.outputs, shape.of_bias()) : Parameter{}};
  }

  // Names the module that makes those of `layer`'s outputs, and gives it any adapter.
  void add_module(Linear& layer, const Range& outputs, const LinearSpec& spec,
                  const LinearShape& shape, int stacks) {
    const Linear held = layer.slice_outputs(outputs.first, outputs.count);
    name(spec.name, ".weight", held.weight,
         {.shape = shape.stored(spec.conv1d),
          .sharding = shape.of_weight(spec.conv1d),
          .stacks = stacks,
          .initializer = spec.initializer});
    if (spec.bias) {
      name(spec.name, ".bias", held.bias,
           {.shape = {shape.outputs}, .sharding = shape.of_bias(), .stacks = stacks});
    }
    if (spec_.lora && spec_.lora->modules.contains(prefix_ + spec.name)) {
      layer.adapters.push_back(adapter(prefix_ + spec.name, shape, stacks));
      layer.adapters.back().first_output = outputs.first;
    }
  }

  // As PEFT starts one: A is drawn as a new torch.nn.Linear is, and B is zero.
  Adapter adapter(const std::string& module, const LinearShape& shape, int stacks) {
    const LoraSpec& lora = *spec_.lora;
    const auto factor = [&](NamedParameter named) {
      const Parameter held = parameters_.add_matrix(named.rows(), named.cols(), named.sharding);
      named.role = ParameterRole::kAdapter;
      parameters_.add_name(std::move(named), held);
      return held;
    };
    const int64_t place =
        std::ranges::find(modules_, module, &LinearModule::name) - modules_.begin();
    return {.a = factor({.name = lora_a_name(module),
                         .shape = {lora.rank, shape.inputs},
                         .sharding = shape.of_factor(Parallel::kRow, Sharding::kByCols),
                         .uniform_within = 1 / std::sqrt(static_cast<float>(shape.inputs))}),
            .b = factor({.name = lora_b_name(module),
                         .shape = {shape.outputs, lora.rank},
                         .sharding = shape.of_factor(Parallel::kColumn, Sharding::kByRows),
                         .stacks = stacks,
                         .uniform_within = 0}),
            .scale = lora.scale(),
            .dropout = {.site = adapter_site(place), .rate = lora.dropout}};
  }

  Linear linear(const std::optional<LinearSpec>& spec, const LinearShape& shape, int stacks = 1) {
    if (!spec) return {};
    Linear layer = unnamed_linear(*spec, shape);
    add_module(layer, {0, layer.outputs()}, *spec, shape, stacks);
    return layer;
  }

  Norm norm(const std::optional<NormSpec>& spec) { return norm(spec, spec_.hidden_size); }
  Norm norm(const std::optional<NormSpec>& spec, int64_t size) {
    if (!spec) return {};
    const auto term = [&](const char* suffix, bool starts_at_one) {
      const Parameter held = vector(size);
      name(spec->name, suffix, held, {.shape = {size}, .starts_at_one = starts_at_one});
      return held;
    };
    return {term(".weight", true), spec->bias ? term(".bias", false) : Parameter{}, spec->epsilon};
  }

  EmbeddingTable table(const std::string& module, int64_t rows, int64_t rows_with_padding) {
    if (rows == 0) return {};
    const int64_t size = spec_.embeddings.size;
    const Parameter held =
        matrix(rows_with_padding, size, Sharding::kByRows, ReadIn::kComputePrecision);
    name(module, ".weight", held, {.shape = {rows, size}, .sharding = Sharding::kByRows});
    const Range part = parameters_.shard().part_of(rows);
    return {held.slice_rows(0, part.count), static_cast<int32_t>(part.first)};
  }

  // Tensor cores want a product's every dimension in multiples of 16 bytes, which vocabularies
  // seldom are. Each shard of a language model's output layer is filled up to that.
  int64_t words_with_padding() const {
    if (spec_.head != Head::kVocabulary) return spec_.vocab_size;
    const Shard& shard = parameters_.shard();
    return shard.count * round_up(shard.part_of(spec_.vocab_size).count, 8);
  }

  EmbeddingWeights embeddings() {
    const EmbeddingSpec& spec = spec_.embeddings;
    const int64_t positions =
        spec.positions.empty() ? 0 : spec.first_position() + spec_.max_positions;
    return {
        .words = table(spec.words, spec_.vocab_size, words_with_padding()),
        .types = table(spec.types, spec_.type_vocab_size, spec_.type_vocab_size),
        .positions = table(spec.positions, positions, positions),
        .norm = norm(spec.norm, spec.size),
        .projection = linear(spec.projection, LinearShape::in_fp32(spec_.hidden_size, spec.size))};
  }

  RelativeWeights relative() {
    if (!spec_.relative) return {};
    const RelativeSpec& spec = *spec_.relative;
    const bool is_bias = spec.use == RelativeSpec::Use::kBias;
    const int64_t cols = is_bias ? spec_.blocks.front().attention.heads : spec_.hidden_size;
    const Sharding sharding = is_bias ? Sharding::kByCols : Sharding::kReplicated;
    const Parameter table = is_bias && !is_frozen_
                                ? parameters_.add_bias_table(spec.rows, cols)
                                : matrix(spec.rows, cols, sharding, ReadIn::kFp32);
    name(spec.table, ".weight", table, {.shape = {spec.rows, cols}, .sharding = sharding});
    return {table, norm(spec.norm)};
  }

  // They are held as a parameter so that a model's own are loaded, checkpointed and saved.
  Tensor frequencies(const AttentionSpec& spec) {
    if (!spec.rotary) return {};
    const int64_t pairs = spec_.hidden_size / spec.heads / 2;
    const Parameter held = vector(pairs);
    const std::vector<std::string>& names = spec.rotary->stored_as;
    parameters_.add_name(
        {.name = prefix_ + (names.empty() ? spec.qkv.front().name + ".inv_freq" : names.front()),
         .shape = {pairs},
         .role = names.empty() ? ParameterRole::kNotSaved : ParameterRole::kBuffer,
         .rotary = spec.rotary},
        held);
    return held.value;
  }

  // A shard stacks its own heads' queries, keys and values.
  Linear qkv(const std::vector<LinearSpec>& modules) {
    for (const LinearSpec& each : modules) {
      if (each.bias != modules.front().bias || each.conv1d != modules.front().conv1d) {
        fail(ErrorKind::kInternal, "{} is stacked with a module of another form", each.name);
      }
    }
    const int64_t count = std::ssize(modules);
    Linear held = unnamed_linear(modules.front(),
                                 {3L * spec_.hidden_size, spec_.hidden_size, Parallel::kColumn});
    const int64_t each = held.outputs() / count;
    for (int64_t i = 0; i < count; ++i) {
      add_module(held, {i * each, each}, modules[i],
                 {3L * spec_.hidden_size / count, spec_.hidden_size, Parallel::kColumn},
                 /*stacks=*/static_cast<int>(3 / count));
    }
    return held;
  }

  BlockWeights block(const BlockSpec& spec) {
    const int64_t width = spec_.hidden_size;
    const int64_t wide = spec.mlp.intermediate_size;
    const bool pre = spec.placement == NormPlacement::kPreNorm;
    BlockWeights w;
    w.attention.first_element = parameters_.next_block_element();
    if (pre) w.attention.norms.pre = norm(spec.attention_norm);
    w.attention.qkv = qkv(spec.attention.qkv);
    w.attention.frequencies = frequencies(spec.attention);
    w.attention.out = linear(spec.attention.out, {width, width, Parallel::kRow});
    if (!pre) w.attention.norms.post = norm(spec.attention_norm);

    w.mlp.first_element = parameters_.next_block_element();
    if (pre) w.mlp.norms.pre = norm(spec.mlp_norm);
    const int halves = spec.mlp.gated ? 2 : 1;
    w.mlp.up = linear(spec.mlp.up, {halves * wide, width, Parallel::kColumn}, halves);
    w.mlp.down = linear(spec.mlp.down, {width, wide, Parallel::kRow});
    if (!pre) w.mlp.norms.post = norm(spec.mlp_norm);
    return w;
  }

  ConvolutionWeights convolution() {
    if (!spec_.convolution) return {};
    const ConvolutionSpec& spec = *spec_.convolution;
    const int64_t width = spec_.hidden_size;
    const Linear held = unnamed_linear({}, {width, spec.taps * width});
    name(spec.name, ".weight", held.weight, {.shape = {width, width, spec.taps}});
    name(spec.name, ".bias", held.bias, {.shape = {width}});
    return {held, norm(spec.norm)};
  }

  // Among the vectors, where it does not decay.
  void idle(const IdleLayer& layer) {
    name(layer.name, ".weight", vector(layer.outputs * layer.inputs),
         {.shape = {layer.outputs, layer.inputs}});
    name(layer.name, ".bias", vector(layer.outputs), {.shape = {layer.outputs}});
  }

  // The layers of a head that come before its outputs.
  void inner_head(HeadWeights& w, const LinearSpec& dense, const std::optional<NormSpec>& after,
                  int64_t size) {
    role_ = dense.name == spec_.pretrained_dense ? ParameterRole::kPretrainedHead
                                                 : ParameterRole::kHeadInner;
    is_frozen_ = spec_.frozen.head_modules.contains(dense.name);
    w.dense = linear(dense, LinearShape::in_fp32(size, spec_.hidden_size));
    w.norm = norm(after, size);
  }

  HeadWeights language_head(const EmbeddingTable& words) {
    const LanguageHeadSpec& spec = spec_.language_head;
    HeadWeights w{.outputs = {.device = &device_,
                              .shards = &shards_,
                              .parallel = Parallel::kColumn,
                              .weight = words.rows.slice_rows(
                                  0, words_with_padding() / parameters_.shard().count)}};
    if (spec.transform) {
      inner_head(w, spec.transform->dense, spec.transform->norm, spec_.embeddings.size);
    }
    if (spec.bias.empty()) return w;
    role_ = ParameterRole::kHeadInner;
    is_frozen_ = spec_.frozen.head_modules.contains(spec.bias);
    w.outputs.bias = vector(words_with_padding(), Sharding::kByCols);
    name(spec.bias, ".bias", w.outputs.bias,
         {.shape = {spec_.vocab_size}, .sharding = Sharding::kByCols});
    return w;
  }

  // Its layers were pretrained with the body, and so under LoRA stay as they are.
  HeadWeights embedding_head() {
    HeadWeights w;
    role_ = ParameterRole::kBody;
    is_frozen_ = spec_.lora.has_value();
    int64_t size = spec_.pooled_size();
    for (const DenseSpec& layer : spec_.embedding_layers) {
      w.embedding_layers.push_back(linear(layer.linear, LinearShape::in_fp32(layer.outputs, size)));
      size = layer.outputs;
    }
    if (spec_.labels.empty()) return w;
    role_ = ParameterRole::kNotSaved;
    is_frozen_ = false;
    w.outputs = linear(LinearSpec{"softmax_loss.classifier"}, {std::ssize(spec_.labels), 3 * size});
    return w;
  }

  HeadWeights head(const EmbeddingTable& words) {
    if (spec_.head == Head::kVocabulary) return language_head(words);
    if (spec_.head == Head::kPooling) return embedding_head();
    const int64_t width = spec_.hidden_size;
    HeadWeights w;
    const ClassifierSpec& spec = spec_.classifier();
    if (spec.dense) inner_head(w, *spec.dense, spec.norm, width);
    is_frozen_ = false;
    role_ = ParameterRole::kOutputs;
    w.outputs = linear(spec.outputs, {std::ssize(spec_.labels), width});
    return w;
  }

  const ModelSpec& spec_;
  Parameters& parameters_;
  Device& device_;
  Communicator& shards_;
  std::vector<LinearModule> modules_;  // Under LoRA.
  // Of the parameters that are being declared.
  std::string prefix_;
  ParameterRole role_ = ParameterRole::kBody;
  bool is_frozen_ = false;
};

// A bias that only shifts the outputs then has a true gradient of zero. Summing it would give
// rounding noise, which an optimizer magnifies, and which differs from plan to plan.
void stop_gradients_that_cancel(const ModelSpec& spec, ModelWeights& w) {
  if (spec.head == Head::kPooling) {
    for (size_t i = spec.embedding_layers.size(); i-- > 0;) {
      if (spec.embedding_layers[i].activation) return;
      w.head.embedding_layers[i].bias.gradient = {};
    }
    if (std::ranges::count(spec.pooling, Pooling::kMeanSqrtLength) > 0) return;
  } else {
    const ClassifierSpec& head = spec.classifier();
    w.head.outputs.bias.gradient = {};
    if (head.dropout > 0) return;
    w.head.norm.beta.gradient = {};
    if (head.dense || head.input_dropout > 0) return;
  }
  const bool convolves_last = spec.convolution && w.blocks.size() == 1;
  Norm& last = spec.final_norm  ? w.final_norm
               : convolves_last ? w.convolution.norm
                                : w.blocks.back().mlp.norms.post;
  last.beta.gradient = {};
}

// Finds the norm that each branch meets, from the top of the model down.
void join_sublayers(ModelWeights& w) {
  Junction above{.norm = w.final_norm};
  for (auto block = w.blocks.rbegin(); block != w.blocks.rend(); ++block) {
    for (SublayerNorms* norms : {&block->mlp.norms, &block->attention.norms}) {
      if (norms->post.present() == above.norm.present()) {
        fail(ErrorKind::kInternal, "the model needs exactly one norm after each sublayer");
      }
      norms->exit = norms->post.present() ? Junction{norms->post} : above;
      above = {norms->pre, /*is_pre_norm=*/true};
    }
  }
  w.embeddings.exit = above;
}

}  // namespace

int ModelWeights::lowest_trained_block() const {
  if (embeddings.trains()) return 0;
  return static_cast<int>(std::ranges::find_if(blocks, &BlockWeights::trains) - blocks.begin());
}

std::vector<int> tensor_parallel_degrees(const ModelSpec& spec) {
  std::vector<int> degrees;
  for (int degree = 1; degree <= spec.blocks.front().attention.heads; ++degree) {
    const auto divides = [&](const BlockSpec& block) {
      return block.attention.heads % degree == 0 && block.mlp.intermediate_size % degree == 0;
    };
    const bool last_has_words =
        Shard{degree - 1, degree}.part_of(spec.vocab_size).first < spec.vocab_size;
    if (last_has_words && std::ranges::all_of(spec.blocks, divides)) degrees.push_back(degree);
  }
  return degrees;
}

ModelWeights declare_weights(const ModelSpec& spec, Parameters& parameters, Device& device,
                             Communicator& shards) {
  ModelWeights weights = WeightDeclarer(spec, parameters, device, shards).model();
  if (spec.loss_ignores_shifts) stop_gradients_that_cancel(spec, weights);
  join_sublayers(weights);
  return weights;
}

}  // namespace berth

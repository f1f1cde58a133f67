#include "engine/nn/micro_batch.h"

#include <algorithm>
#include <cstring>

namespace berth {
namespace {

struct HostBatch {
  std::vector<int32_t> ids, types, positions, offsets{0}, picked_offsets{0}, picked_indices,
      picked_numbers, neighbours, buckets;
  std::vector<uint64_t> keys, picked_keys, bucket_keys;
  std::vector<float> token_scales;

  void add_row(const BatchRow& row, const ModelSpec& config) {
    const Example& example = row.example;
    if (config.row_texts == RowTexts::kOne) {
      return add_text(row, 0, example.second_segment, std::ssize(example.ids), config);
    }
    const std::span<const int32_t> ends = example.text_ends();
    const bool are_pairs = config.row_texts == RowTexts::kSeveralPairs;
    for (size_t i = 0; i < ends.size(); ++i) {
      add_text(row, i == 0 ? 0 : ends[i - 1],
               are_pairs ? example.annotations[ends.size() + i] : example.second_segment, ends[i],
               config);
    }
  }

  void add_text(const BatchRow& row, int32_t first, int32_t second_segment, int32_t end,
                const ModelSpec& config) {
    const EmbeddingSpec& embeddings = config.embeddings;
    int32_t position = embeddings.first_position();
    for (int32_t place = first; place < end; ++place) {
      const int32_t id = row.example.ids[place];
      const bool is_pad = embeddings.positions_follow_pad && id == embeddings.pad_token_id;
      ids.push_back(id);
      types.push_back(place >= second_segment ? 1 : 0);
      positions.push_back(is_pad ? id : position++);
      keys.push_back(row.token_key(place));
    }
    if (embeddings.dropped_token_id) {
      drop_tokens(row.example.ids.subspan(first, end - first), *embeddings.dropped_token_id);
    }
    const auto tokens = static_cast<int32_t>(ids.size());
    if (config.convolution) add_neighbours(offsets.back(), tokens, config.convolution->taps / 2);
    const bool picks_last = config.picks_a_token() && config.pooling[0] == Pooling::kLastToken;
    picked_indices.push_back(picks_last ? tokens - 1 : offsets.back());
    picked_keys.push_back(keys[picked_indices.back()]);
    picked_offsets.push_back(static_cast<int32_t>(picked_keys.size()));
    picked_numbers.resize(tokens);
    picked_numbers[picked_indices.back()] = picked_offsets.back();
    offsets.push_back(tokens);
  }

  void drop_tokens(std::span<const int32_t> text, int32_t dropped_id) {
    constexpr double kUsuallyKept = 1 - 0.15 * 0.8;
    const int64_t kept = std::ssize(text) - std::ranges::count(text, dropped_id);
    for (const int32_t id : text) {
      token_scales.push_back(id == dropped_id ? 0 : kUsuallyKept * std::ssize(text) / kept);
    }
  }

  void add_neighbours(int32_t first, int32_t end, int32_t reach) {
    for (int32_t token = first; token < end; ++token) {
      for (int32_t other = token - reach; other <= token + reach; ++other) {
        neighbours.push_back(other >= first && other < end ? other : -1);
      }
    }
  }

  void add_distances(const MicroBatch& batch, const RelativeSpec& relative) {
    for (int32_t distance = 1 - batch.shape.longest; distance < batch.shape.longest; ++distance) {
      buckets.push_back(relative.bucket_of(distance));
      bucket_keys.push_back(derive_key(batch.batch_key, buckets.back()));
    }
  }
};

// Arrays that lie end to end in a block of the device's memory, and their copy on the host.
class Parcel {
 public:
  Parcel(Device& device, int64_t words)
      : device_(device),
        block_(device.arena().tensor(DType::kI32, 1, words)),
        host_(device.is_dry() ? 0 : words) {}

  // Those that `values` lacks, as on a dry device, are zero. With no size it is absent.
  template <typename T>
  Tensor add(DType dtype, int64_t size, const std::vector<T>& values) {
    if (size == 0) return {};
    if (!device_.is_dry()) std::memcpy(&host_[used_], values.data(), values.size() * sizeof(T));
    Tensor array = block_.view(used_, 1, size);
    array.dtype = dtype;
    used_ += array.bytes() / size_of(DType::kI32);
    return array;
  }

  void upload() const { device_.upload(block_, host_.data()); }

 private:
  Device& device_;
  Tensor block_;
  std::vector<int32_t> host_;
  int64_t used_ = 0;
};

}  // namespace

void MicroBatch::add(const BatchRow& row) {
  const auto length = static_cast<int32_t>(row.example.ids.size());
  shape = {shape.tokens + length, shape.rows + 1, std::max(shape.longest, length)};
  rows.push_back(row);
}

int64_t MicroBatch::texts(const ModelSpec& config) const {
  if (config.row_texts == RowTexts::kOne) return shape.rows;
  if (rows.empty()) return std::min(shape.rows * config.texts_per_row, shape.tokens);
  int64_t count = 0;
  for (const BatchRow& row : rows) count += std::ssize(row.example.text_ends());
  return count;
}

void TokenSet::clear_padding(Device& device, Tensor per_token) const {
  if (padding > 0) device.run(Zero{per_token.slice_rows(count() - padding, padding)});
}

PackedBatch upload_batch(Device& device, const MicroBatch& batch, const ModelSpec& config) {
  HostBatch host;
  for (const BatchRow& row : batch.rows) host.add_row(row, config);

  const int64_t tokens = batch.shape.tokens;
  const int64_t texts = batch.texts(config);
  const int64_t numbered = config.picks_a_token() ? tokens : 0;
  const int64_t scaled = config.embeddings.dropped_token_id ? tokens : 0;
  const int64_t neighbours = config.convolution ? tokens * config.convolution->taps : 0;
  const int64_t distances = config.relative ? 2 * batch.shape.longest - 1 : 0;
  if (config.relative && !device.is_dry()) host.add_distances(batch, *config.relative);
  Parcel parcel(device,
                5 * tokens + numbered + scaled + neighbours + 3 * distances + 5 * texts + 2);
  // The keys go first, for their alignment.
  const Tensor keys = parcel.add(DType::kU64, tokens, host.keys);
  const Tensor picked_keys = parcel.add(DType::kU64, texts, host.picked_keys);
  const Tensor bucket_keys = parcel.add(DType::kU64, distances, host.bucket_keys);
  const auto integers = [&](int64_t size, const std::vector<int32_t>& values) {
    return parcel.add(DType::kI32, size, values);
  };
  const PackedBatch packed{
      .shape = batch.shape,
      .ids = integers(tokens, host.ids),
      .types = integers(tokens, host.types),
      .positions = integers(tokens, host.positions),
      .all_tokens = {integers(texts + 1, host.offsets), keys, batch.shape.padding},
      .picked_tokens = {integers(texts + 1, host.picked_offsets), picked_keys},
      .picked_indices = integers(texts, host.picked_indices),
      .picked_numbers = integers(numbered, host.picked_numbers),
      .token_scales = parcel.add(DType::kF32, scaled, host.token_scales),
      .neighbours = integers(neighbours, host.neighbours),
      .buckets = integers(distances, host.buckets),
      .bucket_keys = bucket_keys};
  parcel.upload();
  return packed;
}

}  // namespace berth

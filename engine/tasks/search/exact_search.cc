#include "engine/tasks/search/exact_search.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/tasks/objective.h"
#include "engine/tasks/score/scorer.h"

namespace berth {
namespace {

constexpr Hit kNoHit{.score = -std::numeric_limits<float>::infinity()};
constexpr int64_t kQueriesAtOnce = 256;

}  // namespace

float similarity_of(Similarity kind, std::span<const float> a, std::span<const float> b) {
  if (kind == Similarity::kDot) return dot_product(a, b);
  if (kind == Similarity::kCosine) {
    return dot_product(a, b) / length_of_vector(a) / length_of_vector(b);
  }
  const auto sum_of = [&](auto term) {
    return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F, std::plus(), term);
  };
  if (kind == Similarity::kManhattan)
    return -sum_of([](float x, float y) { return std::abs(x - y); });
  return -std::sqrt(sum_of([](float x, float y) { return (x - y) * (x - y); }));
}

VectorFile::VectorFile(const fs::path& scratch_dir, int64_t width)
    : folder_(scratch_dir, ".vectors-"),
      vectors_(File::create(folder_.path() / "vectors")),
      vector_bytes_(width * size_of(DType::kF32)),
      entries_(scratch_dir) {}

void VectorFile::add(const TextId& text, std::span<const float> vector) {
  entries_.add({text, count_++ * vector_bytes_});
  vectors_.write(vector.data(), vector.size_bytes());
}

int64_t VectorFile::settle(int64_t most) {
  const std::span<Entry> all = entries_.items();
  std::ranges::sort(all, {},
                    [](const Entry& each) { return std::pair(each.text.key, each.offset); });
  const auto copies = std::ranges::unique(all, {}, [](const Entry& each) { return each.text.key; });
  kept_ = all.first(std::min<int64_t>(most, copies.begin() - all.begin()));
  std::ranges::sort(kept_, {}, &Entry::offset);
  return std::ssize(kept_);
}

void VectorFile::read(int64_t index, std::span<float> vector) const {
  vectors_.read_at(kept_[index].offset, vector.data(), vector.size_bytes());
}

ExactSearch::ExactSearch(const fs::path& scratch_dir, std::shared_ptr<Backend> host,
                         Options options)
    : options_(std::move(options)),
      rows_at_once_(std::clamp<int64_t>(2 * kMiB / size_of(DType::kF32) / options_.width, 1, 1024)),
      device_(std::move(host)),
      queries_(scratch_dir, options_.width),
      early_documents_(scratch_dir, options_.width),
      folder_(scratch_dir, ".hits-"),
      hits_(File::create(folder_.path() / "hits")) {}

std::vector<float> ExactSearch::prepared(std::span<const float> embedding) const {
  std::vector<float> vector(embedding.begin(), embedding.end());
  if (options_.similarity != Similarity::kCosine) return vector;
  const float length = length_of_vector(embedding);
  for (float& value : vector) value /= length;
  return vector;
}

void ExactSearch::add_query(const TextId& text, std::span<const float> embedding) {
  queries_.add(text, prepared(embedding));
}

void ExactSearch::add_document(const TextId& text, std::span<const float> embedding) {
  if (query_count_ < 0) return early_documents_.add(text, prepared(embedding));
  add_to_block(text, prepared(embedding));
}

void ExactSearch::close_queries() {
  query_count_ = queries_.settle(options_.most_queries);
  const std::vector<Hit> none(options_.depth, kNoHit);
  for (int64_t i = 0; i < query_count_; ++i) hits_.write(none.data(), std::span(none).size_bytes());

  std::vector<float> vector(options_.width);
  const int64_t count = early_documents_.settle(INT64_MAX);
  for (int64_t i = 0; i < count; ++i) {
    early_documents_.read(i, vector);
    add_to_block(early_documents_.id(i), vector);
  }
}

void ExactSearch::add_to_block(const TextId& text, std::span<const float> vector) {
  ++documents_;
  block_ids_.push_back(text);
  block_.insert(block_.end(), vector.begin(), vector.end());
  if (std::ssize(block_ids_) == rows_at_once_) search_block();
}

std::vector<Hit> ExactSearch::read_hits(int64_t first, int64_t count) const {
  std::vector<Hit> hits(count * options_.depth);
  hits_.read_at(first * options_.depth * sizeof(Hit), hits.data(), std::span(hits).size_bytes());
  return hits;
}

void ExactSearch::search_block() {
  const int64_t width = options_.width, depth = options_.depth;
  const int64_t step = std::min(kQueriesAtOnce, rows_at_once_);
  for (int64_t first = 0; first < query_count_ && !block_ids_.empty(); first += step) {
    const int64_t count = std::min(step, query_count_ - first);
    std::vector<float> queries(count * width);
    for (int64_t i = 0; i < count; ++i) {
      queries_.read(first + i, std::span(queries).subspan(i * width, width));
    }
    const std::vector<float> scores = scores_against_block(queries);
    std::vector<Hit> hits = read_hits(first, count);
    auto score = scores.begin();
    for (int64_t i = 0; i < count; ++i) {
      const std::span<Hit> own = std::span(hits).subspan(i * depth, depth);
      for (const TextId& document : block_ids_) {
        if (*score > own.back().score) offer(queries_.id(first + i).key, {document, *score}, own);
        ++score;
      }
    }
    hits_.write_at(first * depth * sizeof(Hit), hits.data(), std::span(hits).size_bytes());
  }
  block_ids_.clear();
  block_.clear();
}

std::vector<float> ExactSearch::scores_against_block(std::span<const float> queries) {
  const int64_t width = options_.width;
  const int64_t rows = std::ssize(queries) / width, cols = std::ssize(block_ids_);
  // From dot products, the distance between near vectors would be mostly rounding.
  if (options_.similarity >= Similarity::kEuclidean) {
    std::vector<float> scores(rows * cols);
    for (int64_t i = 0; i < rows * cols; ++i) {
      scores[i] = similarity_of(options_.similarity, queries.subspan(i / cols * width, width),
                                std::span(block_).subspan(i % cols * width, width));
    }
    return scores;
  }
  return device_.run([&](Device& device) {
    const Matmul product{.c = device.arena().tensor(DType::kF32, rows, cols),
                         .a = device.arena().tensor(DType::kF32, rows, width),
                         .b = device.arena().tensor(DType::kF32, cols, width),
                         .transpose_b = true};
    device.upload(product.a, queries.data());
    device.upload(product.b, block_.data());
    device.run(product);
    return download_floats(device, product.c);
  });
}

void ExactSearch::offer(uint64_t query, Hit hit, std::span<Hit> hits) const {
  for (const Hit& other : hits) {
    if (other.score == kNoHit.score) break;
    if (other.document.key == hit.document.key) return;
    if (other.document.tokens == hit.document.tokens) hit.score = other.score;
  }
  const auto place = std::ranges::upper_bound(hits, hit.score, std::greater(), &Hit::score);
  if (place == hits.end() || options_.passes_over(query, hit.document.key)) return;
  std::shift_right(place, hits.end(), 1);
  *place = hit;
}

void ExactSearch::finish(const std::function<void(const TextId&, std::span<const Hit>)>& visit) {
  search_block();
  for (int64_t query = 0; query < query_count_; ++query) {
    const std::vector<Hit> hits = read_hits(query, 1);
    visit(queries_.id(query), {hits.begin(), std::ranges::find(hits, kNoHit.score, &Hit::score)});
  }
}

}  // namespace berth

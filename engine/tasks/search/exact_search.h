#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "common/scratch_list.h"
#include "common/units.h"
#include "engine/tasks/score/host_device.h"

namespace berth {

// Under the last two, it is minus the distance.
enum class Similarity { kCosine, kDot, kEuclidean, kManhattan };
inline constexpr std::string_view kSimilarityNames[] = {"cosine", "dot", "euclidean", "manhattan"};

float similarity_of(Similarity kind, std::span<const float> a, std::span<const float> b);

struct TextId {
  uint64_t key = 0;   // Texts with the same key are one, and the first stands for them all.
  int64_t place = 0;  // The caller's own.
  // A hash of them. Documents with the same tokens tie, though their embeddings may differ by
  // rounding that depends on the plan.
  uint64_t tokens = 0;
};

struct Hit {
  TextId document;
  float score = 0;
};

// Embeddings that wait on the disk.
class VectorFile {
 public:
  VectorFile(const fs::path& scratch_dir, int64_t width);

  void add(const TextId& text, std::span<const float> vector);
  // Call once, after the last. Keeps one of each key, in the order in which they came, and of those
  // only the `most` with the lowest keys. Returns how many that is.
  int64_t settle(int64_t most);
  TextId id(int64_t index) const { return kept_[index].text; }
  void read(int64_t index, std::span<float> vector) const;

 private:
  struct Entry {
    TextId text;
    int64_t offset = 0;
  };

  TempDir folder_;
  File vectors_;
  int64_t vector_bytes_;
  int64_t count_ = 0;
  ScratchList<Entry> entries_;
  std::span<Entry> kept_;
};

// Finds each query's nearest documents, by comparing it with every one. It holds a block of each
// kind at a time, and the rest is on the disk. Of documents that tie, the earlier comes first.
class ExactSearch {
 public:
  // What it holds at most, for any width and a depth of up to kScoredRanks.
  static constexpr int64_t kMostBytes = 16 * kMiB;

  struct Options {
    int64_t width = 0;
    Similarity similarity = Similarity::kCosine;
    int64_t depth = 0;  // How many to find for each query.
    int64_t most_queries = INT64_MAX;
    // Asked only of a document that would otherwise be among a query's hits, after close_queries().
    std::function<bool(uint64_t query, uint64_t document)> passes_over;
  };

  ExactSearch(const fs::path& scratch_dir, std::shared_ptr<Backend> host, Options options);

  void add_query(const TextId& text, std::span<const float> embedding);
  void add_document(const TextId& text, std::span<const float> embedding);
  // There are no more. Later documents are searched as they come, and so take no room on the disk.
  void close_queries();
  // After close_queries(). Visits the queries in order, with their hits from the best down.
  void finish(const std::function<void(const TextId& query, std::span<const Hit>)>& visit);

  int64_t documents() const { return documents_; }

 private:
  // Scaled to length 1, if dot products are to be cosines.
  std::vector<float> prepared(std::span<const float> embedding) const;
  void add_to_block(const TextId& text, std::span<const float> vector);
  void search_block();
  std::vector<float> scores_against_block(std::span<const float> queries);
  void offer(uint64_t query, Hit hit, std::span<Hit> hits) const;
  std::vector<Hit> read_hits(int64_t first, int64_t count) const;

  Options options_;
  int64_t rows_at_once_;
  HostDevice device_;
  VectorFile queries_;
  VectorFile early_documents_;
  TempDir folder_;
  File hits_;                 // `depth` for each query.
  int64_t query_count_ = -1;  // Until they are closed.
  int64_t documents_ = 0;
  std::vector<TextId> block_ids_;
  std::vector<float> block_;
};

}  // namespace berth

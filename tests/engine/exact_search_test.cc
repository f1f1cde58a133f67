#include "engine/tasks/search/exact_search.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "kernels/cpu/backend.h"

namespace berth {
namespace {

// Small whole numbers make every product exact, and many ties.
class SearchedVectors {
 public:
  SearchedVectors(int count, int width, int keys, std::mt19937& random) {
    std::map<uint64_t, std::vector<float>> by_key;
    for (int64_t place = 0; place < count; ++place) {
      const uint64_t key = random() % keys;
      std::vector<float>& vector = by_key[key];
      if (vector.empty()) distinct.push_back(place);
      while (std::ssize(vector) < width) vector.push_back(static_cast<float>(random() % 9) - 4);
      ids.push_back({key, place, /*tokens=*/key});
      vectors.push_back(vector);
    }
  }

  std::vector<TextId> ids;
  std::vector<std::vector<float>> vectors;
  std::vector<int64_t> distinct;  // The places of each key's first.
};

bool is_passed_over(uint64_t query, uint64_t document) { return (query + document) % 5 == 0; }

std::vector<int64_t> sorted_nearest(const SearchedVectors& documents, Similarity similarity,
                                    uint64_t query, std::span<const float> vector) {
  std::vector<std::pair<float, int64_t>> all;
  for (const int64_t place : documents.distinct) {
    if (is_passed_over(query, documents.ids[place].key)) continue;
    all.emplace_back(-similarity_of(similarity, vector, documents.vectors[place]), place);
  }
  std::ranges::sort(all);
  std::vector<int64_t> places(all.size());
  std::ranges::transform(all, places.begin(), [](auto& each) { return each.second; });
  return places;
}

TEST(ExactSearchTest, FindsWhatSortingEverythingFinds) {
  struct Sizes {
    int queries, documents, depth;
  };
  std::mt19937 random(1);
  // Past a block of queries, past two of documents, and with fewer documents than the depth.
  for (const auto [asked, held, depth] :
       {Sizes{1, 1, 1}, {300, 40, 5}, {4, 2300, 20}, {9, 30, 100}}) {
    for (const Similarity similarity : {Similarity::kDot, Similarity::kManhattan}) {
      const SearchedVectors queries(asked, 3, 9 * asked, random),
          documents(held, 3, 9 * held, random);
      const TempDir folder;
      ExactSearch search(folder.path(), open_cpu_backend(1),
                         {3, similarity, depth, INT64_MAX, is_passed_over});
      for (int i = 0; i < asked; ++i) search.add_query(queries.ids[i], queries.vectors[i]);
      for (int i = 0; i < held; ++i) {
        if (i == held / 3) search.close_queries();
        search.add_document(documents.ids[i], documents.vectors[i]);
      }

      std::vector<int64_t> visited;
      search.finish([&](const TextId& query, std::span<const Hit> hits) {
        visited.push_back(query.place);
        std::vector<int64_t> wanted =
            sorted_nearest(documents, similarity, query.key, queries.vectors[query.place]);
        wanted.resize(std::min<size_t>(wanted.size(), depth));
        std::vector<int64_t> found;
        for (const Hit& hit : hits) found.push_back(hit.document.place);
        EXPECT_EQ(found, wanted) << asked << " queries, at " << query.place;
      });
      EXPECT_EQ(visited, queries.distinct);
    }
  }
}

TEST(ExactSearchTest, DocumentsWithTheSameTokensTieHoweverTheyWereRounded) {
  for (const int64_t depth : {1, 2}) {
    const TempDir folder;
    ExactSearch search(folder.path(), open_cpu_backend(1),
                       {1, Similarity::kDot, depth, INT64_MAX, [](auto, auto) { return false; }});
    search.add_query({}, std::vector{1.0F});
    search.close_queries();
    search.add_document({.key = 1, .tokens = 7}, std::vector{0.5F});
    search.add_document({.key = 2, .tokens = 7}, std::vector{0.5000001F});
    std::vector<uint64_t> found;
    search.finish([&](const TextId& /*query*/, std::span<const Hit> hits) {
      for (const Hit& hit : hits) found.push_back(hit.document.key);
    });
    EXPECT_EQ(found, (depth == 1 ? std::vector<uint64_t>{1} : std::vector<uint64_t>{1, 2}));
  }
}

TEST(ExactSearchTest, ASampleOfQueriesIsTheSameInAnyOrder) {
  for (const std::vector<uint64_t>& keys : {std::vector<uint64_t>{7, 3, 9, 3, 5}, {9, 5, 7, 3}}) {
    const TempDir folder;
    ExactSearch search(folder.path(), open_cpu_backend(1),
                       {1, Similarity::kDot, 1, /*most_queries=*/2});
    for (const uint64_t key : keys) search.add_query({key}, std::vector{1.0F});
    search.close_queries();
    std::multiset<uint64_t> sample;
    search.finish([&](const TextId& query, auto /*hits*/) { sample.insert(query.key); });
    EXPECT_EQ(sample, (std::multiset<uint64_t>{3, 5}));
  }
}

}  // namespace
}  // namespace berth

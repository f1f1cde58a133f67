#include "engine/step/optim/gradients.h"

#include <algorithm>

namespace berth {
namespace {

// A bucket is large enough to keep a link busy, and small enough that the last to leave does not
// hold the step up for long.
constexpr int64_t kLargestBucket = 24 * kMiB / size_of(DType::kF32);
constexpr int64_t kFewestBuckets = 4;

std::vector<Range> cut_into_buckets(int64_t elements, int equal_parts) {
  const int64_t size = round_up(std::min(kLargestBucket, ceil_div(elements, kFewestBuckets)),
                                equal_parts * Parameters::kAlignedElements);
  std::vector<Range> buckets;
  for (int64_t first = 0; first < elements; first += size) {
    buckets.push_back({first, std::min(size, elements - first)});
  }
  return buckets;
}

Range own_part(const Range& range, const Communicator& group) {
  const Range part = Shard{group.rank(), group.size()}.part_of(range.count);
  return range.overlap({range.first + part.first, part.count});
}

}  // namespace

GradientExchange::GradientExchange(const Parameters& parameters, bool sharded, Device& device,
                                   const Groups& groups)
    : parameters_(parameters),
      sharded_(sharded && groups.replicas.size() > 1),
      device_(device),
      groups_(groups),
      buckets_(cut_into_buckets(parameters.all().value.cols, sharded ? groups.replicas.size() : 1)),
      unsent_(std::ssize(buckets_)) {
  if (sharded_) {
    for (const Range& bucket : buckets_) owned_.push_back(own_part(bucket, groups.replicas));
  } else {
    owned_.push_back({0, parameters.all().value.cols});
  }
}

void GradientExchange::send_from(int64_t element) {
  while (unsent_ > 0 && buckets_[unsent_ - 1].first >= element) {
    const Tensor bucket = elements_of(parameters_.all().gradient, buckets_[--unsent_]);
    if (sharded_) {
      groups_.replicas.start_reduce_scatter(bucket);
    } else {
      groups_.replicas.start_all_reduce(bucket);
    }
  }
}

void GradientExchange::finish(Tensor squared_norm) {
  send_from(0);
  groups_.replicas.finish();
  unsent_ = std::ssize(buckets_);

  // See Sharding. Once the partial gradients are summed, every shard has all the unsplit ones.
  if (const Range partial = parameters_.partial(); partial.count > 0) {
    groups_.shards.all_reduce(elements_of(parameters_.all().gradient, partial));
  }
  const Tensor unsplit = elements_of(parameters_.all().gradient, parameters_.unsplit());
  if (groups_.shards.rank() > 0) device_.run(Zero{unsplit});
  add_squared_norm(squared_norm);
  groups_.shards.all_reduce(unsplit);
}

void GradientExchange::add_squared_norm(Tensor squared_norm) const {
  const std::vector<Range> ranges =
      sharded_ ? owned_ : std::vector{own_part(owned_.front(), groups_.replicas)};
  const ArenaScope scratch(device_.arena());
  const Tensor terms = device_.arena().tensor(DType::kF32, std::ssize(ranges), 1);
  device_.run(Zero{terms});
  for (int64_t i = 0; i < terms.rows; ++i) {
    if (ranges[i].count == 0) continue;
    device_.run(SumSquares{.total = terms.slice_rows(i, 1),
                           .x = elements_of(parameters_.all().gradient, ranges[i])});
  }
  device_.run(AddColumnSums{.sums = squared_norm, .x = terms});
}

void GradientExchange::share_owned(Tensor flat) const {
  if (!sharded_) return;
  for (const Range& bucket : buckets_) groups_.replicas.all_gather(elements_of(flat, bucket));
}

}  // namespace berth

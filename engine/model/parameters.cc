#include "engine/model/parameters.h"

#include <utility>

#include "common/units.h"
#include "kernels/backend.h"

namespace berth {

Parameter Parameters::add(int64_t& next, int64_t rows, int64_t cols) {
  // cuBLASLt's fastest kernels want every matrix aligned, in the narrowest type too.
  constexpr int64_t kAlignedElements = kArenaAlignment / size_of(DType::kBF16);
  const int64_t first = std::exchange(next, next + round_up(rows * cols, kAlignedElements));
  return {all_.value.view(first, rows, cols), all_.low.view(first, rows, cols),
          all_.gradient.view(first, rows, cols)};
}

void Parameters::name_matrix(std::string name, const Parameter& matrix) {
  named_.push_back({std::move(name), {matrix.value.rows, matrix.value.cols}, matrix});
}

void Parameters::name_vector(std::string name, const Parameter& vector) {
  named_.push_back({std::move(name), {vector.value.cols}, vector});
}

void Parameters::allocate(Arena& arena, DType low) {
  const int64_t elements = next_matrix_ + next_vector_;
  all_.value = arena.tensor(DType::kF32, 1, elements);
  all_.low = low == DType::kF32 ? all_.value : arena.tensor(low, 1, elements);
  all_.gradient = arena.like(all_.value);
  next_vector_ = std::exchange(next_matrix_, 0);
  named_.clear();
}

}  // namespace berth

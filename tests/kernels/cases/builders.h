#pragma once

// The parts of the table of op cases, and what their builders share.

#include <vector>

#include "tests/kernels/op_cases.h"
#include "tests/kernels/reference.h"

namespace berth::test {

std::vector<OpFamily> layer_families();
std::vector<OpFamily> attention_families();
std::vector<OpFamily> embedding_families();
std::vector<OpFamily> loss_families();
std::vector<OpFamily> optimizer_families();

inline Dropout dropout_of(Operands& o, const OpCase& s, int64_t rows) {
  Dropout dropout = o.dropout(rows, s.has(kDrop) ? 0.3F : 0);
  dropout.first_head = rows % 3;
  return dropout;
}

// Columns of a wider matrix, if the case asks for that. A deviation of 0 leaves them blank.
inline Tensor matrix(Operands& o, const OpCase& s, DType dtype, int64_t rows, int64_t cols,
                     double deviation = 1) {
  const int64_t margin = s.has(kStridedViews) ? 8 : 0;
  const Tensor whole = deviation == 0 ? o.blank(dtype, rows, cols + 2 * margin)
                                      : o.normal(dtype, rows, cols + 2 * margin, deviation);
  return whole.slice_cols(margin, cols);
}

// Of m lists. The first has k rows, and the others no more. Shapes alone have just one.
inline std::vector<int32_t> list_offsets(const Operands& o, const OpCase& s) {
  std::vector<int32_t> offsets = {0};
  for (int64_t e = 0; e < (o.has_values() ? s.m : 1); ++e) {
    offsets.push_back(offsets.back() + s.k - e * 7 % s.k);
  }
  return offsets;
}

// Leaves a forward op's results where its backward op expects them.
template <typename Forward>
Forward after_running(Operands& o, const Op& forward) {
  if (o.has_values()) {
    o.settle();
    run_reference(forward, o);
  }
  return std::get<Forward>(forward);
}

// Shapes for the ops that go over a matrix, each with and without `flags`.
inline std::vector<OpCase> matrices(unsigned flags, const std::vector<OpCase>& more = {}) {
  std::vector<OpCase> cases = {{1, 1},   {1, 7},    {17, 6},
                               {3, 33},  {33, 128}, {131, 70},
                               {5, 771}, {4200, 3}, {4099, 768, 1, kFullSize}};
  for (size_t i = 0, count = cases.size(); flags != 0 && i < count; ++i) {
    cases.push_back(cases[i]);
    cases.back().flags |= flags;
  }
  cases.insert(cases.end(), more.begin(), more.end());
  return cases;
}

}  // namespace berth::test

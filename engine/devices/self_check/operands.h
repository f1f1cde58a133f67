#pragma once

// Finds an op's tensors from its declaration alone, so that no list of them can fall out of date.

#include <tuple>
#include <type_traits>

#include "kernels/tensor.h"

namespace berth {

struct AnyField {
  template <typename T>
  operator T() const;
};

template <typename Aggregate, typename... Fields>
constexpr int count_fields() {
  if constexpr (requires { Aggregate{Fields{}..., AnyField{}}; }) {
    return count_fields<Aggregate, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

// A tuple of references.
template <typename Aggregate>
auto fields_of(Aggregate& aggregate) {
#define BERTH_TIE_IF(count, ...)                        \
  if constexpr (count_fields<Aggregate>() == (count)) { \
    auto& [__VA_ARGS__] = aggregate;                    \
    return std::tie(__VA_ARGS__);                       \
  }
  BERTH_TIE_IF(1, a)
  BERTH_TIE_IF(2, a, b)
  BERTH_TIE_IF(3, a, b, c)
  BERTH_TIE_IF(4, a, b, c, d)
  BERTH_TIE_IF(5, a, b, c, d, e)
  BERTH_TIE_IF(6, a, b, c, d, e, f)
  BERTH_TIE_IF(7, a, b, c, d, e, f, g)
  BERTH_TIE_IF(8, a, b, c, d, e, f, g, h)
  BERTH_TIE_IF(9, a, b, c, d, e, f, g, h, i)
  BERTH_TIE_IF(10, a, b, c, d, e, f, g, h, i, j)
  BERTH_TIE_IF(11, a, b, c, d, e, f, g, h, i, j, k)
  BERTH_TIE_IF(12, a, b, c, d, e, f, g, h, i, j, k, l)
  BERTH_TIE_IF(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  BERTH_TIE_IF(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  BERTH_TIE_IF(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  BERTH_TIE_IF(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef BERTH_TIE_IF
}

// Calls visit(Tensor&) on each tensor that is present in an op, or in a part of one, in order.
template <typename Part, typename Visit>
void for_each_tensor(Part& part, const Visit& visit) {
  if constexpr (std::is_same_v<Part, Tensor>) {
    if (part.present()) visit(part);
  } else if constexpr (requires { part.begin(); }) {
    for (auto& element : part) for_each_tensor(element, visit);
  } else if constexpr (std::is_class_v<Part>) {
    std::apply([&](auto&... fields) { (for_each_tensor(fields, visit), ...); }, fields_of(part));
  }
}

}  // namespace berth

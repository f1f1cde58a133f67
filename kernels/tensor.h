#pragma once

#include <cstddef>
#include <cstdint>

namespace berth {

enum class DType { kF32, kBF16, kF16, kI32, kU64 };

constexpr int64_t size_of(DType dtype) {
  return dtype == DType::kBF16 || dtype == DType::kF16 ? 2 : dtype == DType::kU64 ? 8 : 4;
}

// A view of a row-major matrix in one device's memory; a vector is a single row. It owns nothing.
// In a dry run `data` is null and only the shape means anything. An op's optional operand is left
// out by leaving it default-constructed.
struct Tensor {
  std::byte* data = nullptr;
  DType dtype = DType::kF32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;  // Elements from one row to the next.

  bool operator==(const Tensor&) const = default;

  bool present() const { return cols > 0; }
  bool contiguous() const { return rows <= 1 || stride == cols; }
  int64_t size() const { return rows * cols; }
  int64_t bytes() const { return size() * size_of(dtype); }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  template <typename T>
  T* row(int64_t index) const {
    return as<T>() + index * stride;
  }

  Tensor slice_rows(int64_t first, int64_t count) const {
    return {at(first * stride), dtype, count, cols, stride};
  }
  Tensor slice_cols(int64_t first, int64_t count) const {
    return {at(first), dtype, rows, count, stride};
  }
  // The elements of a contiguous tensor from `first` on, seen as a matrix of another shape.
  Tensor view(int64_t first, int64_t new_rows, int64_t new_cols) const {
    return {at(first), dtype, new_rows, new_cols, new_cols};
  }

 private:
  std::byte* at(int64_t element) const {
    return data == nullptr ? nullptr : data + element * size_of(dtype);
  }
};

}  // namespace berth

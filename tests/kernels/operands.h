#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "kernels/ops.h"

namespace berth::test {

inline constexpr double kF32Tolerance = 1e-5;

// The relative error of rounding to a 16-bit type, and 0 for any other.
constexpr double rounding_of(DType dtype) {
  return dtype == DType::kBF16 ? 0x1p-8 : dtype == DType::kF16 ? 0x1p-11 : 0;
}

// A tensor's values in double precision.
struct Doubles {
  double* data = nullptr;
  int64_t stride = 0;

  double& operator()(int64_t row, int64_t col) const { return data[row * stride + col]; }
  double& operator[](int64_t col) const { return data[col]; }
};

// The operands of one op case. It lays tensors out in a device's memory, with guard bytes between
// them, and keeps their values on the host for the reference to compute with. Guards, outputs and
// scratch are bytes of 0xff, which is NaN in every floating-point type.
class Operands {
 public:
  struct Options {
    std::byte* memory = nullptr;  // The device's, and never touched. Null for shapes alone.
    DType compute_dtype = DType::kF32;
    bool misaligned = false;  // Whether tensors are aligned to their element size and no more.
  };

  explicit Operands(const Options& options) : options_(options) {}

  DType compute_dtype() const { return options_.compute_dtype; }
  // Whether any tensor so far has that type.
  bool uses_compute_dtype() const { return uses_compute_dtype_; }
  bool has_values() const { return options_.memory != nullptr; }

  Tensor blank(DType dtype, int64_t rows, int64_t cols);
  Tensor normal(DType dtype, int64_t rows, int64_t cols, double deviation = 1, double mean = 0);
  Tensor integers(const std::vector<int32_t>& values);
  Tensor indices(int64_t count, int32_t limit);  // Each below `limit`.
  Dropout dropout(int64_t rows, float rate);
  std::byte* scratch(int64_t bytes);

  Doubles read(const Tensor& tensor);
  // The same, noting that the op sets the tensor. A result may be off by `tolerance` times the
  // tensor's largest value (or 1, if that is larger), and by its rounding if it has 16 bits.
  // `rounded_first` is empty, or has for each element a term of it that may be rounded so too.
  Doubles write(const Tensor& tensor, double tolerance = kF32Tolerance,
                std::vector<double> rounded_first = {});
  uint64_t token_key(const Dropout& dropout, int64_t row) const;

  // Makes inputs of the results so far, and rounds every value to its tensor's type.
  void settle();

  // The bytes that belong at the start of the device's memory.
  std::vector<std::byte> image() const;

  // The device's memory that holds each tensor, and the scratch. The rest is guards.
  std::vector<std::span<std::byte>> extents() const;

  // What is wrong with `after`, given that `before` was the image before the op and that the values
  // here are now the reference's. Empty if nothing is.
  std::string compare(std::span<const std::byte> before, std::span<const std::byte> after);

 private:
  struct Buffer {
    Tensor tensor;
    std::vector<double> values;
    std::vector<uint64_t> keys;  // In place of `values`, which cannot hold them.
  };
  struct Result {
    Tensor tensor;
    double tolerance = 0;
    std::vector<double> rounded_first;
  };

  std::byte* place(int64_t bytes, int64_t misalignment);
  size_t buffer_holding(const std::byte* address) const;
  std::string compare_result(const Result& result, std::span<const std::byte> after);

  Options options_;
  std::mt19937_64 random_{2024};
  int64_t used_ = 0;
  bool uses_compute_dtype_ = false;
  std::deque<Buffer> buffers_;
  std::vector<Result> results_;
  std::span<std::byte> scratch_;
};

}  // namespace berth::test

#include "kernels/ops.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <typeinfo>

#include "common/error.h"
#include "kernels/cuda/attention_paths.h"

namespace berth {
namespace {

// Each adds the details of what its op has counted since `before`.
template <typename Other>
void classify(const Other& /*op*/, const Work& /*before*/, Work& /*work*/) {}

// cuBLAS shares a long sum among several tiles, as it does a weight gradient's sum over tokens.
void classify(const Matmul& op, const Work& before, Work& work) {
  constexpr int64_t kLongestUnsplitSum = 4096;
  work.product_bytes += work.memory_bytes - before.memory_bytes;
  if (op.transpose_a) return;
  (op.a.dtype == DType::kF32 ? work.fp32_flops_per_element : work.half_flops_per_element) +=
      2.0 * std::min(op.depth(), kLongestUnsplitSum);
}

// A score has two FLOPs for each column of a head in each product. It is made once for the forward
// pass's two products, and twice for the backward pass's five.
template <typename Body>
void classify_attention(const Body& op, double scores_per_product, const Work& before, Work& work) {
  work.attention_bytes += work.memory_bytes - before.memory_bytes;
  if (!cuda::suits_tensor_cores(op)) return;
  const double flops = work.attention_flops - before.attention_flops;
  work.tensor_core_attention_flops += flops;
  work.tensor_core_scores +=
      scores_per_product * flops / (2.0 * cuda::head_size(cuda::forward_of(op)));
}

void classify(const Attention& op, const Work& before, Work& work) {
  classify_attention(op, 1.0 / 2, before, work);
}

void classify(const AttentionBackward& op, const Work& before, Work& work) {
  classify_attention(op, 2.0 / 5, before, work);
}

}  // namespace

void Expect::that(bool condition, const char* complaint) const {
  if (!condition) fail(ErrorKind::kInternal, "{}", complaint);
}

void Expect::tensor(const char* name, const Tensor& x, DType dtype, Shape shape,
                    Strides strides) const {
  static constexpr const char* kTypeNames[] = {"f32", "bf16", "f16", "i32", "u64"};
  if (x.dtype == dtype && x.rows == shape.rows && x.cols == shape.cols && x.rows > 0 &&
      x.cols > 0 && x.stride >= x.cols && (strides == kStrided || x.contiguous())) {
    return;
  }
  fail(ErrorKind::kInternal, "{} is {} [{}, {}] with stride {}, not a non-empty{} {} [{}, {}]",
       name, kTypeNames[static_cast<int>(x.dtype)], x.rows, x.cols, x.stride,
       strides == kStrided ? "" : ", contiguous", kTypeNames[static_cast<int>(dtype)], shape.rows,
       shape.cols);
}

DType Expect::real(const char* name, const Tensor& x, Shape shape, Strides strides) const {
  that(x.dtype == DType::kF32 || (size_of(x.dtype) == 2 && kind_ == DeviceKind::kCuda),
       "an operand has a type that this device does not compute in");
  tensor(name, x, x.dtype, shape, strides);
  return x.dtype;
}

std::string name_of_op(const Op& op) {
  const char* mangled = std::visit([](const auto& one) { return typeid(one).name(); }, op);
  const std::unique_ptr<char, void (*)(void*)> full(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  return std::strrchr(full.get(), ':') + 1;
}

void check_op(const Op& op, DeviceKind kind) {
  try {
    std::visit([&](const auto& one) { one.check(Expect(kind)); }, op);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", name_of_op(op), error.what());
  }
}

void count_op(const Op& op, Work& work) {
  const Work before = work;
  // AddPartialSums only ends other ops, and not in proportion to the rows, as timing assumes.
  if (!std::holds_alternative<AddPartialSums>(op)) ++work.ops;
  std::visit(
      [&](const auto& one) {
        one.count(work);
        classify(one, before, work);
      },
      op);
}

int64_t scratch_bytes(const Op& op, const DeviceTraits& traits) {
  const Scratch scratch = std::visit([&](const auto& one) { return one.scratch(traits); }, op);
  if (traits.kind == DeviceKind::kCuda) return scratch.cuda_bytes;
  return traits.threads * cpu::part_scratch_bytes(scratch.cpu_floats_per_thread);
}

AddPartialSums sums_left_by(const Op& op, const DeviceTraits& traits, std::byte* scratch) {
  const auto left_by = [&](const auto& one) -> AddPartialSums {
    if constexpr (requires { one.summed(); }) {
      return {one.summed().owed(traits, scratch)};
    } else {
      return {};
    }
  };
  return std::visit(left_by, op);
}

}  // namespace berth

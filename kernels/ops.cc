#include "kernels/ops.h"

#include <cxxabi.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <typeinfo>

#include "common/error.h"

namespace berth {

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
  ++work.ops;
  std::visit([&](const auto& one) { one.count(work); }, op);
}

int64_t scratch_bytes(const Op& op, const DeviceTraits& traits) {
  const Scratch scratch = std::visit([&](const auto& one) { return one.scratch(traits); }, op);
  if (traits.kind == DeviceKind::kCuda) return scratch.cuda_bytes;
  return traits.threads * cpu::part_scratch_bytes(scratch.cpu_floats_per_thread);
}

}  // namespace berth

#include "kernels/expect.h"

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

}  // namespace berth

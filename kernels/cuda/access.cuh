#pragma once

// Two ways for a kernel to reach its operands, for those kernels that a step spends its time in.
//
// The loads of floats.cuh branch on the type and the alignment, so a thread has only one of them
// under way at a time, which is too few to keep a GPU's memory busy. Where the host can see that
// every access will be a whole vector of a known type, the kernel is compiled without the branches.

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "kernels/cuda/floats.cuh"

namespace berth::cuda {

struct AnyAccess {
  template <int N>
  __device__ static Floats<N> load(const Tensor& tensor, int64_t row, int64_t col) {
    return cuda::load<N>(tensor, row, col);
  }
  template <int N>
  __device__ static void store(const Tensor& tensor, int64_t row, int64_t col, Floats<N> x) {
    cuda::store(tensor, row, col, x);
  }
};

// For tensors that have_whole_vectors(), at columns within them. As there, an absent tensor reads
// as zeros and takes no stores.
template <DType kType>
struct VectorAccess {
  template <int N>
  __device__ static Floats<N> load(const Tensor& tensor, int64_t row, int64_t col) {
    Halfwords<N> bits = {};
    if (tensor.cols > 0)
      bits = *reinterpret_cast<Halfwords<N>*>(elements<uint16_t>(tensor, row, col));
    return make_floats<N>([&](int i) { return widen(kType, bits[i]); });
  }
  template <int N>
  __device__ static void store(const Tensor& tensor, int64_t row, int64_t col, Floats<N> x) {
    if (tensor.cols > 0) store_whole(elements<uint16_t>(tensor, row, col), narrow(kType, x));
  }

  __device__ static Quad load_f32(const Tensor& tensor, int64_t row, int64_t col) {
    float4 x = {};
    if (tensor.cols > 0) x = *reinterpret_cast<float4*>(elements<float>(tensor, row, col));
    return {{x.x, x.y, x.z, x.w}};
  }
  __device__ static void store_f32(const Tensor& tensor, int64_t row, int64_t col, Quad x) {
    store_whole(elements<float>(tensor, row, col), x);
  }
};

// Whether every row of each is made of aligned octets. That holds of an absent tensor.
inline bool have_whole_vectors(std::initializer_list<Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 && tensor.cols % kOctet == 0 &&
           (tensor.rows <= 1 || tensor.stride % kOctet == 0);
  });
}

// Calls use(a VectorAccess) and returns true, if `compute_dtype` has 16 bits and the tensors allow
// it.
template <typename Use>
bool try_vector_access(DType compute_dtype, std::initializer_list<Tensor> tensors, Use use) {
  if (size_of(compute_dtype) != 2 || !have_whole_vectors(tensors)) return false;
  compute_dtype == DType::kBF16 ? use(VectorAccess<DType::kBF16>())
                                : use(VectorAccess<DType::kF16>());
  return true;
}

// Calls use(the better access to these tensors), which are all of one type.
template <typename Use>
void with_best_access(std::initializer_list<Tensor> tensors, Use use) {
  if (!try_vector_access(tensors.begin()->dtype, tensors, use)) use(AnyAccess());
}

}  // namespace berth::cuda

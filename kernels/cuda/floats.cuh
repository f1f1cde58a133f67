#pragma once

// Kernels read and write neighbouring elements of a tensor together, as floats. A quad is 16 bytes
// of fp32, and an octet 16 bytes of bf16 or fp16. Either takes whole vector accesses where the
// address allows it, and scalar ones at a ragged edge or in a misaligned slice. The type is a
// branch that all threads take alike, so one kernel serves every precision.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <numbers>
#include <type_traits>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/tensor.h"

namespace berth::cuda {

template <int N>
struct alignas(16) Floats {
  float values[N] = {};

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

inline constexpr int kQuad = 4;
inline constexpr int kOctet = 8;
using Quad = Floats<kQuad>;
using Octet = Floats<kOctet>;

// f(0) to f(kCount - 1), unrolled so that arrays stay in registers.
template <int kCount, typename F>
__device__ inline void unrolled(F f) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) f(i);
}

// The values of f(0) to f(N - 1).
template <int N, typename F>
__device__ inline Floats<N> make_floats(F f) {
  Floats<N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result[i] = f(i);
  return result;
}

template <typename F>
__device__ inline Quad make_quad(F f) {
  return make_floats<kQuad>(f);
}
template <typename F>
__device__ inline Octet make_octet(F f) {
  return make_floats<kOctet>(f);
}

template <int N>
__device__ inline Floats<N> operator+(Floats<N> a, Floats<N> b) {
  return make_floats<N>([&](int i) { return a[i] + b[i]; });
}
template <int N>
__device__ inline Floats<N> operator-(Floats<N> a, Floats<N> b) {
  return make_floats<N>([&](int i) { return a[i] - b[i]; });
}
template <int N>
__device__ inline Floats<N> operator*(Floats<N> a, Floats<N> b) {
  return make_floats<N>([&](int i) { return a[i] * b[i]; });
}
template <int N>
__device__ inline Floats<N> operator*(Floats<N> a, float b) {
  return make_floats<N>([&](int i) { return a[i] * b; });
}

// eˣ, to within about |x| units of the last place. Subnormal results are flushed to zero.
__device__ inline float fast_exp(float x) { return ptx::exp2(x * std::numbers::log2e_v<float>); }

__device__ inline float total(Quad a) { return (a[0] + a[1]) + (a[2] + a[3]); }
__device__ inline float total(Octet a) {
  return total(make_quad([&](int i) { return a[i] + a[i + kQuad]; }));
}

// Two floats as one word of bf16 or fp16, with the first in its lower half.
__device__ inline uint32_t narrow_pair(DType dtype, float first, float second) {
  uint32_t word = 0;
  if (dtype == DType::kBF16) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  } else {
    const __half2 pair = __floats2half2_rn(first, second);
    memcpy(&word, &pair, sizeof word);
  }
  return word;
}

// A bf16 is the upper half of a float.
__device__ inline float widen(DType dtype, uint16_t bits) {
  return dtype == DType::kBF16 ? __uint_as_float(uint32_t{bits} << 16)
                               : __half2float(__ushort_as_half(bits));
}

// N elements of 16 bits, as one access moves them.
template <int N>
struct alignas(2 * N) Halfwords {
  uint32_t words[N / 2];

  __device__ uint16_t operator[](int i) const { return words[i / 2] >> (i % 2 * 16); }
};

template <int N>
__device__ inline Halfwords<N> narrow(DType dtype, Floats<N> x) {
  Halfwords<N> bits = {};
  unrolled<N / 2>([&](int i) { bits.words[i] = narrow_pair(dtype, x[2 * i], x[2 * i + 1]); });
  return bits;
}

template <typename T>
__device__ inline T* elements(const Tensor& tensor, int64_t row = 0, int64_t col = 0) {
  return reinterpret_cast<T*>(tensor.data) + row * tensor.stride + col;
}

// Whether N elements from `first` on are among the `count` that remain, and aligned as a vector.
template <int N, typename T>
__device__ inline bool is_vector(const T* first, int64_t count) {
  return count >= N && reinterpret_cast<uintptr_t>(first) % (N * sizeof(T)) == 0;
}

// A store of 8 or 16 bytes. nvcc may split a plain assignment into words, to share them with the
// scalar path beside it.
template <typename Vector>
__device__ inline void store_whole(void* to, const Vector& vector) {
  std::conditional_t<sizeof(Vector) == 16, float4, double> bits;
  memcpy(&bits, &vector, sizeof bits);
  __stwb(static_cast<decltype(bits)*>(to), bits);
}

// In loads, columns past the last read as zero, and in stores they are left out. So is all of an
// absent tensor. The forms for a tensor that is known to be fp32 spare the code for other types.

template <int N = kQuad>
__device__ inline Floats<N> load_f32(const Tensor& tensor, int64_t row, int64_t col) {
  if constexpr (N == kOctet) {
    const Quad halves[] = {load_f32(tensor, row, col), load_f32(tensor, row, col + kQuad)};
    return make_octet([&](int i) { return halves[i / kQuad][i % kQuad]; });
  } else {
    const int64_t count = tensor.cols - col;
    if (count <= 0) return {};
    const float* from = elements<float>(tensor, row, col);
    if (!is_vector<kQuad>(from, count)) {
      return make_quad([&](int i) { return i < count ? from[i] : 0.0F; });
    }
    const float4 vector = *reinterpret_cast<const float4*>(from);
    return {{vector.x, vector.y, vector.z, vector.w}};
  }
}

template <int N = kQuad>
__device__ inline void store_f32(const Tensor& tensor, int64_t row, int64_t col, Floats<N> x) {
#pragma unroll
  for (int first = 0; first < N; first += kQuad) {
    const int64_t count = tensor.cols - col - first;
    if (count <= 0) return;
    float* to = elements<float>(tensor, row, col + first);
    if (is_vector<kQuad>(to, count)) {
      store_whole(to, float4{x[first], x[first + 1], x[first + 2], x[first + 3]});
      continue;
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (i < count) to[i] = x[first + i];
    }
  }
}

template <int N = kQuad>
__device__ inline Floats<N> load(const Tensor& tensor, int64_t row, int64_t col) {
  if (tensor.dtype == DType::kF32) return load_f32<N>(tensor, row, col);
  const int64_t count = tensor.cols - col;
  if (count <= 0) return {};
  const uint16_t* from = elements<uint16_t>(tensor, row, col);
  Halfwords<N> bits = {};
  if (is_vector<N>(from, count)) {
    bits = *reinterpret_cast<const Halfwords<N>*>(from);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) bits.words[i / 2] |= uint32_t{from[i]} << (i % 2 * 16);
    }
  }
  return make_floats<N>([&](int i) { return widen(tensor.dtype, bits[i]); });
}

template <int N = kQuad>
__device__ inline void store(const Tensor& tensor, int64_t row, int64_t col, Floats<N> x) {
  if (tensor.dtype == DType::kF32) return store_f32(tensor, row, col, x);
  const int64_t count = tensor.cols - col;
  if (count <= 0) return;
  const Halfwords<N> bits = narrow(tensor.dtype, x);
  uint16_t* to = elements<uint16_t>(tensor, row, col);
  if (is_vector<N>(to, count)) {
    store_whole(to, bits);
    return;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) to[i] = bits[i];
  }
}

}  // namespace berth::cuda

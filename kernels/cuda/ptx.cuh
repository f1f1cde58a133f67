#pragma once

// The instructions that CUDA C++ has no words for, one function each. A host compiler sees only
// the declarations.
//
// The matrix instructions are made of 8×8 matrices of 16-bit numbers, each spread over a warp in
// one register: lane l has columns 2(l % 4) and 2(l % 4) + 1 of row l / 4, the first in the lower
// half. All lanes of the warp must reach such an instruction together.

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/tensor.h"

namespace berth::cuda::ptx {

// The compute capability that this code is being compiled for, or 0 for the host.
#ifdef __CUDA_ARCH__
inline constexpr int kTarget = __CUDA_ARCH__ / 10;
#else
inline constexpr int kTarget = 0;
#endif

// The compute capability that the code which runs on such a GPU was compiled for.
int compiled_capability(int compute_capability);

// Whether this code was compiled for sm80 or later.
__device__ bool has_sm80();

// 2ˣ to within two units of the last place, with subnormal results flushed to zero.
__device__ float exp2(float x);
// 1 / x to within one unit of the last place, with subnormals flushed to zero.
__device__ float reciprocal(float x);

// Stops the kernel on a GPU before sm75, for which the code after it is then not compiled.
__device__ void require_sm75();

// From sm75 on. Loads four matrices from shared memory. Lane l gives the address of row l % 8 of
// matrix l / 8.
__device__ void load_matrices(uint32_t (&matrices)[4], const void* row);
__device__ void load_matrices_transposed(uint32_t (&matrices)[4], const void* row);

// sums += a·bᵀ, for 16 rows of `a` and 8 of `b`. sums[0] and sums[1] are laid out as the upper 8×8
// matrix of the result would be, and the others as the lower.
//
// From sm75 on, for fp16 and 8 columns.
__device__ void multiply_8(float (&sums)[4], uint32_t a_upper, uint32_t a_lower, uint32_t b);
// From sm80 on, for 16 columns. `a` is the upper and the lower left matrix, and then the right.
template <DType kType>
__device__ void multiply_16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_left,
                            uint32_t b_right);

// From sm80 on. Starts copying 16 bytes from global to shared memory, or zeros if not `present`.
__device__ void start_copy(void* to, const void* from, bool present);
// Waits for the copies that this thread has started.
__device__ void await_copies();

// The rest is for sm90 alone. A warpgroup is four neighbouring warps, which must reach a product
// together. Every matrix is 64 by 64. In registers each warp has 16 of its rows, laid out as for
// multiply_16. In shared memory it is a tile on a multiple of 1,024 bytes, with the 16 bytes number
// c of row r in place c ^ r % 8 of that row.

// Stops the kernel on any other GPU, for which the code after it is then not compiled.
__device__ void require_warpgroups();
// Lets products read what this thread has put into shared memory, after the next barrier.
__device__ void publish_to_products();
// Starts sums = a·bᵀ, of two tiles.
template <DType kType>
__device__ void start_dots(float (&sums)[8][4], const void* a, const void* b);
// Starts sums += a·b. `a` must be new in each turn of a loop: ptxas 13.0 reuses its registers.
template <DType kType>
__device__ void start_product(float (&sums)[8][4], const uint32_t (&a)[4][4], const void* b);
// Waits for the products that this warpgroup has started. Until it has been called for `sums`,
// they must be left alone.
__device__ void await_products(float (&sums)[8][4]);

#ifdef __CUDACC__

inline int compiled_capability(int compute_capability) {
  int newest = 0;
  for (const int arch : {__CUDA_ARCH_LIST__}) {
    if (arch / 10 <= compute_capability) newest = arch / 10;
  }
  return newest;
}

__device__ inline bool has_sm80() { return kTarget >= 80; }

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline void stop() {
  __trap();
  __builtin_unreachable();
}

// An instruction that the GPU lacks stops the kernel.
#define BERTH_ASM_FROM(sm, ...)         \
  if constexpr (kTarget < (sm)) stop(); \
  if constexpr (kTarget >= (sm)) asm volatile(__VA_ARGS__)

__device__ inline void require_sm75() { BERTH_ASM_FROM(75, ""); }

__device__ inline void load_matrices(uint32_t (&matrices)[4], const void* row) {
  BERTH_ASM_FROM(
      75, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(matrices[0]),
      "=r"(matrices[1]), "=r"(matrices[2]),
      "=r"(matrices[3]) : "r"(shared_address(row)) : "memory");
}

__device__ inline void load_matrices_transposed(uint32_t (&matrices)[4], const void* row) {
  BERTH_ASM_FROM(
      75,
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(matrices[0]),
      "=r"(matrices[1]), "=r"(matrices[2]),
      "=r"(matrices[3]) : "r"(shared_address(row)) : "memory");
}

__device__ inline void multiply_8(float (&sums)[4], uint32_t a_upper, uint32_t a_lower,
                                  uint32_t b) {
  BERTH_ASM_FROM(75,
                 "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" : "+f"(sums[0]),
                 "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a_upper), "r"(a_lower), "r"(b));
}

template <DType kType>
__device__ inline void multiply_16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_left,
                                   uint32_t b_right) {
#define BERTH_MULTIPLY_16(type)                                                                 \
  BERTH_ASM_FROM(80,                                                                            \
                 "mma.sync.aligned.m16n8k16.row.col.f32." type "." type                         \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                          \
                 "{%0, %1, %2, %3};" : "+f"(sums[0]),                                           \
                 "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), \
                 "r"(a[3]), "r"(b_left), "r"(b_right))
  if constexpr (kType == DType::kBF16) {
    BERTH_MULTIPLY_16("bf16");
  } else {
    BERTH_MULTIPLY_16("f16");
  }
#undef BERTH_MULTIPLY_16
}

__device__ inline void start_copy(void* to, const void* from, bool present) {
  BERTH_ASM_FROM(80, "cp.async.cg.shared.global [%0], [%1], 16, %2;" : : "r"(shared_address(to)),
                 "l"(from), "r"(present ? 16 : 0) : "memory");
}

__device__ inline void await_copies() { BERTH_ASM_FROM(80, "cp.async.wait_all;" : : : "memory"); }

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define BERTH_ASM_SM90A(...) asm volatile(__VA_ARGS__)
#else
#define BERTH_ASM_SM90A(...) stop()
#endif
#define BERTH_FOUR(as, x) as(x[0]), as(x[1]), as(x[2]), as(x[3])
#define BERTH_SUMS(as)                                                           \
  BERTH_FOUR(as, sums[0]), BERTH_FOUR(as, sums[1]), BERTH_FOUR(as, sums[2]),     \
      BERTH_FOUR(as, sums[3]), BERTH_FOUR(as, sums[4]), BERTH_FOUR(as, sums[5]), \
      BERTH_FOUR(as, sums[6]), BERTH_FOUR(as, sums[7])
#define BERTH_WGMMA_OF(type, ...)                                                               \
  BERTH_ASM_SM90A("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                   \
                  " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "    \
                  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, " \
                  "%31}, " __VA_ARGS__)
#define BERTH_WGMMA(...)                                                    \
  if constexpr (kType == DType::kBF16) BERTH_WGMMA_OF("bf16", __VA_ARGS__); \
  if constexpr (kType == DType::kF16) BERTH_WGMMA_OF("f16", __VA_ARGS__)

__device__ inline void require_warpgroups() { BERTH_ASM_SM90A(""); }

__device__ inline void publish_to_products() {
  BERTH_ASM_SM90A("fence.proxy.async.shared::cta;" : : : "memory");
}

// The ISA's descriptor of the part of a tile from that row and column on. Its unit is 16 bytes, and
// it says that rows are swizzled by 128 bytes, with 1,024 from one set of eight to the next.
__device__ inline uint64_t describe(const void* tile, int row, int column) {
  constexpr uint64_t kLayout = 1ULL << 62 | 64ULL << 32 | 1ULL << 16;
  return kLayout | ((shared_address(tile) >> 4 & 0x3fff) + 8 * row + column / 8);
}

template <DType kType>
__device__ inline void start_dots(float (&sums)[8][4], const void* a, const void* b) {
  BERTH_ASM_SM90A("wgmma.fence.sync.aligned;" : : : "memory");
  BERTH_WGMMA("%32, %33, 0, 1, 1, 0, 0;" : BERTH_SUMS("=f") : "l"(describe(a, 0, 0)),
              "l"(describe(b, 0, 0)));
#pragma unroll
  for (int k = 16; k < 64; k += 16) {
    BERTH_WGMMA("%32, %33, 1, 1, 1, 0, 0;" : BERTH_SUMS("+f") : "l"(describe(a, 0, k)),
                "l"(describe(b, 0, k)));
  }
  BERTH_ASM_SM90A("wgmma.commit_group.sync.aligned;" : : : "memory");
}

template <DType kType>
__device__ inline void start_product(float (&sums)[8][4], const uint32_t (&a)[4][4],
                                     const void* b) {
  // Naming the operands keeps the compiler from working them out after the fence.
  BERTH_ASM_SM90A("wgmma.fence.sync.aligned;" : BERTH_SUMS("+f") : BERTH_FOUR("r", a[0]),
                  BERTH_FOUR("r", a[1]), BERTH_FOUR("r", a[2]), BERTH_FOUR("r", a[3]) : "memory");
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    BERTH_WGMMA("{%32, %33, %34, %35}, %36, 1, 1, 1, 1;" : BERTH_SUMS("+f") : BERTH_FOUR("r", a[k]),
                "l"(describe(b, 16 * k, 0)));
  }
  BERTH_ASM_SM90A("wgmma.commit_group.sync.aligned;" : : : "memory");
}

__device__ inline void await_products(float (&sums)[8][4]) {
  BERTH_ASM_SM90A("wgmma.wait_group.sync.aligned 0;" : BERTH_SUMS("+f") : : "memory");
}

#undef BERTH_WGMMA
#undef BERTH_WGMMA_OF
#undef BERTH_SUMS
#undef BERTH_FOUR
#undef BERTH_ASM_SM90A
#undef BERTH_ASM_FROM

#endif  // __CUDACC__

}  // namespace berth::cuda::ptx

#pragma once

#include "kernels/cuda/quad.cuh"

namespace berth::cuda {

// The two matrix products that attention is made of, on tiles in shared memory that hold kSide rows
// of one head, as floats padded with zeros to kWidth columns.
//
// A block is 16 groups of 8 lanes. A group has kRows rows of every result. Of those rows, a lane
// has every eighth column of a square result, or every eighth quad of a wide one.
template <int kWidth>
struct Tiles {
  static constexpr int kLanes = 8;
  static constexpr int kGroups = 16;
  static constexpr int kThreads = kGroups * kLanes;
  static constexpr int kSide = kWidth <= 64 ? 32 : 16;  // So that five tiles fit in 48 KiB.
  static constexpr int kRows = kSide / kGroups;
  static constexpr int kCols = kSide / kLanes;
  static constexpr int kQuads = kWidth / kQuad / kLanes;

  // In shared memory. The spare quad puts neighbouring rows in different banks.
  using Wide = Quad[kSide][kWidth / kQuad + 1];
  using Square = Quad[kSide][kSide / kQuad + 1];

  // A lane's share of each, in registers.
  using WideShare = Quad[kRows][kQuads];
  using SquareShare = float[kRows][kCols];

  __device__ static int lane() { return threadIdx.x % kLanes; }
  __device__ static int row(int i) { return threadIdx.x / kLanes * kRows + i; }
  __device__ static int col(int j) { return j * kLanes + lane(); }

  // From row `first` of `from` on. The block must synchronise before and after.
  __device__ static void fill(Wide& tile, const Tensor& from, int first) {
    constexpr int kPerRow = kWidth / kQuad;
    for (int i = threadIdx.x; i < kSide * kPerRow; i += kThreads) {
      const int r = i / kPerRow;
      const int c = i % kPerRow;
      tile[r][c] = first + r < from.rows ? load(from, first + r, c * kQuad) : Quad{};
    }
  }

  // To row `first` of `to` on.
  __device__ static void drain(const Tensor& to, int first, const WideShare& share) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (first + row(i) >= to.rows) continue;
#pragma unroll
      for (int j = 0; j < kQuads; ++j) store(to, first + row(i), col(j) * kQuad, share[i][j]);
    }
  }

  // out = a·bᵀ.
  __device__ static void multiply_transposed(SquareShare& out, const Wide& a, const Wide& b) {
    for_square([&](int i, int j) { out[i][j] = 0; });
#pragma unroll 4
    for (int c = 0; c < kWidth / kQuad; ++c) {
      for_square([&](int i, int j) {
        const Quad x = a[row(i)][c];
        const Quad y = b[col(j)][c];
        out[i][j] = out[i][j] + x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3];
      });
    }
  }

  // out += a·b. The lanes of a group pass their shares of `a` to each other through `staging`.
  __device__ static void multiply_add(WideShare& out, const SquareShare& a, const Wide& b,
                                      Square& staging) {
    for_square([&](int i, int j) { staging[row(i)][col(j) / kQuad][col(j) % kQuad] = a[i][j]; });
    __syncwarp();
#pragma unroll 2
    for (int c = 0; c < kSide / kQuad; ++c) {
      for_wide([&](int i, int j) {
        const Quad x = staging[row(i)][c];
#pragma unroll
        for (int k = 0; k < kQuad; ++k) out[i][j] = out[i][j] + b[c * kQuad + k][col(j)] * x[k];
      });
    }
    __syncwarp();
  }

  template <typename Visit>
  __device__ static void for_square(Visit visit) {
    for_each<kCols>(visit);
  }
  template <typename Visit>
  __device__ static void for_wide(Visit visit) {
    for_each<kQuads>(visit);
  }

 private:
  // Unrolled, so that shares stay in registers.
  template <int kCount, typename Visit>
  __device__ static void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) visit(i, j);
    }
  }
};

}  // namespace berth::cuda

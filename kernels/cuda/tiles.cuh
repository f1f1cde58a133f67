#pragma once

#include <type_traits>

#include "kernels/cuda/quad.cuh"

namespace berth::cuda {

// The matrix products that attention is made of, on tiles in shared memory that hold kSide rows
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
  // A row for each distance between two tiles: that of element (r, c) of a square is c - r + kSide
  // - 1.
  using Band = Quad[2 * kSide][kWidth / kQuad + 1];
  using Square = Quad[kSide][kSide / kQuad + 1];

  // A lane's share of each, in registers. Those of quads start as zeros. WideShare must not be an
  // alias of an array: in an array of those, nvcc 13.0 runs only some elements' initializers.
  struct WideShare {
    Quad quads[kRows * kQuads];

    __device__ Quad* operator[](int i) { return quads + i * kQuads; }
    __device__ const Quad* operator[](int i) const { return quads + i * kQuads; }
  };
  using BandShare = WideShare[2];
  using SquareShare = float[kRows][kCols];

  __device__ static int lane() { return threadIdx.x % kLanes; }
  __device__ static int row(int i) { return threadIdx.x / kLanes * kRows + i; }
  __device__ static int col(int j) { return j * kLanes + lane(); }

  __device__ static float& at(Square& square, int r, int c) {
    return square[r][c / kQuad][c % kQuad];
  }

  // A Wide or a Band, from row `first` of `from` on, by steps of 1 or -1. Rows that `from` lacks
  // are zeros. The block must synchronise before and after.
  template <int kCount>
  __device__ static void fill(Quad (&tile)[kCount][kWidth / kQuad + 1], const Tensor& from,
                              int first, int step = 1) {
    constexpr int kPerRow = kWidth / kQuad;
#pragma unroll 1
    for (int i = threadIdx.x; i < kCount * kPerRow; i += kThreads) {
      const int r = i / kPerRow;
      const int c = i % kPerRow;
      const int source = first + r * step;
      tile[r][c] = source >= 0 && source < from.rows ? load(from, source, c * kQuad) : Quad{};
    }
  }

  // To row `first` of `to` on, but for rows that it lacks.
  __device__ static void drain(const Tensor& to, int first, const WideShare& share) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (first + row(i) < 0 || first + row(i) >= to.rows) continue;
#pragma unroll
      for (int j = 0; j < kQuads; ++j) store(to, first + row(i), col(j) * kQuad, share[i][j]);
    }
  }

  // out += a·bᵀ.
  __device__ static void add_dots(SquareShare& out, const Wide& a, const Wide& b) {
    add_dots_of<4>(out, [&](int r, int) { return a[r]; }, [&](int, int c) { return b[c]; });
  }

  // To each element, the dot of the band's row at its distance with its own row of `a`; or with the
  // row of `b` that its column stands for.
  __device__ static void add_dots(SquareShare& out, const Wide& a, const Band& band) {
    add_dots_of<1>(out, [&](int r, int) { return a[r]; }, rows_in(band));
  }
  __device__ static void add_dots(SquareShare& out, const Band& band, const Wide& b) {
    add_dots_of<1>(out, rows_in(band), [&](int, int c) { return b[c]; });
  }

  __device__ static void stage(Square& staging, const SquareShare& a) {
    for_square([&](int i, int j) { at(staging, row(i), col(j)) = a[i][j]; });
  }

  // out += a·b, where of a Band each element of `a` takes the row at its distance. The lanes of a
  // group pass their shares of `a` to each other through `staging`.
  template <typename WideOrBand>
  __device__ static void multiply_add(WideShare& out, const SquareShare& a, const WideOrBand& b,
                                      Square& staging) {
    constexpr bool kIsBand = std::is_same_v<WideOrBand, Band>;
    stage(staging, a);
    __syncwarp();
#pragma unroll 2
    for (int c = 0; c < kSide / kQuad; ++c) {
      for_wide([&](int i, int j) {
        const Quad x = staging[row(i)][c];
        const int first = kIsBand ? place(row(i), c * kQuad) : c * kQuad;
#pragma unroll
        for (int k = 0; k < kQuad; ++k) out[i][j] = out[i][j] + b[first + k][col(j)] * x[k];
      });
    }
    __syncwarp();
  }

  // To the band's row at each distance, the elements of `a` at that distance times their own rows
  // of `b`; or with kByColumn, times the rows that their columns stand for.
  template <bool kByColumn>
  __device__ static void add_by_distance(BandShare& out, Square& a, const Wide& b) {
#pragma unroll 1
    for (int k = 0; k < kSide; ++k) {
      unrolled<2>([&](int half) {
        for_wide([&](int i, int j) {
          const int distance = half * kSide + row(i) - place(0, 0);
          const int other = kByColumn ? k - distance : k + distance;
          if (other < 0 || other >= kSide) return;
          const float x = kByColumn ? at(a, other, k) : at(a, k, other);
          out[half][i][j] = out[half][i][j] + b[k][col(j)] * x;
        });
      });
    }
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
  __device__ static int place(int r, int c) { return c - r + kSide - 1; }
  __device__ static auto rows_in(const Band& band) {
    return [&band](int r, int c) { return band[place(r, c)]; };
  }

  // left(r, c) and right(r, c) are the rows whose dot goes to element (r, c).
  template <int kAtOnce, typename Left, typename Right>
  __device__ static void add_dots_of(SquareShare& out, Left left, Right right) {
#pragma unroll 1
    for (int first = 0; first < kWidth / kQuad; first += kAtOnce) {
      unrolled<kAtOnce>([&](int k) {
        for_square([&](int i, int j) {
          const Quad x = left(row(i), col(j))[first + k];
          const Quad y = right(row(i), col(j))[first + k];
          out[i][j] = out[i][j] + x[0] * y[0] + x[1] * y[1] + x[2] * y[2] + x[3] * y[3];
        });
      });
    }
  }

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

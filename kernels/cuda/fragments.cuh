#pragma once

// Matrix products on tensor cores. The left factor and the result are 16 rows in one warp's
// registers, and the right factor is a tile in shared memory. A lane has two of those rows, which
// are its "halves", and of each a pair of columns in every eight.

#include <cstdint>

#include "kernels/cuda/floats.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"

namespace berth::cuda::mma {

inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kWarpRows = 16;
inline constexpr int kBlockRows = kWarps * kWarpRows;
inline constexpr int kRowLanes = 4;  // That share a row.

// Who multiplies. A warp loads the right factor for itself. On sm90 a block's four warps can
// instead share one reading of it, if it is 64 by 64, and go on while the tensor cores work.
enum class Unit { kWarp, kWarpgroup };

// Within the block's rows.
__device__ inline int warp_row() { return warp_index() * kWarpRows; }
__device__ inline int own_row(int half) { return warp_row() + half * 8 + lane_index() / kRowLanes; }

// The first of the lane's columns.
__device__ inline int own_column() { return lane_index() % kRowLanes * 2; }

// What a thread moves at once.
using Chunk = Halfwords<kOctet>;

// From global to shared memory. If not `present`, nothing is read and zeros are written. It has
// arrived after await_fetches().
template <typename T>
__device__ inline void fetch(T& to, const T* from, bool present) {
  static_assert(sizeof(T) == 16 && alignof(T) == 16);
  if (ptx::has_sm80()) return ptx::start_copy(&to, from, present);
  to = present ? *from : T{};
}

// Of the whole block, which must call it together.
template <Unit kUnit>
__device__ inline void await_fetches() {
  if (ptx::has_sm80()) ptx::await_copies();
  if constexpr (kUnit == Unit::kWarpgroup) ptx::publish_to_products();
  __syncthreads();
}

__device__ inline Chunk* chunks_of(const Tensor& tensor, int row) {
  return reinterpret_cast<Chunk*>(tensor.data) + row * (tensor.stride >> 3);
}

template <DType kType>
__device__ inline float dot(Chunk a, Chunk b) {
  return total(make_octet([&](int i) { return widen(kType, a[i]) * widen(kType, b[i]); }));
}

// 16-bit numbers in shared memory. The chunks of each row are permuted, so that those of eight
// neighbouring rows in one column lie in different banks.
template <int kRows, int kCols>
class Tile {
 public:
  static constexpr int kChunks = kCols / 8;
  static_assert(kChunks == 2 || kChunks == 4 || kChunks % 8 == 0);

  // Of row `first + row`. Keeping `first`, a multiple of 8, apart makes it a constant offset.
  __device__ Chunk& at(int first, int row, int chunk) {
    const int twist = kChunks >= 8 ? row % 8 : kChunks == 4 ? row / 2 % 4 : row / 4 % 2;
    return (chunks_ + first)[row][chunk ^ twist];
  }

  // From row `first` of `from` on, with zeros past its last. The whole block takes part.
  __device__ void fetch_rows(const Tensor& from, int first) {
    constexpr int kRowsAtOnce = kThreads / kChunks;
    static_assert(kRowsAtOnce % 8 == 0 && kRows % kRowsAtOnce == 0);
    const int row = threadIdx.x / kChunks;
    const int chunk = threadIdx.x % kChunks;
    const int rows_left = static_cast<int>(from.rows) - first - row;
    const Chunk* source = chunks_of(from, first + row) + chunk;
    const int64_t step = kRowsAtOnce * (from.stride >> 3);
    unrolled<kRows / kRowsAtOnce>([&](int i) {
      fetch(at(i * kRowsAtOnce, row, chunk), source + i * step, i * kRowsAtOnce < rows_left);
    });
  }

  // Of the 16×16 square at (first, 16·square): where this lane points for its four matrices to be
  // loaded column by column, or row by row.
  __device__ const Chunk* down(int first, int square) {
    return &at(first, lane_index() % 16, 2 * square + lane_index() / 16);
  }
  __device__ const Chunk* across(int first, int square) {
    return &at(first, lane_index() / 16 * 8 + lane_index() % 8, 2 * square + lane_index() / 8 % 2);
  }

 private:
  Chunk chunks_[kRows][kChunks];
};

// A warp's rows of a left factor.
template <DType kType, int kCols>
struct Factor {
  __device__ void get(uint32_t (&square)[4], int k) const {
    unrolled<4>([&](int i) { square[i] = squares[k][i]; });
  }

  uint32_t squares[kCols / 16][4];
};

// Where a block keeps a left factor that serves many products. If each warp takes its own rows into
// registers, the tile is free afterwards. A warpgroup's products must read the tile itself.
enum class Home { kRegisters, kTile };

template <Home kHome, DType kType, int kCols>
struct Kept {
  __device__ explicit Kept(Tile<kBlockRows, kCols>& tile) : tile(tile) {}

  __device__ void get(uint32_t (&square)[4], int k) const {
    ptx::load_matrices(square, tile.down(warp_row(), k));
  }

  Tile<kBlockRows, kCols>& tile;
};
template <DType kType, int kCols>
struct Kept<Home::kRegisters, kType, kCols> : Factor<kType, kCols> {
  __device__ explicit Kept(Tile<kBlockRows, kCols>& tile) {
    const Kept<Home::kTile, kType, kCols> source(tile);
    unrolled<kCols / 16>([&](int k) { source.get(this->squares[k], k); });
  }
};

// A warp's rows of a result. After a product they are not to be touched until await().
template <Unit kUnit, int kCols>
class Sums {
 public:
  // Calls visit(half, column, value, the same element of each of `others`) for the lane's share.
  template <typename Visit, typename... Others>
  __device__ void each(Visit visit, Others&... others) {
    unrolled<kCols / 8>([&](int j) {
      unrolled<4>([&](int i) {
        const int column = 8 * j + own_column() + i % 2;
        visit(i / 2, column, values_[j][i], others.values_[j][i]...);
      });
    });
  }

  // Sets new sums to a·bᵀ.
  template <Home kHome, DType kType, int kDepth>
  __device__ void find_dots(const Kept<kHome, kType, kDepth>& a, Tile<kCols, kDepth>& b) {
    if constexpr (kUnit == Unit::kWarpgroup) {
      ptx::start_dots<kType>(values_, &a.tile, &b);
    } else {
      add<kType, kDepth>(a, [&](uint32_t (&matrices)[4], int k, int j) {
        ptx::load_matrices(matrices, b.across(16 * j, k));
      });
    }
  }

  // += a·b.
  template <DType kType, int kDepth>
  __device__ void add_product(const Factor<kType, kDepth>& a, Tile<kDepth, kCols>& b) {
    if constexpr (kUnit == Unit::kWarpgroup) {
      ptx::start_product<kType>(values_, a.squares, &b);
    } else {
      add<kType, kDepth>(a, [&](uint32_t (&matrices)[4], int k, int j) {
        ptx::load_matrices_transposed(matrices, b.down(16 * k, j));
      });
    }
  }

  __device__ void await() {
    if constexpr (kUnit == Unit::kWarpgroup) ptx::await_products(values_);
  }

  // A result is spread over the lanes just as a left factor is, so nothing has to move.
  template <DType kType>
  __device__ Factor<kType, kCols> rounded() const {
    Factor<kType, kCols> factor;
    unrolled<kCols / 8>([&](int j) {
      unrolled<2>(
          [&](int half) { factor.squares[j / 2][j % 2 * 2 + half] = pair<kType>(j, half); });
    });
    return factor;
  }

  // To the block's rows of `to`, which begin at `first`. They go through the warp's own rows of
  // `tile`, so that whole chunks are stored, and are left there.
  template <DType kType>
  __device__ void store(const Tensor& to, int first, Tile<kBlockRows, kCols>& tile) const {
    constexpr int kChunks = kCols / 8;
    const int lane = lane_index();
    unrolled<kChunks>([&](int j) {
      unrolled<2>([&](int half) {
        tile.at(warp_row() + 8 * half, lane / kRowLanes, j).words[lane % kRowLanes] =
            pair<kType>(j, half);
      });
    });
    __syncwarp();
    unrolled<kWarpRows * kChunks / kWarpSize>([&](int i) {
      const int row = (i * kWarpSize + lane) / kChunks;
      const int target = first + warp_row() + row;
      if (target >= to.rows) return;
      chunks_of(to, target)[lane % kChunks] = tile.at(warp_row(), row, lane % kChunks);
    });
  }

 private:
  template <DType kType>
  __device__ uint32_t pair(int j, int half) const {
    return narrow_pair(kType, values_[j][2 * half], values_[j][2 * half + 1]);
  }

  // load(matrices, k, j) gives the right factor's square for square k of `left` and square j of
  // ours.
  template <DType kType, int kDepth, typename Left, typename Load>
  __device__ void add(const Left& left, Load load) {
    unrolled<kDepth / 16>([&](int k) {
      uint32_t a[4] = {};
      left.get(a, k);
      unrolled<kCols / 16>([&](int j) {
        uint32_t b[4] = {};
        load(b, k, j);
        multiply<kType>(values_[2 * j], a, b[0], b[1]);
        multiply<kType>(values_[2 * j + 1], a, b[2], b[3]);
      });
    });
  }

  template <DType kType>
  __device__ static void multiply(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_left,
                                  uint32_t b_right) {
    if (kType == DType::kBF16 || ptx::has_sm80()) {
      return ptx::multiply_16<kType>(sums, a, b_left, b_right);
    }
    ptx::multiply_8(sums, a[0], a[1], b_left);
    ptx::multiply_8(sums, a[2], a[3], b_right);
  }

  float values_[kCols / 8][4] = {};
};

}  // namespace berth::cuda::mma

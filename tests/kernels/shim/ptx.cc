#include "tests/kernels/shim/ptx.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/precision.h"
#include "tests/kernels/shim/grid.h"

namespace berth::test {
namespace {

constexpr size_t kRowBytes = 16;

struct PendingCopy {
  void* to;
  const void* from;  // Null for zeros.
};

thread_local std::vector<PendingCopy> pending_copies[kMaxBlockThreads];
thread_local std::vector<std::function<void()>> pending_products[kMaxBlockThreads];
constinit thread_local bool copies_are_published[kMaxBlockThreads] = {};
constinit thread_local MatrixProducts matrix_products;

// The ISA's groupID and threadID_in_group.
unsigned group_id() { return threadIdx.x % kWarpLanes / 4; }
unsigned id_in_group() { return threadIdx.x % 4; }

void require_capability(int oldest) {
  if (shim_compute_capability < oldest) kernel_fault("the card lacks an instruction");
}

// Which 16 bytes of shared memory these are.
size_t shared_row(const void* row) {
  const size_t offset =
      reinterpret_cast<uintptr_t>(row) - reinterpret_cast<uintptr_t>(cuda::shared_memory);
  if (offset >= kMaxSharedBytes || offset % kRowBytes != 0) {
    kernel_fault("an address is not that of an aligned row of shared memory");
  }
  return offset / kRowBytes;
}

void emulate_ldmatrix(uint32_t (&matrices)[4], const void* row, bool transposed) {
  struct Rows {
    uint16_t values[4][8][8];
    unsigned banks[4][8];  // A bit for each four of the 32.
  };
  require_capability(75);
  auto& rows = meeting_place<Rows>();
  const unsigned lane = threadIdx.x % kWarpLanes;
  rows.banks[lane / 8][lane % 8] = 1U << shared_row(row) % 8;
  std::memcpy(rows.values[lane / 8][lane % 8], row, kRowBytes);
  meet();
  if (lane < 4) {
    unsigned banks = 0;
    for (const unsigned bank : rows.banks[lane]) banks |= bank;
    if (banks != 0xff) kernel_fault("the rows of a matrix share a bank");
  }
  const unsigned r = group_id(), c = 2 * id_in_group();
  for (int i = 0; i < 4; ++i) {
    const auto& matrix = rows.values[i];
    matrices[i] = transposed ? matrix[c][r] | uint32_t{matrix[c + 1][r]} << 16
                             : matrix[r][c] | uint32_t{matrix[r][c + 1]} << 16;
  }
}

// m16n8k8 and m16n8k16. Element i of a fragment is half i % 2 of its register i / 2.
template <DType kType, int kDepth>
void emulate_mma(float (&c)[4], const uint32_t (&a)[kDepth / 4], const uint32_t (&b)[kDepth / 8]) {
  struct Factors {
    float a[16][kDepth];
    float b[kDepth][8];
  };
  auto& factors = meeting_place<Factors>();
  const unsigned group = group_id(), pair = 2 * id_in_group();
  const auto element = [](const uint32_t* registers, int i) {
    return from_16_bits(kType, registers[i / 2] >> (i % 2 * 16));
  };
  for (int i = 0; i < kDepth / 2; ++i) {
    factors.a[group + (i % 4 < 2 ? 0 : 8)][pair + i % 2 + (i < 4 ? 0 : 8)] = element(a, i);
  }
  for (int i = 0; i < kDepth / 4; ++i) {
    factors.b[pair + i % 2 + (i < 2 ? 0 : 8)][group] = element(b, i);
  }
  meet();
  float c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
  for (int k = 0; k < kDepth; ++k) {
    const float upper = factors.a[group][k], lower = factors.a[group + 8][k];
    const float left = factors.b[k][pair], right = factors.b[k][pair + 1];
    c0 += upper * left;
    c1 += upper * right;
    c2 += lower * left;
    c3 += lower * right;
  }
  c[0] = c0, c[1] = c1, c[2] = c2, c[3] = c3;
  if (threadIdx.x % kWarpLanes != 0) return;
  ++(kDepth == 8 ? matrix_products.of_8_columns : matrix_products.of_16_columns);
}

using Sums64 = float[8][4];
using Factor64 = uint32_t[4][4];

// Two elements of a tile as one register. The swizzle takes bits 7 to 9 of an address into 4 to 6.
uint32_t pair_in(const void* tile, unsigned row, unsigned column, bool down) {
  const auto element = [&](unsigned offset) -> uint32_t {
    return static_cast<const uint16_t*>(tile)[(offset ^ (offset >> 3 & 0x70)) / 2];
  };
  const unsigned first = 128 * row + 2 * column;
  return element(first) | element(first + (down ? 128 : 2)) << 16;
}

// A warp's share of four wgmma m64n64k16.
template <DType kType>
void emulate_wgmma(Sums64& c, const Factor64& a, const void* b, bool transpose_b) {
  for (unsigned square = 0; square < 4; ++square) {
    for (unsigned j = 0; j < 8; ++j) {
      const auto from = [&](unsigned k) {
        const unsigned n = 8 * j + group_id();
        return transpose_b ? pair_in(b, n, k, /*down=*/false) : pair_in(b, k, n, /*down=*/true);
      };
      const unsigned k = 16 * square + 2 * id_in_group();
      emulate_mma<kType, 16>(c[j], a[square], {from(k), from(k + 8)});
    }
  }
  if (threadIdx.x == 0) ++matrix_products.of_warpgroups;
}

// Nothing is read from shared memory until the product is awaited.
void defer_product(Sums64& sums, std::initializer_list<const void*> tiles,
                   std::function<void()> product) {
  for (const void* tile : tiles) {
    if (shared_row(tile) % 64 != 0) kernel_fault("a product's tile is misaligned");
  }
  if (!copies_are_published[threadIdx.x]) kernel_fault("a product lacks its fence");
  std::memset(sums, 0xff, sizeof sums);
  pending_products[threadIdx.x].push_back(std::move(product));
}

}  // namespace

MatrixProducts take_matrix_products() { return std::exchange(matrix_products, {}); }

}  // namespace berth::test

namespace berth::cuda::ptx {

int compiled_capability(int compute_capability) { return compute_capability; }

bool has_sm80() { return shim_compute_capability >= 80; }

float exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

float reciprocal(float x) { return 1 / x; }

void require_sm75() { test::require_capability(75); }

void load_matrices(uint32_t (&matrices)[4], const void* row) {
  test::emulate_ldmatrix(matrices, row, /*transposed=*/false);
}

void load_matrices_transposed(uint32_t (&matrices)[4], const void* row) {
  test::emulate_ldmatrix(matrices, row, /*transposed=*/true);
}

void multiply_8(float (&sums)[4], uint32_t a_upper, uint32_t a_lower, uint32_t b) {
  test::require_capability(75);
  test::emulate_mma<DType::kF16, 8>(sums, {a_upper, a_lower}, {b});
}

template <DType kType>
void multiply_16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b_left, uint32_t b_right) {
  test::require_capability(80);
  test::emulate_mma<kType, 16>(sums, a, {b_left, b_right});
}
template void multiply_16<DType::kBF16>(float (&)[4], const uint32_t (&)[4], uint32_t, uint32_t);
template void multiply_16<DType::kF16>(float (&)[4], const uint32_t (&)[4], uint32_t, uint32_t);

void start_copy(void* to, const void* from, bool present) {
  test::require_capability(80);
  test::shared_row(to);
  if (reinterpret_cast<uintptr_t>(from) % test::kRowBytes != 0) {
    test::kernel_fault("a copy's source is misaligned");
  }
  std::memset(to, 0xff, test::kRowBytes);
  test::pending_copies[threadIdx.x].push_back({to, present ? from : nullptr});
}

void await_copies() {
  test::require_capability(80);
  constexpr std::byte kZeros[test::kRowBytes] = {};
  for (const auto& [to, from] : test::pending_copies[threadIdx.x]) {
    std::memcpy(to, from == nullptr ? kZeros : from, test::kRowBytes);
  }
  test::pending_copies[threadIdx.x].clear();
  test::copies_are_published[threadIdx.x] = false;
}

void require_warpgroups() {
  if (shim_compute_capability != 90) test::kernel_fault("the card has no warpgroups");
}

void publish_to_products() {
  require_warpgroups();
  test::copies_are_published[threadIdx.x] = true;
}

template <DType kType>
void start_dots(test::Sums64& sums, const void* a, const void* b) {
  test::defer_product(sums, {a, b}, [&sums, a, b] {
    const unsigned row = threadIdx.x / test::kWarpLanes % 4 * 16 + test::group_id();
    test::Factor64 factor = {};
    for (unsigned i = 0; i < 16; ++i) {
      factor[i / 4][i % 4] =
          test::pair_in(a, row + i % 2 * 8, i / 2 * 8 + 2 * test::id_in_group(), /*down=*/false);
    }
    std::memset(sums, 0, sizeof sums);
    test::emulate_wgmma<kType>(sums, factor, b, /*transpose_b=*/true);
  });
}
template void start_dots<DType::kBF16>(test::Sums64&, const void*, const void*);
template void start_dots<DType::kF16>(test::Sums64&, const void*, const void*);

template <DType kType>
void start_product(test::Sums64& sums, const test::Factor64& a, const void* b) {
  struct {
    test::Sums64 sums;
    test::Factor64 a;
  } given = {};
  std::memcpy(given.sums, sums, sizeof sums);
  std::memcpy(given.a, a, sizeof a);
  test::defer_product(sums, {b}, [given, &sums, b] {
    std::memcpy(sums, given.sums, sizeof sums);
    test::emulate_wgmma<kType>(sums, given.a, b, /*transpose_b=*/false);
  });
}
template void start_product<DType::kBF16>(test::Sums64&, const test::Factor64&, const void*);
template void start_product<DType::kF16>(test::Sums64&, const test::Factor64&, const void*);

void await_products(float (& /*sums*/)[8][4]) {
  for (const auto& product : std::exchange(test::pending_products[threadIdx.x], {})) product();
}

}  // namespace berth::cuda::ptx

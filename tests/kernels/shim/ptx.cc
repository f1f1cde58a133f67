#include "tests/kernels/shim/ptx.h"

#include <cmath>
#include <cstring>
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

}  // namespace

MatrixProducts take_matrix_products() { return std::exchange(matrix_products, {}); }

}  // namespace berth::test

namespace berth::cuda::ptx {

int compiled_capability(int compute_capability) { return compute_capability; }

bool has_sm80() { return shim_compute_capability >= 80; }

float exp2(float x) { return x < -126 ? 0 : std::exp2(x); }

float reciprocal(float x) { return 1 / x; }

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
}

}  // namespace berth::cuda::ptx

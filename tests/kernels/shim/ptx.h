#pragma once

// The shim's bodies for kernels/cuda/ptx.cuh follow the PTX ISA's tables of fragments. They end the
// process with a message if the GPU lacks the instruction, if an address is misaligned or not in
// shared memory, or if the rows of a matrix share a bank. From the start of an asynchronous copy
// until it is awaited, its destination holds NaN, and so do the sums of a warpgroup's product.

#include <cstdint>

namespace berth::test {

struct MatrixProducts {
  int64_t of_8_columns = 0;
  int64_t of_16_columns = 0;
  int64_t of_warpgroups = 0;  // Each is also counted as the products that it is made of.
};

// The mma instructions that warps have run on this thread since the last call.
MatrixProducts take_matrix_products();

}  // namespace berth::test

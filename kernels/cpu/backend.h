#ifndef BERTH_KERNELS_CPU_BACKEND_H_
#define BERTH_KERNELS_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend.h"

namespace berth {

// A back end that computes in fp32 on `threads` threads, with the best SIMD that the CPU has.
std::unique_ptr<Backend> open_cpu_backend(int threads);

}  // namespace berth

#endif  // BERTH_KERNELS_CPU_BACKEND_H_

#include "tests/kernels/cuda_host.h"

#include "kernels/cuda/backend.h"

namespace berth {

std::unique_ptr<Backend> open_cuda_host_backend() { return cuda::open_backend(0); }

}  // namespace berth

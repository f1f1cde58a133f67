#include "kernels/cuda/module.h"

#include "kernels/cuda/backend.h"

extern "C" [[gnu::visibility("default")]] const berth::CudaModule berth_cuda_module = {
    .find_cards = berth::cuda::find_cards,
    .open_backend = berth::cuda::open_backend,
};

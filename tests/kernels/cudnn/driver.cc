// A libcuda.so.1 that accepts the kernels which cuDNN has compiled, and does nothing with them.
// Without one, cuDNN rejects every engine. Each function ignores the arguments it does not name.

extern "C" {

int accept_call() { return 0; }

int refuse_call() { return 100; }  // CUDA_ERROR_NO_DEVICE

int hand_out(void** handle) {
  static char anything;
  *handle = &anything;
  return 0;
}

[[gnu::alias("hand_out")]] int cuLibraryLoadData(void**), cuLibraryGetKernel(void**);
[[gnu::alias("accept_call")]] int cuLibraryUnload();

// cuDNN only needs these to exist.
[[gnu::alias("refuse_call")]] int cuCtxGetCurrent(), cuCtxGetLimit(), cuCtxPopCurrent(),
    cuCtxPushCurrent(), cuDeviceGet(), cuDeviceGetCount(), cuDriverGetVersion(), cuGetErrorName(),
    cuGetErrorString(), cuKernelGetAttribute(), cuKernelGetFunction(), cuKernelSetAttribute(),
    cuLaunchCooperativeKernel(), cuLaunchKernel(), cuLaunchKernelEx(), cuLibraryLoadFromFile(),
    cuLinkAddData(), cuLinkComplete(), cuLinkCreate(), cuLinkDestroy(),
    cuOccupancyMaxPotentialClusterSize(), cuStreamGetCtx();
}

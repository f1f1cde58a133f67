#ifndef BERTH_TESTS_KERNELS_SHIM_INCLUDE_NCCL_H_
#define BERTH_TESTS_KERNELS_SHIM_INCLUDE_NCCL_H_

// As much of NCCL as berth uses. tests/kernels/nccl_test.cc plays the library and the other ranks.

#include <cuda_runtime.h>

enum ncclResult_t {
  ncclSuccess,
  ncclSystemError,
  ncclInvalidUsage,
  ncclRemoteError,
  ncclInProgress,
};
enum ncclDataType_t { ncclFloat32 };
enum ncclRedOp_t { ncclSum };

using ncclComm_t = struct ShimNccl*;

struct ncclUniqueId {
  char internal[128];
};
struct ncclConfig_t {
  int blocking = 1;
};
#define NCCL_CONFIG_INITIALIZER ncclConfig_t()

const char* ncclGetErrorString(ncclResult_t result);
const char* ncclGetLastError(ncclComm_t comm);
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state);
ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);

#endif  // BERTH_TESTS_KERNELS_SHIM_INCLUDE_NCCL_H_

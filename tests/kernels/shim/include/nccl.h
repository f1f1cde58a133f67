#pragma once

// As much of NCCL as berth uses. The ranks are threads of one process, and only the non-blocking
// mode exists: a call takes effect after a few polls, and another call before then is refused. So
// is a collective that leaves the ranks with no one order of launches over all their communicators.

#include <cuda_runtime.h>

enum ncclResult_t {
  ncclSuccess,
  ncclSystemError,
  ncclInvalidUsage,
  ncclRemoteError,
  ncclInProgress,
};
enum ncclDataType_t { ncclUint8, ncclFloat16, ncclBfloat16, ncclFloat32 };
enum ncclRedOp_t { ncclSum };

using ncclComm_t = struct ShimNccl*;

struct ncclUniqueId {
  char internal[128];
};
struct ncclConfig_t {
  int blocking = 1;
  int maxCTAs = 64;
};
#define NCCL_CONFIG_INITIALIZER ncclConfig_t()

const char* ncclGetErrorString(ncclResult_t result);
const char* ncclGetLastError(ncclComm_t comm);
ncclResult_t ncclGetUniqueId(ncclUniqueId* id);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config);
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state);
ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclGroupStart();
ncclResult_t ncclGroupEnd();
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);

// What the calling thread has done, for tests to look at.
struct ShimNcclCounts {
  int collectives = 0;
  int destroyed = 0;  // After being finalized.
  int aborted = 0;    // Between ncclGroupStart and ncclGroupEnd.
};
ShimNcclCounts& shim_nccl_counts();

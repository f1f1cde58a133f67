#pragma once

// The ops that run on berth's own kernels. Each call only queues its work.

#include <cstddef>

#include "kernels/backend.h"
#include "kernels/cuda/runtime.h"
#include "kernels/ops.h"

namespace berth::cuda {

// Where one op runs.
struct Call {
  cudaStream_t stream = nullptr;
  std::byte* scratch = nullptr;  // As the op's scratch() sizes it.
  DeviceTraits traits;
};

// CUDA would otherwise load each kernel at its first launch, and could run out of memory then.
void load_kernels();

void enqueue(const Zero& op, Call call);
void enqueue(const Copy& op, Call call);
void enqueue(const AddColumnSums& op, Call call);
void enqueue(const AddPartialSums& op, Call call);
void enqueue(const GatherRows& op, Call call);
void enqueue(const ScatterAddRows& op, Call call);
void enqueue(const ScaleRows& op, Call call);
void enqueue(const Rotate& op, Call call);
void enqueue(const AddNorm& op, Call call);
void enqueue(const AddNormBackward& op, Call call);
void enqueue(const BiasGelu& op, Call call);
void enqueue(const BiasGeluBackward& op, Call call);
void enqueue(const GatedGelu& op, Call call);
void enqueue(const GatedGeluBackward& op, Call call);
void enqueue(const Activate& op, Call call);
void enqueue(const ActivateBackward& op, Call call);

void enqueue(const PoolRows& op, Call call);
void enqueue(const PoolRowsBackward& op, Call call);
void enqueue(const NormalizeRows& op, Call call);
void enqueue(const NormalizeRowsBackward& op, Call call);
void enqueue(const PairDots& op, Call call);
void enqueue(const PairDotsBackward& op, Call call);
void enqueue(const PairDistances& op, Call call);
void enqueue(const PairDistancesBackward& op, Call call);
void enqueue(const PairFeatures& op, Call call);
void enqueue(const PairFeaturesBackward& op, Call call);

void enqueue(const CrossEntropy& op, Call call);
void enqueue(const SquaredError& op, Call call);
void enqueue(const BinaryCrossEntropy& op, Call call);
void enqueue(const ContrastiveLoss& op, Call call);
void enqueue(const ListCrossEntropy& op, Call call);
void enqueue(const MarginLoss& op, Call call);
void enqueue(const SummariseLogits& op, Call call);
void enqueue(const ShardedCrossEntropy& op, Call call);
void enqueue(const RankingLoss& op, Call call);

void enqueue(const SumSquares& op, Call call);
void enqueue(const AdamW& op, Call call);
void enqueue(const AddSquareSums& op, Call call);
void enqueue(const AdafactorFactors& op, Call call);
void enqueue(const AdafactorScale& op, Call call);
void enqueue(const AdafactorStep& op, Call call);

// Sets every row of `out` to `row`.
void enqueue_broadcast(const Tensor& out, const Tensor& row, Call call);

}  // namespace berth::cuda

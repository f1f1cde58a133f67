#pragma once

// Every computation that a device can be asked for, as plain values. Device::run checks their
// shapes, and each back end holds a body for each.
//
// Types: "f32" is always fp32. "compute" is the job's precision, the same for all such operands of
// one op: fp32 on any device, or bf16 or fp16 on a GPU. All arithmetic is done in fp32. A job in
// bf16 on a CPU has fp32 there, and sets Matmul::round_to_bf16.
// Layout: operands are contiguous unless marked "strided", and are aligned to their element size
// at least. No dimension is zero. Outputs may hold anything beforehand unless the op adds to them.
// Determinism: the same op on the same device gives the same bits, so no body lets the order of a
// floating-point sum vary.
//
// Beside its operands, each op has three functions of their shapes, none of which has a default:
// check() holds them to its comments, count() adds up its work, and scratch() sizes what its bodies
// may use besides. That never shrinks as a shape grows, which is what lets the largest micro-batch
// stand for all the others.

#include <cstdint>
#include <string>
#include <variant>

#include "kernels/ops/activations.h"
#include "kernels/ops/attention.h"
#include "kernels/ops/embeddings.h"
#include "kernels/ops/layers.h"
#include "kernels/ops/losses.h"
#include "kernels/ops/optimizers.h"
#include "kernels/ops/partial_sums.h"

namespace berth {

using Op = std::variant<
    // Layers.
    Zero, Copy, Matmul, AddColumnSums, AddPartialSums, GatherRows, ScatterAddRows, ScaleRows,
    Rotate, AddNorm, AddNormBackward, BiasGelu, BiasGeluBackward, GatedGelu, GatedGeluBackward,
    Activate, ActivateBackward, Attention, AttentionBackward,
    // Embeddings.
    PoolRows, PoolRowsBackward, NormalizeRows, NormalizeRowsBackward, PairDots, PairDotsBackward,
    PairDistances, PairDistancesBackward, PairFeatures, PairFeaturesBackward,
    // Losses.
    CrossEntropy, SquaredError, BinaryCrossEntropy, ContrastiveLoss, ListCrossEntropy, MarginLoss,
    SummariseLogits, ShardedCrossEntropy, RankingLoss,
    // Optimizers.
    SumSquares, AdamW, AddSquareSums, AdafactorFactors, AdafactorScale, AdafactorStep>;

// That of its struct.
std::string name_of_op(const Op& op);

// Throws kInternal, naming the op and the operand, if it breaks a promise made to the bodies.
void check_op(const Op& op, DeviceKind kind);
void count_op(const Op& op, Work& work);
int64_t scratch_bytes(const Op& op, const DeviceTraits& traits);
// What is left to do once a back end has run the op with that scratch. Most ops leave no terms.
AddPartialSums sums_left_by(const Op& op, const DeviceTraits& traits, std::byte* scratch);

}  // namespace berth

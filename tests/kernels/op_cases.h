#pragma once

// The one table of op cases, which every back end is held to.

#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "kernels/backend.h"
#include "kernels/ops.h"
#include "tests/kernels/operands.h"

namespace berth::test {

// Each op reads those that apply to it.
enum CaseFlag : unsigned {
  kDrop = 1 << 0,
  kStridedViews = 1 << 1,
  kInPlace = 1 << 2,
  kOptionals = 1 << 3,  // The optional operands are given.
  kF32In = 1 << 4,      // Where an operand may be f32 or compute.
  kF32Out = 1 << 5,
  kTransposeA = 1 << 6,
  kTransposeB = 1 << 7,
  kAccumulate = 1 << 8,
  kExtreme = 1 << 9,      // Values that break a careless formula.
  kFewQueries = 1 << 10,  // One query for odd examples, and half as many as keys for even ones.
  kClip = 1 << 11,
  kFullSize = 1 << 12,  // As in a real model: too slow except on a GPU.
  kShard = 1 << 13,     // Indices fall on both sides of a table, or classes of a shard's.
  kCausal = 1 << 14,
  kKeepSum = 1 << 15,    // Or the gradient, after an update.
  kOtherForm = 1 << 16,  // The tanh GELU, ReLU, or the inverse.
  kIgnored = 1 << 17,    // Some rows have no class, or are not updated.
  kPadding = 1 << 18,    // Rows follow the last example's.
  kRelativeBias = 1 << 22,
  kDisentangled = 1 << 23,
  kScaled = 1 << 24,      // The gradient carries a loss scale, or a product a factor.
  kOverflowed = 1 << 25,  // Its norm is infinite, or with kExtreme NaN.
  kNoBias = 1 << 26,      // Nor a beta.
  kFrozen = 1 << 27,      // Vectors and relative biases get no gradients, and tables have 16 bits.
};

struct OpCase {
  int64_t m = 1;  // Rows; or for attention, heads.
  int64_t n = 1;  // Columns; or the head size.
  int64_t k = 1;  // A product's depth, a table's rows, a text's most rows, or a number of shards.
  unsigned flags = 0;
  std::vector<int32_t> lengths;  // Of attention's examples.
  int32_t window = 0;

  bool has(CaseFlag flag) const { return (flags & flag) != 0; }
};

struct OpFamily {
  std::string name;
  Op (*build)(Operands& operands, const OpCase& shape);
  std::vector<OpCase> cases;

  friend std::ostream& operator<<(std::ostream& out, const OpFamily& family) {
    return out << family.name;
  }
};

// One for each alternative of Op, in that order.
const std::vector<OpFamily>& op_families();

const OpFamily& family_named(const std::string& name);

}  // namespace berth::test

#pragma once

// The ops of a transformer's layers. kernels/ops.h has the rules that all ops follow.
// These can be compared, so that a back end can tell when it is asked for the same work again.

#include <array>
#include <cstdint>

#include "kernels/cpu/scratch.h"
#include "kernels/cuda/scratch.h"
#include "kernels/expect.h"
#include "kernels/ops/partial_sums.h"
#include "kernels/work.h"

namespace berth {

// Multiplies element (r, c) of a matrix by 0 where
//   draw(line_key(token_keys[r], site, first_head + head), c) < drop_threshold(rate),
// and by 1 / (1 - rate) elsewhere. See kernels/random.h.
struct Dropout {
  Tensor token_keys;  // u64 [1, rows]. May be absent when rate is 0.
  uint32_t site = 0;  // Which of the model's dropout layers this is.
  float rate = 0;
  uint32_t first_head = 0;  // The number in the whole model of an Attention's head 0.

  bool operator==(const Dropout&) const = default;
  void check(const Expect& expect, int64_t rows) const {
    expect.that(rate >= 0 && rate < 1, "the dropout rate is outside [0, 1)");
    if (rate > 0) expect.tensor("token_keys", token_keys, DType::kU64, {1, rows});
  }
};

// x = 0.
struct Zero {
  Tensor x;  // Any type.

  bool operator==(const Zero&) const = default;
  void check(const Expect& expect) const { expect.tensor("x", x, x.dtype, x); }
  void count(Work& work) const { work.move(x); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// out = dropout(in), or out += that, converted to out's type. They may be the same tensor.
struct Copy {
  Tensor out;  // f32 or compute [m, n]
  Tensor in;   // f32 or compute [m, n]
  Dropout dropout;
  int32_t first_column = 0;  // Of the mask, where `in` is a shard of a wider matrix.
  bool accumulate = false;

  bool operator==(const Copy&) const = default;
  void check(const Expect& expect) const {
    expect.real("in", in, in);
    expect.real("out", out, in);
    dropout.check(expect, in.rows);
  }
  void count(Work& work) const { work.move(in, out, accumulate ? out : Tensor{}); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// c = scale·a·b + bias, or c += scale·a·b, where a is [m, k] and b is [k, n] after their
// transposes. A GPU may round the product to c's type before it adds the bias or c.
struct Matmul {
  Tensor c;  // f32 or compute [m, n], strided
  Tensor a;  // compute, strided
  Tensor b;  // compute, strided. With round_to_bf16 it may be bf16 already.
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;
  Tensor bias;                 // Optional, of c's type, [1, n]. Never with accumulate.
  bool round_to_bf16 = false;  // Each element of a and b first. Only on a CPU that has bf16.
  float scale = 1;

  bool operator==(const Matmul&) const = default;
  int64_t depth() const { return transpose_a ? a.rows : a.cols; }
  int64_t cpu_floats() const {
    return round_to_bf16 ? cpu::rounded_factor_floats(c.rows, c.cols, depth()) : 0;
  }
  void check(const Expect& expect) const {
    const auto [m, n, k] = std::array{c.rows, c.cols, depth()};
    const DType compute_dtype =
        expect.real("a", a, {transpose_a ? k : m, transpose_a ? m : k}, kStrided);
    expect.tensor("b", b, round_to_bf16 && b.dtype == DType::kBF16 ? b.dtype : compute_dtype,
                  {transpose_b ? n : k, transpose_b ? k : n}, kStrided);
    expect.tensor("c", c, c.dtype == DType::kF32 ? DType::kF32 : compute_dtype, c, kStrided);
    if (bias.present()) expect.tensor("bias", bias, c.dtype, {1, n});
    expect.that(!(bias.present() && accumulate), "a bias cannot go with accumulate");
    expect.that(!round_to_bf16 || expect.on_cpu(), "only a CPU rounds its factors");
  }
  void count(Work& work) const {
    const bool half = a.dtype != DType::kF32 || round_to_bf16;
    (half ? work.half_flops : work.fp32_flops) += 2.0 * c.size() * depth();
    work.move(a, b, c, accumulate ? c : Tensor{});
  }
  Scratch scratch(const DeviceTraits& traits) const {
    return {cpu_floats(), cuda::matmul_workspace_bytes(traits)};
  }
};

// sums[c] += the sum over r of x[r, c].
struct AddColumnSums {
  Tensor sums;  // f32 [1, n]
  Tensor x;     // f32 or compute [m, n], strided

  bool operator==(const AddColumnSums&) const = default;
  void check(const Expect& expect) const {
    expect.real("x", x, x, kStrided);
    expect.f32("sums", sums, {1, x.cols});
  }
  void count(Work& work) const { work.move(x); }
  Scratch scratch(const DeviceTraits&) const {
    return {x.cols, cuda::partial_column_sums_bytes(x)};
  }
};

// out[r] = the sum over the lookups of table[indices[r] - first]. A table may be a shard of a
// larger one, from its row `first` on: an index outside the shard adds nothing.
struct GatherRows {
  struct Lookup {
    Tensor table;    // f32, compute or bf16 [any, n]
    Tensor indices;  // i32 [1, m]
    int32_t first = 0;

    bool operator==(const Lookup&) const = default;
    void check(const Expect& expect, const Tensor& rows) const {
      const DType dtype =
          table.dtype == DType::kBF16 ? table.dtype : expect.real("table", table, table);
      expect.tensor("table", table, dtype, {table.rows, rows.cols});
      expect.i32("indices", indices, rows.rows);
    }
  };
  Tensor out;                     // f32 [m, n]
  std::array<Lookup, 3> lookups;  // All but the first are optional.

  bool operator==(const GatherRows&) const = default;
  void check(const Expect& expect) const {
    expect.f32("out", out, out);
    expect.that(lookups[0].table.present(), "the first lookup is missing");
    for (const Lookup& lookup : lookups) {
      if (lookup.table.present()) lookup.check(expect, out);
    }
  }
  void count(Work& work) const {
    work.move(out);
    for (const Lookup& lookup : lookups) work.move(lookup.table.present() ? out : Tensor{});
  }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// table[indices[r] - first] += x[r]. Indices may repeat. Those that equal `skip`, or that are
// outside the table, are passed over.
struct ScatterAddRows {
  Tensor table;    // f32 [any, n]
  Tensor indices;  // i32 [1, m]
  Tensor x;        // f32 [m, n]
  int32_t skip = -1;
  int32_t first = 0;

  bool operator==(const ScatterAddRows&) const = default;
  void check(const Expect& expect) const {
    expect.f32("x", x, x);
    expect.f32("table", table, table);
    GatherRows::Lookup{table, indices}.check(expect, x);
  }
  void count(Work& work) const { work.move(x, x, x); }
  static Scratch scratch(const DeviceTraits&) { return {0, 3 * cuda::kScatterRows * cuda::kInt}; }
};

// x[r] *= factors[r]. It is its own backward pass.
struct ScaleRows {
  Tensor x;        // f32 [m, n], in place
  Tensor factors;  // f32 [1, m]

  bool operator==(const ScaleRows&) const = default;
  void check(const Expect& expect) const {
    expect.f32("x", x, x);
    expect.f32("factors", factors, {1, x.rows});
  }
  void count(Work& work) const { work.move(x, x); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Rotary positions. In each head of d columns, with a and b the columns k and k + d / 2:
//   (a, b) = (a·cos - b·sin, b·cos + a·sin), of the angle positions[r] * frequencies[k].
// The angle is rounded to fp32, as models were trained. The backward pass is the inverse.
struct Rotate {
  Tensor x;            // compute [m, heads * d], strided, in place
  Tensor positions;    // i32 [1, m]
  Tensor frequencies;  // f32 [1, d / 2]
  bool inverse = false;

  bool operator==(const Rotate&) const = default;
  void check(const Expect& expect) const {
    expect.real("x", x, x, kStrided);
    expect.i32("positions", positions, x.rows);
    expect.f32("frequencies", frequencies, {1, frequencies.cols});
    expect.that(x.cols % (2 * frequencies.cols) == 0, "the width does not split into such heads");
  }
  void count(Work& work) const { work.move(x, x); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// The operands that AddNorm shares with its backward pass. Returns their compute type.
inline DType check_norm(const Expect& expect, const Tensor& stream, const Tensor& normalized,
                        const Tensor& inverse_std, const Tensor& gamma, const Dropout& dropout) {
  expect.f32("the stream", stream, stream);
  expect.f32("inverse_std", inverse_std, {1, stream.rows});
  expect.f32("gamma", gamma, {1, stream.cols});
  dropout.check(expect, stream.rows);
  return expect.real("normalized", normalized, stream);
}

// The end of a sublayer, in one pass:
//   sum = stream + dropout(branch + bias), or just stream when there is no branch;
//   normalized = (sum - mean) * inverse_std, per row, with the biased variance plus epsilon;
//   stream = out = normalized * gamma + beta.
// The residual stream stays in fp32, as under PyTorch's autocast; `out` is its copy for a Matmul.
// With `stream_keeps_sum`, as in models that normalise before each sublayer, stream = sum instead.
struct AddNorm {
  Tensor stream;       // f32 [m, n], in place
  Tensor out;          // Optional, compute [m, n]
  Tensor normalized;   // compute [m, n]
  Tensor inverse_std;  // f32 [1, m]
  Tensor branch;       // Optional, compute [m, n]
  Tensor bias;         // Optional, f32 [1, n]. Only with a branch.
  Dropout dropout;
  Tensor gamma;  // f32 [1, n]
  Tensor beta;   // Optional, f32 [1, n]
  float epsilon = 0;
  bool stream_keeps_sum = false;  // Only with `out`.

  bool operator==(const AddNorm&) const = default;
  void check(const Expect& expect) const {
    const DType compute_dtype = check_norm(expect, stream, normalized, inverse_std, gamma, dropout);
    if (beta.present()) expect.f32("beta", beta, gamma);
    if (out.present() || stream_keeps_sum) expect.tensor("out", out, compute_dtype, stream);
    if (!branch.present()) return;
    expect.tensor("branch", branch, compute_dtype, stream);
    if (bias.present()) expect.f32("bias", bias, gamma);
  }
  void count(Work& work) const { work.move(stream, stream, branch, normalized, out); }
  static Scratch scratch(const DeviceTraits&) { return kNoScratch; }
};

// Turns d_stream from the gradient of AddNorm's stream into that of its sum, and sets d_branch to
// dropout(that). Adds to the three parameters' gradients. `d_out` is the gradient of `out`,
// where d_stream does not include that. It may be the same tensor as d_branch.
struct AddNormBackward {
  Tensor d_stream;  // f32 [m, n], in place
  Tensor d_branch;  // Optional, compute [m, n]
  Tensor d_bias;    // Optional, f32 [1, n]. Only with a branch.
  Tensor d_gamma;   // Optional, f32 [1, n]
  Tensor d_beta;    // Optional, f32 [1, n]
  Tensor normalized;
  Tensor inverse_std;
  Dropout dropout;
  Tensor gamma;
  Tensor d_out;                  // Optional, compute [m, n]
  bool stream_kept_sum = false;  // Only with `d_out`.

  bool operator==(const AddNormBackward&) const = default;
  void check(const Expect& expect) const {
    const DType compute_dtype =
        check_norm(expect, d_stream, normalized, inverse_std, gamma, dropout);
    if (d_gamma.present()) expect.f32("d_gamma", d_gamma, gamma);
    if (d_beta.present()) expect.f32("d_beta", d_beta, gamma);
    if (d_out.present() || stream_kept_sum) expect.tensor("d_out", d_out, compute_dtype, d_stream);
    if (!d_branch.present()) return;
    expect.tensor("d_branch", d_branch, compute_dtype, d_stream);
    if (d_bias.present()) expect.f32("d_bias", d_bias, gamma);
  }
  void count(Work& work) const { work.move(d_stream, d_stream, normalized, d_branch, d_out); }
  Scratch scratch(const DeviceTraits&) const {
    return {summed().cpu_floats(), summed().gpu_bytes() + 2 * d_stream.rows * cuda::kFloat};
  }
  SummedVectors<3> summed() const {
    return {{d_gamma, d_beta, d_branch.present() ? d_bias : Tensor{}},
            cuda::partial_norm_sums(d_stream)};
  }
};

}  // namespace berth

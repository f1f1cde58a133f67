#include <algorithm>

#include "tests/kernels/cases/builders.h"

namespace berth::test {
namespace {

using enum DType;

DType type_of(const Operands& o, const OpCase& s, CaseFlag f32) {
  return s.has(f32) ? kF32 : o.compute_dtype();
}

Op zero(Operands& o, const OpCase& s) {
  return Zero{s.has(kOptionals) ? o.indices(s.n, 9) : o.normal(o.compute_dtype(), s.m, s.n)};
}

Op copy(Operands& o, const OpCase& s) {
  const Tensor in = o.normal(type_of(o, s, kF32In), s.m, s.n);
  const Tensor out =
      s.has(kInPlace) ? in
                      : matrix(o, s, type_of(o, s, kF32Out), s.m, s.n, s.has(kAccumulate) ? 1 : 0);
  return Copy{out, in, dropout_of(o, s, s.m), static_cast<int32_t>(s.has(kShard) ? s.n : 0),
              s.has(kAccumulate)};
}

Op matmul(Operands& o, const OpCase& s) {
  const DType in = type_of(o, s, kF32In);
  const DType out = type_of(o, s, kF32Out);
  return Matmul{
      .c = matrix(o, s, out, s.m, s.n, s.has(kAccumulate) ? 1 : 0),
      .a = s.has(kTransposeA) ? matrix(o, s, in, s.k, s.m) : matrix(o, s, in, s.m, s.k),
      .b = s.has(kTransposeB) ? matrix(o, s, in, s.n, s.k) : matrix(o, s, in, s.k, s.n),
      .transpose_a = s.has(kTransposeA),
      .transpose_b = s.has(kTransposeB),
      .accumulate = s.has(kAccumulate),
      .bias = s.has(kOptionals) ? o.normal(out, 1, s.n) : Tensor{},
      .scale = s.has(kScaled) ? 0.375F : 1,
  };
}

Op add_column_sums(Operands& o, const OpCase& s) {
  return AddColumnSums{o.normal(kF32, 1, s.n), matrix(o, s, type_of(o, s, kF32In), s.m, s.n)};
}

// k terms of unlike shapes.
Op add_partial_sums(Operands& o, const OpCase& s) {
  AddPartialSums op;
  for (int64_t i = 0; i < std::min<int64_t>(s.k, 100); ++i) {
    const int64_t n = s.n + i % 3 * 10;
    op.terms.push_back({o.normal(kF32, 1, n), matrix(o, s, kF32, s.m + i % 2, n)});
  }
  return op;
}

// A shard of a table is the middle third of it, or thereabouts.
int32_t first_held(const OpCase& s) { return s.has(kShard) ? static_cast<int32_t>(s.k) : 0; }
int64_t whole_rows(const OpCase& s, int64_t held) { return held + 2 * int64_t{first_held(s)}; }

Op gather_rows(Operands& o, const OpCase& s) {
  GatherRows op{.out = o.blank(kF32, s.m, s.n)};
  const DType dtype = !s.has(kFrozen) ? kF32 : o.compute_dtype() == kF16 ? kF16 : kBF16;
  for (int i = 0; i < (s.has(kOptionals) ? 3 : 1); ++i) {
    op.lookups[i] = {o.normal(dtype, s.k + i, s.n), o.indices(s.m, whole_rows(s, s.k + i)),
                     first_held(s)};
  }
  return op;
}

Op scatter_add_rows(Operands& o, const OpCase& s) {
  return ScatterAddRows{o.normal(kF32, s.k, s.n), o.indices(s.m, whole_rows(s, s.k)),
                        o.normal(kF32, s.m, s.n), s.has(kOptionals) ? first_held(s) : -1,
                        first_held(s)};
}

Op scale_rows(Operands& o, const OpCase& s) {
  return ScaleRows{o.normal(kF32, s.m, s.n), o.normal(kF32, 1, s.m)};
}

// k heads of n pairs.
Op rotate(Operands& o, const OpCase& s) {
  return Rotate{matrix(o, s, o.compute_dtype(), s.m, 2 * s.n * s.k),
                o.indices(s.m, s.has(kExtreme) ? 1 << 17 : 512), o.normal(kF32, 1, s.n, 0.3),
                s.has(kOtherForm)};
}

Tensor bias_of(Operands& o, const OpCase& s) {
  return s.has(kNoBias) ? Tensor{} : o.normal(kF32, 1, s.n);
}

Op add_norm(Operands& o, const OpCase& s) {
  // A mean far from zero defeats a variance taken as E[x²] - E[x]².
  AddNorm op{.stream = o.normal(kF32, s.m, s.n, 1, s.has(kExtreme) ? 30 : 0),
             .normalized = o.blank(o.compute_dtype(), s.m, s.n),
             .inverse_std = o.blank(kF32, 1, s.m),
             .gamma = o.normal(kF32, 1, s.n, 0.3, 1),
             .beta = bias_of(o, s),
             .epsilon = s.has(kExtreme) ? 1e-12F : 0.05F,
             .stream_keeps_sum = s.has(kKeepSum)};
  if (!s.has(kF32Out)) op.out = o.blank(o.compute_dtype(), s.m, s.n);
  if (s.has(kOptionals)) {
    op.branch = o.normal(o.compute_dtype(), s.m, s.n);
    op.bias = bias_of(o, s);
  }
  op.dropout = dropout_of(o, s, s.m);
  return op;
}

Op add_norm_backward(Operands& o, const OpCase& s) {
  const auto forward = after_running<AddNorm>(o, add_norm(o, s));
  AddNormBackward op{
      .d_stream = o.normal(kF32, s.m, s.n),
      .d_branch = s.has(kOptionals) ? o.blank(o.compute_dtype(), s.m, s.n) : Tensor{},
      .d_bias = s.has(kOptionals) ? bias_of(o, s) : Tensor{},
      .d_gamma = o.normal(kF32, 1, s.n),
      .d_beta = bias_of(o, s),
      .normalized = forward.normalized,
      .inverse_std = forward.inverse_std,
      .dropout = forward.dropout,
      .gamma = forward.gamma,
      .stream_kept_sum = s.has(kKeepSum),
  };
  if (s.has(kKeepSum) || s.has(kDrop)) op.d_out = o.normal(o.compute_dtype(), s.m, s.n);
  if (s.has(kInPlace)) op.d_branch = op.d_out;
  if (s.has(kFrozen)) op.d_gamma = op.d_beta = op.d_bias = {};
  return op;
}

GeluForm gelu_of(const OpCase& s) { return s.has(kOtherForm) ? GeluForm::kTanh : GeluForm::kErf; }

Op bias_gelu(Operands& o, const OpCase& s) {
  const Tensor x = o.normal(o.compute_dtype(), s.m, s.n, s.has(kExtreme) ? 40 : 1);
  // Its square overflows, unless fp16 cannot hold so large a number.
  if (s.has(kExtreme) && o.has_values())
    o.read(x)(0, 0) = o.compute_dtype() == kF16 ? -65504 : -1e30;
  return BiasGelu{o.blank(o.compute_dtype(), s.m, s.n), x, bias_of(o, s), gelu_of(s)};
}

Op bias_gelu_backward(Operands& o, const OpCase& s) {
  const auto forward = std::get<BiasGelu>(bias_gelu(o, s));
  return BiasGeluBackward{o.normal(o.compute_dtype(), s.m, s.n), forward.x,
                          s.has(kFrozen) ? Tensor{} : bias_of(o, s), forward.bias, forward.form};
}

Op gated_gelu(Operands& o, const OpCase& s) {
  return GatedGelu{o.normal(o.compute_dtype(), s.m, s.n),
                   o.normal(o.compute_dtype(), s.m, 2 * s.n, s.has(kExtreme) ? 20 : 1), gelu_of(s),
                   dropout_of(o, s, s.m), static_cast<int32_t>(s.m % 3 * s.n)};
}

Op gated_gelu_backward(Operands& o, const OpCase& s) {
  return GatedGeluBackward{std::get<GatedGelu>(gated_gelu(o, s))};
}

Op activate(Operands& o, const OpCase& s) {
  return Activate{o.normal(kF32, s.m, s.n, s.has(kExtreme) ? 100 : 1),
                  s.has(kOtherForm) ? Nonlinearity::kRelu : Nonlinearity::kTanh};
}

Op activate_backward(Operands& o, const OpCase& s) {
  const auto forward = after_running<Activate>(o, activate(o, s));
  return ActivateBackward{o.normal(kF32, s.m, s.n), forward.x, forward.f};
}

std::vector<OpCase> matmul_cases() {
  constexpr unsigned kForward = kTransposeB | kOptionals;
  constexpr unsigned kWeightGradient = kTransposeA | kAccumulate | kF32Out;
  std::vector<OpCase> cases;
  for (const unsigned flags :
       {0U, 0U | kTransposeB, kForward, kForward | kF32Out, kWeightGradient,
        kAccumulate | kF32Out | 0U, kForward | kF32In | kF32Out,
        kTransposeA | kTransposeB | kAccumulate | 0U, kScaled | kTransposeB | 0U}) {
    for (OpCase shape : std::vector<OpCase>{{1, 1, 1},
                                            {17, 1, 33},
                                            {1, 35, 6},
                                            {7, 3, 1},
                                            {131, 37, 70, kStridedViews},
                                            {16, 64, 32, kStridedViews},
                                            {515, 768, 384, kFullSize},
                                            {64, 64, 4099, kFullSize}}) {
      shape.flags |= flags;
      cases.push_back(shape);
    }
  }
  // An adapter's six products, at a rank that leaves rows unaligned and at one that does not.
  for (const int64_t rank : {3, 8}) {
    cases.insert(cases.end(), {{32, rank, 24, kScaled | kTransposeB},
                               {32, 24, rank, kAccumulate | kTransposeB},
                               {32, rank, 24, kScaled},
                               {rank, 24, 32, kWeightGradient},
                               {24, rank, 32, kWeightGradient},
                               {32, 24, rank, kAccumulate}});
  }
  return cases;
}

std::vector<OpCase> lookup_cases() {
  return {{1, 1, 1},
          {17, 6, 3, kOptionals},
          {3, 70, 1, kOptionals},
          {131, 33, 2},
          {40, 260, 50, kOptionals},
          {4200, 2, 700},
          {60, 9, 1, kShard},
          {90, 70, 5, kShard | kOptionals},
          {17, 70, 3, kFrozen | kOptionals},
          {9, 72, 3, kFrozen | kShard},
          {9000, 768, 2, kFullSize},
          {9000, 768, 3000, kFullSize | kOptionals}};
}

}  // namespace

std::vector<OpFamily> layer_families() {
  const std::vector<OpCase> norms =
      matrices(kOptionals | kDrop, {{17, 70, 1, kOptionals | kF32Out},
                                    {9, 70, 1, kDrop},
                                    {9, 70, 1, kNoBias | kOptionals},
                                    {9, 72, 1, kNoBias | kOptionals | kKeepSum},
                                    {35, 70, 1, kFrozen | kOptionals | kDrop},
                                    {35, 72, 1, kFrozen | kOptionals | kKeepSum},
                                    {9, 130, 1, kExtreme},
                                    {1, 1, 1, kKeepSum},
                                    {5, 771, 1, kKeepSum},
                                    {131, 70, 1, kKeepSum | kOptionals | kDrop | kInPlace},
                                    {600, 64, 1, kKeepSum | kOptionals},
                                    // Rows of whole vectors, up to the widest that a block holds.
                                    {7, 8, 1, kOptionals | kF32Out},
                                    {9, 136, 1, kExtreme},
                                    {35, 200, 1, kKeepSum | kOptionals | kDrop},
                                    {35, 200, 1, kOptionals | kDrop | kInPlace},
                                    {3, 2048, 1, kOptionals | kDrop},
                                    {3, 2056, 1, kOptionals},
                                    {4099, 768, 1, kFullSize | kKeepSum | kOptionals}});
  const std::vector<OpCase> activations = matrices(kOtherForm, {{9, 70, 1, kExtreme},
                                                                {9, 70, 1, kExtreme | kOtherForm},
                                                                {77, 264, 1, kExtreme},
                                                                {9, 72, 1, kFrozen},
                                                                {9, 70, 1, kNoBias},
                                                                {9, 72, 1, kNoBias}});
  const std::vector<OpCase> gates = matrices(kOtherForm | kDrop, {{9, 72, 1, kExtreme | kDrop}});
  return {
      {"Zero", zero, matrices(0, {{1, 9, 1, kOptionals}})},
      {"Copy", copy,
       matrices(kDrop | kF32In, {{17, 70, 1, kF32Out},
                                 {17, 70, 1, kInPlace | kDrop},
                                 {3, 5, 1, kInPlace},
                                 {17, 70, 1, kDrop | kShard},
                                 {17, 72, 1, kDrop | kShard | kAccumulate},
                                 {9, 70, 1, kAccumulate | kF32Out}})},
      {"Matmul", matmul, matmul_cases()},
      {"AddColumnSums", add_column_sums, matrices(kStridedViews, {{17, 70, 1, kF32In}})},
      {"AddPartialSums",
       add_partial_sums,
       {{1, 1, 1},
        {131, 70, 3},
        {17, 32, 2, kStridedViews},
        {2, 4, 100},
        {512, 768, 9, kFullSize}}},
      {"GatherRows", gather_rows, lookup_cases()},
      {"ScatterAddRows", scatter_add_rows, lookup_cases()},
      {"ScaleRows", scale_rows, matrices(0)},
      {"Rotate",
       rotate,
       {{1, 1, 1},
        {17, 6, 9, kStridedViews},
        {131, 8, 3, kOtherForm},
        {33, 32, 8, kStridedViews | kExtreme},
        {5, 64, 2, kOtherForm | kExtreme},
        {8192, 32, 24, kFullSize | kStridedViews}}},
      {"AddNorm", add_norm, norms},
      {"AddNormBackward", add_norm_backward, norms},
      {"BiasGelu", bias_gelu, activations},
      {"BiasGeluBackward", bias_gelu_backward, activations},
      {"GatedGelu", gated_gelu, gates},
      {"GatedGeluBackward", gated_gelu_backward, gates},
      {"Activate", activate, activations},
      {"ActivateBackward", activate_backward, activations},
  };
}

}  // namespace berth::test

#include <cmath>
#include <complex>
#include <numbers>
#include <utility>
#include <vector>

#include "kernels/precision.h"
#include "tests/kernels/reference/bodies.h"

namespace berth::test {
namespace {

double normal_cdf(double x) { return 0.5 * std::erfc(-x / std::numbers::sqrt2); }
double normal_density(double x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); }

constexpr double kTanhCubic = 0.044715;
constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
double gelu_tanh(double x) { return std::tanh(kTanhScale * (x + kTanhCubic * x * x * x)); }

double gelu(double x, GeluForm form) {
  return form == GeluForm::kErf ? x * normal_cdf(x) : x / 2 * (1 + gelu_tanh(x));
}

double gelu_slope(double x, GeluForm form) {
  if (form == GeluForm::kErf) return normal_cdf(x) + x * normal_density(x);
  const double t = gelu_tanh(x);
  return (1 + t) / 2 + x / 2 * (1 - t * t) * kTanhScale * (1 + 3 * kTanhCubic * x * x);
}

double or_zero(Doubles vector, int64_t c) { return vector.data == nullptr ? 0 : vector[c]; }

void add_if_present(Doubles vector, int64_t c, double term) {
  if (vector.data != nullptr) vector[c] += term;
}

}  // namespace

void compute(const Zero& op, Operands& o) {
  const Doubles x = o.write(op.x, 0);
  each(op.x, [&](int64_t r, int64_t c) { x(r, c) = 0; });
}

void compute(const Copy& op, Operands& o) {
  const Doubles out = o.write(op.out), in = o.read(op.in);
  each(op.in, [&](int64_t r, int64_t c) {
    const double kept = in(r, c) * mask(o, op.dropout, r, op.first_column + c);
    out(r, c) = op.accumulate ? out(r, c) + kept : kept;
  });
}

// A sound GPU errs more than the other ops may, in two ways. cuBLASLt may round a product to 16
// bits before it adds the bias or c. And tensor cores truncate their sums, so that the errors all
// lean one way and grow with the depth, to more than kF32Tolerance at a depth of some thousands.
void compute(const Matmul& op, Operands& o) {
  constexpr int64_t kDeep = 1024;
  constexpr double kTruncatedTolerance = 3e-5;
  const Doubles out = o.read(op.c), a = o.read(op.a), b = o.read(op.b), bias = o.read(op.bias);
  const int64_t depth = op.transpose_a ? op.a.rows : op.a.cols;
  const bool adds = op.bias.present() || op.accumulate;
  std::vector<double> products(adds ? op.c.size() : 0);
  const auto factor = [&](double x) -> double {
    return op.round_to_bf16 ? from_bf16(to_bf16(static_cast<float>(x))) : x;
  };
  each(op.c, [&](int64_t r, int64_t c) {
    double sum = 0;
    for (int64_t i = 0; i < depth; ++i) {
      sum +=
          factor(op.transpose_a ? a(i, r) : a(r, i)) * factor(op.transpose_b ? b(c, i) : b(i, c));
    }
    sum *= op.scale;
    if (adds) products[r * op.c.cols + c] = sum;
    out(r, c) = sum + (op.accumulate ? out(r, c) : op.bias.present() ? bias[c] : 0);
  });
  const bool truncated = op.a.dtype != DType::kF32 && depth > kDeep;
  o.write(op.c, truncated ? kTruncatedTolerance : kF32Tolerance, std::move(products));
}

void compute(const AddColumnSums& op, Operands& o) {
  const Doubles sums = o.write(op.sums), x = o.read(op.x);
  each(op.x, [&](int64_t r, int64_t c) { sums[c] += x(r, c); });
}

void compute(const AddPartialSums& op, Operands& o) {
  for (const PartialSums& term : op.terms) compute(AddColumnSums{term.sums, term.partials}, o);
}

void compute(const GatherRows& op, Operands& o) {
  const Doubles out = o.write(op.out);
  each(op.out, [&](int64_t r, int64_t c) { out(r, c) = 0; });
  for (const GatherRows::Lookup& lookup : op.lookups) {
    if (!lookup.table.present()) continue;
    const Doubles table = o.read(lookup.table), indices = o.read(lookup.indices);
    each(op.out, [&](int64_t r, int64_t c) {
      const double row = indices[r] - lookup.first;
      if (row >= 0 && row < lookup.table.rows) out(r, c) += table(row, c);
    });
  }
}

void compute(const ScatterAddRows& op, Operands& o) {
  const Doubles table = o.write(op.table), indices = o.read(op.indices), x = o.read(op.x);
  each(op.x, [&](int64_t r, int64_t c) {
    const double row = indices[r] - op.first;
    if (indices[r] != op.skip && row >= 0 && row < op.table.rows) table(row, c) += x(r, c);
  });
}

void compute(const ScaleRows& op, Operands& o) {
  const Doubles x = o.write(op.x), factors = o.read(op.factors);
  each(op.x, [&](int64_t r, int64_t c) { x(r, c) *= factors[r]; });
}

void compute(const Rotate& op, Operands& o) {
  const Doubles x = o.write(op.x), positions = o.read(op.positions);
  const Doubles frequencies = o.read(op.frequencies);
  const int64_t half = op.frequencies.cols;
  each(op.x, [&](int64_t r, int64_t c) {
    if (c / half % 2 == 1) return;
    const double angle = static_cast<float>(positions[r] * frequencies[c % half]);
    const std::complex<double> turned =
        std::complex(x(r, c), x(r, c + half)) * std::polar(1.0, op.inverse ? -angle : angle);
    x(r, c) = turned.real();
    x(r, c + half) = turned.imag();
  });
}

void compute(const AddNorm& op, Operands& o) {
  const Doubles stream = o.write(op.stream), out = o.write(op.out);
  const Doubles normalized = o.write(op.normalized), inverse_std = o.write(op.inverse_std);
  const Doubles branch = o.read(op.branch), bias = o.read(op.bias);
  const Doubles gamma = o.read(op.gamma), beta = o.read(op.beta);
  const int64_t n = op.stream.cols;
  for (int64_t r = 0; r < op.stream.rows; ++r) {
    double mean = 0;
    double variance = 0;
    for (int64_t c = 0; c < n; ++c) {
      if (op.branch.present())
        stream(r, c) += (branch(r, c) + or_zero(bias, c)) * mask(o, op.dropout, r, c);
      mean += stream(r, c) / n;
    }
    for (int64_t c = 0; c < n; ++c) variance += std::pow(stream(r, c) - mean, 2) / n;
    inverse_std[r] = 1 / std::sqrt(variance + op.epsilon);
    for (int64_t c = 0; c < n; ++c) {
      normalized(r, c) = (stream(r, c) - mean) * inverse_std[r];
      const double result = normalized(r, c) * gamma[c] + or_zero(beta, c);
      if (!op.stream_keeps_sum) stream(r, c) = result;
      if (op.out.present()) out(r, c) = result;
    }
  }
}

void compute(const AddNormBackward& op, Operands& o) {
  const Doubles d = o.write(op.d_stream), d_branch = o.write(op.d_branch),
                d_bias = o.write(op.d_bias);
  const Doubles d_gamma = o.write(op.d_gamma), d_beta = o.write(op.d_beta),
                gamma = o.read(op.gamma);
  const Doubles normalized = o.read(op.normalized), inverse_std = o.read(op.inverse_std);
  const Doubles d_out = o.read(op.d_out), d_result = op.stream_kept_sum ? d_out : d;
  if (!op.stream_kept_sum) each(op.d_out, [&](int64_t r, int64_t c) { d(r, c) += d_out(r, c); });
  const int64_t n = op.d_stream.cols;
  for (int64_t r = 0; r < op.d_stream.rows; ++r) {
    double mean = 0;
    double projection = 0;
    for (int64_t c = 0; c < n; ++c) {
      add_if_present(d_gamma, c, d_result(r, c) * normalized(r, c));
      add_if_present(d_beta, c, d_result(r, c));
      mean += d_result(r, c) * gamma[c] / n;
      projection += d_result(r, c) * gamma[c] * normalized(r, c) / n;
    }
    for (int64_t c = 0; c < n; ++c) {
      const double bypassed = op.stream_kept_sum ? d(r, c) : 0;
      d(r, c) = bypassed +
                (d_result(r, c) * gamma[c] - mean - normalized(r, c) * projection) * inverse_std[r];
      if (!op.d_branch.present()) continue;
      d_branch(r, c) = d(r, c) * mask(o, op.dropout, r, c);
      add_if_present(d_bias, c, d_branch(r, c));
    }
  }
}

void compute(const BiasGelu& op, Operands& o) {
  const Doubles out = o.write(op.out), x = o.read(op.x), bias = o.read(op.bias);
  each(op.x, [&](int64_t r, int64_t c) {
    const double z = x(r, c) + or_zero(bias, c);
    out(r, c) = gelu(z, op.form);
  });
}

void compute(const BiasGeluBackward& op, Operands& o) {
  const Doubles d = o.write(op.d), x = o.write(op.x), d_bias = o.write(op.d_bias),
                bias = o.read(op.bias);
  each(op.x, [&](int64_t r, int64_t c) {
    const double z = x(r, c) + or_zero(bias, c);
    d(r, c) *= gelu_slope(z, op.form);
    add_if_present(d_bias, c, d(r, c));
    x(r, c) = gelu(z, op.form);
  });
}

void compute(const GatedGelu& op, Operands& o) {
  const Doubles out = o.write(op.out), x = o.read(op.x);
  each(op.out, [&](int64_t r, int64_t c) {
    out(r, c) = gelu(x(r, c), op.form) * x(r, op.out.cols + c) *
                mask(o, op.dropout, r, op.first_column + c);
  });
}

void compute(const GatedGeluBackward& op, Operands& o) {
  const GatedGelu& gate = op.forward;
  const Doubles out = o.write(gate.out), x = o.write(gate.x);
  each(gate.out, [&](int64_t r, int64_t c) {
    const double a = x(r, c), b = x(r, gate.out.cols + c);
    const double kept = mask(o, gate.dropout, r, gate.first_column + c);
    x(r, c) = out(r, c) * kept * b * gelu_slope(a, gate.form);
    x(r, gate.out.cols + c) = out(r, c) * kept * gelu(a, gate.form);
    out(r, c) = gelu(a, gate.form) * b * kept;
  });
}

void compute(const Activate& op, Operands& o) {
  const Doubles x = o.write(op.x);
  each(op.x, [&](int64_t r, int64_t c) {
    x(r, c) = op.f == Nonlinearity::kTanh ? std::tanh(x(r, c)) : std::max(x(r, c), 0.0);
  });
}

void compute(const ActivateBackward& op, Operands& o) {
  const Doubles d = o.write(op.d), y = o.read(op.y);
  each(op.d, [&](int64_t r, int64_t c) {
    d(r, c) *= op.f == Nonlinearity::kTanh ? 1 - y(r, c) * y(r, c) : y(r, c) > 0;
  });
}

}  // namespace berth::test

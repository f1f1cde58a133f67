// Ops that move, scale, turn or add up rows. Part of simd.cc.

namespace berth::cpu::HWY_NAMESPACE {

inline void clear_rows(const Tensor& x, int64_t first = 0) {
  for (int64_t r = first; r < x.rows; ++r) std::fill_n(x.row<float>(r), x.cols, 0.0F);
}

inline void run(const Zero& op, const Team& team) {
  team.split(op.x.bytes(), 1, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    std::memset(op.x.data + first, 0, end - first);
  });
}

inline void run(const Copy& op, const Team& team) {
  team.split(op.in.rows, op.in.cols, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t r = first; r < end; ++r) {
      const MaskLine mask(op.dropout, r);
      const float* in = op.in.row<float>(r);
      float* out = op.out.row<float>(r);
      for_lanes(op.in.cols, [&](auto d, int64_t c) HWY_ATTR {
        const auto kept = hn::LoadU(d, in + c) * mask.factors(d, op.first_column + c);
        hn::StoreU(op.accumulate ? hn::LoadU(d, out + c) + kept : kept, d, out + c);
      });
    }
  });
}

// Leaves each part's sums of its rows `offset` floats into its scratch.
inline void sum_columns_in_parts(const Tensor& x, const Team& team, int64_t floats_per_part,
                                 int64_t offset = 0) {
  team.split(x.rows, x.cols, [&](int part, int64_t first, int64_t end) HWY_ATTR {
    float* sums = team.scratch(part, floats_per_part) + offset;
    std::fill_n(sums, x.cols, 0.0F);
    for (int64_t r = first; r < end; ++r) add_row(sums, x.row<float>(r), x.cols);
  });
}

inline void run(const AddColumnSums& op, const Team& team) {
  sum_columns_in_parts(op.x, team, op.x.cols);
  team.add_partial_sums(op.sums, op.x.cols);
}

inline void run(const AddPartialSums& op, const Team& /*team*/) {
  for (const PartialSums& term : op.terms) {
    for (int64_t r = 0; r < term.partials.rows; ++r) {
      add_row(term.sums.as<float>(), term.partials.row<float>(r), term.sums.cols);
    }
  }
}

inline void run(const GatherRows& op, const Team& team) {
  const int64_t n = op.out.cols;
  team.split(op.out.rows, n, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t r = first; r < end; ++r) {
      float* out = op.out.row<float>(r);
      std::fill_n(out, n, 0.0F);
      for (const GatherRows::Lookup& lookup : op.lookups) {
        if (!lookup.table.present()) continue;
        const int32_t row = lookup.indices.as<int32_t>()[r] - lookup.first;
        if (row < 0 || row >= lookup.table.rows) continue;
        if (lookup.table.dtype == DType::kF32) {
          add_row(out, lookup.table.row<float>(row), n);
        } else {
          for (int64_t c = 0; c < n; ++c) out[c] += from_bf16(lookup.table.row<uint16_t>(row)[c]);
        }
      }
    }
  });
}

// Threads divide the columns, not the rows, so that a repeated index is added to in order.
inline void run(const ScatterAddRows& op, const Team& team) {
  team.split(op.x.cols, op.x.rows, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t r = 0; r < op.x.rows; ++r) {
      const int32_t index = op.indices.as<int32_t>()[r];
      const int32_t row = index - op.first;
      if (index == op.skip || row < 0 || row >= op.table.rows) continue;
      add_row(op.table.row<float>(row) + first, op.x.row<float>(r) + first, end - first);
    }
  });
}

inline void run(const ScaleRows& op, const Team& team) {
  team.split(op.x.rows, op.x.cols, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t r = first; r < end; ++r) {
      scale_row(op.x.row<float>(r), op.x.row<float>(r), op.factors.as<float>()[r], op.x.cols);
    }
  });
}

// All of a row's heads share its angles.
inline void run(const Rotate& op, const Team& team) {
  const int64_t half = op.frequencies.cols;
  team.split(op.x.rows, op.x.cols, [&](int /*part*/, int64_t first, int64_t end) HWY_ATTR {
    for (int64_t r = first; r < end; ++r) {
      const int32_t position = op.positions.as<int32_t>()[r];
      const auto steps = static_cast<float>(op.inverse ? -position : position);
      float* row = op.x.row<float>(r);
      for_lanes(half, [&](auto d, int64_t k) HWY_ATTR {
        float cosines[kMaxLanes];
        float sines[kMaxLanes];
        for (size_t i = 0; i < hn::Lanes(d); ++i) {
          const float angle = steps * op.frequencies.as<float>()[k + i];
          cosines[i] = std::cos(angle);
          sines[i] = std::sin(angle);
        }
        const auto cos = hn::LoadU(d, cosines);
        const auto sin = hn::LoadU(d, sines);
        for (int64_t c = k; c < op.x.cols; c += 2 * half) {
          const auto a = hn::LoadU(d, row + c);
          const auto b = hn::LoadU(d, row + c + half);
          hn::StoreU(hn::NegMulAdd(b, sin, a * cos), d, row + c);
          hn::StoreU(hn::MulAdd(a, sin, b * cos), d, row + c + half);
        }
      });
    }
  });
}

}  // namespace berth::cpu::HWY_NAMESPACE

#include "kernels/cpu/matmul.h"

#include <dnnl.h>

#include <algorithm>

#include "common/error.h"

// From OpenMP. Declared here because <omp.h> belongs to one compiler, and linters use another.
extern "C" void omp_set_num_threads(int threads) noexcept;

namespace berth::cpu {

void run(const Matmul& op, const Team& team) {
  if (op.bias.present()) {
    team.split(op.c.rows, op.c.cols, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t r = first; r < end; ++r) {
        std::copy_n(op.bias.as<float>(), op.c.cols, op.c.row<float>(r));
      }
    });
  }
  const int64_t depth = op.transpose_a ? op.a.rows : op.a.cols;
  const float keep = op.accumulate || op.bias.present() ? 1 : 0;
  omp_set_num_threads(team.parts());
  // No signal handler may run on the team's threads meanwhile: see stop_on_signals().
  const dnnl_status_t status =
      dnnl_sgemm(op.transpose_a ? 'T' : 'N', op.transpose_b ? 'T' : 'N', op.c.rows, op.c.cols,
                 depth, 1, op.a.as<float>(), op.a.stride, op.b.as<float>(), op.b.stride, keep,
                 op.c.as<float>(), op.c.stride);
  if (status != dnnl_success) {
    fail(ErrorKind::kSystem, "oneDNN could not multiply [{0}, {1}] by [{1}, {2}]: status {3}",
         op.c.rows, depth, op.c.cols, static_cast<int>(status));
  }
}

}  // namespace berth::cpu

"""scripts/kernel_resources.py notices each thing that it is meant to, and none in berth's."""

import shutil
import sys

import pytest
from harness import ROOT, run_program

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

SCRIPT = ROOT / "scripts" / "kernel_resources.py"
KERNELS = """
#include "kernels/cuda/launch.cuh"
using berth::cuda::shared;

__global__ void sound(float* x) { *x = shared<float[16 * 1024]>()[threadIdx.x]; }

__global__ void too_much_shared(float* x) {
  __shared__ float fixed[1024];
  fixed[threadIdx.x] = *x;
  *x = fixed[blockIdx.x] + shared<float[16 * 1024]>()[threadIdx.x];
}

__global__ void indexed_at_run_time(float* x, int i) {
  float own[64] = {};
  own[i] = *x;
  *x = own[threadIdx.x];
}

__global__ void never_zeroed(float* x, int count) {
  float sum;
  for (int i = 0; i < count; ++i) sum += x[i];
  *x = sum;
}

__global__ void __launch_bounds__(1024, 2) crowded(volatile float* x) {
  float own[64];
#pragma unroll
  for (int i = 0; i < 64; ++i) own[i] = x[i];
#pragma unroll
  for (int i = 0; i < 64; ++i) x[i] = own[63 - i];
}
"""


def test_each_fault_fails_by_name(tmp_path):
    source = tmp_path / "faulty.cu"
    source.write_text(KERNELS)
    report = run_program(sys.executable, SCRIPT, "--sm", 80, source, exit_code=1).stdout
    assert "crowded spills" in report
    assert "indexed_at_run_time has 256 bytes of local memory" in report
    assert "too_much_shared has 69632 bytes of shared memory" in report
    assert "never_zeroed may read 1 unset register" in report
    assert "5 kernels" in report and "sound" not in report


def test_the_kernels_for_an_h100_have_no_fault():
    assert "FAILED" not in run_program(sys.executable, SCRIPT, "--sm", 90).stdout

"""Whole runs in 16 bits against PyTorch's. A rehearsal on the CPU runs berth on the host shim."""

import pytest
from bert_base import write_fast_job
from oracle import beyond_twice_pytorchs_gap


@pytest.mark.parametrize("dropout", [0.1, 0])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_the_curve_is_within_twice_pytorchs_own_gap(tmp_path, device, precision, family, dropout):
    steps = 3 if device == "cpu" else 24
    job = write_fast_job(tmp_path, family, precision=precision, dropout=dropout, max_steps=steps)
    assert not beyond_twice_pytorchs_gap([job], device, size="1GiB")

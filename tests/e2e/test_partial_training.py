"""Frozen weights and LoRA, against PyTorch and PEFT and under every layout."""

import pytest
from harness import Output, needs_bf16
from oracle import (
    SHIM,
    beyond_twice_pytorchs_gap,
    mismatches,
    read_run,
    really_falls,
    run_probe,
    run_pytorch,
)
from partial_cases import PARTIAL_CASES
from partial_training import start_from_pefts_adapter
from peer import load_model
from processes import DEVICE
from splitting import longest_row, pins, train_under


@pytest.mark.parametrize("name", PARTIAL_CASES)
def test_training_matches_pytorch_and_itself_on_four_ranks(tmp_path, device, name):
    case = PARTIAL_CASES[name]
    job = case.write(tmp_path)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    alone = run_probe(job, f"{device}@256MiB")
    assert not mismatches(alone, expected)

    layout = pins(data=2, tensor=2, recompute=True, shard=case.keys.get("optim") != "adafactor")
    layout["micro_batch_tokens"] = longest_row(Output(tmp_path / "probed"))
    assert not mismatches(read_run(job, train_under(job, device, "split", **layout)), alone)


def carrying_on(folder, name, **keys):
    """From a new adapter, whose B is zero, A would have no first gradient to compare."""
    case = PARTIAL_CASES[name]
    job = case.write(folder, **keys)
    return start_from_pefts_adapter(job, load_model(folder / "model", case.task))


@pytest.mark.parametrize(
    ("name", "shards"),
    [
        ("bert-lora-pooler", 1),
        ("modernbert-lora", 2),
        ("deberta-lora", 2),
        ("distilbert-lora", 1),
        ("gpt2-lora-causal", 4),
    ],
)
def test_every_gradient_of_pefts_own_adapter_matches(tmp_path, name, shards):
    job = carrying_on(tmp_path, name, tensor_parallel=shards)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    assert all(gradient.any() for name, gradient in expected.gradients.items() if "lora" in name)
    assert not mismatches(run_probe(job, f"{shards}x{DEVICE}"), expected)


def test_taking_an_adapters_gradient_from_one_shard_would_be_noticed(tmp_path):
    job = carrying_on(tmp_path, "bert-lora", tensor_parallel=2)
    expected = run_pytorch(job)
    assert not mismatches(run_probe(job, f"2x{DEVICE}"), expected)
    found = mismatches(run_probe(job, f"2x{DEVICE}", "first-shards-adapter", "faulty"), expected)
    assert {"gradients", "grad_norm", "loss", "logits"} <= found.keys()


@pytest.mark.parametrize("name", ["bert-lora-masked", "mpnet-lora", "modernbert-last-layer"])
def test_the_cuda_back_end_matches_on_the_host_shim(tmp_path, name):
    job = PARTIAL_CASES[name].write(tmp_path, max_length=12, micro_batch_tokens=72)
    assert not mismatches(run_probe(job, SHIM), run_pytorch(job))


@pytest.mark.parametrize(
    ("name", "precision", "devices"),
    [
        ("gpt2-lora-causal", "bf16", None),
        ("esm-last-layer", "fp16", None),
        pytest.param("modernbert-lora", "bf16", DEVICE, marks=needs_bf16),
    ],
)
def test_weights_held_in_16_bits_stay_within_twice_pytorchs_own_gap(
    tmp_path, device, name, precision, devices
):
    keys = {"max_length": 12, "precision": precision}
    jobs = [PARTIAL_CASES[name].write(tmp_path / str(n), seed=42 + n, **keys) for n in range(2)]
    assert not beyond_twice_pytorchs_gap(jobs, "cpu" if devices else device, devices=devices)

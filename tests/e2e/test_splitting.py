"""The plan never changes the result: any split of a batch trains the same model, with dropout."""

import json

import pytest
from harness import make_rows, plan, train, write_job
from oracle import mismatches, read_run, really_falls, run_probe

LONGEST = 122  # 120 words and the two special tokens.


def splitting_job(folder, model, **keys):
    """Shuffled batches of 8 over 33 rows of 3 to 122 tokens: an epoch ends with a lone row."""
    rows = (
        make_rows(38, words=(1, 120)) + make_rows(1, words=(1, 1)) + make_rows(1, words=(120, 120))
    )
    return write_job(folder, model, rows[7:], rows[:7], dropout=0.1, precision="fp32", **keys)


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_model):
    return splitting_job(tmp_path_factory.mktemp("splitting"), tiny_model)


@pytest.fixture(scope="module")
def whole(job, device):
    """The run on one rank, with each batch in one piece."""
    output = train(job, f"{device}@256MiB", out="whole")
    assert output.report["plan"]["devices"][0]["micro_batch_tokens"] == 8 * LONGEST
    run = read_run(job, output)
    assert really_falls(run.losses)
    return run


def least_bytes(job, device):
    pinned = plan(job, f"{device}@256MiB", "--micro_batch_tokens", LONGEST)
    return pinned["devices"][0]["planned_bytes"]


@pytest.mark.parametrize("ranks", [2, 3])
def test_several_ranks_match_one(job, whole, device, ranks):
    output = train(job, f"{ranks}x{device}@256MiB", out=f"ranks-{ranks}")
    assert output.report["plan"]["data_parallel"] == ranks
    assert output.report["validation"]["rows"] == 7
    assert not mismatches(read_run(job, output), whole)


def test_a_tight_budget_matches_a_generous_one(job, whole, device):
    output = train(job, f"{device}@{least_bytes(job, device)}", out="tight")
    assert output.report["plan"]["devices"][0]["micro_batch_tokens"] == LONGEST
    assert not mismatches(read_run(job, output), whole)


def test_unequal_devices_each_get_their_own_micro_batch(job, whole, device):
    output = train(job, f"{device}@{least_bytes(job, device)},{device}@256MiB", out="unequal")
    small, large = output.report["plan"]["devices"]
    assert small["micro_batch_tokens"] < 2 * LONGEST
    assert large["micro_batch_tokens"] == 4 * LONGEST
    assert not mismatches(read_run(job, output), whole)


def test_the_same_plan_repeats_bit_for_bit(job, device):
    first, second = (train(job, f"2x{device}@256MiB", out=out) for out in ("first", "second"))
    assert first.column("loss") == second.column("loss")
    weights = [(output.folder / "model.safetensors").read_bytes() for output in (first, second)]
    assert weights[0] == weights[1]


def test_each_epoch_takes_every_row_once_in_a_new_order(job, device):
    output = train(job, f"4x{device}@256MiB", out="epochs")
    tokens = output.column("tokens")
    epochs = [tokens[first : first + 5] for first in range(0, 20, 5)]
    in_file = output.report["plan"]["data"]["train_lengths"]["tokens"]
    assert [sum(epoch) for epoch in epochs] == [in_file] * 4
    assert len({tuple(epoch) for epoch in epochs}) == 4


@pytest.mark.parametrize(
    ("fault", "devices", "keys"),
    [
        ("no-dropout", "cpu@256MiB", {}),
        ("dropout-by-rank", "2xcpu@256MiB", {}),
        ("micro-batch-mean", "cpu@256MiB", {"micro_batch_tokens": LONGEST}),
    ],
)
def test_planted_faults_are_noticed(tmp_path, job, whole, fault, devices, keys):
    variant = tmp_path / "job.json"
    variant.write_text(json.dumps(json.loads(job.read_text()) | keys))
    assert not mismatches(run_probe(variant, devices, out="sound"), whole)
    faulty = run_probe(variant, devices, fault, out="faulty")
    assert "loss" in mismatches(faulty, whole)

"""The plan against the memory that a job really takes from the card."""

import pytest
from bert_base import make_bert_base, tokens_per_second
from harness import make_rows, plan, train, write_job
from memory_watch import MemoryWatch
from oracle import require_precision

MIB = 1 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_bert_base(tmp_path_factory.mktemp("bert-base"))


@pytest.mark.parametrize(
    ("precision", "ranks", "cap", "dropout"),
    [
        ("fp32", 1, "2GiB", 0.1),
        ("fp16", 1, "3GiB", 0.1),
        ("bf16", 1, "3GiB", 0),  # cuDNN takes the forward pass, where it can.
        ("bf16", 1, "8GiB", 0.1),
        ("fp32", 2, "2GiB", 0.1),
        ("fp32", 4, "1GiB", 0.1),  # Each rank has three communicators.
    ],
)
def test_real_use_is_within_the_arena_and_the_reserve(
    tmp_path, device, model, precision, ranks, cap, dropout
):
    require_precision(device, precision)
    # Batches of many sizes, each met three times, load kernels and make graphs after the arena is
    # taken.
    steps, batch = (2, 4) if device == "cpu" else {1: (60, 32), 2: (6, 32), 4: (2, 8)}[ranks]
    keys = {"max_steps": steps, "batch_size": batch, "shuffle": False, "learning_rate": 2e-5}
    rows = make_rows(644, words=(1, 126 if device == "cpu" else 510))
    keys |= {"precision": precision, "dropout": dropout, "data_parallel": min(ranks, 2)}
    keys["tensor_parallel"] = max(ranks // 2, 1)
    job = write_job(tmp_path, model, rows[4:], rows[:4], **keys)
    devices = f"{ranks}x{device}@{cap}"
    plan(job, devices)  # The self-check and the timing of the card come first, and only once.
    with MemoryWatch(device) as memory:
        output = train(job, devices)
    used = memory.peak_bytes

    plans = output.report["plan"]["devices"]
    planned = sum(rank["planned_bytes"] for rank in plans)
    reserve = sum(rank["device"]["reserve_bytes"] for rank in plans)
    speed = tokens_per_second(output)
    print(
        f"measured: BERT-base, {precision}, {devices}: {used // MIB} MiB used, "
        f"{planned // MIB} planned + {reserve // MIB} reserved, {speed:.0f} tokens/s"
    )
    assert len(plans) == ranks
    for rank, peak in zip(plans, output.report["peak_bytes"], strict=True):
        assert peak <= rank["planned_bytes"] <= rank["limit_bytes"]
    assert planned <= used <= planned + reserve


def test_the_worst_case_runs_at_exactly_its_planned_size(tmp_path, device, tiny_model):
    job = write_job(tmp_path, tiny_model, make_rows(16, words=(100, 100)), max_steps=3)
    planned = plan(job, f"{device}@256MiB")["devices"][0]["planned_bytes"]
    assert train(job, f"{device}@{planned}").report["peak_bytes"] == [planned]

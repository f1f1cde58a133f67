"""The plan never changes the result, whatever the family, the task and the optimizer."""

import json

import pytest
from cases import CASES
from harness import plan, train
from oracle import mismatches, read_run, really_falls, run_probe, run_pytorch
from splitting import UNSPLIT, flags_of, longest_row, train_under
from tasks import make_task_model, make_task_rows, write_task_job

# Parts of unequal sizes, where a loss or an optimizer has to sum over them.
UNEVEN = {
    "bert-adafactor": {"tensor_parallel": 4},
    "bert-masked": {"tensor_parallel": 4},
    "bert-negatives": {"data_parallel": 3},
    "mpnet-triplet-lists": {"data_parallel": 3},
    "roberta-reranking-margins": {"data_parallel": 3},
    "roberta-tagging": {"data_parallel": 3},
    "distilbert-masked": {"data_parallel": 3},
    "modernbert-multi-label": {"tensor_parallel": 4},
    "deberta-pairs": {"data_parallel": 3},
    "gpt2-causal": {"data_parallel": 3, "shard_optimizer": True},
    "gpt2-causal-adafactor": {"tensor_parallel": 4},
}


def quick_cases():
    """Enough for each family, task, loss and optimizer to be split once, and the uneven ones."""
    seen, names = set(), []
    for name in [*UNEVEN, *CASES]:
        case = CASES[name]
        traits = {case.family, case.task, *case.config, *case.keys}
        traits |= {(key, value) for key, value in case.keys.items() if isinstance(value, str)}
        if name not in names and (name in UNEVEN or not traits <= seen):
            names.append(name)
            seen |= traits
    return names


def layout_case(name):
    return name if name in quick_cases() else pytest.param(name, marks=pytest.mark.slow)


@pytest.mark.parametrize("name", map(layout_case, CASES))
def test_every_layout_matches_one_device(tmp_path, device, name):
    job = CASES[name].write(tmp_path)
    alone = train_under(job, device, "alone")
    whole = read_run(job, alone)
    assert really_falls(whole.losses)

    shards = CASES[name].keys.get("optim") != "adafactor"
    layouts = {
        "everything": {
            "data_parallel": 2,
            "tensor_parallel": 2,
            "recompute": True,
            "shard_optimizer": shards,
            "micro_batch_tokens": longest_row(alone),
        },
    }
    if name in UNEVEN:
        layouts["uneven"] = UNEVEN[name]
    for out, pins in layouts.items():
        assert not mismatches(read_run(job, train_under(job, device, out, **pins)), whole), out


def run_by_rows(job, shares, rows_at_once, out):
    """Follows a plan in which each CPU rank has that share of a batch, so many rows at a time."""
    pins = UNSPLIT | {"data_parallel": len(shares)}
    made = plan(job, f"{len(shares)}xcpu@256MiB", *flags_of(pins))
    longest = max(made["data"][f"{file}_lengths"]["longest"] for file in ("train", "validation"))
    for part, share in zip(made["devices"], shares, strict=True):
        part |= {"batch_share": share, "micro_batch_rows": rows_at_once}
        part |= {"micro_batch_tokens": rows_at_once * longest, "planned_bytes": 32 << 20}
    path = job.parent / f"{out}.json"
    path.write_text(json.dumps(made))
    return run_probe(job, path, out=out)


@pytest.mark.parametrize(
    ("family", "task"),
    [("bert", "token-classification"), ("distilbert", "masked-lm"), ("gpt2", "causal-lm")],
)
def test_each_token_weighs_the_same_however_unequal_rows_are_split(tmp_path, family, task):
    """Eight rows of 3 to 120 tokens: together, one at a time, in threes, and on three ranks."""
    per_word = 2 if family == "gpt2" else 1
    rows = [
        make_task_rows(task, 1, seed=words, words=(words // per_word or 1,) * 2)[0]
        for words in (1, 118, 4, 60, 9, 2, 90, 30)
    ]
    model = make_task_model(tmp_path / "model", family, task)
    keys = {"max_steps": 10, "max_length": 120, "learning_rate": 1e-2, "shuffle": False}
    job = write_task_job(tmp_path, model, task, rows, rows, **keys)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    splits = {"whole": ([8], 8), "singly": ([8], 1), "threes": ([8], 3), "ranks": ([3, 3, 2], 3)}
    for out, (shares, rows_at_once) in splits.items():
        assert not mismatches(run_by_rows(job, shares, rows_at_once, out), expected), out


@pytest.mark.parametrize("loss", ["multiple-negatives", "cosent"])
def test_the_loss_spans_16_pairs_when_memory_holds_only_one(tmp_path, device, loss):
    rows = make_task_rows("embedding", 32, words=(20, 20), loss=loss)
    model = make_task_model(tmp_path / "model", "bert", "embedding")
    keys = {"loss": loss, "batch_size": 16, "max_steps": 10, "shuffle": False, "precision": "fp32"}
    job = write_task_job(
        tmp_path, model, "embedding", rows[:16], rows[16:], learning_rate=5e-4, **keys
    )
    expected = run_pytorch(job)
    assert really_falls(expected.losses)

    one_pair = 2 * 22
    for ranks in (1, 2):
        flags = flags_of(UNSPLIT | {"data_parallel": ranks})
        least = plan(job, f"{ranks}x{device}@256MiB", *flags, "--micro_batch_tokens", one_pair)
        devices = f"{ranks}x{device}@{least['devices'][0]['planned_bytes']}"
        output = train(job, devices, *flags, out=f"ranks-{ranks}")
        assert [part["micro_batch_rows"] for part in output.report["plan"]["devices"]] == [
            1
        ] * ranks
        assert not mismatches(read_run(job, output), expected)
    # Here the gradients are seen too, and one rank has no pair at all.
    assert not mismatches(run_by_rows(job, [11, 0, 5], 1, "probed"), expected)


@pytest.mark.parametrize(("family", "task"), [("gpt2", "causal-lm"), ("roberta", "masked-lm")])
def test_a_vocabulary_of_50257_is_split_with_no_trace_of_filler(tmp_path, device, family, task):
    """Among 50,257 like logits, one more in the softmax would move the loss by 2e-5."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = make_task_model(tmp_path / "model", family, task, vocab_size=50257, **sizes)
    rows = make_task_rows(task, 6, words=(3, 6))
    keys = {"max_steps": 10, "batch_size": 4, "learning_rate": 0.1, "mlm_probability": 0.5}
    keys |= {"shuffle": False, "precision": "fp32"}
    if task == "causal-lm":
        del keys["mlm_probability"]
    job = write_task_job(tmp_path, model, task, rows[:4], rows[4:], **keys)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    for shards in (1, 2):
        # read_run loads the output, which fails unless each tensor has just the model's shape.
        output = train_under(job, device, f"shards-{shards}", tensor_parallel=shards)
        assert not mismatches(read_run(job, output), expected)

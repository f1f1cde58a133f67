"""Weighted and smoothed losses, stratified splits, and a new class on a kept head."""

import json
import random
from collections import Counter

import pytest
import torch
from cases import Case, steady
from harness import CLASSES, berth, make_rows, plan, read_json_lines, train, write_job
from oracle import SHIM, mismatches, read_run, really_falls, run_probe, run_pytorch
from safetensors.torch import load_file
from splitting import longest_row, train_under

SMOOTHED = {"label_smoothing_factor": 0.1}
BALANCED = {"class_weights": "balanced"}
WEIGHTED = {
    "listed": Case("bert", "classification", {"class_weights": [0.2, 1, 4]} | SMOOTHED),
    "tags": Case("roberta", "token-classification", BALANCED | SMOOTHED | steady(4e-3)),
    "labels": Case("distilbert", "multi-label", BALANCED | steady(3e-3)),
}


@pytest.mark.parametrize("name", WEIGHTED)
def test_weighted_losses_match_pytorch_on_every_layout(tmp_path, device, name):
    job = WEIGHTED[name].write(tmp_path)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    alone = train_under(job, device, "alone")
    pins = {"data_parallel": 2, "tensor_parallel": 2, "recompute": True, "shard_optimizer": True}
    split = train_under(job, device, "split", **pins, micro_batch_tokens=longest_row(alone))
    for output in alone, split, train_under(job, device, "uneven", data_parallel=3):
        assert not mismatches(read_run(job, output), expected)
    assert not mismatches(run_probe(job, SHIM), expected)
    unweighted = train(job, "cpu@256MiB", "--class_weights", "none", out="plain")
    assert "loss" in mismatches(read_run(job, unweighted), expected)


def test_smoothing_alone_is_trainers(tmp_path):
    from transformers.trainer_pt_utils import LabelSmoother

    logits, labels = torch.randn(9, 4), torch.arange(9) % 4
    ours = torch.nn.functional.cross_entropy(logits, labels, label_smoothing=0.1)
    torch.testing.assert_close(ours, LabelSmoother(0.1)({"logits": logits}, labels))
    job = Case("bert", "classification", SMOOTHED).write(tmp_path, max_steps=3)
    assert not mismatches(read_run(job, train(job)), run_pytorch(job))


def test_the_ways_to_write_weights(quick_job):
    def weighed(*items, exit_code=0):
        flags = [word for item in items for word in ("--class_weights", item)]
        done = berth("plan", quick_job, *flags, exit_code=exit_code)
        return done.stderr if exit_code else done.stdout

    for items in (["1,5,1"], ["1", "5", "1"], ["fish=5"], ["Fish = 5, bird=1"]):
        assert 'the classes: "bird" 1, "fish" 5, "tree" 1.' in weighed(*items)
    for item, cause in {
        "1,2": "2 numbers, but there are 3 classes",
        "cat=2": 'has "cat", but the classes are',
        "1,0,1": "from 1e-06",
        "fish=2,fish=3": "twice",
        "balance": "must be balanced",
    }.items():
        assert cause in weighed(item, exit_code=2)
    refused = berth("plan", quick_job, "--task", "regression", *("--class_weights", 1), exit_code=2)
    assert "is for classification" in refused.stderr


@pytest.mark.parametrize("seed", range(5))
def test_stratify_holds_out_each_classs_share(tmp_path, quick_job, seed):
    from sklearn.model_selection import train_test_split

    rng = random.Random(seed)
    labels = [name for name in "abcde" for _ in range(rng.choice([4, 7, 30, 113]))]
    rng.shuffle(labels)
    rows = [{"text": " ".join(f"w{d}" for d in str(i)), "label": x} for i, x in enumerate(labels)]
    job = write_job(tmp_path, quick_job.parent / "model", rows, validation_split=0.2, stratify=True)
    data = plan(job, "cpu", "--data_seed", seed)["data"]
    held = data["validation_label_counts"]
    assert sum(held) == round(0.2 * len(rows))
    theirs = Counter(train_test_split(labels, test_size=sum(held), stratify=labels)[1])
    for name, count in zip("abcde", held, strict=True):
        assert abs(count - labels.count(name) * sum(held) / len(rows)) < 1
        assert abs(count - theirs[name]) <= 1  # It breaks ties at random.
    digests = [
        plan(job, "cpu", "--data_seed", data_seed, "--seed", 7)["data"]["held_out_sha256"]
        for data_seed in (seed, seed + 1)
    ]
    assert digests[0] == data["held_out_sha256"] != digests[1]


def test_a_list_of_labels_is_stratified_by_its_rarest(tmp_path, quick_job):
    rows = make_rows(100, words=(8, 9))
    rows = [row | {"label": "a,rare" if i < 10 else "a"} for i, row in enumerate(rows)]
    keys = {"task": "multi-label", "validation_split": 0.2, "stratify": True}
    job = write_job(tmp_path, quick_job.parent / "model", rows, **keys)
    for seed in range(4):
        assert plan(job, "cpu", "--data_seed", seed)["data"]["validation_label_counts"] == [20, 2]


@pytest.mark.parametrize("present", [["ant", "bird", "fish", "tree"], ["ant", "fish"]])
def test_a_kept_head_gains_a_class(tmp_path, tiny_model, present):
    rows = [row | {"label": present[i % len(present)]} for i, row in enumerate(make_rows(16))]
    job = write_job(tmp_path, tiny_model, rows, head="keep", max_steps=1, learning_rate=1e-12)
    assert 'new output for "ant"' in berth("train", job).stderr
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert list(config["id2label"].values()) == [*CLASSES, "ant"]
    before, after = (
        load_file(each / "model.safetensors") for each in (tiny_model, tmp_path / "out")
    )
    for name in ("classifier.weight", "classifier.bias"):
        torch.testing.assert_close(after[name][:3], before[name])
    assert 0.05 < after["classifier.weight"][3].std() < 0.2
    lines = read_json_lines(berth("predict", tmp_path / "out", tmp_path / "train.csv").stdout)
    assert list(lines[0]["scores"]) == [*CLASSES, "ant"]

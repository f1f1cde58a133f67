"""Whole jobs with each fast path on against the same jobs with it off."""

import json
import os

import pytest
import torch
from bert_base import make_bert_base, require_card, tokens_per_second, write_fast_job
from harness import berth, make_rows, train, write_job
from oracle import gaps, precisions_of, really_falls, require_precision, run_probe, run_pytorch
from processes import assert_same_result

ATTENTION = "cudnn-attention,tensor-core-attention"
# By hand, or because an earlier check found them faulty.
ALREADY_OFF = os.environ.get("BERTH_PATHS_OFF", "")


def require_on(path):
    if path in ALREADY_OFF or "all" in ALREADY_OFF:
        pytest.skip(f"{path} is switched off")


def switch_off(monkeypatch, paths):
    monkeypatch.setenv("BERTH_PATHS_OFF", f"{ALREADY_OFF},{paths}")


@pytest.mark.parametrize("dropout", [0.1, 0])
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_graphs_change_no_bit(tmp_path, monkeypatch, device, family, dropout):
    require_on("graphs")
    job = write_fast_job(tmp_path, family, dropout=dropout, max_steps=24)
    replayed = train(job, f"{device}@1GiB", out="on")
    assert "graphs" not in replayed.report["plan"]["devices"][0]["device"]["paths_off"]
    assert really_falls(replayed.column("loss"))
    switch_off(monkeypatch, "graphs")
    assert_same_result(train(job, f"{device}@1GiB", out="off"), replayed)


def require_cudnn():
    findings = json.loads(berth("doctor", "--json").stdout)["findings"]
    (finding,) = (each for each in findings if each["check"] == "cudnn")
    if finding["verdict"] != "ok":
        pytest.skip(finding["detail"])


@pytest.mark.parametrize(
    ("path", "head_size", "without", "with_it"),
    [
        *(("tensor cores", size, ATTENTION, "cudnn-attention") for size in (16, 64, 128)),
        ("cuDNN", 64, "cudnn-attention", ""),
    ],
)
def test_attention_is_really_taken_over_and_is_no_worse(
    tmp_path, monkeypatch, device, path, head_size, without, with_it
):
    require_card(device)
    if torch.cuda.get_device_capability() < (7, 5):
        pytest.skip("this card has only the portable attention")
    if path == "cuDNN":
        require_cudnn()
    else:
        require_on("tensor-core-attention")
    precision = precisions_of(device)[-1]
    job = write_fast_job(
        tmp_path, "gpt2", 300, head_size, precision=precision, dropout=0, max_steps=8
    )
    exact = run_pytorch(job)
    runs = []
    for paths_off in (without, with_it):
        switch_off(monkeypatch, paths_off)
        runs.append(run_probe(job, f"{device}@1GiB", out=f"run-{len(runs)}"))
    before, after = (gaps(run, exact)["gradients"] for run in runs)
    print(f"measured: gradients are {after:.2g} from fp32's with {path}, and {before:.2g} without")
    # Equal bits would mean that the path was never taken.
    assert runs[0].losses != runs[1].losses
    assert after <= 2 * before


def test_the_fast_paths_are_faster(tmp_path, monkeypatch, device):
    require_precision(device, "fp16")
    require_on("graphs")
    model = make_bert_base(tmp_path / "model")
    rows = make_rows(1600, words=(126, 126))
    job = write_job(tmp_path, model, rows, max_steps=100, learning_rate=2e-5, logging_steps=10)
    speeds = {}
    for paths_off in ("", "graphs", "all"):
        switch_off(monkeypatch, paths_off)
        output = train(job, f"{device}@6GiB", out=f"out-{paths_off}")
        speeds[paths_off] = tokens_per_second(output)
        print(
            f"measured: BERT-base, 8 rows of 128 tokens, with {paths_off or 'no path'} off: "
            f"{speeds[paths_off]:.0f} tokens/s"
        )
    assert speeds[""] > speeds["all"]


def test_cudnn_does_not_lose_where_it_serves(tmp_path, monkeypatch, device):
    require_card(device)
    require_cudnn()
    model = make_bert_base(tmp_path / "model")
    rows = make_rows(320, words=(510, 510))
    keys = {"max_steps": 40, "batch_size": 32, "learning_rate": 2e-5, "logging_steps": 10}
    job = write_job(tmp_path, model, rows, dropout=0, **keys)
    with_it = tokens_per_second(train(job, device, out="with"))
    switch_off(monkeypatch, "cudnn-attention")
    without = tokens_per_second(train(job, device, out="without"))
    print(f"measured: rows of 512 tokens: {with_it:.0f} tokens/s with cuDNN, {without:.0f} without")
    assert with_it > 0.98 * without

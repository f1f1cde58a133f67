"""berth against PyTorch: the same job gives the same losses, gradients and model."""

import csv
import json

import pytest
import scipy.stats
import sklearn.metrics
import torch
import transformers
from harness import Output, berth, make_rows, make_tiny_model, shared, train, write_job
from oracle import (
    SHIM,
    beyond_twice_pytorchs_gap,
    mismatches,
    read_run,
    really_falls,
    run_probe,
    run_pytorch,
)
from peers import make_peer
from predictions import totals


def parity_job(folder, model, pair=False, regression=False, **keys):
    """20 steps over 44 rows, so with short batches, and with decay, warm-up and clipping."""
    rows = make_rows(67, pair=pair, regression=regression, words=(5, 70))
    settings = {"shuffle": False, "weight_decay": 0.1, "warmup_steps": 2, "precision": "fp32"}
    # A higher rate makes the run oscillate, until PyTorch in fp32 no longer matches itself in fp64.
    return write_job(folder, model, rows[:44], rows[44:], learning_rate=1.5e-3, **settings | keys)


@pytest.fixture(scope="module")
def tiny_regressor(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny-regressor"), labels=["LABEL_0"])


@pytest.mark.parametrize("dropout", [0, 0.1])
@pytest.mark.parametrize("regression", [False, True], ids=["classification", "regression"])
@pytest.mark.parametrize("pair", [False, True], ids=["one-text", "pair"])
def test_training_matches_pytorch(
    tmp_path, device, tiny_model, tiny_regressor, pair, regression, dropout
):
    model = tiny_regressor if regression else tiny_model
    job = parity_job(tmp_path, model, pair, regression, dropout=dropout, max_length=100)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    assert not mismatches(run_probe(job, f"{device}@256MiB"), expected)


def test_the_command_matches_pytorch_with_the_models_own_rates(tmp_path, device):
    model = make_tiny_model(
        tmp_path / "model",
        num_hidden_layers=3,
        hidden_dropout_prob=0.05,
        attention_probs_dropout_prob=0.2,
        classifier_dropout=0.3,
        layer_norm_eps=1e-3,
    )
    keys = {"adam_beta1": 0.8, "adam_beta2": 0.95, "adam_epsilon": 1e-5, "max_grad_norm": 0}
    job = parity_job(tmp_path, model, seed=7, **keys)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    assert not mismatches(read_run(job, train(job, f"{device}@256MiB")), expected)


def test_the_cuda_back_end_matches_pytorch_and_the_cpu_on_the_host_shim(tmp_path, tiny_model):
    job = parity_job(tmp_path, tiny_model, pair=True, max_length=24, micro_batch_tokens=100)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    actual = run_probe(job, SHIM)
    assert not mismatches(actual, expected)
    assert not mismatches(actual, run_probe(job, "cpu@256MiB", out="on-the-cpu"))
    report = Output(tmp_path / "probed").report
    assert report["peak_bytes"] == [report["plan"]["devices"][0]["planned_bytes"]]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_16_bits_stay_within_twice_pytorchs_own_gap(tmp_path, device, tiny_model, precision):
    job = parity_job(tmp_path, tiny_model, pair=True, max_length=24, precision=precision)
    assert not beyond_twice_pytorchs_gap([job], device)


def test_the_comparison_notices_small_mistakes(tmp_path, device, tiny_model):
    job = parity_job(tmp_path / "right", tiny_model)
    actual = run_probe(job, f"{device}@256MiB")
    assert not mismatches(actual, run_pytorch(job))
    assert mismatches(actual, run_pytorch(job, hidden_act="gelu_new"))
    assert mismatches(actual, run_pytorch(parity_job(tmp_path / "a", tiny_model, weight_decay=0)))
    assert mismatches(actual, run_pytorch(parity_job(tmp_path / "b", tiny_model, seed=1)))


def test_a_trainer_that_skipped_dropout_would_be_caught(tmp_path, device, tiny_model):
    job = parity_job(tmp_path, tiny_model)
    faulty = run_probe(job, f"{device}@256MiB", fault="no-dropout")
    assert "loss" in mismatches(faulty, run_pytorch(job))


@pytest.mark.parametrize(
    "schedule",
    [
        "linear",
        "cosine",
        "cosine_with_restarts",
        "polynomial",
        "inverse_sqrt",
        "constant",
        "constant_with_warmup",
    ],
)
def test_schedules_are_those_of_transformers(tmp_path, tiny_model, schedule):
    warmup = 0 if schedule == "constant" else 0.21
    keys = {"lr_scheduler_type": schedule, "warmup_steps": 0, "warmup_ratio": warmup}
    keys |= {"num_cycles": 3} if schedule == "cosine_with_restarts" else {}
    job = parity_job(tmp_path, tiny_model, max_steps=10, dropout=0, **keys)
    expected = run_pytorch(job).learning_rates
    assert train(job).column("learning_rate") == pytest.approx(expected, rel=1e-12)


def test_cycles_go_with_restarts_and_with_nothing_else(tmp_path, tiny_model):
    job = parity_job(tmp_path, tiny_model)
    for flag in ("--lr_scheduler_type=cosine_with_restarts", "--num_cycles=2"):
        assert "num_cycles" in berth("plan", job, flag, exit_code=2).stderr


def validate_in_pytorch(job_file, output):
    """The logits of berth's model for the validation rows, its loss, and the labels."""
    job = json.loads(job_file.read_text())
    peer, path = make_peer(job, output.folder), job["validation_file"]
    return *peer.evaluate(path), peer.encode(peer.read(path))["labels"]


@pytest.mark.parametrize("classes", [["bird", "fish"], ["bird", "fish", "tree"]])
def test_classification_metrics_are_scikit_learns(tmp_path, device, tiny_model, classes):
    rows = [row for row in make_rows(150, words=(1, 4)) if row["label"] in classes]
    job = write_job(tmp_path, tiny_model, rows[:40], rows[40:], precision="fp32")
    output = train(job, f"{device}@256MiB")
    logits, loss, wanted = validate_in_pytorch(job, output)
    predicted = logits.argmax(-1)
    expected = {
        "step": 20,
        "rows": len(rows) - 40,
        "loss": loss,
        "accuracy": sklearn.metrics.accuracy_score(wanted, predicted),
        "f1": sklearn.metrics.f1_score(wanted, predicted, average="macro"),
        "f1_average": "macro",
        "matthews": sklearn.metrics.matthews_corrcoef(wanted, predicted),
    }
    assert 0 < expected["matthews"] < 1
    assert totals(output.report["validation"]) == pytest.approx(expected, abs=1e-5)


def test_regression_metrics_are_scipys(tmp_path, device, tiny_regressor):
    rows = make_rows(100, regression=True, words=(3, 20))
    tied = [row | {"label": round(row["label"], 1)} for row in rows[40:]]
    job = write_job(tmp_path, tiny_regressor, rows[:40], tied, precision="fp32")
    output = train(job, f"{device}@256MiB")
    logits, loss, wanted = validate_in_pytorch(job, output)
    expected = {
        "step": 20,
        "rows": 60,
        "loss": loss,
        "pearson": scipy.stats.pearsonr(logits[:, 0], wanted).statistic,
        "spearman": scipy.stats.spearmanr(logits[:, 0], wanted).statistic,
    }
    assert output.report["validation"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("dropout", [0, 0.1])
def test_the_real_bert_base_matches_pytorch(tmp_path, device, dropout):
    with shared("data/mrpc/train.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = [
            {"text": row["#1 String"], "text2": row["#2 String"], "label": row["Quality"]}
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        ]
    name, folder = "google-bert/bert-base-cased", tmp_path / "model"
    torch.manual_seed(0)
    labels = {"id2label": {0: "0", 1: "1"}, "label2id": {"0": 0, "1": 1}}
    transformers.BertForSequenceClassification.from_pretrained(name, **labels).save_pretrained(
        folder
    )
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)

    keys = {"shuffle": False, "weight_decay": 0.01, "learning_rate": 2e-5, "precision": "fp32"}
    keys |= {"batch_size": 4, "max_steps": 12, "lr_scheduler_type": "constant", "dropout": dropout}
    job = write_job(tmp_path, folder, rows[:8], rows[16:24], **keys)
    expected = run_pytorch(job)
    assert really_falls(expected.losses), expected.losses
    assert not mismatches(run_probe(job, f"{device}@2GiB"), expected, scale=10)

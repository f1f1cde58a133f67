"""Copies among a batch's answers, and losses that would have nothing to compare."""

import json
import random

import pytest
import torch
from harness import berth, train, write_rows
from oracle import mismatches, read_run, run_probe, run_pytorch
from predictions import evaluate, sentence_model
from search_peers import Embedder
from tasks import make_task_model, make_task_rows, write_task_job

NEGATIVES = {"loss": "multiple-negatives"}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return make_task_model(tmp_path_factory.mktemp("encoder"), "bert", "embedding")


def right_answers(rows, candidates):
    """For each row and candidate, whether some row pairs the one's anchor with the other."""
    pairs = {(row["text"], row["text2"]) for row in rows}
    return torch.tensor([[(row["text"], each) in pairs for each in candidates] for row in rows])


def loss_without_copies(peer, rows, keys=None):
    features, _ = peer.encode(rows)
    anchors, *others = (peer.encoder(each)["sentence_embedding"] for each in features)
    scores = 20 * torch.cosine_similarity(anchors[:, None], torch.cat(others)[None], dim=-1)
    candidates = [row[name] for name in peer.job["text_columns"][1:] for row in rows]
    copies = right_answers(rows, candidates) & ~torch.eye(*scores.shape, dtype=torch.bool)
    own = torch.arange(len(rows))
    return torch.nn.functional.cross_entropy(scores.masked_fill(copies, -torch.inf), own)


def test_no_right_answer_is_a_negative_on_any_layout(tmp_path, encoder, monkeypatch):
    rows = make_task_rows("embedding", 22, words=(3, 5), negatives=1, **NEGATIVES)
    for first in (0, 8, 14):
        rows[first + 1]["text2"] = rows[first + 2]["text3"] = rows[first]["text2"]
        rows[first + 4]["text"] = rows[first + 3]["text"]
    keys = NEGATIVES | {"shuffle": False, "precision": "fp32", "dropout": 0, "max_steps": 4}
    job = write_task_job(tmp_path, encoder, "embedding", rows[:14], rows[14:], **keys)
    actual = run_probe(job, "cpu@256MiB")
    pins = ("--data_parallel", 2, "--tensor_parallel", 2, "--micro_batch_tokens", 42)
    split = read_run(job, train(job, "4xcpu@256MiB", *pins))
    assert not mismatches(split, actual)
    assert not mismatches(run_probe(job, "A100-40GB@256MiB", out="on-the-shim"), actual)
    assert "loss" in mismatches(actual, run_pytorch(job))

    monkeypatch.setattr(Embedder, "loss", loss_without_copies)
    expected = run_pytorch(job)
    trained = Embedder(json.loads(job.read_text()), tmp_path / "probed")
    trained.encoder.eval()
    expected.validation_loss = loss_without_copies(trained, rows[14:]).item()
    assert not mismatches(actual, expected)


def test_accuracy_over_repeated_answers_does_not_follow_the_order_of_rows(tmp_path, encoder):
    rng, answers = random.Random(0), [f"w{i} w{i + 1} w{i + 2}" for i in range(0, 12, 3)]
    rows = [
        {"text": f"{rng.choice([answer] * 3 + answers)} w{rng.randrange(20, 70)}", "text2": answer}
        for answer in answers
        for _ in range(16)
    ]
    model = sentence_model(encoder)
    scores = model.similarity(model.encode([row["text"] for row in rows]), model.encode(answers))
    own = scores[range(64), [answers.index(row["text2"]) for row in rows]]
    found = own > scores.masked_fill(right_answers(rows, answers), -2).amax(1)
    expected = found.double().mean().item()
    assert 0.5 < expected < 1

    def scored(rows, batch_size):
        return evaluate(
            encoder, write_rows(tmp_path / "rows.csv", rows), "--batch_size", batch_size
        )

    for batch_size in (8, 64):
        assert scored(rows, batch_size)["accuracy"] == expected
        assert scored(rng.sample(rows, 64), batch_size)["accuracy"] == expected
    assert scored(rows, 8)["loss"] is None
    one_answer = scored(rows[:16], 8)
    assert [one_answer[key] for key in ("rows", "loss", "accuracy")] == [16, None, None]


def pairs(seconds, scores=None):
    rows = [{"text": f"w{i}", "text2": f"w{20 + second}"} for i, second in enumerate(seconds)]
    return [row | {"label": scores[i]} for i, row in enumerate(rows)] if scores else rows


IN_ORDER = {"batch_size": 2, "shuffle": False}


@pytest.mark.parametrize(
    ("rows", "keys", "cause", "remedy"),
    [
        (pairs([0, 1]), NEGATIVES | {"batch_size": 1}, "batch_size is 1", "--batch_size=2"),
        (pairs([0, 0, 1, 1]), NEGATIVES | IN_ORDER, "shuffle is false", "--shuffle=true"),
        (pairs([0, 0, 0]), NEGATIVES, "same positive", None),
        (pairs([0, 1], [0, 1]), {"loss": "cosent", "batch_size": 1}, "is 1", "--batch_size=2"),
        (pairs([0, 1], [1, 1]), {"loss": "cosent"}, "same score", None),
        (pairs([0, 1], [1, 1]), {"loss": "cosine"}, "same score", None),
    ],
)
def test_a_loss_with_nothing_to_compare_is_refused(tmp_path, encoder, rows, keys, cause, remedy):
    job = write_task_job(tmp_path, encoder, "embedding", rows, max_steps=4, **keys)
    assert cause in berth("train", job, exit_code=2).stderr
    if remedy:
        assert any(train(job, "cpu@256MiB", remedy).column("grad_norm"))


def test_a_row_with_its_own_negative_needs_no_other(tmp_path, encoder):
    rows = [row | {"text3": "w30"} for row in pairs([0, 0])]
    job = write_task_job(
        tmp_path, encoder, "embedding", rows, batch_size=1, max_steps=2, **NEGATIVES
    )
    assert all(train(job).column("grad_norm"))


def test_a_job_with_nothing_to_mask_is_refused(tmp_path, tiny_model):
    job = write_task_job(
        tmp_path, tiny_model, "masked-lm", [{"text": "w1 w2"}], mlm_probability=1e-9
    )
    assert "mlm_probability is 1e-09" in berth("train", job, exit_code=2).stderr
    job = write_task_job(tmp_path, tiny_model, "masked-lm", [{"text": "[SEP] \N{SNOWMAN}"}])
    assert "no text to learn from" in berth("train", job, exit_code=2).stderr

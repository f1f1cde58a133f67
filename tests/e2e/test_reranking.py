"""Rerankers' scores against scikit-learn, their files in each form, and results in CrossEncoder."""

import json
import random

import numpy as np
import pytest
import torch
from collections_of_text import DEVICES, ranking_scores, refusal
from harness import berth, read_json_lines, train, write_json_lines, write_rows
from predictions import evaluate
from sentence_transformers import CrossEncoder
from tasks import make_task_model, topic_text, write_task_job

TASK = ("--task", "reranking")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_task_model(tmp_path_factory.mktemp("model"), "bert", "reranking")


def graded_lists(count=9, documents=14, most=3):
    rng = random.Random(1)
    return [
        {
            "query": topic_text(rng, i % 12, (4, 6)),
            "docs": [topic_text(rng, rng.randrange(12), (5, 9)) for _ in range(documents)],
            "labels": rng.sample(
                [most, 1, rng.randint(0, most)] + [0] * (documents - 3), documents
            ),
        }
        for i in range(count)
    ]


def as_pairs(lists):
    return [
        {"query": row["query"], "passage": document, "label": label}
        for row in lists
        for document, label in zip(row["docs"], row["labels"], strict=True)
    ]


def logits_of(model, lists):
    pairs = [(row["query"], row["passage"]) for row in as_pairs(lists)]
    logits = CrossEncoder(str(model)).predict(pairs, activation_fn=torch.nn.Identity())
    return logits.reshape(len(lists), -1)


def assert_scores(found, grades, logits):
    expected = ranking_scores(np.array(grades), logits)
    assert found["queries"] == len(grades)
    for name in ("ndcg_at_10", "mrr_at_10"):
        assert found[name] == pytest.approx(expected[name], abs=1e-9)


def test_each_query_is_ranked_wherever_its_rows_are(tmp_path, model):
    lists = graded_lists()
    grades, logits = [row["labels"] for row in lists], logits_of(model, lists)
    # Lists need no --task, since regression could not read them.
    assert_scores(evaluate(model, write_json_lines(tmp_path / "a.jsonl", lists)), grades, logits)
    nothing_to_rank = [{"query": "w1", "passage": each, "label": 0} for each in ("w2", "w3")]
    pairs = random.Random(0).sample(as_pairs(lists) + nothing_to_rank, 128)
    file = write_rows(tmp_path / "b.csv", pairs)
    assert_scores(evaluate(model, file, *TASK), grades, logits)
    assert "sort the file by query" in refusal("evaluate", model, file, *TASK, "--loss", "listnet")


def test_a_teachers_first_choice_is_relevant(tmp_path, model):
    rng = random.Random(0)
    lists = [row | {"labels": [rng.gauss(0, 3) for _ in row["docs"]]} for row in graded_lists()]
    lists[0]["labels"] = list(range(14))  # Whole by chance.
    found = evaluate(model, write_json_lines(tmp_path / "a.jsonl", lists), "--loss", "listnet")
    grades = [np.equal(row["labels"], max(row["labels"])).astype(int) for row in lists]
    assert_scores(found, grades, logits_of(model, lists))


def test_a_tie_is_no_win(tmp_path, model):
    """A query's documents differ only past max_length, and are rounded as their places fall."""
    rows = [
        {"query": f"w{i}", "passage": "w2 " * 9 + f"w{end}", "label": end == i % 3}
        for i in range(12)
        for end in range(3)
    ]
    file = write_json_lines(tmp_path / "a.jsonl", rows)
    flags = ("--max_length", 9, "--micro_batch_tokens", 20)
    assert evaluate(model, file, *TASK, *flags)["mrr_at_10"] == pytest.approx(1 / 3)


def test_pairs_and_lists_train_alike(tmp_path, model):
    lists = graded_lists(documents=4)
    keys = {"loss": "listwise", "text_columns": None, "label_column": None, "max_steps": 3}
    losses = [
        train(write_task_job(tmp_path / str(i), model, "reranking", rows, **keys)).column("loss")
        for i, rows in enumerate([lists, as_pairs(lists)])
    ]
    assert losses[0] == losses[1]
    job = tmp_path / "1/job.json"
    assert "`loss: listnet`" in refusal("plan", job, "--loss", "BinaryCrossEntropyLoss")


@pytest.mark.parametrize("activation", [None, torch.nn.Identity(), torch.nn.Tanh()], ids=str)
def test_the_result_keeps_its_head_and_its_activation(tmp_path, model, activation):
    if activation:
        CrossEncoder(str(model), activation_fn=activation).save(str(tmp_path / "model"))
        model = tmp_path / "model"
    lists = graded_lists(documents=4, most=1)
    pairs = as_pairs(lists)
    output = train(write_task_job(tmp_path, model, "reranking", pairs, pairs, max_steps=2))
    grades = [row["labels"] for row in lists]
    assert_scores(output.report["validation_before"], grades, logits_of(model, lists))
    assert_scores(output.report["validation"], grades, logits_of(output.folder, lists))

    theirs = CrossEncoder(str(output.folder))
    assert type(theirs.activation_fn) is type(activation or torch.nn.Sigmoid())
    lists.insert(1, {"query": "w1", "docs": []})
    file = write_json_lines(tmp_path / "lists.jsonl", lists)
    lines = read_json_lines(berth("predict", output.folder, file, *DEVICES).stdout)
    assert lines.pop(1) == {"row": 1, "score": None} and lists.pop(1)
    for line, row in zip(lines, lists, strict=True):
        ranked = sorted(theirs.rank(row["query"], row["docs"]), key=lambda each: each["corpus_id"])
        assert line["scores"] == pytest.approx([each["score"] for each in ranked], abs=1e-5)
    printed = berth("predict", output.folder, tmp_path / "train.csv", *DEVICES).stdout
    assert json.loads(printed.splitlines()[1]) == {
        "row": 1,
        "score": pytest.approx(lines[0]["scores"][1], abs=1e-5),
    }


def test_positives_alone_are_nothing_to_rank(tmp_path, model):
    rows = [{"query": f"w{i}", "passage": f"w{i} w1"} for i in range(4)]
    assert "berth mine" in refusal("plan", write_task_job(tmp_path, model, "reranking", rows))

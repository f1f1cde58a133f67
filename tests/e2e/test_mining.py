"""`berth mine` against a search in NumPy."""

import numpy as np
import pytest
from collections_of_text import DEVICES, Collection, refusal, similarities
from harness import berth, read_json_lines, train, write_json_lines, write_rows
from sentence_transformers import SentenceTransformer
from tasks import make_task_model, write_task_job


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_task_model(tmp_path_factory.mktemp("model"), "bert", "embedding")


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    return Collection(tmp_path_factory.mktemp("collection"))


def mine(model, file, *flags, devices=DEVICES):
    return read_json_lines(berth("mine", model, file, *devices, *flags).stdout)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_negatives": 5, "range_min": 4, "range_max": 12},
        {"num_negatives": 4, "range_max": 30, "margin": 0.002},
        {"range_min": 1, "relative_margin": 0.003},
    ],
    ids=str,
)
def test_negatives_are_the_nearest_in_the_range_and_below_the_margin(model, collection, options):
    documents = np.array(collection.document_texts)
    scores = similarities(SentenceTransformer(str(model)), collection.query_texts, list(documents))
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    lines = mine(model, collection.folder, *flags)
    assert [line["query"] for line in lines] == collection.query_texts

    start, wanted = options.get("range_min", 0), options.get("num_negatives", 3)
    for line, own, grades in zip(lines, scores, collection.grades, strict=True):
        ranked = [each for each in np.argsort(-own) if not grades[each]]
        chosen = ranked[start : options.get("range_max", start + 100)]
        if any("margin" in key for key in options):
            lowest = own[grades > 0].min()
            ceiling = lowest - options.get("margin", 0) - lowest * options.get("relative_margin", 0)
            chosen = [each for each in chosen if own[each] <= ceiling]
        assert sorted(line["positives"]) == sorted(documents[grades > 0])
        assert line["negatives"] == list(documents[chosen[:wanted]])
        assert line["negative_scores"] == pytest.approx(own[chosen[:wanted]], abs=1e-5)
    assert any(line["negatives"] for line in lines)


def test_any_number_of_given_negatives_are_documents(tmp_path, model, collection):
    first, second, *rest = collection.document_texts
    rows = [{"query": "w1", "pos": [first, second], "neg": rest}]
    [line] = mine(
        model,
        write_json_lines(tmp_path / "a.jsonl", rows),
        "--num_negatives",
        150,
        "--range_max",
        150,
    )
    assert line["positives"] == [first, second] and sorted(line["negatives"]) == sorted(rest)


def test_no_copy_of_a_positive_is_mined_and_text_comes_out_as_it_went_in(tmp_path, model):
    odd = 'w3 "w4",\n=é\\ 😀'
    pairs = [("w1", "w1 w2"), ("w5", "w1  w2"), ("w1", odd), ("w7", "w8"), ("w9", "w1")]
    file = write_rows(tmp_path / "pairs.csv", [{"query": q, "passage": p} for q, p in pairs])
    first, second, *_ = mine(model, file)
    assert (first["positives"], first["negatives"]) == (["w1 w2", odd], ["w8"])
    assert sorted(second["negatives"]) == sorted([odd, "w8", "w1"])


@pytest.mark.parametrize(("task", "loss"), [("embedding", "triplet"), ("reranking", "listnet")])
def test_train_reads_what_was_mined_on_any_devices(tmp_path, model, collection, task, loss):
    mined = berth(
        "mine", model, collection.folder, "--devices", "2xcpu@64MiB", "--data_parallel", 2
    )
    assert "Queries: 24. Documents: 150. Negatives: 72." in mined.stderr
    (tmp_path / "mined.jsonl").write_text(mined.stdout)
    keys = {"train_file": str(tmp_path / "mined.jsonl"), "text_columns": None, "label_column": None}
    job = write_task_job(
        tmp_path, model, task, [{"text": "unused"}], loss=loss, max_steps=1, **keys
    )
    data = train(job).report["plan"]["data"]
    assert data["train_rows"] == (
        24 if task == "reranking" else np.count_nonzero(collection.grades)
    )
    assert data["text_columns"] == ["query", "positives", "negatives"]


def test_what_cannot_be_mined_is_refused(tmp_path, model, tiny_model, collection):
    assert "too few" in refusal(
        "mine", model, collection.folder, "--range_min", 9, "--range_max", 10
    )
    assert "--task embedding" in refusal("mine", tiny_model, collection.folder)
    labelled = write_rows(tmp_path / "a.csv", [{"query": "w1", "passage": "w2", "label": 0}])
    assert "label column" in refusal("mine", model, labelled)

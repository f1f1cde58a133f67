"""Tagging texts as they stand: entities against transformers' pipeline, and training from spans."""

import random

import pytest
from collections_of_text import DEVICES
from entities import assert_same_as_pipeline, found_by_berth, spans_of
from harness import berth, read_json_lines, train, write_json_lines, write_rows
from predictions import evaluate
from tasks import make_task_model, make_task_rows, write_task_job

TASK = "token-classification"
PIECES = [
    "w1",
    "W2",
    "w3,",
    "(w4).",
    "w10w11",
    "é",
    "😀",
    "中文",
    "w5's",
    "w6-w7",
    "\n",
    "w8\u200bw9",
]


@pytest.mark.parametrize("strategy", ["first", "simple"])
def test_entities_equal_the_pipelines(tmp_path, strategy):
    model = make_task_model(tmp_path / "model", "bert", TASK)
    rng = random.Random(0)
    texts = [" ".join(["w1", *rng.choices(PIECES, k=rng.randint(1, 20))]) for _ in range(30)]
    found = found_by_berth(model, texts, tmp_path, "--aggregation_strategy", strategy)
    assert_same_as_pipeline(found, model, texts, strategy)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    body = make_task_model(folder / "model", "modernbert", "masked-lm")
    rows = make_task_rows(TASK, 200, words=(3, 40), form="spans")
    keys = {"max_steps": 200, "max_length": 48, "dropout": 0, "validation_split": 0.1}
    return train(write_task_job(folder, body, TASK, rows, **keys))


def test_a_model_from_spans_serves_in_the_pipeline(tmp_path, trained):
    assert trained.report["validation"]["f1"] > 0.9 and trained.report["validation"]["rows"] == 20
    rows = make_task_rows(TASK, 20, seed=1, words=(3, 9), form="spans")
    texts = [row["text"] for row in rows]
    by_token = found_by_berth(trained.folder, texts, tmp_path, "--aggregation_strategy", "simple")
    assert_same_as_pipeline(by_token, trained.folder, texts, "simple")
    by_word = found_by_berth(trained.folder, texts, tmp_path)
    assert list(map(spans_of, by_word)) == list(map(spans_of, by_token))


def test_a_long_text_is_tagged_to_its_end_and_scored_by_its_characters(tmp_path, trained):
    rows = make_task_rows(TASK, 6, seed=2, words=(150, 200), form="spans")
    found = list(
        map(spans_of, found_by_berth(trained.folder, [row["text"] for row in rows], tmp_path))
    )
    assert all(row["label"][-1] in spans for row, spans in zip(rows, found, strict=True))

    # With some spans gone and one type wrong, no score is 1.
    rows = [row | {"label": [[*row["label"][0][:2], "fish"], *row["label"][3:]]} for row in rows]
    right = sum(
        span in row["label"] for row, spans in zip(rows, found, strict=True) for span in spans
    )
    precision, recall = right / sum(map(len, found)), right / sum(len(row["label"]) for row in rows)
    as_objects = [
        {
            "text": row["text"],
            "entities": [
                dict(zip(["start", "end", "label"], each, strict=True)) for each in row["label"]
            ],
        }
        for row in rows
    ]
    as_tuples = [row | {"label": list(map(tuple, row["label"]))} for row in rows]
    for file in [
        write_json_lines(tmp_path / "a.jsonl", rows),
        write_json_lines(tmp_path / "b.jsonl", as_objects),
        write_rows(tmp_path / "c.csv", as_tuples),
    ]:
        scores = evaluate(trained.folder, file)
        assert [scores[key] for key in ("rows", "precision", "recall")] == pytest.approx(
            [6, precision, recall]
        )
    assert precision < 1 and recall < 1


def test_a_table_or_plain_text_is_tagged_row_for_row(tmp_path, trained):
    texts = ["w10 W0 W1, w11", "", "W2 w12"]
    rows = [{"id": i, "text": text} for i, text in enumerate(texts)]
    (tmp_path / "a.tsv").write_text(
        "id\ttext\n" + "".join(f"{i}\t{text}\n" for i, text in enumerate(texts))
    )
    (tmp_path / "a.txt").write_text("\n".join(texts))
    for file in [write_rows(tmp_path / "a.csv", rows), tmp_path / "a.tsv", tmp_path / "a.txt"]:
        flags = ("--format", "text") * (file.suffix == ".txt")
        lines = read_json_lines(berth("predict", trained.folder, file, *DEVICES, *flags).stdout)
        assert [line["entities"] and spans_of(line["entities"]) for line in lines] == [
            [[4, 9, "bird"]],
            None,
            [[0, 2, "fish"]],
        ], file


def test_spans_within_words_are_found_token_by_token(tmp_path):
    """As in a language that joins particles to its names."""
    body = make_task_model(tmp_path / "model", "roberta", "masked-lm")
    rows = [{"text": f"w{i} W0éé w{i + 1}", "label": [[4, 6, "name"]]} for i in range(10, 26)]
    output = train(write_task_job(tmp_path, body, TASK, rows, rows, max_steps=30, dropout=0))
    assert output.report["job"]["aggregation_strategy"] == "simple"
    assert output.report["validation"]["f1"] == 1
    texts = [row["text"] for row in rows]
    found = found_by_berth(output.folder, texts, tmp_path)
    assert spans_of(found[0]) == [[4, 6, "name"]]
    assert_same_as_pipeline(found, output.folder, texts, "simple")

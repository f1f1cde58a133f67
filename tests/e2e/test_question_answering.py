"""Answers and their scores against transformers, from SQuAD's files and flat ones."""

import json
import random

import pytest
from answers import expected_answers, flat_rows, squad_scores
from harness import train, write_json_lines, write_rows
from predictions import evaluate, predict
from tasks import make_task_model, make_task_rows, write_task_job

TASK = "question-answering"
WINDOWS = {"max_length": 32, "doc_stride": 9}
FLAGS = ("--max_length", 32, "--doc_stride", 9, "--max_answer_length", 4)
# Words that SQuAD's scores drop or change, and some whose bytes outnumber their characters.
PIECES = ["w1", "W2", "w3,", "the", "A", "an", "é", "😀", "(w4)", "w5's", "the-w6", "théâtre", "…"]


def make_squad(paragraphs=8):
    rng = random.Random(0)
    listed = []
    for index in range(paragraphs):
        words = ["\ufeff" * (index == 0) + "w9", *rng.choices(PIECES, k=rng.randint(3, 25))]

        def answer(words=words):
            first = rng.randrange(1, len(words))
            text = " ".join(words[first : first + rng.randint(1, 9)])
            return {"text": text, "answer_start": len(" ".join(words[:first])) + 1}

        questions = [
            {
                "id": f"q{index}-{i}",
                "question": f" w{i} w{index}",
                "answers": [answer() for _ in range(i)],
            }
            for i in range(4)
        ]
        listed.append({"context": " ".join(words), "qas": questions})
    return {"version": "v2.0", "data": [{"title": "t", "paragraphs": listed}]}


def assert_answers(lines, rows, spans):
    for line, row, span in zip(lines, rows, spans, strict=True):
        assert line["answer"] == (row["context"][slice(*span)].strip() if span else "")
        assert line["answer"] == (row["context"][line["start"] : line["end"]] if span else "")
        assert 0 < line["score"] <= 1


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2", "gpt2"])
def test_answers_and_scores_equal_transformers(tmp_path, family):
    model = make_task_model(tmp_path / "model", family, TASK)
    squad, file = make_squad(), tmp_path / "squad.json"
    file.write_text(json.dumps(squad, indent=1))
    rows = flat_rows(squad)
    lines = predict(model, file, *FLAGS)
    assert [line["id"] for line in lines] == [row["id"] for row in rows]
    assert_answers(lines, rows, expected_answers(model, rows, 32, 9, longest=4))

    found = evaluate(model, file, *FLAGS, "--allow_no_answer", "false")
    expected = squad_scores(rows, [line["answer"] for line in lines])
    assert 0 < expected["f1"] < 1 and found["rows"] == len(rows)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_every_form_of_a_file_gives_the_same_scores(tmp_path):
    model = make_task_model(tmp_path / "model", "bert", TASK)
    squad = make_squad()
    for row in flat_rows(squad):
        del row["answers"][1:]
    rows = flat_rows(squad)

    def in_columns(row):
        return {key: [each[key] for each in row["answers"]] for key in ("text", "answer_start")}

    def in_cells(row):
        (answer,) = row["answers"] or [{"text": "", "answer_start": -1}]
        cells = {name: row[name] for name in ("question", "context")}
        return cells | {"answer": answer["text"], "answer_start": answer["answer_start"]}

    as_on_the_hub = [row | {"answers": in_columns(row)} for row in rows]
    (tmp_path / "nested.json").write_text(json.dumps(squad))
    (tmp_path / "under-data.json").write_text(json.dumps({"data": as_on_the_hub}))
    paragraphs = [{"header": {}}, *squad["data"][0]["paragraphs"]]
    first, *others = (
        evaluate(model, file, *FLAGS)
        for file in [
            tmp_path / "nested.json",
            tmp_path / "under-data.json",
            write_json_lines(tmp_path / "paragraphs.jsonl", paragraphs),
            write_json_lines(tmp_path / "flat.jsonl", as_on_the_hub),
            write_rows(tmp_path / "printed.csv", as_on_the_hub),
            write_rows(tmp_path / "cells.csv", [in_cells(row) for row in rows]),
        ]
    )
    assert others == [pytest.approx(first)] * 5


def test_a_model_learns_when_there_is_no_answer(tmp_path):
    body = make_task_model(tmp_path / "model", "bert", "masked-lm")
    rows = make_task_rows(TASK, 200, words=(2, 18))
    keys = WINDOWS | {"validation_split": 0.2, "max_steps": 150, "dropout": 0}
    output = train(write_task_job(tmp_path, body, TASK, rows, **keys))
    assert output.report["job"]["allow_no_answer"] and "validation_before" not in output.report
    assert output.report["validation"]["rows"] == 40 and output.report["validation"]["f1"] > 0.9

    asked = [{name: row[name] for name in ("question", "context")} for row in rows[:30]]
    file = write_rows(tmp_path / "asked.csv", [*asked, {"question": "w1", "context": ""}])
    *lines, blank = predict(output.folder, file)
    spans = expected_answers(output.folder, asked, 32, 9, allows_none=True)
    assert None in spans and any(spans)
    assert_answers(lines, asked, spans)
    assert blank == dict.fromkeys(["answer", "start", "end", "score"]) | {"row": 30}

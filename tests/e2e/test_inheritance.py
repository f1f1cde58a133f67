"""What `predict` and `evaluate` take from a model's report.json, for files laid out otherwise."""

import json

import pytest
from harness import berth, make_rows, write_rows
from predictions import assert_same_predictions, evaluate, expected_predictions, predict
from processes import DEVICE

ROWS = [row | {"id": str(1001 + i)} for i, row in enumerate(make_rows(9, seed=3, words=(4, 9)))]


def write_table(path, columns, header=None, delimiter=",", rows=ROWS):
    lines = ([header.split()] if header else []) + [[r[c] for c in columns.split()] for r in rows]
    path.write_text("".join(delimiter.join(line) + "\n" for line in lines))
    return path


def train_on(file, model, *flags):
    out = file.parent / "out"
    words = ("--model", model, "--train_file", file, "--max_steps", 1, "--output_dir", out)
    berth("train", *words, "--devices", DEVICE, *flags)
    return out


def refusal(*arguments):
    return berth(*arguments, "--devices", DEVICE, exit_code=2).stderr.splitlines()[-1]


@pytest.fixture(scope="module", params=["positions", "names"])
def trained(request, tmp_path_factory, tiny_model):
    """A model, and its right predictions for ROWS. Its file had the text and then the label."""
    named = request.param == "names"
    file = tmp_path_factory.mktemp("job") / "train.csv"
    rows = make_rows(20, words=(4, 9))
    write_table(file, "text label", "review kind" if named else None, ";", rows)
    flags = ["--text_columns", "review" if named else 0, "--label_column", "kind" if named else 1]
    out = train_on(file, tiny_model, *flags, "--delimiter", ";", "--header", named)
    return out, expected_predictions(out, "classification", ROWS)


@pytest.mark.parametrize(
    ("columns", "header", "delimiter"),
    [("id text", "id text", ","), ("id text", "id body", ";"), ("label text", "label text", ";")],
)
def test_a_files_own_names_decide(trained, tmp_path, columns, header, delimiter):
    model, expected = trained
    file = write_table(tmp_path / "new.csv", columns, header, delimiter)
    assert_same_predictions(predict(model, file), expected)


def test_jsons_names_decide_and_a_flag_meets_no_inherited_key(trained, tmp_path):
    model, expected = trained
    file = tmp_path / "new.jsonl"
    file.write_text("".join(json.dumps({"id": r["id"]} | r) + "\n" for r in ROWS))
    assert_same_predictions(predict(model, file), expected)
    right = sum(row["label"] == line["label"] for row, line in zip(ROWS, expected, strict=True))
    assert evaluate(model, file)["accuracy"] == pytest.approx(right / len(ROWS))

    file = write_table(tmp_path / "new.csv", "label text", "review kind", ";")
    assert_same_predictions(predict(model, file, "--text_columns", "kind"), expected)
    found = evaluate(model, file, "--text_columns", 1, "--label_column", 0, "--header", "true")
    assert found["accuracy"] == pytest.approx(right / len(ROWS))


@pytest.mark.parametrize("columns", ["id text", "label text"])
def test_a_headerless_file_in_another_order_is_refused_until_told(trained, tmp_path, columns):
    model, expected = trained
    file = write_table(tmp_path / "new.csv", columns, delimiter=";")
    assert "--text_columns" in refusal("predict", model, file)
    assert_same_predictions(predict(model, file, "--text_columns", 1), expected)


def test_a_file_in_the_same_layout_needs_no_flag(trained, tmp_path):
    model, expected = trained
    named = "review" in (model / "report.json").read_text()
    file = write_table(tmp_path / "new.csv", "text label", "review kind" if named else None, ";")
    assert_same_predictions(predict(model, file), expected)
    assert evaluate(model, file)["rows"] == len(ROWS)


def test_the_jobs_own_file_is_read_as_it_was(tmp_path, tiny_model):
    rows = [row | {"body": "w1 " * 20} for row in ROWS]
    file = write_table(tmp_path / "train.tsv", "text body label", delimiter="\t", rows=rows)
    model = train_on(file, tiny_model, "--text_columns", 0, "--label_column", 2)
    expected = expected_predictions(model, "classification", ROWS)
    assert_same_predictions(predict(model, file), expected)
    assert evaluate(model, file)["rows"] == len(ROWS)


def test_ids_are_not_taken_for_scores(tmp_path, tiny_model):
    rows = [row | {"score": str(i % 4 / 2)} for i, row in enumerate(ROWS)]
    file = write_table(tmp_path / "train.csv", "id text score", rows=rows)
    flags = ("--text_columns", 1, "--label_column")
    model = train_on(file, tiny_model, "--task", "regression", *flags, 2)
    other = write_table(tmp_path / "new.csv", "score text id", rows=rows)
    assert "--label_column" in refusal("evaluate", model, other)
    assert evaluate(model, other, *flags, 0) == evaluate(model, file)


def test_a_model_of_pairs_is_not_run_on_single_texts(tmp_path, tiny_model):
    model = train_on(write_rows(tmp_path / "pairs.csv", make_rows(9, pair=True)), tiny_model)
    file = write_table(tmp_path / "new.csv", "id text", "id text")
    assert "a pair of texts" in refusal("predict", model, file)
    assert len(predict(model, file, "--text_columns", "text")) == len(ROWS)


def test_the_keys_of_labels_pass_to_evaluate_alone(tmp_path, tiny_model):
    rows = [{"text": row["text"], "label": row["label"], "score": "1"} for row in ROWS]
    rows.append({"text": "w1 w2", "label": "NA", "score": "1"})
    file = write_rows(tmp_path / "train.csv", rows)
    flags = ("--ignore_labels", "NA", "--ignore_columns", "score", "--literal_labels")
    model = train_on(file, tiny_model, *flags, "--head", "new")

    def inherited(command, file):
        return berth(command, model, file, "--devices", DEVICE).stderr.splitlines()[0]

    for setting in ('--ignore_labels "NA"', '--ignore_columns "score"', "--literal_labels"):
        assert setting in inherited("evaluate", file)
    other = write_rows(
        tmp_path / "new.csv", [{"text": r["text"], "label": r["label"]} for r in rows]
    )
    assert "--ignore_columns" not in inherited("evaluate", other)
    assert "label" not in inherited("predict", file)


def test_a_tagger_is_not_run_on_another_column_than_it_was_trained_on(tmp_path, tiny_model):
    train_file, new = tmp_path / "train.conll", tmp_path / "new.conll"
    train_file.write_text("NN\tw1\tB-x\nVB\tw2\tO\n\nVB\tw3\tO\n")
    flags = ["--task", "ner", "--train_file", train_file, "--text_columns", 1, "--max_steps", 1]
    berth("train", "--model", tiny_model, "--output_dir", tmp_path / "out", *flags)
    new.write_text("NN\tw4\nVB\tw5\n")
    assert "--text_columns" in berth("predict", tmp_path / "out", new, exit_code=2).stderr
    assert predict(tmp_path / "out", new, "--text_columns", 1)[0]["words"] == ["w4", "w5"]
    new.write_text("w4\nw5\n")
    assert predict(tmp_path / "out", new)[0]["words"] == ["w4", "w5"]

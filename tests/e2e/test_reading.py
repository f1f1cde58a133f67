"""Public data sets as they stand, and rows as Python's own writers save them."""

import csv
import gzip
import io
import json
import random
import resource
import time

import pytest
from families import FAMILIES, write_tokenizer
from harness import BUILD, berth, make_rows, plan, run_program, shared, train, write_job, write_rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """No weights, and a byte-level tokenizer, to which every space and line break matters."""
    folder = tmp_path_factory.mktemp("model")
    config = {"model_type": "roberta"} | FAMILIES["roberta"] | write_tokenizer(folder, "roberta")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def prepare(model, path, *keys, **options):
    """The data's summary, and its rows."""
    result = run_program(BUILD / "input_tool", "train", model, path, *keys, **options)
    prepared, *rows = map(json.loads, result.stdout.splitlines())
    return prepared["data"], rows


def columns(label, *texts):
    return ["label_column", label, *(word for text in texts for word in ("text_columns", text))]


MRPC = columns("Quality", "#1 String", "#2 String")
STSB = [*columns(4, 5, 6), "task", "regression"]
QUORA = columns("is_duplicate", "sentence1", "sentence2")
SICK = columns("entailment_judgment", "sentence_A", "sentence_B")


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


# test_data.py has the files of the other tasks.
@pytest.mark.parametrize(
    ("name", "keys", "rows", "classes"),
    [
        ("mrpc/train.tsv", MRPC, 3668, {"0": 1194, "1": 2474}),
        ("mrpc/dev.tsv", MRPC, 408, {"0": 129, "1": 279}),
        slow("stsb/sts-train.csv", STSB, 5749, {}),
        ("stsb/sts-dev.csv", STSB, 1500, {}),
        ("stsb/sts-test.csv", STSB, 1379, {}),
        slow("sst2/train.tsv", [], 67349, {"0": 29780, "1": 37569}),
        ("sst2/dev.tsv", [], 872, {"0": 428, "1": 444}),
        ("quora/quora-dev-10k.csv", QUORA, 9999, {"0": 6262, "1": 3737}),
        slow("yelp/test.csv", [], 2000, {"1": 147, "2": 186, "3": 288, "4": 706, "5": 673}),
        ("yelp/dev-1000.csv", [], 1000, {"1": 77, "2": 88, "3": 145, "4": 355, "5": 335}),
        (
            "sick/SICK_train.txt",
            SICK,
            4500,
            {"CONTRADICTION": 665, "ENTAILMENT": 1299, "NEUTRAL": 2536},
        ),
        (
            "sick/SICK_trial.txt",
            SICK,
            500,
            {"CONTRADICTION": 74, "ENTAILMENT": 144, "NEUTRAL": 282},
        ),
    ],
)
def test_public_data_sets(model, name, keys, rows, classes):
    data, _ = prepare(model, shared(f"data/{name}"), *keys, "max_length", 8)
    assert data["train_rows"] == sum(data["train_lengths"]["histogram"]) == rows
    assert dict(zip(data["labels"], data["train_label_counts"], strict=True)) == classes
    left_out = [note for note in data["notes"] if "left out" in note]
    assert data["skipped_rows"] == len(left_out) == (keys is QUORA)


def test_csv_spectrum():
    folder = shared("data/csv-spectrum")
    # That case's JSON is of other data.
    cases = [path for path in folder.glob("csvs/*.csv") if path.stem != "location_coordinates"]
    assert len(cases) == 11
    for path in cases:
        printed = run_program(BUILD / "input_tool", "table", path).stdout
        names, *rows = map(json.loads, printed.splitlines())
        expected = json.loads((folder / "json" / f"{path.stem}.json").read_bytes())
        assert [dict(zip(names, row, strict=True)) for row in rows] == expected, path.name


def as_table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return text.getvalue()


@pytest.mark.parametrize("seed", range(3))
def test_rows_saved_in_every_way(model, tmp_path, seed):
    rng = random.Random(seed)
    parts = ["w1", "é", "€", " ", ",", ";", "\t", '"', "\n", "\\", "NA", "{"]
    rows = [
        {"text": "".join(rng.sample([*rng.choices(parts, k=4), "w2"], 5)), "score": i / 4}
        for i in range(40)
    ]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    german = [row | {"score": str(row["score"]).replace(".", ",")} for row in rows]
    indexed = [{"": i, " Score": row["score"], "TEXT ": row["text"]} for i, row in enumerate(rows)]
    forms = {
        "array": (json.dumps(rows), "utf-8"),
        "indented": (json.dumps(rows, indent=2, ensure_ascii=False), "utf-8-sig"),
        "commas": (as_table(rows), "utf-8-sig"),
        "windows": (as_table(rows, lineterminator="\n").replace("\n", "\r\n"), "cp1252"),
        "german": ("Bewertungen;\r\n;\r\n" + as_table(german, delimiter=";"), "iso-8859-15"),
        "tabs": (as_table(rows, delimiter="\t").rstrip(), "utf-16"),
        "indexed": (as_table(indexed, quoting=csv.QUOTE_ALL), "utf-8"),
    }
    path = tmp_path / "rows"
    path.write_text(lines)
    _, expected = prepare(model, path, "task", "regression")
    assert [row["score"] for row in expected] == [row["score"] for row in rows]
    for name, (text, encoding) in forms.items():
        path.write_bytes(rng.choice([bytes, gzip.compress])(text.encode(encoding)))
        assert prepare(model, path, "task", "regression", "encoding", encoding)[1] == expected, name


@pytest.mark.parametrize("opening", ["text,label\n", "", '{"text": "', '[{"text": "'])
def test_a_line_of_a_gigabyte_is_refused_at_once(model, tmp_path, opening):
    path = tmp_path / "rows.csv"
    with path.open("w") as file:
        file.write(opening + "a" * 100)
        file.truncate(1 << 30)

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (100 << 20, 100 << 20))

    start = time.monotonic()
    command = [BUILD / "input_tool", "train", model, path]
    assert "limit of 4.0 MiB" in run_program(*command, exit_code=2, preexec_fn=limit).stderr
    assert time.monotonic() - start < 10


def test_a_packed_file_is_split_trained_on_and_evaluated(tiny_model, tmp_path):
    rows = [row | {"text": row["text"] + " é"} for row in make_rows(40)]
    path = tmp_path / "rows.json.gz"
    path.write_bytes(gzip.compress(json.dumps(rows, ensure_ascii=False).encode("cp1252")))
    keys = {"train_file": str(path), "encoding": "cp1252", "validation_split": 0.2, "max_steps": 2}
    job = write_job(tmp_path, tiny_model, rows, load_best_model_at_end=True, **keys)
    output = train(job)
    assert output.report["plan"]["data"]["train_rows"] == 32
    assert output.report["validation"]["rows"] == 8

    assert "`encoding: " in berth("predict", output.folder, path, exit_code=2).stderr
    packed = berth("predict", output.folder, path, "--encoding", "cp1252").stdout
    assert packed == berth("predict", output.folder, write_rows(tmp_path / "a.csv", rows)).stdout


def test_evaluation_rescales_scores_as_training_did(tiny_model, tmp_path):
    rows = [row | {"label": i % 6} for i, row in enumerate(make_rows(16, pair=True))]
    keys = {"task": "embedding", "score_range": [0, 5], "max_steps": 1}
    output = train(write_job(tmp_path, tiny_model, rows, rows[:8], **keys))
    result = berth("evaluate", output.folder, tmp_path / "validation.csv", "--json")
    assert json.loads(result.stdout)["loss"] == pytest.approx(output.report["validation"]["loss"])


def test_the_plan_summarises_the_data(tiny_model, tmp_path):
    texts = ["w1", "w2 w3 w4", "w1 " * 30, "", "w5"]
    rows = [{"text": text, "label": ["x", "y", "\x1bz"][i % 3]} for i, text in enumerate(texts)]
    job = write_job(tmp_path, tiny_model, rows, rows[:1], max_length=16)
    assert plan(job, "T4")["data"]["validation_label_counts"] == [0, 1, 0]
    assert berth("plan", job, "--devices", "T4").stdout.splitlines()[1:10] == [
        "Data:   4 training rows of 3 to 16 tokens, 1 validation row",
        "        1 row cut to max_length, 1 row left out, 1 validation row also in training",
        'Text:   column "text", labelled by "label"',
        'Sample: text in "text": "w1"',
        '        label in "label": "x"',
        r"Labels: \x1bz (1), x (1), y (2)",
        "Tokens:       3-4  2 " + "▪" * 40,
        "              5-8  1 " + "▪" * 20,
        "             9-16  1 " + "▪" * 20,
    ]

"""Parquet and Arrow, against pyarrow and `datasets`."""

import json
import math
import random
import time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import BUILD, berth, make_rows, read_json_lines, run_program, shared, train
from predictions import evaluate, predict
from pyarrow import feather

NAMES = ["tree", "bird", "fish"]  # Not sorted.
READ_OR_REFUSED = '"$@" || [ $? -eq 2 ]'


@pytest.fixture(scope="module")
def model(quick_job):
    return quick_job.parent / "model"


def data_of(model, file, *flags, exit_code=0):
    command = ["plan", "--model", model, "--train_file", file, "--json", *flags]
    done = berth(*command, exit_code=exit_code)
    return done.stderr if exit_code else json.loads(done.stdout)["data"]


def is_same(ours, scalar):
    """Whether berth's value is the one of pyarrow's scalar."""
    kind = scalar.type
    if not scalar.is_valid:
        return ours is None
    if pa.types.is_dictionary(kind):
        return is_same(ours, scalar.value)
    if pa.types.is_map(kind):
        pairs = zip(scalar.values.field(0), scalar.values.field(1), strict=True)
        return len(ours) == len(scalar) and all(is_same(ours[str(k)], v) for k, v in pairs)
    if pa.types.is_struct(kind):
        return list(ours) == list(scalar) and all(is_same(ours[k], scalar[k]) for k in scalar)
    if pa.types.is_nested(kind):
        return len(ours) == len(scalar) and all(map(is_same, ours, scalar.values))
    if pa.types.is_temporal(kind):
        return ours == scalar.cast(pa.string()).as_py()
    value = scalar.as_py()
    if pa.types.is_floating(kind):
        width = kind.to_pandas_dtype()
        return ours is None if math.isnan(value) else width(ours) == width(value)
    if isinstance(value, Decimal):
        return Decimal(ours) == value
    return ours == (value.decode() if isinstance(value, bytes) else value)


def assert_read_as_pyarrow_does(file, table):
    for name in table.column_names:
        lines = run_program(BUILD / "input_tool", "column", file, name).stdout
        ours = [row[name] for row in read_json_lines(lines.replace("\x85", "\\u0085"))]
        assert len(ours) == len(table), (file, name)
        assert all(map(is_same, ours, table[name])), (file, name)


@pytest.mark.parametrize(("folder", "count"), [("parquet-testing", 26), ("plod-cw", 3)])
def test_real_files_give_pyarrows_values(folder, count):
    files = sorted(shared(f"data/{folder}").glob("*.parquet"))
    assert len(files) == count
    for file in files:
        assert_read_as_pyarrow_does(file, pq.read_table(file))


def write_stream(table, file):
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    "zstd.parquet": lambda table, file: pq.write_table(table, file, 2, compression="zstd"),
    "lz4.feather": lambda table, file: feather.write_feather(table, file, chunksize=2),
    "stream.arrow": write_stream,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_type_is_read_or_refused_by_name(tmp_path, name):
    texts = ['a "b"\n', None, "木\0"]
    table = pa.table(
        {
            "large": pa.array(texts, pa.large_string()),
            "coded": pa.array(texts).dictionary_encode(),
            "bytes": pa.array([b"ok", None, b""]),
            "whole": pa.array([2**64 - 1, 0, None], pa.uint64()),
            "real": pa.array([0.1, math.nan, -math.inf], pa.float32()),
            "half": pa.array(np.array([0.1, 1, 2], np.float16)),
            "money": pa.array([Decimal("1.50"), None, Decimal("-3.25")]),
            "day": pa.array([0, 19000, None], pa.date32()),
            "lists": pa.array([[["a"], []], None, [None, ["b", None]]]),
            "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2)),
            "nested": pa.array([{"x": 1, "y": {"z": "a"}}, None, {"x": None, "y": None}]),
            "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int32())),
            "nothing": pa.nulls(3),
        }
    )
    unread = {
        "image": pa.array([b"ok", b"\xff\xd8", b""]),
        "wait": pa.array([1, 2, 3], "duration[s]"),
    }
    file = tmp_path / name
    WRITERS[name](pa.table(dict(zip(table.column_names, table, strict=True)) | unread), file)
    assert_read_as_pyarrow_does(file, table)
    for column, kind in {"image": "binary", "wait": "duration"}.items():
        refusal = run_program(BUILD / "input_tool", "column", file, column, exit_code=2).stderr
        assert f'the column "{column}" has the type {kind}' in refusal


@pytest.fixture(scope="module")
def labelled():
    """As the hub's data sets are, with an image that no job reads."""
    import datasets

    rows = make_rows(48)
    columns = {
        "text": [row["text"] for row in rows],
        "label": [NAMES.index(row["label"]) for row in rows[:-1]] + [-1],
        "picture": [b"\xff\xd8"] * len(rows),
    }
    return datasets.Dataset.from_dict(columns).cast_column(
        "label", datasets.ClassLabel(names=NAMES)
    )


def test_classes_have_the_files_names_in_its_order(tmp_path, model, labelled):
    import datasets

    labelled.to_parquet(tmp_path / "rows.parquet")
    for shards in (1, 3):  # The first's file stays behind, as does that of `map`.
        labelled.save_to_disk(tmp_path / "saved", num_shards=shards)
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"text": row["text"] + " w1"})
    assert len(list(tmp_path.glob("saved/*.arrow"))) == 5
    counts = [list(labelled["label"]).count(i) for i in range(3)]
    for file in ("rows.parquet", "saved"):
        data = data_of(model, tmp_path / file)
        assert (data["labels"], data["train_label_counts"]) == (NAMES, counts)
        assert data["skipped_rows"] == 1
    file = tmp_path / "rows.parquet"
    by_name = data_of(model, file, *[w for name in sorted(NAMES) for w in ("--labels", name)])
    assert by_name["train_label_counts"] == [counts[1], counts[2], counts[0]]
    renamed = data_of(model, file, *[word for name in "xyz" for word in ("--labels", name)])
    assert (renamed["labels"], renamed["train_label_counts"]) == (list("xyz"), counts)


def test_a_class_goes_by_its_name_wherever_it_is_mentioned(tmp_path, tiny_model, labelled):
    labelled.to_parquet(file := tmp_path / "rows.parquet")
    names = [NAMES[number] for number in labelled["label"][:-1]]
    for value in "bird", 1:
        data = data_of(tiny_model, file, "--filter", f"label!={value}")
        assert data["train_rows"] == len(names) - names.count("bird")
        data = data_of(tiny_model, file, "--ignore_labels", value, "--head", "new")
        assert data["labels"] == ["tree", "fish"]
    lines = predict(tiny_model, file, "--keep_columns", "label")
    assert [line["input_label"] for line in lines] == [*names, -1]


def test_classes_that_are_named_by_other_numbers(tmp_path, model):
    card = (
        "dataset_info: {features: [{name: label, dtype: {class_label: {names: ['1', '2', '3']}}}]}"
    )
    (tmp_path / "README.md").write_text(f"---\n{card}\n---\n")

    def read(name, labels, exit_code=0):
        table = pd.DataFrame({"text": ["w1", "w2", "w3", "w4"], "label": labels})
        file = tmp_path / name
        table.to_csv(file, index=False) if "csv" in name else table.to_json(file, orient="records")
        done = berth(
            "plan", "--model", model, "--dataset_name", tmp_path, "--json", exit_code=exit_code
        )
        file.unlink()
        return done.stderr if exit_code else json.loads(done.stdout)["data"]["train_label_counts"]

    assert read("train.json", ["1", "1", "2", "3"]) == read("train.json", [0, 0, 1, 2]) == [2, 1, 1]
    assert "numbered from 0" in read("train.json", [1, 1, 2, 3], exit_code=2)
    assert "may be those names" in read("train.csv", [1, 1, 2, 2], exit_code=2)
    (tmp_path / "README.md").write_text(
        "---\nconfigs: [{config_name: a, data_files: [a.csv, b.csv]}]\n---\n"
    )
    assert '"b.csv", which is not there' in read("a.csv", [0, 0, 1, 2], exit_code=2)


def test_parquet_trains_as_the_same_rows_do_in_json(tmp_path, tiny_model, labelled):
    labelled.to_parquet(tmp_path / "rows.parquet")
    rows = [{"text": row["text"], "label": NAMES[row["label"]]} for row in labelled][:-1]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    job = tmp_path / "job.json"
    job.write_text(json.dumps({"model": str(tiny_model), "labels": NAMES, "max_steps": 3}))
    runs = [
        train(job, "cpu@256MiB", "--train_file", tmp_path / f"rows.{kind}", out=kind)
        for kind in ("parquet", "json")
    ]
    assert runs[0].column("loss") == runs[1].column("loss")
    # The model numbers them otherwise, and the names decide.
    scores = [evaluate(tiny_model, tmp_path / f"rows.{kind}") for kind in ("parquet", "json")]
    assert scores[0] == scores[1]
    assert len(predict(tiny_model, tmp_path / "rows.parquet")) == len(labelled)


def test_tags_are_named_by_a_list_of_class_labels(tmp_path, model):
    import datasets

    tags = ["O", "B-x", "I-x"]
    rows = datasets.Dataset.from_dict({"tokens": [["w1", "w2", "w3"]], "ner_tags": [[1, 2, 0]]})
    rows = rows.cast_column("ner_tags", datasets.List(datasets.ClassLabel(names=tags)))
    rows.to_parquet(tmp_path / "rows.parquet")
    assert data_of(model, tmp_path / "rows.parquet", "--task", "ner")["labels"] == tags


def test_a_real_tagging_set_is_read(model):
    folder = shared("data/plod-cw")
    flags = ("--task", "ner", "--max_unknown_share", 1, "--max_length", 64)
    data = data_of(model, folder / "train-*.parquet", *flags)
    tags = pq.read_table(next(folder.glob("train-*")))["ner_tags"].to_pylist()
    assert data["train_rows"] == len(tags) == 1072
    wanted = {tag: sum(row.count(tag) for row in tags) for tag in data["labels"]}
    assert dict(zip(data["labels"], data["train_label_counts"], strict=True)) == wanted


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_refused_and_crashes_nothing(tmp_path, model, name):
    file = tmp_path / name
    WRITERS[name](pa.Table.from_pylist(make_rows(40)), file)
    whole, rng = file.read_bytes(), random.Random(0)
    for cut in (3, 100, len(whole) - 20):
        file.write_bytes(whole[:cut])
        assert "damaged" in data_of(model, file, exit_code=2)
    for _ in range(12):
        spoilt = bytearray(whole)
        spoilt[rng.randrange(len(whole))] = rng.randrange(256)
        file.write_bytes(spoilt)
        run_program("sh", "-c", READ_OR_REFUSED, "sh", BUILD / "input_tool", "train", model, file)


def test_a_page_that_fails_its_checksum_is_refused(tmp_path, model):
    file = tmp_path / "rows.parquet"
    table = pa.Table.from_pylist(make_rows(40))
    pq.write_table(table, file, compression="none", write_page_checksum=True)
    file.write_bytes(file.read_bytes().replace(b"w1 ", b"w2 ", 1))
    assert "damaged" in data_of(model, file, exit_code=2)


@pytest.mark.parametrize(
    ("text", "rows"), [("w1 " * 2**20, 3000), ("w1", 40_000_000)], ids=["long", "many"]
)
def test_a_file_that_unpacks_past_the_limit_is_refused_quickly(tmp_path, model, text, rows):
    def repeated(values):
        return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), values)

    file = tmp_path / "bomb.parquet"
    table = pa.table({"text": repeated([text]), "label": repeated(["a"])})
    pq.write_table(
        table, file, store_schema=False, dictionary_pagesize_limit=2**23, write_statistics=False
    )
    started = time.monotonic()
    assert "the limit of 200 times its size" in data_of(model, file, exit_code=2)
    assert time.monotonic() - started < 10

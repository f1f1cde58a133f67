"""Rows as people keep them: in several files, nested, in lists, word by word, or among others."""

import json
import random
import re

import numpy as np
import pandas as pd
import pytest
from harness import (
    BUILD,
    berth,
    make_rows,
    read_json_lines,
    run_program,
    write_json_lines,
    write_rows,
)
from predictions import evaluate, predict
from tasks import make_task_model, make_task_rows

ROWS = make_rows(30, words=(3, 9))
TAGGED = make_task_rows("token-classification", 12, words=(2, 6))


@pytest.fixture(scope="module")
def model(quick_job):
    return quick_job.parent / "model"


def tokens(model, file, **keys):
    """The classes, and each row as it would be trained on."""
    words = [
        word for key, value in keys.items() for each in np.ravel(value) for word in (key, each)
    ]
    prepared, *rows = read_json_lines(
        run_program(BUILD / "input_tool", "train", model, file, *words).stdout
    )
    return prepared["data"]["labels"], [row | {"row": None} for row in rows]


def planned(model, *flags, exit_code=0):
    done = berth("plan", "--model", model, "--json", *flags, exit_code=exit_code)
    return done.stderr if exit_code else json.loads(done.stdout)["data"]


@pytest.fixture
def parts(tmp_path):
    folder = tmp_path / "parts [1]"
    (folder / "more").mkdir(parents=True)
    write_rows(folder / "a.csv", ROWS[:10])
    write_rows(folder / "b.csv", [dict(reversed(row.items())) for row in ROWS[10:20]])
    write_rows(folder / "more/c.csv", ROWS[20:])
    (folder / "more/empty.csv").write_text("text,label\n")
    for name in "README.md", "LICENSE.txt":
        (folder / name).write_text("About")
    (folder / ".hidden.csv").write_text("text,label\nw1,other\n")
    return folder


def test_a_list_a_glob_and_a_folder_are_read_as_one_file(tmp_path, tiny_model, parts):
    whole = predict(tiny_model, write_rows(tmp_path / "whole.csv", ROWS))
    last = write_json_lines(tmp_path / "last.jsonl", ROWS[20:])
    for files in ([parts], [parts / "**/*.csv"], [parts / "?.csv", last]):
        assert predict(tiny_model, *files) == whole
    job = tmp_path / "job.yaml"
    job.write_text(
        f"train_file: ['{parts.name}/a.csv', last.jsonl]\nvalidation_file: '{parts.name}/*.csv'"
    )
    data = planned(tiny_model, job)
    assert (data["train_rows"], data["validation_rows"], data["validation_rows_in_train"]) == (
        20,
        20,
        10,
    )
    assert planned(tiny_model, job, "--train_file", last)["train_rows"] == 10


def test_a_fault_is_named_by_its_own_file_and_line(model, parts):
    (parts / "b.csv").write_text("text,label\nw1,bird\n,fish\nw2,cat\n")
    labels = ("--labels", "bird", "--labels", "fish", "--labels", "tree")
    assert f"{parts}/b.csv, line 4: " in planned(model, "--train_file", parts, *labels, exit_code=2)
    notes = planned(model, "--train_file", parts, "--ignore_labels", "cat")["notes"]
    assert f"{parts}/b.csv: left out 1 row with no text (line 3)." in notes
    (parts / "b.csv").write_text("review,stars\nw1,2\n")
    assert f"{parts}/b.csv: " in planned(model, "--train_file", parts, exit_code=2)


def test_rows_keep_their_numbers_from_file_to_file(tmp_path, tiny_model):
    (tmp_path / "a.csv").write_text("id,text\n0,w1\n1,\n")
    (tmp_path / "b.csv").write_text("id,text\n2,\n3,w2\n4,\n")
    lines = predict(tiny_model, tmp_path / "*.csv", "--keep_columns", "id")
    assert [(each["row"], each["id"], each["label"] is None) for each in lines] == [
        (row, str(row), row in (1, 2, 4)) for row in range(5)
    ]


def test_a_language_model_reads_several_files_of_text(tmp_path, model):
    texts = [" ".join(row["text"] for row in ROWS[i::3]) + "\n" for i in range(3)]
    for i, text in enumerate(texts):
        (tmp_path / f"shelf/{i}").mkdir(parents=True)
        (tmp_path / f"shelf/{i}/book.txt").write_text(text)
    (tmp_path / "all.txt").write_text("".join(texts))
    flags = ("--task", "masked-lm", "--max_length", 16, "--train_file")
    assert planned(model, *flags, tmp_path / "shelf") == planned(
        model, *flags, tmp_path / "all.txt"
    )


def test_what_would_mix_splits_or_kinds_is_refused(tmp_path, model, parts):
    def refusal(*paths):
        return planned(model, *[w for path in paths for w in ("--train_file", path)], exit_code=2)

    assert "no file matches" in refusal(parts / "*.tsv")
    assert "a.csv twice" in refusal(parts / "a.csv", parts / "*.csv")
    for name, cause in {
        "d.jsonl": "several kinds",
        "d.txt": "several kinds",
        "a.csv.bak": "a copy",
    }.items():
        (parts / name).write_text("text,label\nw1,bird\n")
        assert cause in refusal(parts)
        (parts / name).unlink()
    (tmp_path / "set").mkdir()
    for name, rows in {"train": ROWS, "test": ROWS[:4], "dev": ROWS[:5]}.items():
        write_rows(tmp_path / f"set/{name}.csv", rows)
    assert f"dataset_name: {tmp_path}/set" in refusal(tmp_path / "set")
    data = planned(model, "--dataset_name", tmp_path / "set")
    assert (data["train_rows"], data["validation_rows"]) == (30, 5)
    for i in range(501):
        (tmp_path / f"{i}.csv").touch()
    assert "the limit is 500" in refusal(tmp_path / "*.csv")


def test_a_folder_for_each_class(tmp_path, tiny_model):
    for i, row in enumerate(ROWS):
        file = tmp_path / "mail" / row["label"] / (f"{i:02}.txt" if i % 2 else f"{i:02}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(row["text"] + " é\r\n", encoding="utf-16")
    (tmp_path / "mail/bird/.DS_Store").write_bytes(b"\0\1")
    ordered = [
        row | {"text": row["text"] + " é"} for row in sorted(ROWS, key=lambda row: row["label"])
    ]
    table = write_rows(tmp_path / "rows.csv", ordered)
    assert evaluate(tiny_model, tmp_path / "mail", "--encoding", "utf-16") == evaluate(
        tiny_model, table
    )
    lines = predict(tiny_model, tmp_path / "mail", "--encoding", "utf-16", "--keep_columns", "file")
    assert lines[0]["file"] == "bird/00"
    assert "mail/bird/00, line 1" in planned(
        tiny_model, "--train_file", tmp_path / "mail", exit_code=2
    )


def test_a_data_set_whose_splits_have_a_folder_for_each_class(tmp_path, tiny_model):
    for i, row in enumerate(ROWS):
        file = tmp_path / "mail" / ("test" if i >= 20 else "train") / row["label"] / f"{i:02}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{row['text']}\nw1\n")
    name = ("--dataset_name", tmp_path / "mail")
    data = planned(tiny_model, *name, "--validation_split_name", "test")
    assert (data["train_rows"], data["validation_rows"], len(data["labels"])) == (20, 10, 3)
    by_name = read_json_lines(berth("predict", tiny_model, *name).stdout)
    assert by_name == predict(tiny_model, tmp_path / "mail/test")


@pytest.mark.parametrize("form", ["json", "joined", "printed"])
def test_a_filter_on_lists_is_refused(tmp_path, model, form):
    lists = [["a"], ["a", "b"], ["c"]]
    cells = {"json": lists, "joined": map("|".join, lists), "printed": map(str, lists)}[form]
    rows = [{"text": "w1", "labels": cell} for cell in cells]
    file = write_json_lines(tmp_path / "rows.jsonl", rows)
    flags = ("--train_file", file, "--task", "multi-label", "--filter", "labels!=b")
    assert re.search("has several|may be a list", planned(model, *flags, exit_code=2))


def test_paths_reach_into_json_and_parquet(tmp_path, model):
    nested = [{"data": {"text": row["text"]}, "votes": [{"for": [row["label"]]}]} for row in ROWS]
    nested.append({"data": {"text": "w1"}, "votes": []})
    pd.DataFrame(nested).to_parquet(tmp_path / "nested.parquet")
    flat = tokens(model, write_rows(tmp_path / "flat.csv", ROWS))
    for file in write_json_lines(tmp_path / "nested.jsonl", nested), tmp_path / "nested.parquet":
        for label in "votes.0.for.0", "votes[0].for[0]":
            assert tokens(model, file, text_columns="data.text", label_column=label) == flat
        assert '"data.text", "votes.0.for.0"' in planned(model, "--train_file", file, exit_code=2)
    dotted = [{"a.b": row["text"], "a": {"b": "w0"}, "label": row["label"]} for row in ROWS]
    assert (
        tokens(model, write_json_lines(tmp_path / "dotted.jsonl", dotted), text_columns="a.b")
        == flat
    )


@pytest.fixture
def sentences(tmp_path, model):
    return tokens(model, write_json_lines(tmp_path / "sentences.jsonl", TAGGED), task="ner")


def test_a_star_takes_from_each_item_of_a_list(tmp_path, model, sentences):
    rows = [
        {"items": [{"w": w, "t": t} for w, t in zip(*row.values(), strict=True)]} for row in TAGGED
    ]
    file = write_json_lines(tmp_path / "items.jsonl", rows)
    assert (
        tokens(model, file, task="ner", text_columns="items.*.w", label_column="items.*.t")
        == sentences
    )


@pytest.mark.parametrize("form", [list, np.array, json.dumps, " ".join])
def test_a_tables_cells_may_hold_lists(tmp_path, model, sentences, form):
    pd.DataFrame(TAGGED).map(form).to_csv(tmp_path / "cells.csv")
    assert tokens(model, tmp_path / "cells.csv", task="ner") == sentences


@pytest.mark.parametrize("form", [list, np.array])
def test_any_word_comes_back_from_a_printed_list(tmp_path, model, form):
    rng, letters = random.Random(0), "ab'\"\\,[] \t\n\x7f\xa0\u200b木😀\U000e0001"
    rows = [["w1"] + ["".join(rng.choices(letters, k=4)) for _ in range(30)] for _ in range(20)]
    table = pd.DataFrame({"tokens": rows, "tags": [["O"] * 30 + ["X"]] * len(rows)})
    table.map(form).to_csv(tmp_path / "cells.csv")
    _, read = tokens(model, tmp_path / "cells.csv", task="ner", max_unknown_share=1, max_length=64)
    assert [[word[0] for word in row["words"]] for row in read] == rows


def test_a_list_that_numpy_has_cut_is_refused(tmp_path, model):
    pd.DataFrame({"tokens": [np.array(["w1"] * 2000)], "tags": [np.array(["O"] * 2000)]}).to_csv(
        tmp_path / "cut.csv"
    )
    assert "left out its middle" in planned(
        model, "--task", "ner", "--train_file", tmp_path / "cut.csv", exit_code=2
    )


@pytest.mark.parametrize("words", ["['w1', 'w2', nan]", "[1990, 'w1', 'w2']", "[None 'w1' 'w2']"])
def test_a_list_with_an_item_that_is_no_text_is_refused(tmp_path, model, words):
    file = write_rows(tmp_path / "cells.csv", [{"tokens": words, "tags": "['O', 'X', 'O']"}])
    assert "line 2: the list" in planned(model, "--task", "ner", "--train_file", file, exit_code=2)


def test_a_table_may_list_a_querys_documents(tmp_path, model):
    rows = make_task_rows("embedding", 9, loss="multiple-negatives", negatives=3, form="lists")
    pd.DataFrame(rows).to_csv(tmp_path / "lists.csv", index=False)
    from_json = tokens(model, write_json_lines(tmp_path / "lists.jsonl", rows), task="embedding")
    assert tokens(model, tmp_path / "lists.csv", task="embedding") == from_json


def word_rows(name="sentence_id"):
    rows = [(i, *pair) for i, row in enumerate(TAGGED) for pair in zip(*row.values(), strict=True)]
    return pd.DataFrame(rows, columns=[name, "word", "tag"])


def test_a_column_groups_words_into_sentences(tmp_path, model, sentences):
    word_rows().to_csv(tmp_path / "a.tsv", sep="\t", index=False)
    word_rows().to_parquet(tmp_path / "b.parquet")
    first_only = word_rows("Sentence #").astype(str)
    first_only.loc[first_only.duplicated("Sentence #"), "Sentence #"] = ""
    first_only.to_csv(tmp_path / "c.csv", index=False)
    (tmp_path / "titled.csv").write_text("Tagged words\n\n" + word_rows().to_csv(index=False))
    for name in "a.tsv", "b.parquet", "c.csv", "titled.csv":
        assert tokens(model, tmp_path / name, task="ner") == sentences
    (tmp_path / "spaced.csv").write_text("sentence_id,word,tag\n1,w1 w2,B-x\n1,w3,O\n")
    (spaced,) = tokens(model, tmp_path / "spaced.csv", task="ner")[1]
    assert [word[0] for word in spaced["words"]] == ["w1 w2", "w3"]
    word_rows("post").to_csv(file := tmp_path / "d.csv", index=False)
    assert "group_column" in planned(model, "--task", "ner", "--train_file", file, exit_code=2)
    assert tokens(model, file, task="ner", group_column="post") == sentences

    tagger = make_task_model(tmp_path / "tagger", "bert", "token-classification")
    lines = predict(tagger, tmp_path / "a.tsv", "--keep_columns", "sentence_id")
    assert [(each["sentence_id"], each["words"]) for each in lines] == [
        (str(i), row["tokens"]) for i, row in enumerate(TAGGED)
    ]
    word_rows().sample(frac=1, random_state=0).to_csv(file, index=False)
    assert "not together" in planned(model, "--task", "ner", "--train_file", file, exit_code=2)


def test_sentences_may_be_numbered_afresh_in_each_document(tmp_path, model, sentences):
    table = word_rows("doc_id").assign(sentence_id=0)
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_parquet(tmp_path / "b.parquet")
    for name in "a.csv", "b.parquet":
        assert tokens(model, tmp_path / name, task="ner") == sentences


def test_a_word_that_is_left_out_moves_no_sentence(tmp_path):
    for name in "ab":
        lines = [f"{name}1,w1", f"{name}1,w2,w3", f"{name}1,w4", f"{name}2,w5", f"{name}2,w6"]
        (tmp_path / f"{name}.csv").write_text("\n".join(["sentence_id,word", *lines]))
    tagger = make_task_model(tmp_path / "tagger", "bert", "token-classification")
    lines = predict(
        tagger, tmp_path / "*.csv", "--uneven_rows", "skip", "--keep_columns", "sentence_id"
    )
    assert [(each["sentence_id"], each["words"][0]) for each in lines] == [
        ("a1", "w1"),
        ("a2", "w5"),
        ("b1", "w1"),
        ("b2", "w5"),
    ]


def test_a_filter_keeps_the_rows_that_pandas_would(tmp_path, model, tiny_model):
    table = pd.DataFrame(ROWS).assign(
        lang=["en", "de", "fr"] * 10, ok=[True, True, False, True, True] * 6
    )
    table.to_csv(tmp_path / "all.csv", index=False)
    table.to_parquet(tmp_path / "all.parquet")
    for conditions, query in {
        ("lang=en", "lang = fr", "ok=true"): "lang in ['en', 'fr'] and ok",
        ("lang!=de", "label!=tree"): "lang != 'de' and label != 'tree'",
    }.items():
        table.query(query).to_csv(tmp_path / "some.csv", index=False)
        for name in "all.csv", "all.parquet":
            assert tokens(model, tmp_path / name, filter=conditions) == tokens(
                model, tmp_path / "some.csv"
            )

    both = ("--train_file", tmp_path / "all.csv", "--validation_file", tmp_path / "all.csv")
    data = planned(model, *both, "--filter", "lang!=de", "--validation_filter", "lang=de")
    assert (data["train_rows"], data["validation_rows"]) == (20, 10)
    lines = predict(tiny_model, tmp_path / "all.parquet", "--filter", "lang=de")
    assert [line["row"] for line in lines] == list(range(1, 30, 3))
    for condition, cause in {
        "lang=es": '"de", "en", "fr"',
        "lang!=EN": "another spelling",
        "lang!=de,fr": "only a part",
        "tongue=en": "no such column",
        "n>=3": "COLUMN=VALUE",
    }.items():
        assert cause in planned(model, *both, "--filter", condition, exit_code=2)
    assert planned(model, *both, "--filter", "lang=EN", "--filter", "lang=en")["train_rows"] == 10
    (tmp_path / "words.conll").write_text("w1\tO\nw2\tB-x\n")
    flags = ("--task", "ner", "--train_file", tmp_path / "words.conll", "--filter", "1=O")
    assert "filter is for a table" in planned(model, *flags, exit_code=2)


def test_a_quote_character(tmp_path, model):
    rows = [
        row | {"text": row["text"] + end}
        for row, end in zip(ROWS, ["", "; it's", ' "x"', "\nw1"] * 8, strict=False)
    ]
    pd.DataFrame(rows).to_csv(tmp_path / "single.csv", sep=";", quotechar="'", index=False)
    assert tokens(model, tmp_path / "single.csv", quote_char="'") == tokens(
        model, write_rows(tmp_path / "double.csv", rows)
    )


def test_a_first_refusal_gives_all_that_the_second_try_needs(tmp_path, model):
    (tmp_path / "bare.csv").write_text("".join(f"{row['label']},{row['text']}\n" for row in ROWS))
    said = planned(model, "--train_file", tmp_path / "bare.csv", exit_code=2)
    assert "`header: false`, `text_columns: 1` and `label_column: 0`" in said
    (tmp_path / "words.conll").write_text("w1\tO\nw2\tB-x\n")
    assert "task: token-classification" in planned(
        model, "--train_file", tmp_path / "words.conll", exit_code=2
    )

"""What `predict` can be given and how it can answer, here and on a server."""

import contextlib
import csv
import io
import json
import os
import pty
import subprocess
import termios

import grpc
import pandas as pd
import pytest
import transformers
from harness import (
    BERTH,
    CLASSES,
    Output,
    berth,
    make_rows,
    make_tiny_model,
    read_json_lines,
    run_program,
    train,
    write_job,
    write_json_lines,
    write_rows,
)
from predictions import evaluate, predict
from processes import DEVICE, wait_for
from rpc import refusal
from team import Team

ROWS = [{"id": f"r{i}"} | row for i, row in enumerate(make_rows(20))]
FORMULAS = ["=1+1", "@SUM(A1)", "-x", ' +cmd|"a",b', "-1.5", "a;=b\tc\nd"]


@pytest.fixture
def file(tmp_path):
    return write_rows(tmp_path / "rows.csv", [*ROWS, {"id": "last", "text": "", "label": "bird"}])


def test_an_output_is_what_its_name_says(tmp_path, tiny_model, file):
    said = berth("predict", tiny_model, file, "-o", tmp_path / "out.Parquet", exit_code=2).stderr
    assert ".jsonl or .csv" in said and not (tmp_path / "out.Parquet").exists()


def test_kept_columns_come_back_as_they_were(tmp_path, tiny_model, file):
    plain, kept = (
        predict(tiny_model, file),
        predict(tiny_model, file, "--keep_columns", "id", "--keep_columns", "label"),
    )
    assert list(kept[0]) == ["row", "id", "input_label", "label", "scores"]
    assert [(line.pop("id"), line.pop("input_label")) for line in kept] == [
        (row["id"], row["label"]) for row in ROWS
    ] + [("last", "bird")]
    assert kept == plain
    values = [7, 2.5, None, True, "木", [1, "a"], {"a": {"b": 1}}]
    nested = write_json_lines(
        tmp_path / "any.jsonl", [{"text": "w1", "x": value} for value in values]
    )
    assert [line["x"] for line in predict(tiny_model, nested, "--keep_columns", "x")] == values
    assert (
        "no such column"
        in berth("predict", tiny_model, file, "--keep_columns", "x", exit_code=2).stderr
    )


def test_top_k_and_a_threshold_for_several_classes(tiny_model, file):
    whole = predict(tiny_model, file)[:-1]
    least = sorted(max(line["scores"].values()) for line in whole)[10]
    cut = predict(tiny_model, file, "--top_k", 2, "--threshold", least)
    for line, short in zip(whole, cut, strict=False):
        best = sorted(line["scores"].items(), key=lambda item: -item[1])
        assert list(short["scores"].items()) == best[:2]
        assert short["label"] == (best[0][0] if best[0][1] >= least else None)
    for flag in ("--top_k", "--threshold"):
        assert "berth predict" in berth("evaluate", tiny_model, file, flag, 1, exit_code=2).stderr


def test_csv_has_what_json_has(tmp_path, tiny_model, file):
    lines = predict(tiny_model, file, "--keep_columns", "id")
    berth(
        "predict",
        tiny_model,
        file,
        "--keep_columns",
        "id",
        "-o",
        tmp_path / "out.csv",
        "--devices",
        DEVICE,
    )
    table = pd.read_csv(tmp_path / "out.csv", float_precision="round_trip")
    assert list(table) == ["row", "id", "label", *(f"score_{name}" for name in CLASSES)]
    assert table.iloc[:-1].values.tolist() == [
        [x["row"], x["id"], x["label"], *x["scores"].values()] for x in lines[:-1]
    ]
    assert table.iloc[-1, 2:].isna().all()
    ranked = berth("predict", tiny_model, file, "--output_format", "csv", "--top_k", 2).stdout
    assert ranked.startswith("row,label,label_1,score_1,label_2,score_2\n0,")
    before = file.read_bytes()
    assert "one of the inputs" in berth("predict", tiny_model, file, "-o", file, exit_code=2).stderr
    assert file.read_bytes() == before


def test_no_cell_is_a_formula(tmp_path):
    model = make_tiny_model(tmp_path / "model", FORMULAS)
    file = write_rows(tmp_path / "rows.csv", [{"text": "w1", "=note": note} for note in FORMULAS])
    flags = ("--keep_columns", "=note", "--top_k", 9, "--output", tmp_path / "out.csv")
    berth("predict", model, file, *flags)
    text = (tmp_path / "out.csv").read_bytes().decode()
    assert text.startswith("\ufeffrow,'=note,label,")
    _, *rows = csv.reader(io.StringIO(text, newline=""))
    guarded = ["'" + each for each in FORMULAS[:4]] + FORMULAS[4:]
    assert [row[1] for row in rows] == guarded and sorted(rows[0][3::2]) == sorted(guarded)


def test_standard_input_and_pipes(tmp_path, tiny_model, file):
    whole = predict(tiny_model, file)
    texts = "".join(row["text"] + "\n" for row in ROWS)
    for given in texts, file.read_text():
        lines = read_json_lines(
            berth("predict", tiny_model, "-", "--devices", DEVICE, input=given).stdout
        )
        assert lines[: len(ROWS)] == whole[:-1]
    piped = run_program(
        "bash",
        "-c",
        '"$0" evaluate "$1" <(gzip < "$2") --devices "$3"',
        BERTH,
        tiny_model,
        file,
        DEVICE,
    )
    assert json.loads(piped.stdout) == evaluate(tiny_model, file)
    assert (
        "standard input has no" in berth("predict", tiny_model, "-", input="", exit_code=2).stderr
    )


def test_held_out_rows_are_written_only_when_asked_for(tmp_path, tiny_model):
    rows = [
        row | {"text": f"{row['text']} w{i}"} for i, row in enumerate(make_rows(40, words=(6, 9)))
    ]
    job = write_job(tmp_path, tiny_model, rows, validation_split=0.25, max_steps=4)
    flags = ("--save_predictions", "--output_format", "csv")
    asked = train(job, f"2x{DEVICE}", "--data_parallel", 2, *flags)
    table = pd.read_csv(asked.folder / "predictions.csv")
    assert len(table) == 10 and list(table)[:4] == ["row", "text", "true_label", "label"]
    assert table[["text", "true_label"]].values.tolist() == [
        list(rows[row].values()) for row in table["row"]
    ]
    assert (table["label"] == table["true_label"]).mean() == asked.report["validation"]["accuracy"]

    (asked.folder / "predictions.jsonl").write_text("mine")
    assert (
        "will not replace"
        in berth("train", job, "--save_predictions", "--overwrite", exit_code=2).stderr
    )
    plain = train(job, DEVICE, "--overwrite")
    held = b"".join(path.read_bytes() for path in plain.folder.iterdir())
    assert not any(row["text"].encode() in held for row in rows) and b"mine" in held


@pytest.mark.parametrize("keys", [{}, {"freeze_layers": 1}, {"lora_r": 2}])
def test_a_checkpoint_serves_as_a_model(tmp_path, tiny_model, file, own_cache, keys):
    rows = make_rows(16)
    job = write_job(tmp_path, tiny_model, rows, lr_scheduler_type="constant", max_length=9, **keys)
    for _ in range(2):
        berth("train", job, "--devices", DEVICE, "--time-limit", "1ms", exit_code=75)
    checkpoint = tmp_path / "out/berth-checkpoints/checkpoint-2"
    assert str(checkpoint) in berth("predict", tmp_path / "out", file, exit_code=2).stderr
    finished = train(job, DEVICE, "--max_steps", 2, out="short").folder
    for ours, wanted in zip(predict(checkpoint, file)[:-1], predict(finished, file), strict=False):
        assert ours["scores"] == pytest.approx(wanted["scores"], abs=1e-6)
    if "lora_r" not in keys:
        classify = transformers.pipeline("text-classification", str(checkpoint))
        assert classify("w1")[0]["label"] in CLASSES
    assert train(job).report["steps"] == 20


def test_a_server_predicts_and_evaluates_with_a_model_that_never_leaves_it(
    tmp_path, tiny_model, file, cluster
):
    team = Team(cluster)
    cluster.act_as("rack").start_worker("a")
    cluster.act_as("alice")
    rows = make_rows(40)
    job = write_job(tmp_path, tiny_model, rows[:20], rows[20:], save_predictions=True)
    first = cluster.submit(job, "--shared")
    model = cluster.result(first).folder
    server = ("--server", cluster.address)

    flags = ("--keep_columns", "id", "--output_format", "csv")
    remote = cluster.run("predict", first[:6], file, *server, *flags)
    assert remote.stdout == berth("predict", model, file, "--devices", DEVICE, *flags).stdout
    assert json.loads(cluster.run("evaluate", first, file, *server).stdout) == evaluate(model, file)
    here = cluster.run("predict", first, file, "--devices", DEVICE)
    assert read_json_lines(here.stdout) == predict(model, file)
    evaluated, predicted, _ = cluster.listing("jobs")
    assert (evaluated["purpose"], predicted["purpose"]) == ("PURPOSE_EVALUATE", "PURPOSE_PREDICT")
    assert f"f1 {Output(model).report['validation']['f1']:.4f}" in cluster.run("jobs").stdout
    cluster.run("fetch", predicted["id"], tmp_path / "later")
    assert (tmp_path / "later/predictions.csv").read_text("utf-8-sig") == remote.stdout
    assert (
        "has no model" in cluster.run("submit", job, "--model", predicted["id"], exit_code=2).stderr
    )

    # Another user may build on a shared model, but sees none of its rows.
    cluster.run("share", predicted["id"])
    rows_files = [
        each
        for each in (*cluster.status(first)["outputs"], *predicted["outputs"])
        if "predictions" in each["name"]
    ]
    cluster.act_as("bob")
    assert len(rows_files) == 2
    for each in rows_files:
        assert team.calls("bob").HasArtifacts(sha256=[each["sha256"]]).missing
        refusal(grpc.StatusCode.NOT_FOUND, team.calls("bob").download, each["sha256"])
    cluster.run("fetch", first, tmp_path / "bobs")
    assert not list((tmp_path / "bobs").glob("predictions*"))
    assert (
        "not shared" in cluster.run("fetch", predicted["id"], tmp_path / "none", exit_code=2).stderr
    )
    second = cluster.result(cluster.submit(job, "--model", first))
    assert second.column("loss") == train(job, DEVICE, "--model", model, out="next").column("loss")


def test_a_job_that_predicts_outlives_its_worker(tmp_path, tiny_model, cluster):
    file = write_rows(tmp_path / "rows.csv", make_rows(4000, words=(20, 30)))
    cluster.start_server("--lease", "2s")
    worker = cluster.start_worker("a")
    command = cluster.start("predict", tiny_model, file, "--server", cluster.address)
    wait_for(worker.ranks)
    worker.kill()
    cluster.start_worker("b")
    assert command.wait() == 0
    assert cluster.listing("jobs")[0]["attempt"] == 2
    assert read_json_lines(command.out.read_text()) == predict(tiny_model, file)


def on_a_terminal(*arguments, columns=60):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    words, shown = [str(word) for word in (BERTH, *arguments)], b""
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "dumb"}):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:
            while piece := screen.read(4096):
                shown += piece
    return shown.decode().replace("\r\n", "\n")


def test_a_terminal_gets_rounded_scores_and_whole_words(tiny_model, file):
    scores, shown = evaluate(tiny_model, file), on_a_terminal("evaluate", tiny_model, file)
    assert f"f1 (macro)         {scores['f1']:.4f}\n" in shown and str(scores["loss"]) not in shown
    assert "class  precision  recall" in shown and "libcuda" not in shown
    refused = ("predict", tiny_model, file, "--text_columns", "review")
    wrapped = on_a_terminal(*refused)
    assert wrapped.split() == berth(*refused, exit_code=2).stderr.split()
    assert all(len(line) <= 60 or str(file) in line for line in wrapped.splitlines())

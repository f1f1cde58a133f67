"""berth.train() and its kin give what the commands do, from whatever Python has in hand."""

import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import datasets
import nbclient
import nbformat
import numpy as np
import pandas as pd
import psutil
import pyarrow
import pytest
from harness import CLASSES, ROOT, Output, berth, make_rows, run_program, write_rows
from predictions import evaluate, predict
from processes import DEVICE, assert_same_result, is_gone, wait_for
from rpc import PYTHON_ENV, example, sdk
from tasks import make_task_model, make_task_rows

ROWS = make_rows(40)
KEYS = {"max_steps": 6, "batch_size": 8, "learning_rate": 1e-3, "logging_steps": 1}


@pytest.fixture(autouse=True)
def here(tmp_path, tiny_model, monkeypatch, temp_folder):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, "model")
    write_rows(tmp_path / "train.csv", ROWS)


def train(job=None, **keys):
    return sdk.train(job, **{"model": "model", "train_file": "train.csv"} | KEYS | keys)


def by_command(*flags):
    flags += tuple(f"--{key}={value}" for key, value in KEYS.items())
    berth("train", "--model=model", "--train_file=train.csv", "--output_dir=command", *flags)
    return Output(Path("command"))


def test_rows_in_any_form_train_as_their_file_does(tmp_path, temp_folder):
    expected = by_command()
    frame = pd.DataFrame(ROWS, index=range(80, 0, -2))
    write_rows(tmp_path / "first.csv", ROWS[:15])
    write_rows(tmp_path / "second.csv", ROWS[15:])
    shuffled = datasets.Dataset.from_list(ROWS[::-1]).select(range(39, -1, -1))
    forms = [
        Path("train.csv"),
        ["first.csv", Path("second.csv")],
        ROWS,
        iter(ROWS),
        frame.to_dict("list"),
        frame.astype({"label": "category"}).assign(when=pd.Timestamp(0), gap=np.nan),
        frame.assign(gap=np.nan, far=np.inf, never=pd.NaT, bin=pd.Interval(0, 1)).to_dict(
            "records"
        ),
        {
            "text": frame["text"],
            "label": frame["label"].values,
            "lists": [[np.nan, {1}]] * len(ROWS),
        },
        shuffled.class_encode_column("label"),
        pyarrow.Table.from_pylist(ROWS),
    ]
    for number, rows in enumerate(forms):
        trained = train(train_file=rows, output_dir=f"out-{number}", quiet=True)
        assert [line["loss"] for line in trained.history()] == expected.column("loss"), number
    assert not list(temp_folder.iterdir())


def test_a_job_is_a_file_a_dict_or_a_spec_under_the_keywords(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    job = {"model": "model", "train_file": "train.csv", "batch_size": 8, "max_steps": 3}
    (tmp_path / "job.json").write_text(json.dumps(job))
    for form in ("job.json", "~/job.json", Path("job.json"), job, sdk.JobSpec(**job)):
        assert sdk.plan(form).steps == 3
        assert sdk.plan(form, max_steps=np.int64(5), batch_size=None).steps == 5

    numbered = pd.DataFrame([(i % 2, row["text"]) for i, row in enumerate(ROWS)])
    keys = {"label_column": 0, "text_columns": 1, "labels": np.array([1, 0]), "head": "new"}
    plan = sdk.plan(job, train_file=numbered, class_weights={1: 2.5}, devices="T4", **keys)
    assert plan.data.labels == ["1", "0"] and "T4" in repr(plan)

    spec = sdk.JobSpec(train_file=Path("a"), text_columns="text", label_column=0, labels=[0, 1])
    assert (
        isinstance(spec, sdk.JobSpec) and sdk.JobSpec.FromString(spec.SerializeToString()) == spec
    )
    assert (spec.text_columns, spec.label_column, spec.labels) == (["text"], "0", ["0", "1"])


def test_results_are_the_commands_and_print_as_it_does(capsys):
    trained = train(validation_file="train.csv", output_dir="out")
    said = capsys.readouterr()
    assert "step 6/6" in said.err and not said.out
    assert_same_result(Output(trained.output_dir), by_command("--validation_file=train.csv"))
    assert dict(trained.validation) == trained.report["validation"] and trained.job_id is None
    assert re.search(r"after 6 steps.*f1 \(macro\) +0\.\d{4}\n.*bird", repr(trained), re.S)

    scores = sdk.evaluate(trained, pd.DataFrame(ROWS), quiet=True)
    assert dict(scores) == evaluate("out", "train.csv") and not capsys.readouterr().err
    assert [each.label for each in scores.classes] == list(scores.to_pandas()["label"]) == CLASSES
    assert sdk.predict(trained, "train.csv") == predict("out", "train.csv")
    for result in (trained, scores, sdk.plan(model="model"), sdk.predict("out", ["w1"] * 30)):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert len(repr(result).splitlines()) < 30


def test_predictions_line_up_with_a_frame_that_was_shuffled():
    frame = pd.DataFrame(ROWS).rename(columns={"text": "review"}).sample(frac=0.5, random_state=0)
    trained = train(train_file=frame, output_dir="out", quiet=True)
    frame.iloc[3, 0] = None
    alone = {text: sdk.predict(trained, [text])[0] for text in frame["review"].dropna()[:4]}
    for rows in (frame, frame["review"]):
        joined = frame.assign(scores=sdk.predict(trained, rows).to_pandas()["scores"])
        assert list(joined["scores"].isna()) == list(frame["review"].isna())
        for text, line in alone.items():
            found = joined.loc[joined["review"] == text, "scores"].iloc[0]
            assert found == pytest.approx(line["scores"], abs=1e-6)


@pytest.mark.parametrize("kind", [int, float, bool])
def test_predicted_labels_compare_with_a_frames_own(kind):
    frame = pd.DataFrame(ROWS)
    frame["label"] = (frame["label"] == CLASSES[0]).astype(kind)
    trained = train(train_file=frame, validation_file=frame, head="new", quiet=True)
    right = sdk.predict(trained, frame).to_pandas()["label"] == frame["label"]
    assert 0 < right.mean() == pytest.approx(trained.validation["accuracy"])


def test_a_named_index_is_a_column_and_labels_never_pass_for_texts():
    frame = pd.DataFrame(ROWS)
    trained = train(train_file=frame.set_index("label"), quiet=True)
    assert sdk.predict(trained, frame.set_index("text")) == sdk.predict(trained, frame)
    with pytest.raises(sdk.BerthError, match='no column "text", and "label" held'):
        sdk.predict(trained, frame[["label"]])


def test_a_gap_is_a_missing_text_however_it_is_spelt():
    texts = ["w1", None, np.nan, np.float32("nan"), pd.NA, pd.NaT]
    for rows in (texts, np.array(texts, dtype=object), [{"text": each} for each in texts]):
        labels = [row["label"] for row in sdk.predict("model", rows, quiet=True)]
        assert labels[0] in CLASSES and labels[1:] == [None] * 5


def test_sentences_do_not_line_up_with_a_frame_of_their_words(tmp_path):
    tagger = make_task_model(tmp_path / "tagger", "bert", "token-classification")
    words = pd.DataFrame({"sentence_id": [7, 7, 7, 8, 8], "word": ["w1", "w2", "w3", "w4", "w5"]})
    predicted = sdk.predict(tagger, words).to_pandas()
    assert predicted["tags"].map(len).to_dict() == {"sentence 0": 3, "sentence 1": 2}


def test_lists_in_cells_and_mined_rows_serve_as_data(tmp_path):
    tagger = make_task_model(tmp_path / "tagger", "bert", "token-classification")
    tagged = make_task_rows("token-classification", 12)
    frame = pd.DataFrame(tagged).map(np.array)
    assert dict(sdk.evaluate(tagger, frame)) == dict(sdk.evaluate(tagger, tagged))

    encoder = make_task_model(tmp_path / "encoder", "bert", "embedding")
    pairs = [{"query": f"w{i}", "positive": f"w{i} w{i + 1}"} for i in range(16)]
    mined = sdk.mine(encoder, pairs, num_negatives=2)
    assert (
        train(model=encoder, task="embedding", train_file=mined).report["plan"]["data"][
            "texts_per_row"
        ]
        == 4
    )


def test_a_sweep_is_ranked_as_compare_ranks_it():
    job = {"model": "model", "train_file": pd.DataFrame(ROWS), "validation_split": 0.25} | KEYS
    vary = {"class_weights": ["balanced", [1, 2, 3]], "seed": range(2)}
    ranked = sdk.sweep(job, vary=vary, metric="loss", output_dir="runs", quiet=True)
    again = json.loads(berth("compare", "runs", "--metric=loss", "--json").stdout)["ranking"]
    assert [each.mean for each in ranked.ranking] == [each["mean"] for each in again]
    best = ranked.ranking[0]
    assert best.mean == pytest.approx(np.mean([run["score"] for run in best.runs]))
    assert list(ranked.to_pandas()["runs"]) == [2, 2] and ranked.page.exists()
    assert repr(sdk.compare("runs", metric="loss")).startswith("rank  class_weights")


def test_a_sweep_is_ranked_though_a_run_diverges():
    job = {"model": "model", "train_file": "train.csv", "validation_split": 0.25, "max_steps": 3}
    with pytest.warns(UserWarning, match="1 of 2 runs failed"):
        ranked = sdk.sweep(job, vary={"learning_rate": [1e30, 1e-3]}, output_dir="runs")
    assert [each.rank for each in ranked.ranking] == [1, None]
    with pytest.raises(sdk.JobFailed, match="2 of 2 runs failed"):
        sdk.sweep(job, vary={"learning_rate": [1e30, 1e31]}, output_dir="others")


def test_python_under_a_launcher_runs_a_job_of_its_own(monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    assert train().steps == KEYS["max_steps"]


def test_errors_name_the_key():
    frame = pd.DataFrame(ROWS)
    for keys, phrase in [
        ({"learning_rat": 1}, "the nearest is learning_rate"),
        ({"json": True}, 'unknown key "json"'),
        ({"batch_size": 1.5}, "batch_size must be a whole number"),
        ({"labels": {"a", "b"}}, "labels cannot take a value of the type set"),
        ({"class_weights": frame["label"].value_counts()}, "class_weights cannot take a Series"),
        ({"train_file": frame, "label_column": "nope"}, "^train_file.jsonl.*nope"),
        ({"train_file": frame[["text", "text"]]}, "train_file has two columns named 'text'"),
        ({"train_file": frame.assign(image=b"")}, "train_file cannot be read.*'image'.*bytes"),
        ({"train_file": [("a", 1)]}, "row 0 of train_file"),
        ({"train_file": []}, "train_file"),
        ({"train_file": datasets.DatasetDict(a=datasets.Dataset.from_list(ROWS))}, "one split"),
        ({"validation_file": 0.1}, "validation_file takes a path"),
    ]:
        with pytest.raises(sdk.BerthError, match=phrase) as raised:
            train(**keys)
        assert type(raised.value) is sdk.BerthError
    with pytest.raises(sdk.BerthError, match="max_steps cannot be 'many'"):
        sdk.JobSpec(max_steps="many")
    with pytest.raises(sdk.BerthError, match="could be texts, or the names of files"):
        sdk.predict("model", ["train.csv"])
    with pytest.raises(sdk.BerthError, match="Put a text in a list"):
        sdk.predict("model", "w1 w2")
    with pytest.raises(sdk.BerthError, match="no comma"):
        sdk.sweep(vary={"query_prompt": ["a, b"]})

    assert "What would fit" in repr(sdk.plan(model="model", devices="cpu@100000"))
    with pytest.raises(sdk.Refused, match="What would fit") as refused:
        train(devices="cpu@100000")
    assert not refused.value.plan.fits
    with pytest.raises(sdk.JobFailed, match="diverged"):
        train(learning_rate=1e30)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_when_python_is_stopped_the_job_saves_and_the_same_call_carries_on(
    tmp_path, temp_folder, how
):
    call = (
        # A shell's background jobs, as the tests may be, inherit an ignored SIGINT.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "import berth, pandas; berth.train(model='model', train_file=pandas.read_csv('train.csv'), "
        "max_steps=10**6, logging_steps=1, time_limit={})"
    )
    log = tmp_path / "log"
    with log.open("w") as said:
        python = subprocess.Popen(
            [sys.executable, "-c", call.format(60)], stderr=said, env=os.environ | PYTHON_ENV
        )
    wait_for(lambda: "step 3/" in log.read_text() or python.poll())
    (command,) = psutil.Process(python.pid).children()
    python.send_signal(how)
    assert python.wait() != 0
    wait_for(lambda: is_gone(command))
    assert not list(temp_folder.iterdir())
    assert how == signal.SIGKILL or re.search("checkpoint of.*Interrupt", log.read_text(), re.S)

    again = run_program(
        sys.executable, "-c", call.format(2.5), env=os.environ | PYTHON_ENV, exit_code=1
    )
    assert re.search("Resuming from.*errors.Stopped: stopped with a checkpoint", again.stderr, re.S)


def test_on_a_server_the_same_call_finds_the_same_job(cluster):
    cluster.start_server()
    cluster.start_worker("a")
    frame, client = pd.DataFrame(ROWS), sdk.Client(cluster.address)
    trained = train(train_file=frame, server=cluster.address)
    expected = by_command("--devices", DEVICE)
    assert Output(Path("out")).column("loss") == pytest.approx(expected.column("loss"))
    assert train(train_file=frame, server=client).job_id == trained.job_id
    with pytest.raises(sdk.BerthError, match="holds the result of another job"):
        train(train_file=frame, server=client, seed=1)
    (job,) = client.jobs(states=["succeeded", "queued", "running", "cancelled"])
    assert job.state == "SUCCEEDED" == str(job.state) and job.state != "FAILED"
    assert len(repr(job).splitlines()) < 15
    assert pickle.loads(pickle.dumps(job)) == job
    assert client.fetch(job, "out") == Path("out")  # It holds that result already.

    assert sdk.plan(model=job, train_file=frame, server=client).fits
    assert sdk.predict(job, frame, server=client) == sdk.predict(trained, frame, devices=DEVICE)
    assert sdk.evaluate(job, frame, server=client)["rows"] == len(ROWS)
    with pytest.raises(sdk.JobFailed, match="diverged") as failed:
        train(server=client, learning_rate=1e30, output_dir="other")
    assert failed.value.job.state == sdk.JobState.JOB_STATE_FAILED


def test_a_job_that_was_cancelled_is_retried_only_where_its_result_can_go(cluster):
    cluster.start_server()
    train(seed=1, output_dir="taken")
    client = sdk.Client(cluster.address)
    flags = ("--model=model", "--train_file=train.csv", "--max_steps=2", "--server")
    waiting = cluster.start("train", *flags, cluster.address)
    wait_for(lambda: "Waiting" in waiting.err.read_text())
    client.cancel(*client.jobs())
    assert waiting.wait() != 0
    job = {"model": "model", "train_file": "train.csv", "max_steps": 2}
    with pytest.raises(sdk.BerthError, match="holds the result of another job"):
        sdk.train(job, output_dir="taken", server=client)
    assert [str(each.state) for each in client.jobs()] == ["CANCELLED"]
    cluster.start_worker("a")
    assert sdk.train(job, server=client).job_id == sdk.train(job, server=client).job_id


def test_a_frame_that_is_submitted_twice_under_one_key_is_one_job(cluster):
    cluster.start_server()
    client = sdk.Client(cluster.address)
    job = {"model": "model", "train_file": pd.DataFrame(ROWS), "output_dir": "for-train"}
    assert len({client.submit(job, idempotency_key="once").id for _ in range(2)}) == 1


def test_an_interrupted_train_leaves_its_job_on_the_server(cluster):
    cluster.start_server()
    flags = ("--model=model", "--train_file=train.csv", "--max_steps=2", "--server")
    waiting = cluster.start("train", *flags, cluster.address)
    wait_for(lambda: "Waiting" in waiting.err.read_text())
    waiting.process.send_signal(signal.SIGINT)
    assert waiting.wait() == 75
    cluster.start_worker("a")
    assert json.loads(cluster.run("train", "--json", *flags, cluster.address).stdout)["steps"] == 2
    assert len(cluster.listing("jobs")) == 1


def test_the_docs_example():
    script = example("python.md", "Training and predicting", "python")
    script += "assert set(rows['predicted']) <= set(rows['label'])"
    printed = run_program(sys.executable, "-c", script, env=os.environ | PYTHON_ENV).stdout
    assert float(printed) == Output(Path("trained")).report["validation"]["f1"]


def test_the_notebook_runs_from_top_to_bottom(tmp_path, monkeypatch):
    """With a tiny model of the same name, which knows only the words of our own rows."""
    make_task_model(tmp_path / "sentence-transformers/all-MiniLM-L6-v2", "bert", "embedding")
    write_rows(tmp_path / "validation.csv", make_rows(20, seed=1))
    for name, value in (PYTHON_ENV | {"HF_HUB_OFFLINE": "1"}).items():
        monkeypatch.setenv(name, value)
    notebook = nbformat.read(ROOT / "examples/quickstart/notebook.ipynb", as_version=4)
    cell = next(each for each in notebook.cells if "berth.train(" in each.source)
    client, bars = nbclient.NotebookClient(notebook, timeout=120), []
    process = client.process_message

    def note_bars(message, *others):
        bars.append(message["content"].get("data", {}).get("text/html", ""))
        return process(message, *others)

    client.process_message = note_bars
    client.execute()
    assert re.search(r"<progress value=.*>12/12  loss ", "".join(bars))
    assert "The model is in" in cell.outputs[-1]["data"]["text/plain"]
    assert "rank  learning_rate" in notebook.cells[-1].outputs[-1]["data"]["text/plain"]
    outputs = [output for each in notebook.cells for output in each.get("outputs", [])]
    assert not [output for output in outputs if output.get("name") == "stderr"]

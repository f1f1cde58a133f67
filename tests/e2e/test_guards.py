"""Keys from Trainer, files past a limit, and users' text in logs and in the store."""

import dataclasses
import json
import re
import shutil

import pytest
from harness import berth, make_rows, write_job
from processes import DEVICE
from sentence_transformers import SentenceTransformerTrainingArguments

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202e]")


def test_each_of_trainers_arguments_works_or_gets_advice():
    """sentence-transformers' arguments include transformers'."""
    names = [field.name for field in dataclasses.fields(SentenceTransformerTrainingArguments)]
    # Later releases of version 5 have these.
    names += ["activation_checkpointing", "activation_checkpointing_kwargs"]
    names = [name for name in names if not name.startswith("_")]
    keys = berth("plan", "--help").stdout.split() + [
        "activation_checkpointing",
        "gradient_checkpointing",
    ]
    for start in range(0, len(names), 40):
        some = names[start : start + 40]
        message = berth("plan", *(f"--{name}=1" for name in some), exit_code=2).stderr
        assert [n for n in some if n not in keys and f" {n} is not a key" not in message] == []


def with_header(text):
    return len(text).to_bytes(8, "little") + text


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("config.json", lambda: b'{"model_type":' + b"[" * 400_000 + b"]" * 400_000 + b"}", "32"),
        ("config.json", lambda: b" " * (2 << 20), "limit"),
        ("config.json", lambda: b'{\n"model_type": "bert",\n}', "line 3"),
        ("tokenizer.json", lambda: b"[" * (60 << 20), "32 levels"),
        ("tokenizer.json", lambda: b"[" + b"{}," * (20 << 20) + b"0]", "4000000 values"),
        ("tokenizer.json", lambda: b" " * (65 << 20), "limit"),
        ("model.safetensors", lambda: with_header(b"[" * (3 << 20)), "32 levels"),
        ("model.safetensors", lambda: with_header(b" " * (5 << 20)), "limit"),
    ],
)
def test_a_model_file_past_a_limit_is_refused_quickly(tmp_path, tiny_model, name, contents, cause):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / name).write_bytes(contents())
    message = berth(
        "plan", write_job(tmp_path, model, make_rows(9)), exit_code=2, timeout=10
    ).stderr
    (model / name).unlink()
    assert name in message and cause in message


def test_a_line_break_in_a_name_cannot_start_a_message(tmp_path, tiny_model):
    job = write_job(tmp_path, tiny_model, make_rows(9))
    message = berth("plan", job, "--train_file", "a\nberth: done", exit_code=2).stderr
    assert [line.startswith("berth: ") for line in message.splitlines()] == [True, False]


def test_users_text_stays_text_throughout_a_cluster(cluster, tmp_path, tiny_model):
    text = "'); DROP TABLE jobs; --\x1b[2J\r\u2028\u202e{}%s$(x)"
    rows = [{text: row["text"], "label": row["label"] + text} for row in make_rows(9)]
    rows.append({text: "", "label": "none"})
    data = tmp_path / f"{text}\nFORGED.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ["--model", tiny_model, "--train_file", data, "--text_columns", text]
    flags += ["--max_steps", 1, "--run_name", f"{text}\nFORGED", "--idempotency-key", text]
    server = cluster.start_server()
    worker = cluster.start_worker("a", DEVICE)
    results = [cluster.run("submit", *flags)]
    job_id = results[0].stdout.strip()
    results += [cluster.run("watch", job_id), cluster.run("status", job_id)]
    results += [cluster.run("jobs")]
    shown = "".join(result.stdout + result.stderr for result in results)
    shown += server.err.read_text() + worker.err.read_text()
    assert "DROP TABLE" in shown and not CONTROLS.search(shown)
    assert not re.search("^FORGED", shown, re.MULTILINE)

    server.kill()
    cluster.start_server()
    assert cluster.status(job_id)["spec"]["run_name"] == f"{text}\nFORGED"
    config = json.loads((cluster.result(job_id).folder / "config.json").read_text())
    assert set(config["label2id"]) == {row["label"] for row in rows[:-1]}

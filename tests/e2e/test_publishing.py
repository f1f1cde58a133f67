"""People publish results, so no byte of one tells where it was made or quotes its rows."""

import json
import shutil
import socket

import pytest
from harness import Output, berth, make_rows, write_rows
from processes import DEVICE

MARK = "zzsecret"
USERS_LABELS = {"log_file": "0", "flight_path": "1"}
KEEPING_CHECKPOINTS = ("--max_steps", 3, "--save_steps", 1)


def add_keys(file, **keys):
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))


@pytest.fixture
def job(tmp_path, tiny_model):
    """Every path has the mark, as do rows that notes quote and the model's own settings."""
    folder = tmp_path / f"{MARK}-home"
    model = shutil.copytree(tiny_model, folder / f"{MARK}-model")
    add_keys(model / "config.json", _name_or_path=f"/{MARK}/base", cache_dir=f"/{MARK}/cache")
    add_keys(
        model / "tokenizer_config.json",
        name_or_path=f"/{MARK}/base",
        special_tokens_map_file=f"/{MARK}/special_tokens_map.json",
    )
    for name in ("config.json", "tokenizer_config.json"):
        nested = {"_name_or_path": f"/{MARK}/text", "parts": [{"vocab_file": f"/{MARK}/vocab"}]}
        add_keys(model / name, text_config=nested | {"label2id": USERS_LABELS})
    rows = make_rows(40)
    rows[0]["text"] += f" {MARK}-first"
    rows += [{"text": f"w1 {MARK}-unlabelled", "label": ""}, {"text": "", "label": f"{MARK}-cell"}]
    keys = {
        "model": str(model),
        "train_file": str(write_rows(folder / f"{MARK}-train.csv", rows)),
        "validation_file": str(write_rows(folder / f"{MARK}-validation.csv", rows[:9])),
        "output_dir": str(folder / f"{MARK}-out"),
    }
    (folder / "job.json").write_text(json.dumps(keys))
    return folder / "job.json"


def assert_publishable(folder, tmp_path):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert folder / "report.html" in files
    for path in files:
        for private in (MARK, str(tmp_path), f'"{socket.gethostname()}"'):
            assert private.encode() not in path.read_bytes(), (path, private)
    assert Output(folder).report["plan"]["data"]["labels"] == ["bird", "fish", "tree"]
    config = json.loads((folder / "config.json").read_text())
    assert config["text_config"] == {"parts": [{}], "label2id": USERS_LABELS}


def notes_in(shown):
    return [line for line in shown.splitlines() if "left out" in line and MARK in line]


def test_a_local_result_and_its_checkpoints(job, tmp_path):
    command = ("train", job, "--devices", DEVICE, *KEEPING_CHECKPOINTS)
    first = berth(*command, "--time-limit", "1ms", exit_code=75).stderr
    second = berth(*command).stderr
    assert f"{MARK}-first" in first or notes_in(first)
    assert "Resuming" in second and notes_in(second) == notes_in(first) != []
    out = job.parent / f"{MARK}-out"
    assert list(out.rglob("manifest.json"))
    assert_publishable(out, tmp_path)
    assert "already finished" in berth(*command).stderr


def test_a_servers_result(job, tmp_path, cluster):
    cluster.start_server()
    cluster.start_worker(f"{MARK}-state", DEVICE, "--pool", MARK)
    output = cluster.result(cluster.submit(job, *KEEPING_CHECKPOINTS, "--pool", MARK))
    assert_publishable(output.folder, tmp_path)

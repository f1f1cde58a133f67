"""Data sets by name resolve to the rows that `datasets` loads from the same hub."""

import io
import itertools
import json
import os
import sys

import pandas as pd
import pytest
from harness import CLASSES, Output, berth, make_rows, read_json_lines, run_program
from mock_datasets import DatasetHub
from processes import DEVICE

SEEDS = itertools.count()
NAMES = ["tree", "bird", "fish"]
# In a process of its own, since it reads the hub's address when it is imported.
LOAD = """
import datasets, json, sys
found = {}
for name, config in json.loads(sys.argv[1]):
    for split, rows in datasets.load_dataset(name, config).items():
        found[f"{name} {config} {split}"] = list(rows["text"])
        found[f"{name} {config} names"] = getattr(rows.features["label"], "names", None)
print(json.dumps(found))
"""


def shard(kind, numbered=False):
    rows = pd.DataFrame(make_rows(6, seed=next(SEEDS), words=(4, 8)))
    if numbered:
        rows["label"] = rows["label"].map(NAMES.index)
    if kind == "csv":
        return rows.to_csv(index=False)
    if kind == "jsonl":
        return rows.to_json(orient="records", lines=True)
    rows.to_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def files(*paths, **options):
    return {path: shard(path.rsplit(".", 1)[1], **options) for path in paths}


CARD = """---
configs:
- config_name: first
  data_files:
  - split: train
    path: [one/b-*.parquet, one/a-*.parquet]
  - split: dev_matched
    path: one/held out.parquet
- config_name: second
  default: true
  data_dir: two
- config_name: third
  data_files: "**/x?.parquet"
dataset_info:
- config_name: first
  features:
  - name: text
    dtype: string
  - name: label
    dtype:
      class_label:
        names:
          '0': tree
          '1': bird
          '2': fish
---
# A data set
"""
SHARDS = [f"data/train-0000{i}-of-00004-abc.parquet" for i in range(4)]
DATASETS = {
    "lab/configs": {"README.md": CARD}
    | files(
        "one/a-0.parquet",
        "one/b-0.parquet",
        "one/b-1.parquet",
        "one/held out.parquet",
        numbered=True,
    )
    | files("two/train.parquet", "two/valid.parquet", "x1.parquet", "deep/er/x2.parquet"),
    "lab/shards": files(
        *SHARDS,
        "data/validation-00000-of-00001.parquet",
        "data/odd-00000-of-00001.parquet",
        "train.parquet",
    ),
    "lab/folders": files(
        "en/train/1.csv",
        "en/train/10.csv",
        "en/train/2.csv",
        "dev_set/test.csv",
        "eval/a.csv",
        "__x/train/b.csv",
    )
    | {"en/train/notes.txt": "Not data."},
    "lab/words": files(
        "my_training.jsonl",
        "my-train2.jsonl",
        "val.jsonl",
        "evaluation.jsonl",
        "contest.jsonl",
        ".old/train.jsonl",
    ),
    "lab/plain": files("b.csv", "a/c.csv")
    | {"README.md": "No front matter.", "dataset_info.json": "{}"},
    "lab/overridden": files("a.csv", "b.csv")
    | {
        "README.md": "---\nconfigs:\n- config_name: default\n  data_files: a.csv\n---\n",
        ".huggingface.yaml": "configs:\n- config_name: other\n  data_files: b.csv\n",
    },
}
CHOICES = [(name, None) for name in DATASETS] + [("lab/configs", c) for c in ("first", "third")]


@pytest.fixture(scope="module")
def published():
    hub = DatasetHub()
    for name, contents in DATASETS.items():
        hub.publish(name, contents)
    yield hub
    hub.server.stop()


@pytest.fixture
def hub(published, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("HF_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", published.server.url)
    published.server.requests.clear()
    return published


def texts_of(model, name, *flags):
    command = ["predict", model, "--dataset_name", name, "--keep_columns", "text", *flags]
    return [line["text"] for line in read_json_lines(berth(*command, "--devices", DEVICE).stdout)]


def refusal(model, name, *flags):
    return berth("plan", "--model", model, "--dataset_name", name, *flags, exit_code=2).stderr


def test_each_split_has_the_rows_that_datasets_loads(hub, tiny_model, tmp_path):
    # Its viewer is another host, which this test may not reach.
    code = "import datasets; datasets.config.USE_PARQUET_EXPORT = False" + LOAD
    theirs = os.environ | {"HF_HOME": str(tmp_path / "theirs"), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    loaded = json.loads(
        run_program(sys.executable, "-c", code, json.dumps(CHOICES), env=theirs).stdout
    )
    assert len(loaded) == 16 + len(CHOICES)
    for name, config in CHOICES:
        flags = ["--dataset_config_name", config] if config else []
        splits = [key.split()[2] for key in loaded if key.startswith(f"{name} {config} ")]
        splits.remove("names")
        for split in splits:
            ours = texts_of(tiny_model, name, "--split", split, *flags)
            assert ours == loaded[f"{name} {config} {split}"], (name, config, split)
        listed = refusal(tiny_model, name, "--train_split_name", "none", *flags)
        assert listed.strip().endswith("it has " + ", ".join(f'"{s}"' for s in sorted(splits)))
        planned = berth("plan", "--model", tiny_model, "--dataset_name", name, "--json", *flags)
        labels = json.loads(planned.stdout)["data"]["labels"]
        assert labels == (loaded[f"{name} {config} names"] or CLASSES)
    assert any("cursor" in path for _, path, _ in hub.server.requests)


def test_a_job_is_pinned_to_a_commit_and_runs_again_with_no_hub(
    hub, tiny_model, tmp_path, monkeypatch
):
    first = hub.publish("lab/moving", DATASETS["lab/shards"])
    command = ["train", "--model", tiny_model, "--dataset_name", "lab/moving", "--max_steps", 2]
    berth(*command, cwd=tmp_path)
    report = Output(tmp_path / "out").report
    assert report["job"]["dataset_revision"] == first and report["validation"]["rows"] == 6
    assert report["plan"]["data"]["train_rows"] == 24 and "train_file_4" in report["job"]["inputs"]
    assert (tmp_path / f"home/hub/datasets--lab--moving/snapshots/{first}" / SHARDS[0]).is_symlink()
    assert not any("odd" in path for _, path, _ in hub.server.requests if "resolve" in path)

    hub.publish("lab/moving", files("train.csv", "dev.csv"))
    hub.server.requests.clear()
    assert "already finished" in berth(*command, "--dataset_revision", first, cwd=tmp_path).stderr
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "already finished" in berth(*command, cwd=tmp_path).stderr
    assert hub.server.requests == []
    monkeypatch.delenv("HF_HUB_OFFLINE")
    assert "a different job" in berth(*command, cwd=tmp_path, exit_code=2).stderr


def test_a_server_gets_the_shards_and_the_cards_names(hub, tiny_model, cluster):
    cluster.start_server()
    cluster.start_worker("a")
    flags = ["--dataset_name", "lab/configs", "--dataset_config_name", "first", "--max_steps", 2]
    flags += ["--model", tiny_model, "--validation_split_name", "dev_matched"]
    output = cluster.result(cluster.run("submit", *flags).stdout.strip())
    berth("train", *flags, "--devices", DEVICE, cwd=cluster.folder)
    local = Output(cluster.folder / "out").report
    assert output.report["plan"]["data"]["labels"] == NAMES
    assert (
        output.report["job"] == local["job"] and output.report["validation"] == local["validation"]
    )

    from huggingface_hub import ModelCard

    card = ModelCard.load(output.folder / "README.md").data
    assert card.datasets == ["lab/configs"]
    assert {(each.dataset_config, each.dataset_split) for each in card.eval_results} == {
        ("first", "dev_matched")
    }


def test_what_cannot_be_had_is_named(hub, tiny_model):
    two = "---\nconfigs:\n- config_name: a\n  data_files: a.csv\n  names: [x, y]\n"
    two += "- config_name: b\n---"
    hub.publish("lab/two", files("a.csv") | {"README.md": two})
    hub.publish("lab/script", {"script.py": "print()"})
    hub.publish(
        "lab/script", files("x/train/0000.parquet", "y/train/0000.parquet"), "refs/convert/parquet"
    )
    hub.publish("lab/pictures", {"cat.png": "png"})
    hub.publish("lab/torn", files("a.csv") | {"README.md": "---\nconfigs: [\n---\n"})
    converted = ("--dataset_revision", "refs/convert/parquet")
    for arguments, cause in {
        ("lab/nowhere",): "nor a data set that the hub will serve",
        ("lab/two",): 'set dataset_config_name to one of "a", "b"',
        ("lab/two", "--dataset_config_name", "a"): 'the option "names"',
        ("lab/script",): "refs/convert/parquet",
        ("lab/script", *converted): 'one of "x", "y"',
        ("lab/pictures",): "no data file",
        ("lab/torn",): "the card of lab/torn cannot be read",
        ("lab/plain", "--dataset_revision", "gone"): "no such revision",
        ("lab/plain", "--train_split_name", "train[:10%]"): "read whole",
        ("lab/plain", "--train_file", "x.csv"): "give only one",
    }.items():
        assert cause in refusal(tiny_model, *arguments)
    assert len(texts_of(tiny_model, "lab/script", *converted, "--dataset_config_name", "y")) == 6


def test_a_listing_cannot_name_a_file_outside_the_cache(hub, tiny_model, tmp_path):
    hub.publish("lab/climbing", files("../../../../../train.csv"))
    done = berth("plan", "--model", tiny_model, "--dataset_name", "lab/climbing", exit_code=1)
    assert "name cannot be used" in done.stderr and not list(tmp_path.rglob("*.csv"))

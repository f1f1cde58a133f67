"""The hub client against a mock hub on loopback, and its cache against huggingface_hub's."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from harness import BUILD
from mock_hub import (
    CONFIG,
    FILES,
    FIRST,
    MODEL,
    SECOND,
    TOKEN,
    TOKENIZER,
    WEIGHTS,
    contents,
)


def test_downloads_only_the_parts_asked_for(hub):
    assert set(contents(hub.locate(parts=CONFIG))) == {"config.json", "tokenizer_config.json"}
    assert set(contents(hub.locate(parts=TOKENIZER))) == set(FILES) - {"model.safetensors"}
    located = hub.locate()
    assert (located["commit"], contents(located)) == (FIRST, FILES)
    assert located["downloads"] == {"model.safetensors": [256000, 256000]}


@pytest.mark.parametrize("name", ["spm.model", "sentencepiece.bpe.model"])
def test_a_sentencepiece_model_comes_only_if_nothing_else_will_do(hub, name):
    files = {"config.json": FILES["config.json"], name: b"pieces"}
    hub.commits = {FIRST: files, SECOND: files | {"tokenizer.json": b"{}"}}
    assert contents(hub.locate(revision=FIRST, parts=TOKENIZER)) == files
    located = hub.locate(revision=SECOND, parts=TOKENIZER)
    assert set(contents(located)) == {"config.json", "tokenizer.json"}


def test_a_warm_cache_costs_one_request_and_a_commit_none(hub):
    hub.locate()
    hub.server.requests.clear()
    hub.locate(revision=FIRST)
    hub.locate(HF_HUB_OFFLINE="1")
    assert hub.server.requests == []
    assert hub.locate()["downloads"] == {}
    assert len(hub.server.requests) == 1


def test_huggingface_hub_reads_our_cache(hub):
    hub.locate()
    for name, body in FILES.items():
        assert Path(hub.python_download(name, local_files_only=True)).read_bytes() == body
    absent = huggingface_hub.try_to_load_from_cache(MODEL, "tokenizer.json", hub.home / "hub")
    assert absent is huggingface_hub._CACHED_NO_EXIST
    scan = huggingface_hub.scan_cache_dir(hub.home / "hub")
    assert (scan.warnings, scan.size_on_disk) == ([], sum(map(len, FILES.values())))


def test_we_read_huggingface_hubs_cache(hub):
    # The library takes a redirect within one host name for a renamed repository.
    hub.storage.url = hub.storage.url.replace("127.0.0.1", "localhost")
    for name in FILES:
        hub.python_download(name)
    assert contents(hub.locate(HF_HUB_OFFLINE="1")) == FILES
    assert hub.locate()["downloads"] == {}


def test_follows_a_branch_and_shares_unchanged_files(hub):
    hub.locate()
    hub.commits[SECOND] = FILES | {"vocab.txt": b"new\n"}
    hub.refs = {"main": SECOND, "refs/pr/1": FIRST}
    located = hub.locate()
    assert (located["commit"], list(located["downloads"])) == (SECOND, ["vocab.txt"])
    assert contents(hub.locate(revision="refs/pr/1")) == FILES
    assert "revision v9" in hub.locate(revision="v9", exit_code=2)


def test_a_lost_commit_does_not_mark_its_files_absent(hub):
    hub.locate(parts=CONFIG)
    hub.commits.clear()
    marks = set(hub.home.glob("hub/*/.no_exist/*/*"))
    assert "no commit" in hub.locate(revision=FIRST, exit_code=2)
    assert set(hub.home.glob("hub/*/.no_exist/*/*")) == marks


def test_follows_a_renamed_model(hub):
    assert contents(hub.locate("old-name")) == FILES


def test_falls_back_to_the_cache(hub):
    hub.locate(parts=TOKENIZER)
    hub.status = 503
    assert hub.locate(parts=TOKENIZER)["commit"] == FIRST
    assert "503" in hub.locate(exit_code=1)
    hub.server.stop()
    assert hub.locate(parts=TOKENIZER)["commit"] == FIRST
    assert "cache" in hub.locate(exit_code=1)
    assert "HF_HUB_OFFLINE" in hub.locate("other/model", exit_code=1, HF_HUB_OFFLINE="1")


def test_the_token_goes_to_the_hub_alone(hub):
    hub.private = True
    assert "HF_TOKEN" in hub.locate(exit_code=2)
    hub.locate(parts=CONFIG, HF_TOKEN=TOKEN)
    (hub.home / "token").write_text(TOKEN + "\n")
    assert contents(hub.locate()) == FILES
    assert hub.storage.requests == [("GET", "/blob", None)]
    assert "token" in hub.locate(exit_code=2, HF_TOKEN=f"{TOKEN}\r\nX-Other: 1")


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ((200, {}, bytes(256000)), "SHA-256"),
        ((200, {}, bytes(1000)), "size"),
        ((200, {}, bytes(256001)), "size"),
        ((200, {"Content-Length": 256000}, bytes(1000)), "failed"),
        ((500, {}, b"an error page"), "500"),
    ],
    ids=["changed", "short", "long", "cut off", "error"],
)
def test_a_bad_download_leaves_nothing(hub, stored, cause):
    good, hub.stored = hub.stored, stored
    hub.storage.serves_ranges = False
    assert cause in hub.locate(exit_code=1)
    assert len(list(hub.home.glob("hub/*/blobs/*"))) == len(FILES) - 1
    hub.stored = good
    assert contents(hub.locate()) == FILES


@pytest.mark.parametrize(
    ("answer", "token", "words"),
    [
        ((403, "GatedRepo", "Not in the list.\x1b[2J"), TOKEN, ["is gated", "list.\\x1b[2J"]),
        ((401, "GatedRepo", "Please log in."), "", ["is gated", "Please log in.", "HF_TOKEN"]),
        ((401, "", "Invalid credentials"), TOKEN, ["expired", "Invalid credentials"]),
        ((401, "", f"{TOKEN} is unknown"), TOKEN, ["expired"]),
        ((403, "", "Access is disabled."), "", ["Access is disabled."]),
        ((401, "", "Invalid password."), "", ["(HTTP status 401). Check the name"]),
    ],
    ids=["gated", "gated and no token", "expired", "token repeated", "other", "mistyped"],
)
def test_a_refusal_comes_with_the_hubs_reason(hub, answer, token, words):
    status, code, message = answer
    hub.server.faults = [(status, {"X-Error-Code": code, "X-Error-Message": message}, b"")]
    said = hub.locate(exit_code=2, HF_TOKEN=token)
    assert all(word in said for word in words) and hub.pauses == []


def test_processes_share_one_download(hub):
    with ThreadPoolExecutor(4) as pool:
        for located in pool.map(lambda _: hub.locate(), range(4)):
            assert contents(located) == FILES
    assert len(hub.storage.requests) == 1


def test_names_cannot_leave_the_cache(hub):
    for model in ["../absent", "a/b/c", "a--b", "a?b", "a b"]:
        assert "hub id" in hub.locate(model, exit_code=2)
    for revision in ["../x", "/x", "a/./b", "a#b"]:
        assert "model_revision" in hub.locate(revision=revision, exit_code=2)
    assert hub.server.requests == []
    for header in ["ETag", "X-Repo-Commit"]:
        hub.headers = {header: "../../../../escaped"}
        assert "valid commit or etag" in hub.locate(exit_code=1)
    assert list(hub.home.parent.iterdir()) == []


def index_of(*shards):
    return json.dumps({"weight_map": {f"t{i}": shard for i, shard in enumerate(shards)}}).encode()


# In order of preference.
WEIGHT_FILES = [
    {"model.safetensors": FILES["model.safetensors"]},
    {
        "model.safetensors.index.json": index_of("a.safetensors", "b.safetensors", "a.safetensors"),
        "a.safetensors": b"a",
        "b.safetensors": b"b",
    },
    {"pytorch_model.bin": b"whole"},
    {"pytorch_model.bin.index.json": index_of("c.bin"), "c.bin": b"c"},
]
WITHOUT_WEIGHTS = {name: body for name, body in FILES.items() if name != "model.safetensors"}


@pytest.mark.parametrize("best", range(len(WEIGHT_FILES)))
def test_takes_the_best_weights_and_no_others(hub, tmp_path, best):
    files = hub.commits[FIRST] = WITHOUT_WEIGHTS | {"unlisted.safetensors": b"x"}
    for weights in WEIGHT_FILES[best:]:
        files |= weights
    expected = WITHOUT_WEIGHTS | WEIGHT_FILES[best]
    located = hub.locate()
    assert (contents(located), set(located["files"])) == (expected, set(expected))
    shutil.rmtree(next(hub.home.glob("hub/*/.no_exist")))  # As in another program's cache.
    assert hub.locate(HF_HUB_OFFLINE="1")["files"] == located["files"]

    for name, body in files.items():
        (tmp_path / name).write_bytes(body)
    assert hub.locate(tmp_path)["files"] == located["files"]


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (index_of("gone.safetensors"), "lacks gone.safetensors"),
        (index_of("../../x.safetensors"), "../../x.safetensors"),
        (index_of("config.json"), '"config.json"'),
        (index_of(*(f"{i}.safetensors" for i in range(201))), "limit is 200"),
        (b"{}", "weight_map"),
        (None, "pytorch_model.bin"),
    ],
    ids=["absent", "outside", "not weights", "too many", "empty", "no weights"],
)
def test_weights_that_cannot_be_had_are_named(hub, index, cause):
    hub.commits[FIRST] = WITHOUT_WEIGHTS | {"model.safetensors.index.json": index}
    assert cause in hub.locate(exit_code=2)


def test_sentence_transformers_files_come_too(hub):
    extra = {"modules.json": b"[]", "1_Pooling/config.json": b"{}"}
    hub.commits[FIRST] |= extra
    located = hub.locate()
    assert (contents(located), set(located["files"])) == (FILES | extra, {*FILES, *extra})
    pooling = hub.python_download("1_Pooling/config.json", local_files_only=True)
    assert Path(pooling).read_bytes() == b"{}"


def test_cache_folder_variables(hub, tmp_path):
    def cache(**variables):
        return Path(hub.locate(parts=CONFIG, **variables)["dir"]).parents[2]

    assert cache(HF_HUB_CACHE=tmp_path / "a") == tmp_path / "a"
    assert cache(HF_HOME="", XDG_CACHE_HOME=tmp_path) == tmp_path / "huggingface/hub"
    assert cache(HF_HOME="", HOME=tmp_path) == tmp_path / ".cache/huggingface/hub"


@pytest.mark.slow
def test_transformers_loads_a_real_download_offline(tmp_path):
    model = "sentence-transformers/all-MiniLM-L6-v2"
    environment = os.environ | {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    subprocess.run(
        [BUILD / "input_tool", "locate", model, "", WEIGHTS], env=environment, check=True
    )
    script = (
        "from transformers import AutoModel, AutoTokenizer\n"
        f"inputs = AutoTokenizer.from_pretrained('{model}')('Hello', return_tensors='pt')\n"
        f"assert AutoModel.from_pretrained('{model}')(**inputs)[0].shape == (1, 3, 384)"
    )
    subprocess.run(
        [sys.executable, "-c", script], env=environment | {"HF_HUB_OFFLINE": "1"}, check=True
    )

"""A hub model is the same model whatever the cache holds, and whatever goes wrong at the hub."""

import json
import os

import pytest
import torch
from harness import berth, train
from mock_hub import FILES, FIRST, MODEL, TOKEN, TOKENIZER, contents
from model_folders import stored_tensors
from tasks import make_task_model, write_task_job
from token_ids import edit_json

SIDE_FILES = {
    "generation_config.json": b"{}",
    "chat_template.jinja": b"a",
    "additional_chat_templates/tools.jinja": b"b",
}
MODULES = [{"type": "sentence_transformers.models.Transformer", "path": "0_Transformer"}]
NESTED = {f"0_Transformer/{name}": body for name, body in FILES.items()}
NESTED |= {"modules.json": json.dumps(MODULES).encode(), "1_Pooling/config.json": b"{}"}


def run(hub, *arguments, offline=False, **options):
    environment = os.environ | {"HF_HOME": str(hub.home), "HF_HUB_CACHE": str(hub.home / "hub")}
    environment |= {"HF_ENDPOINT": hub.server.url, "HF_HUB_OFFLINE": str(int(offline))}
    return berth(*arguments, env=environment, **options)


@pytest.mark.parametrize("lists", [True, False])
@pytest.mark.parametrize("status", [404, 403, 503])
def test_a_stray_answer_does_not_pass_for_an_absent_file(hub, status, lists):
    hub.python_download("vocab.txt")
    hub.stray, hub.lists = {"tokenizer_config.json": status}, lists
    assert str(status) in hub.locate(exit_code=2 if status == 403 else 1)
    hub.stray = {}
    assert contents(hub.locate()) == FILES


def test_a_mirror_that_gives_no_reasons(hub):
    hub.gives_reasons = False
    assert contents(hub.locate()) == FILES
    hub.server.requests.clear()
    hub.locate()
    assert len(hub.server.requests) == 1


def test_the_cache_does_not_hide_a_refusal(hub):
    hub.locate()
    hub.private = True
    message = hub.locate(exit_code=2)
    assert "HF_HUB_OFFLINE=1" in message and FIRST in message
    assert hub.locate(HF_HUB_OFFLINE="1")["commit"] == hub.locate(HF_TOKEN=TOKEN)["commit"] == FIRST
    hub.status = 503
    assert FIRST in run(hub, "pull", MODEL).stderr


@pytest.mark.parametrize("files", [FILES | SIDE_FILES, NESTED], ids=["side files", "nested"])
def test_only_a_models_own_files_are_taken(hub, files):
    hub.commits[FIRST] = files | {"README.md": b"x"}
    located = hub.locate()
    assert (contents(located), set(located["files"])) == (files, set(files))
    assert set(hub.locate(HF_HUB_OFFLINE="1")["files"]) == set(files)


def test_chat_templates_that_were_missed_come_with_the_next_run(hub):
    hub.commits[FIRST] = FILES | SIDE_FILES
    hub.lists = False
    hub.locate()
    hub.lists, hub.stray = True, {"additional_chat_templates/tools.jinja": 503}
    hub.locate(exit_code=1)
    hub.stray = {}
    assert contents(hub.locate()) == FILES | SIDE_FILES


@pytest.mark.parametrize(
    ("lost", "instead", "cause"),
    [
        ("config.json", "adapter_config.json", "PEFT adapter with no weights"),
        ("model.safetensors", "tf_model.h5", "Tensor"),
    ],
)
def test_what_a_hub_model_has_instead_is_named(hub, lost, instead, cause):
    hub.commits[FIRST][instead] = hub.commits[FIRST].pop(lost)
    assert cause in hub.locate(exit_code=2)


def test_an_adapter_beside_a_hub_models_weights_is_not_passed_over(hub):
    hub.commits[FIRST]["adapter_config.json"] = b"{}"
    assert "PEFT adapter beside its weights" in hub.locate(exit_code=2)


def test_pooling_that_the_cache_leaves_open_is_not_guessed(hub):
    def plan(*flags, **options):
        flags += ("--model", MODEL, "--task", "embedding", "--devices", "H100")
        return run(hub, "plan", *flags, offline=True, **options).stderr

    # The library takes a redirect within one host name for a renamed repository.
    hub.storage.url = hub.storage.url.replace("127.0.0.1", "localhost")
    for name in FILES:
        hub.python_download(name)
    message = plan(exit_code=2)
    assert "`pooling`" in message and f"berth pull {MODEL}" in message
    plan("--pooling", "cls")

    run(hub, "pull", MODEL)
    plan()


def test_a_result_on_the_hub_is_run_as_its_folder_is(hub, tmp_path):
    model = make_task_model(tmp_path / "model", "gpt2", "causal-lm")
    keys = {"max_steps": 1, "max_length": 16, "line_by_line": None}
    out = train(write_task_job(tmp_path, model, "causal-lm", **keys))
    hub.publish(out.folder)
    result = run(hub, "evaluate", MODEL, tmp_path / "validation.txt")
    assert json.loads(result.stdout)["loss"] == pytest.approx(out.report["validation"]["loss"])


@pytest.mark.parametrize("form", ["safetensors", "pickle"])
def test_a_plan_is_the_same_before_the_weights_are_downloaded(cluster, hub, tmp_path, form):
    """config.json promises a head that the weights lack."""
    model = make_task_model(tmp_path / "model", "bert", "embedding")
    head = {"architectures": ["BertForSequenceClassification"], "num_labels": 3}
    edit_json(model / "config.json", lambda config: config.update(head))
    if form == "pickle":
        torch.save(stored_tensors(model), model / "pytorch_model.bin")
        (model / "model.safetensors").unlink()
    hub.publish(model)
    job = write_task_job(tmp_path, MODEL, "classification")
    cluster.start_server()
    cluster.start_worker("a")

    def answers():
        notes = json.loads(run(hub, "plan", job, "--devices", "H100", "--json").stdout)["notes"]
        here = run(hub, "plan", job, "--head", "keep", exit_code=2).stderr
        there = run(
            hub, "plan", job, "--head", "keep", "--server", cluster.address, exit_code=2
        ).stderr
        assert "no head" in here and "no head" in there
        return notes

    before = answers()
    assert "model.safetensors" not in contents(hub.locate(parts=TOKENIZER))
    run(hub, "pull", MODEL)
    assert answers() == before and any("new head" in note for note in before)

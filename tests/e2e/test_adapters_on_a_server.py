"""Frozen and LoRA jobs through a real server and worker: results, checkpoints and a lost worker."""

import json
from pathlib import Path

import pytest
from gangs import on_one_core
from harness import train
from peft_models import (
    assert_same_answers,
    gap,
    load_on_base,
    load_whole,
    rows_to_read,
    save_adapter,
)
from processes import DEVICE, assert_same_result
from rpc import Calls, Code, refusal, sdk
from tasks import make_task_model, write_task_job
from unfinished_jobs import cancel_after_a_checkpoint, stop_at_a_checkpoint

pytestmark = pytest.mark.usefixtures("own_cache")

TASK = "classification"
# At a constant rate, a shorter job is the start of a longer one.
KEYS = {"max_steps": 150, "save_steps": 10, "lr_scheduler_type": "constant"}


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    "keys", [{"lora_r": 2}, {"freeze_embeddings": True, "freeze_layers": 1}], ids=["lora", "frozen"]
)
def test_a_fetched_checkpoint_gives_the_checkpoints_answers(cluster, tmp_path, keys):
    base = make_task_model(tmp_path / "base", "bert", "masked-lm")
    job = write_task_job(tmp_path / "job", base, TASK, **KEYS | keys)
    cluster.start_server()
    worker = cluster.start_worker("a", launcher=on_one_core())
    job_id, step = cancel_after_a_checkpoint(cluster, worker, job)
    cluster.run("fetch", job_id, tmp_path / "out")
    checkpoint = tmp_path / f"out/checkpoint-{step}"
    with sdk.Client(cluster.address) as client:
        assert files_in(client.fetch_checkpoint(job_id, tmp_path / "py")) == files_in(checkpoint)

    shorter = train(job, DEVICE, "--max_steps", step).folder
    base.rename(tmp_path / "gone")
    assert_same_answers(checkpoint, shorter, TASK, rows_to_read(tmp_path, TASK)[1])
    if "lora_r" in keys:
        loaded = load_on_base(checkpoint / "base", checkpoint, TASK)
    else:
        loaded = load_whole(checkpoint, TASK)
    assert gap(loaded, load_whole(shorter, TASK)) < 1e-5


def test_a_lora_job_outlives_its_worker_and_its_adapter_trains_on(cluster, tmp_path, tiny_model):
    task = "embedding"
    keys = KEYS | {"lora_r": 2, "lora_dropout": 0.1, "max_steps": 60, "eval_steps": 10}
    job = write_task_job(tmp_path / "job", tiny_model, task, load_best_model_at_end=True, **keys)
    cluster.start_server("--lease", "3s")
    first = cluster.start_worker("a", launcher=on_one_core())
    job_id = stop_at_a_checkpoint(cluster, first, job)
    first.kill()
    cluster.start_worker("b", launcher=on_one_core())
    result = cluster.result(job_id)
    assert any("resumed" in event.get("progress", {}) for event in cluster.events(job_id))
    unbroken = cluster.result(cluster.submit(job))
    assert_same_result(result, unbroken)
    adapter = result.folder / "adapter"
    assert files_in(adapter) == files_in(unbroken.folder / "adapter")
    assert gap(load_on_base(tiny_model, adapter, task), load_whole(result.folder, task)) < 1e-5

    # Both clients find the base by its weights, and send the same files.
    more = cluster.result(cluster.submit(job, "--model", adapter, "--max_steps", 2))
    spec = json.loads(job.read_text()) | {"model": str(adapter), "max_steps": 2}
    del spec["lora_r"], spec["lora_dropout"]  # The adapter has its own.
    with sdk.Client(cluster.address) as client:
        in_python = client.wait(client.submit(sdk.JobSpec(**spec), quiet=True).id)
        fetched = client.fetch(in_python.id, tmp_path / "py")
    assert files_in(fetched / "adapter") == files_in(more.folder / "adapter")
    adapted = load_on_base(tiny_model, fetched / "adapter", task)
    assert gap(adapted, load_whole(fetched, task)) < 1e-5


def test_a_server_opens_no_base_that_a_job_or_its_adapter_names(cluster, tmp_path, tiny_model):
    adapter = tmp_path / "adapter"
    save_adapter(tiny_model, adapter)
    rows = json.loads(write_task_job(tmp_path, adapter, TASK).read_text())["train_file"]
    spec = sdk.JobSpec(model=str(adapter), base_model=str(tiny_model), train_file=rows)
    cluster.start_server()
    calls = Calls(cluster.address)
    request = {"spec": spec, "inputs": calls.inputs(adapter, Path(rows))}
    assert "has no config.json" in refusal(Code.INVALID_ARGUMENT, calls.SubmitJob, **request)
    with sdk.Client(cluster.address) as client:
        assert client.submit(spec, quiet=True).spec.lora_r == 4

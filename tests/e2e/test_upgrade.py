"""All that an earlier release stored opens, and its unfinished jobs end as unbroken ones do."""

import json
import shutil

import pytest
from harness import Output, berth, train
from processes import DEVICE, snapshot
from releases import ARCHIVES, QUEUED, STOPPED_AT, unpack
from safetensors.numpy import load_file

# The archives' steps were computed on another processor, which may round otherwise.
ROUNDING = 1e-5


@pytest.fixture(params=sorted(ARCHIVES.glob("*.tar.xz")), ids=lambda archive: archive.name)
def stored(request, tmp_path):
    """Unpacks a release's archive, with the state folders where `cluster` looks for its own."""
    return unpack(request.param, tmp_path)


def job_file(folder, name):
    return folder / "jobs" / name / "job.json"


def assert_as_if_unbroken(actual, job):
    expected = train(job, DEVICE, out="unbroken")
    for column in ("step", "tokens", "learning_rate"):
        assert actual.column(column) == pytest.approx(expected.column(column), rel=1e-12)
    assert actual.column("loss") == pytest.approx(expected.column("loss"), abs=ROUNDING)
    expected_scores = expected.report["validation"]
    if "f1_average" not in actual.report["validation"]:  # As in a result that 0.4.0 finished.
        expected_scores.pop("f1_average", None)
    assert actual.report["validation"] == pytest.approx(expected_scores, abs=ROUNDING)
    for key in ("steps", "tokens", "best_step", "train_loss"):
        assert actual.report.get(key) == pytest.approx(expected.report.get(key), abs=ROUNDING), key
    ours, theirs = (load_file(run.folder / "model.safetensors") for run in (actual, expected))
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert ours[name] == pytest.approx(theirs[name], abs=ROUNDING), name


def watch(cluster, job_id):
    return [json.loads(line) for line in cluster.run("watch", job_id, "--json").stdout.splitlines()]


def steps_resumed_from(events):
    news = [event.get("progress", {}) for event in events]
    return [each["resumed"]["step"] for each in news if "resumed" in each]


def test_a_result_is_still_finished_and_can_be_used(stored, tmp_path):
    job = job_file(tmp_path, "finished")
    result, rows = Output(job.parent / "out"), job.parent / "validation.csv"
    before = snapshot(result.folder)
    berth("train", job, "--devices", DEVICE)
    assert snapshot(result.folder) == before

    scores = json.loads(berth("evaluate", result.folder, rows, "--devices", DEVICE).stdout)
    reported = result.report["validation"]
    assert scores.pop("f1_average") == "macro"
    assert scores | {"step": reported["step"]} == pytest.approx(reported, abs=ROUNDING)
    predicted = berth("predict", result.folder, rows, "--devices", DEVICE).stdout.splitlines()
    assert len(predicted) == reported["rows"]
    further = train(job, DEVICE, "--model", result.folder, out="further")
    assert further.report["validation"]["loss"] != reported["loss"]


@pytest.mark.parametrize("name", ["token-classification", "embedding"])
def test_train_carries_on_from_a_checkpoint(stored, tmp_path, name):
    job = job_file(tmp_path, name)
    messages = berth("train", job, "--devices", DEVICE).stderr
    assert f"Resuming from the checkpoint of step {STOPPED_AT} " in messages
    assert_as_if_unbroken(Output(job.parent / "out"), job)


def test_a_server_and_its_worker_carry_on_with_every_job(stored, tmp_path, cluster):
    ids = stored["ids"]
    cluster.start_server()
    states = {name: cluster.status(job_id)["state"] for name, job_id in ids.items()}
    assert states == {"finished": "SUCCEEDED", "running": "RUNNING"} | dict.fromkeys(
        QUEUED, "QUEUED"
    )
    assert cluster.run("logs", ids["finished"]).stdout

    cluster.start_worker("worker")
    events = watch(cluster, ids["running"])
    assert [event["sequence"] for event in events] == [*range(1, len(events) + 1)]
    assert steps_resumed_from(events) == [stored["checkpoint_steps"]["worker"]]
    for name, job_id in ids.items():
        assert_as_if_unbroken(cluster.result(job_id), job_file(tmp_path, name))


def test_a_new_worker_carries_on_from_the_servers_checkpoint(stored, tmp_path, cluster):
    ids = stored["ids"]
    shutil.rmtree(tmp_path / "worker")
    cluster.start_server("--lease", 2)
    for name in QUEUED:
        cluster.run("cancel", ids[name])
    cluster.start_worker("worker")
    resumed = steps_resumed_from(watch(cluster, ids["running"]))
    assert resumed[0] == stored["checkpoint_steps"]["server"]
    assert_as_if_unbroken(cluster.result(ids["running"]), job_file(tmp_path, "running"))

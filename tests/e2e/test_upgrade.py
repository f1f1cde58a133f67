"""All that an earlier release stored opens, and its unfinished jobs end as unbroken ones do."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing

import owned_jobs
import pytest
from harness import Output, berth, train
from predictions import totals
from processes import DEVICE, snapshot, wait_for
from releases import ARCHIVES, QUEUED, STOPPED_AT, unpack
from rpc import Code, digest, refusal
from safetensors.numpy import load_file
from team import Team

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
    expected_scores = totals(expected.report["validation"])
    if "f1_average" not in actual.report["validation"]:  # As in a result that 0.4.0 finished.
        expected_scores.pop("f1_average", None)
    assert totals(actual.report["validation"]) == pytest.approx(expected_scores, abs=ROUNDING)
    for key in ("steps", "tokens", "best_step", "train_loss"):
        assert actual.report.get(key) == pytest.approx(expected.report.get(key), abs=ROUNDING), key
    ours, theirs = (load_file(run.folder / "model.safetensors") for run in (actual, expected))
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert ours[name] == pytest.approx(theirs[name], abs=ROUNDING), name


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
    assert totals(scores) | {"step": reported["step"]} == pytest.approx(reported, abs=ROUNDING)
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
    events = cluster.events(ids["running"])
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
    resumed = steps_resumed_from(cluster.events(ids["running"]))
    assert resumed[0] == stored["checkpoint_steps"]["server"]
    assert_as_if_unbroken(cluster.result(ids["running"]), job_file(tmp_path, "running"))


def test_the_store_is_migrated_and_made_private_and_empties_again(stored, tmp_path, cluster):
    state = tmp_path / "server"
    for path in (state, *state.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    server = cluster.start_server()
    for job_id in stored["ids"].values():
        cluster.run("cancel", job_id)
    running = cluster.status(stored["ids"]["running"])
    assert running["checkpoint_step"] == stored["checkpoint_steps"]["server"]
    assert not [path for path in state.iterdir() if stat.S_IMODE(path.stat().st_mode) & 0o077]
    for job_id in stored["ids"].values():
        cluster.run("delete", job_id)
    wait_for(lambda: not any((state / "artifacts").iterdir()))
    server.kill()
    with closing(sqlite3.connect(state / "jobs.sqlite")) as store:
        assert store.execute("PRAGMA user_version").fetchall() == [(3,)]
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_each_job_is_its_owners_alone_and_answers_to_its_name(tmp_path, cluster):
    ids = unpack(owned_jobs.ARCHIVE, tmp_path)
    team = Team(cluster)
    for owner, other in [("alice", "bob"), ("bob", "alice")]:
        own, others = team.calls(owner), team.calls(other)
        cluster.act_as(owner)
        assert {job["id"] for job in cluster.listing("jobs")} == set(ids[owner].values())
        for run_name, job_id in ids[owner].items():
            assert cluster.status(run_name)["id"] == job_id
            refusal(Code.PERMISSION_DENIED, others.GetJob, job_id=job_id)
        cluster.run("fetch", "finished", tmp_path / owner)
        weights = (tmp_path / owner / "model.safetensors").read_bytes()
        for content in (weights, (tmp_path / "jobs" / owner / "train.csv").read_bytes()):
            assert own.download(digest(content)) == content
            assert team.calls("ops").download(digest(content)) == content
            refusal(Code.NOT_FOUND, others.download, digest(content))

    cluster.act_as("rack").start_worker("worker")
    result = cluster.act_as("alice").result(ids["alice"]["queued"])
    assert_as_if_unbroken(result, job_file(tmp_path, "alice"))


def test_jobs_with_no_owner_are_the_admins_once_there_are_tokens(stored, tmp_path, cluster):
    team = Team(cluster)
    assert cluster.act_as("alice").listing("jobs") == []
    result = cluster.act_as("ops").result(stored["ids"]["finished"])
    weights = digest((result.folder / "model.safetensors").read_bytes())
    refusal(Code.NOT_FOUND, team.calls("alice").download, weights)

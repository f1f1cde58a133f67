"""A full disk, on the server or a worker, loses no work and locks nobody out."""

import os
import re
import time

import pytest
from disks import SmallDisk
from gangs import LoneJob, Worker, on_one_core, write_bert
from processes import DEVICE, ENDLESS, assert_same_result, wait_for
from rpc import Calls
from team import Team

MIB = 1 << 20


@pytest.fixture
def disk(cluster):
    """The server's."""
    return SmallDisk(cluster.stack, cluster.folder / "server", 64 * MIB)


def write_data(path, size):
    """No two paths get the same rows."""
    rows = f"{'w1 ' * 30}{path.stem},bird\n{'w4 ' * 30}{path.stem},fish\n"
    path.write_text("text,label\n" + rows * (size // len(rows)))
    return path


def test_refused_submissions_leave_room_for_others(cluster, disk, quick_job, tmp_path):
    Team(cluster, launcher=disk.launcher)
    queued = cluster.act_as("alice").submit(quick_job)
    for index, user in enumerate(["alice", "bob"] * 10):
        data = write_data(tmp_path / f"refused-{index}.csv", 4 * MIB)
        flags = ("--train_file", data, "--label_column", "nope")
        refused = cluster.act_as(user).start("submit", quick_job, *flags)
        assert refused.wait() != 0
    for user in ("carol", "alice"):
        data = write_data(tmp_path / f"{user}.csv", 4 * MIB)
        job_id = cluster.act_as(user).submit(quick_job, "--train_file", data)
        assert cluster.status(job_id)["state"] == "QUEUED"
    cluster.act_as("ops").run("cancel", queued)
    cluster.run("delete", queued)


def test_a_server_whose_disk_is_full_to_the_last_byte(cluster, disk, quick_job, quick_result):
    server = cluster.start_server(launcher=disk.launcher)
    worker = Worker(cluster, "a")
    finished = cluster.submit(quick_job)
    cluster.run("watch", finished)
    running, *queued, spared = [cluster.submit(quick_job, *ENDLESS)] + [
        cluster.submit(quick_job) for _ in range(3)
    ]
    cluster.wait_until_training(running)
    cluster.run("drain", worker.id, "--wait")

    def on_a_full_disk(*words, **options):
        """The other program takes whatever has come free."""
        disk.fill()
        assert disk.free_bytes() == 0
        return cluster.run(*words, timeout=60, **options)

    data = write_data(cluster.folder / "new.csv", MIB)
    assert "disk" in on_a_full_disk("submit", quick_job, "--train_file", data, exit_code=3).stderr
    for job_id in (running, queued[0]):
        assert on_a_full_disk("cancel", job_id).stdout == "CANCELLED\n"
        on_a_full_disk("delete", job_id)
    wait_for(lambda: re.search("cannot .*disk", server.err.read_text()))

    server.kill()
    disk.fill()
    cluster.start_server(launcher=disk.launcher)
    assert_same_result(cluster.result(finished), quick_result)
    on_a_full_disk("cancel", queued[1])
    on_a_full_disk("delete", finished)
    states = {job["id"]: job["state"] for job in cluster.listing("jobs")}
    assert states == {queued[1]: "CANCELLED", spared: "QUEUED"}

    disk.unfill()
    Worker(cluster, "b")
    for job_id in (spared, cluster.submit(quick_job)):
        assert_same_result(cluster.result(job_id), quick_result)


def test_a_job_too_large_for_a_workers_disk_holds_nobody_up(cluster, quick_job, tmp_path):
    model = write_bert(tmp_path / "model", padding_bytes=8 * MIB)
    cluster.start_server()
    small = Worker(
        cluster, "a", launcher=SmallDisk(cluster.stack, tmp_path / "a", 30 * MIB).launcher
    )
    large = cluster.submit(quick_job, "--model", model, "--max_steps", 2)
    wait_for(lambda: "disk" in cluster.status(large)["wait_reason"])
    for _ in range(3):
        # Less than a lease, and a worker that rests does so for four.
        cluster.events(cluster.submit(quick_job, "--max_steps", 2), timeout=14)
    status = cluster.status(large)
    assert (status["state"], status["attempt"]) == ("QUEUED", 1)
    Worker(cluster, "b")
    assert cluster.events(large)[-1]["attempt"] == 2 and f"{large} attempt 2" not in small.log()


def wait_until_empty(cluster, *folders):
    wait_for(lambda: not any(os.listdir(cluster.folder / folder) for folder in folders), 30)


def test_deleted_jobs_leave_no_file(cluster, quick_job):
    """Each job ends, in one way or another, while its checkpoints are being uploaded."""
    cluster.start_server()
    worker = Worker(cluster, "a")
    ids = [cluster.submit(quick_job, "--save_steps", 10, "--seed", seed) for seed in range(6)]
    ids.append(cluster.submit(quick_job, "--save_steps", 1, *ENDLESS))
    wait_for(lambda: cluster.status(ids[-1])["checkpoint_step"])
    worker.command.kill()
    worker = Worker(cluster, "a")
    cluster.wait_until_training(ids[-1], attempt=2)
    cluster.run("cancel", ids[-1])
    for job_id in ids:
        cluster.run("delete", job_id)
    wait_until_empty(
        cluster, "server/artifacts", "server/scratch", "a/berth.checkpoints", "a/scratch"
    )


@pytest.mark.parametrize("cut", ["the client", "the server"])
def test_a_submission_that_was_cut_short_and_repeated_leaves_no_file(cluster, quick_job, cut):
    server = cluster.start_server()
    data = (quick_job.parent / "train.csv").read_bytes()
    Calls(cluster.address).upload(data)
    if cut == "the server":
        server.kill()
        cluster.start_server()
    job_id = cluster.submit(quick_job)
    cluster.run("cancel", job_id)
    cluster.run("delete", job_id)
    wait_until_empty(cluster, "server/artifacts", "server/scratch")


def finish_on_a_full_disk(cluster, disk, worker, job, *flags, leaving=0):
    """Returns the job, once its result is waiting on the worker."""
    lone = LoneJob(cluster, worker, job, *flags)
    disk.fill(leaving)
    lone.release()
    wait_for(lambda: "has finished" in worker.log() and "still trying" in worker.log())
    return lone


@pytest.mark.slow
@pytest.mark.parametrize("leaving", [0, MIB], ids=["no room at all", "room for reports"])
def test_a_result_waits_for_longer_than_the_watchdog(cluster, disk, quick_job, leaving):
    model = write_bert(cluster.folder / "model", padding_bytes=MIB)
    cluster.start_server("--stall-timeout", 3, launcher=disk.launcher)
    worker = Worker(cluster, "a")
    flags = ("--model", model, "--max_steps", 20)
    lone = finish_on_a_full_disk(cluster, disk, worker, quick_job, *flags, leaving=leaving)
    time.sleep(20)  # The watchdog allows this job about 8 seconds.
    disk.unfill()
    assert lone.finish().column("step") == lone.steps("step") == [*range(1, 21)]
    assert lone.status()["attempt"] == 1 and not lone.causes()


def test_a_waiting_result_outlasts_its_worker(cluster, disk, quick_job, quick_result):
    cluster.start_server(launcher=disk.launcher)
    worker = Worker(cluster, "a")
    lone = finish_on_a_full_disk(cluster, disk, worker, quick_job)
    worker.command.kill()
    flags = ("--state-dir", worker.state, "--devices", DEVICE)
    successor = cluster.start("worker", *flags, launcher=on_one_core())
    wait_for(successor.err.read_text)  # It need not be able to register yet.
    disk.unfill()
    assert_same_result(lone.finish(), quick_result)
    assert not [e for e in lone.events if e["attempt"] > 1 and "step" in e.get("progress", {})]
    wait_for(lambda: not os.listdir(worker.state / "berth.checkpoints"))


def test_a_job_that_cannot_checkpoint_moves_to_another_worker(cluster, quick_job, tmp_path):
    """Its own worker has room for the logs, so that nothing else would stop it."""
    disk = SmallDisk(cluster.stack, tmp_path / "a")
    cluster.start_server()
    worker = Worker(cluster, "a", launcher=disk.launcher)
    lone = LoneJob(
        cluster,
        worker,
        quick_job,
        "--max_steps",
        100_000,
        "--save_steps",
        50,
        "--save_total_limit",
        1,
    )
    lone.creep_to_a_checkpoint()
    lone.creep_until(lambda: disk.fill(leaving=64 << 10) or "lacks room" in worker.log())
    wait_for(lambda: lone.status()["state"] == "QUEUED")
    step = lone.status()["checkpoint_step"]
    Worker(cluster, "b")
    wait_for(lambda: lone.status()["checkpoint_step"] > step)
    cluster.run("cancel", lone.id)
    lone.events = cluster.events(lone.id, exit_code=1)
    assert "checkpoints keep failing" in lone.causes()[0] and lone.steps("resumed")[-1] == step

"""Machines that die or go bad fail no job, and a job that crashes costs no other its turn.

All but the tests of a worker's return have the default settings.
"""

import contextlib
import re
import signal
import threading
import time

import psutil
import pytest
from gangs import Worker
from harness import berth
from processes import DEVICE, ENDLESS, assert_same_result, wait_for

JOBS = 20
LEASE_SECONDS = 15


def drain_all(cluster, *flags):
    """They all have this machine's name."""
    cluster.run("drain", cluster.listing("workers")[0]["worker"]["name"], *flags)


def assert_all_succeed(cluster, ids, expected):
    def states_once_ended():
        states = [job["state"] for job in cluster.listing("jobs") if job["id"] in ids]
        time.sleep(0.2)
        return not {"QUEUED", "RUNNING"} & set(states) and states

    assert wait_for(states_once_ended, seconds=180) == ["SUCCEEDED"] * len(ids)
    for job_id in ids:
        assert_same_result(cluster.result(job_id), expected)


@contextlib.contextmanager
def killing_ranks(worker, number=signal.SIGKILL, only_of=None):
    """Sends the signal to each rank that the worker starts, or to each of one job."""
    done = threading.Event()

    def kill():
        while not done.wait(0.005):
            for rank in worker.command.ranks():
                if only_of in (
                    None,
                    re.findall(r"job (\w+) attempt \d+: starts", worker.log())[-1],
                ):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        rank.send_signal(number)

    killer = threading.Thread(target=kill)
    killer.start()
    try:
        yield
    finally:
        done.set()
        killer.join()


def set_aside_reasons(cluster):
    listed = cluster.listing("workers")
    return {w["worker"]["id"]: w["set_aside_reason"] for w in listed if w["set_aside_reason"]}


@pytest.mark.parametrize(("count", "apart"), [(3, 2), (12, 0)], ids=["in turn", "at once"])
def test_an_outage_of_every_worker(cluster, quick_job, quick_result, count, apart):
    """The jobs' own worker is lost first, so they go to others that are dead but not yet lost."""
    room_for_all = f"{JOBS}xcpu@8MiB"
    cluster.start_server()
    ids = [cluster.submit(quick_job) for _ in range(JOBS)]
    busy = Worker(cluster, "a", devices=room_for_all)

    def hold_ranks():
        for rank in (ranks := busy.command.ranks()):
            rank.suspend()
        return len(ranks) == JOBS

    wait_for(hold_ranks)
    idle = [Worker(cluster, name, devices=room_for_all) for name in "bcdefghijkl"[: count - 1]]
    for worker in (busy, *idle):
        worker.process.kill()
        time.sleep(apart)
    wait_for(lambda: time.sleep(0.5) or not cluster.listing("workers"))
    for name in "yz":
        Worker(cluster, name)
    assert_all_succeed(cluster, ids, quick_result)
    assert all(job["attempt"] > 1 for job in cluster.listing("jobs"))


@pytest.mark.parametrize("place", [0, 1], ids=["registered first", "registered second"])
def test_a_bad_worker_beside_a_sound_one_is_set_aside(cluster, quick_job, quick_result, place):
    cluster.start_server()
    bad = [Worker(cluster, name) for name in "ab"][place]
    drain_all(cluster)
    ids = [cluster.submit(quick_job) for _ in range(JOBS)]
    with killing_ranks(bad):
        drain_all(cluster, "--undo")
        assert_all_succeed(cluster, ids, quick_result)
    assert list(set_aside_reasons(cluster)) == [bad.id]
    assert "set aside" in cluster.run("workers").stdout.lower()
    # Three, and then one after each rest.
    assert 3 <= bad.log().count("starts 1 rank") <= 6 and "has finished" not in bad.log()


@pytest.mark.parametrize("by", ["itself", "an admin"])
def test_a_worker_that_was_set_aside_comes_back(cluster, quick_job, quick_result, by):
    cluster.start_server("--lease", 3 if by == "itself" else "10m")
    worker = Worker(cluster, "a")
    drain_all(cluster)
    ids = [cluster.submit(quick_job) for _ in range(4)]
    with killing_ranks(worker):
        drain_all(cluster, "--undo")
        reason = wait_for(lambda: set_aside_reasons(cluster))[worker.id]
    assert not any(job_id in reason for job_id in ids)
    if by == "an admin":
        assert {job["state"] for job in cluster.listing("jobs")} == {"QUEUED"}
        cluster.run("drain", worker.id, "--undo")
        assert not set_aside_reasons(cluster)
        ids = [cluster.submit(quick_job)]  # The others may have long to wait for their next tries.
    assert_all_succeed(cluster, ids, quick_result)
    assert not set_aside_reasons(cluster)


def test_a_job_that_crashes_fails_alone_and_keeps_its_checkpoint(cluster, quick_job, tmp_path):
    cluster.start_server()
    worker = Worker(cluster, "a", launcher=["prlimit", "--core=0"])
    doomed = cluster.submit(quick_job, *ENDLESS, "--save_steps", 10_000_000)
    cluster.wait_until_training(doomed)
    cluster.run("drain", worker.id, "--wait")
    step = cluster.status(doomed)["checkpoint_step"]
    assert step > 0

    with killing_ranks(worker, signal.SIGSEGV, only_of=doomed):
        cluster.run("drain", worker.id, "--undo")
        deadline = time.monotonic() + 90
        while (status := cluster.status(doomed))["state"] != "FAILED":
            assert time.monotonic() < deadline, status
            events = cluster.events(cluster.submit(quick_job, "--max_steps", 5))
            began = next(event for event in events if event["attempt"] == 1)
            assert events[-1]["attempt"] == 1
            assert began["time_ms"] - events[0]["time_ms"] < 1000 * LEASE_SECONDS / 2
    assert "signal 11" in status["failure"]["message"] and status["checkpoint_step"] == step
    cluster.events(cluster.submit(quick_job, "--max_steps", 5), timeout=LEASE_SECONDS)
    assert not set_aside_reasons(cluster)

    cluster.run("fetch", doomed, tmp_path / "out")
    model = tmp_path / f"out/checkpoint-{step}"
    berth("predict", model, quick_job.parent / "train.csv", "--devices", DEVICE)
    again = cluster.run("retry", doomed).stdout.strip()
    cluster.wait_until_training(again)
    cluster.run("cancel", again)
    shown = cluster.run("watch", again, exit_code=1).stderr
    assert f"Resuming from the checkpoint of step {step} " in shown

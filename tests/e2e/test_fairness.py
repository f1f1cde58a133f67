"""No user starves another: priorities, the order of the queue, and the server's disk."""

import random

import pytest
from disks import SmallDisk
from processes import wait_for
from rpc import Code, refusal
from team import SPEC, PretendedWorker, Team


def test_a_priority_above_0_must_be_granted(cluster, job):
    team = Team(cluster, grants={"carol": 5})
    for name, priority, allowed in [
        ("alice", 0, True),
        ("alice", -3, True),
        ("alice", 1, False),
        ("carol", 5, True),
        ("carol", 6, False),
        ("ops", 1_000_000, True),
    ]:
        words = ("submit", job, "--priority", priority, *team.flags(name))
        said = cluster.run(*words, exit_code=0 if allowed else 2).stderr
        assert allowed or "priority" in said.splitlines()[-1]
    listed = team.calls("ops").ListJobs().jobs
    assert [entry.spec.priority for entry in listed] == [1_000_000, 5, -3, 0]


def test_the_user_with_the_least_recent_use_goes_first(cluster, job):
    team = Team(cluster, "--lease", 600, grants={"alice": 1})
    admin = team.calls("ops")
    worker = PretendedWorker(team.calls("rack"), "w")
    first = cluster.submit(job)
    assert worker.take() == first
    second, third = (cluster.submit(job) for _ in range(2))
    bobs = cluster.submit(job, *team.flags("bob"))

    def places(*ids):
        return [admin.GetJob(job_id=job_id).job.queue_position for job_id in ids]

    wait_for(lambda: places(first, bobs, second, third) == [0, 1, 2, 3])
    assert "queue      place 3\n" in cluster.run("status", third).stdout
    header, newest = (line.split() for line in cluster.run("jobs").stdout.splitlines()[:2])
    assert (header[-1], newest[0], newest[-1]) == ("queue", third, "3")
    worker.succeed()
    assert worker.take() == bobs

    # A priority that was granted counts for more than use.
    carols = cluster.submit(job, *team.flags("carol"))
    urgent = cluster.submit(job, "--priority", 1)
    wait_for(lambda: places(urgent, carols, second, third) == [1, 2, 3, 4])


def test_one_user_cannot_take_the_queue(cluster, job):
    team = Team(cluster, "--max-queued-jobs", 2)
    for _ in range(2):
        cluster.submit(job)
    assert "queue is full" in cluster.run("submit", job, exit_code=1).stderr
    cluster.submit(job, *team.flags("bob"))


def test_one_user_cannot_fill_the_disk(cluster, job, tiny_model):
    piece = 3 << 20
    disk = SmallDisk(cluster.stack, cluster.folder / "server", size=16 * piece)
    team = Team(cluster, launcher=disk.launcher)
    alice, rng = team.calls("alice"), random.Random(0)
    inputs = alice.inputs(tiny_model, job.parent / "train.csv")

    def submit_with_ballast():
        ballast = alice.upload(rng.randbytes(piece))
        ballast.name = "ballast.bin"
        files = {"model_files": [*inputs.model_files, ballast], "train_file": inputs.train_file}
        return alice.SubmitJob(spec=SPEC, inputs=files).job.id

    # With the model, an eighth piece would be more than half of the disk.
    ids = [submit_with_ballast() for _ in range(7)]
    assert "share" in refusal(Code.RESOURCE_EXHAUSTED, submit_with_ballast)
    team.calls("bob").upload(rng.randbytes(piece))
    cluster.submit(job, *team.flags("bob"))

    cluster.run("cancel", *ids)
    cluster.run("delete", *ids[:2])
    submit_with_ballast()


@pytest.mark.parametrize("share", ["50", "0.5", "0%", "101%", "nan%", "20GiB"])
def test_a_share_is_a_percentage(cluster, share):
    flags = ("--state-dir", cluster.folder / "state", "--user-disk-share", share)
    assert "write it as in 25%" in cluster.run("server", *flags, exit_code=2).stderr

"""Naming jobs, listing some, sharing them and acting on several, by the command and from Python."""

import json

import pytest
from rpc import Code, api, sdk
from team import PretendedWorker, Team


@pytest.fixture
def team(cluster):
    return Team(cluster, "--lease", 600)


def listed(cluster, *flags):
    return [entry["id"] for entry in json.loads(cluster.run("jobs", "--json", *flags).stdout)]


def test_every_command_takes_a_prefix_or_a_name_and_prints_the_id(cluster, team, job):
    worker = PretendedWorker(team.calls("rack"), "w")
    # The name is also a command's.
    job_id = cluster.submit(job, "--run_name", "train")
    worker.take()
    worker.succeed()
    cluster.submit(job, "--run_name", "train", "--shared", *team.flags("bob"))
    for index, name in enumerate(("train", job_id[:6])):
        assert cluster.status(name)["id"] == job_id
        assert f"`berth fetch {job_id} DIR`" in cluster.run("watch", name).stderr
        assert cluster.run("logs", name).stdout == cluster.run("logs", job_id).stdout
        cluster.run("fetch", name, cluster.folder / f"out-{index}")
        assert job_id in cluster.run("share", name).stderr
        ended = cluster.run("cancel", name)
        assert ended.stdout == "SUCCEEDED\n" and job_id in ended.stderr
    cluster.run("status", job_id[:3], exit_code=2)

    twin = cluster.submit(job, "--run_name", "train")
    said = cluster.run("cancel", "train", exit_code=2).stderr
    assert job_id in said and twin in said and cluster.status(twin)["state"] == "QUEUED"
    assert cluster.run("delete", job_id[:6]).stderr == f"Job {job_id} is deleted.\n"
    assert "list" in cluster.run("cancel", "[train]", exit_code=2).stderr
    assert cluster.status(twin)["state"] == "QUEUED"
    cancelled = cluster.run("cancel", "train")
    assert cancelled.stdout == "CANCELLED\n" and twin in cancelled.stderr


def test_cancel_and_delete_go_on_past_a_job_that_fails(cluster, team, job):
    first, second, third = (cluster.submit(job) for _ in range(3))
    bobs = cluster.submit(job, *team.flags("bob"))
    result = cluster.run("cancel", first, "nope", bobs, second, first[:8], exit_code=2)
    assert result.stdout == f"{first} CANCELLED\n{second} CANCELLED\n"
    assert "nope" in result.stderr and "2 of 4 jobs could not be cancelled" in result.stderr

    said = cluster.run("delete", first, third, second, exit_code=1).stderr
    assert "1 of 3 jobs could not be deleted" in said
    assert listed(cluster, "--state", "queued", *team.flags("ops")) == [bobs, third]
    assert listed(cluster) == [third]


def test_jobs_are_filtered_over_every_page(cluster, team, job):
    alice = team.calls("alice")
    old = cluster.submit(job, "--run_name", "old")
    cluster.run("cancel", old)
    many = [alice.RetryJob(job_id=old).job.id for _ in range(101)][::-1]
    bobs = cluster.submit(job, "--run_name", "new", "--shared", *team.flags("bob"))
    with sdk.Client(cluster.address, token_file=team.token_file("alice")) as client:
        for flags, filters, expected in [
            ((), {}, [bobs, *many, old]),
            (("--state", "Cancelled"), {"states": [api.JOB_STATE_CANCELLED]}, [old]),
            (
                ("--state=failed,queued", "--state=running", "--run_name", "old"),
                {"states": [api.JOB_STATE_FAILED, api.JOB_STATE_QUEUED], "run_name": "old"},
                many,
            ),
            (("--owner", "bob"), {"owner": "bob"}, [bobs]),
            (("--owner", "bob", "--run-name", "old"), {"owner": "bob", "run_name": "old"}, []),
        ]:
            assert listed(cluster, *flags) == expected
            assert [entry.id for entry in client.jobs(**filters)] == expected
    for state in ("done", "unspecified", ""):
        assert "not a state" in cluster.run("jobs", "--state", state, exit_code=2).stderr


def test_a_job_is_shared_and_made_private_again(cluster, team, job):
    bob = team.flags("bob")
    job_id = cluster.submit(job)
    assert "shared" not in cluster.run("status", job_id).stdout
    cluster.run("status", job_id, *bob, exit_code=2)
    assert "is shared" in cluster.run("share", job_id).stderr
    assert "shared     yes\n" in cluster.run("status", job_id, *bob).stdout
    assert "shared" in cluster.run("jobs", *bob).stdout
    assert "is private" in cluster.run("share", job_id, "--undo").stderr
    assert listed(cluster, *bob) == []


def test_python_names_and_shares_jobs_whose_files_another_user_has_too(cluster, team, job):
    spec = sdk.JobSpec(**json.loads(job.read_text()), run_name="mine")
    with (
        sdk.Client(cluster.address, token_file=team.token_file("alice")) as alice,
        sdk.Client(cluster.address, token_file=team.token_file("bob")) as bob,
    ):
        hers, his = alice.submit(spec, shared=True).id, bob.submit(spec).id
        assert (alice.get("mine").id, bob.get("mine").id) == (hers, his)
        assert bob.get(hers[:6]).shared and not alice.share("mine", undo=True).shared
        with pytest.raises(sdk.ServerError) as refused:
            bob.get(hers)
        assert refused.value.code == Code.PERMISSION_DENIED
        assert bob.share(his[:6]).shared and bob.cancel("mine").id == his
        assert list(alice.watch(his[:6])) == list(bob.watch("mine"))
        with pytest.raises(sdk.JobFailed, match=his):
            bob.wait("mine")

"""`berth sweep` and `berth compare`."""

import json
import shutil
import signal
import statistics
from pathlib import Path

import pytest
from harness import Output, berth, make_rows, train, write_job
from processes import DEVICE, Background, assert_same_result, wait_for

GRID = ("--vary", "learning_rate=1e-4,0.003", "--vary", "seed=1,2,3")
SETTINGS = [{"learning_rate": rate, "seed": seed} for rate in (1e-4, 3e-3) for seed in (1, 2, 3)]
TWO = ("--devices", f"2x{DEVICE}")


@pytest.fixture(scope="module")
def job(tmp_path_factory, quick_job):
    keys = {"validation_split": 0.3, "max_steps": 150, "save_steps": 30, "eval_steps": 50}
    keys |= {"dropout": 0.1, "logging_steps": 10, "max_devices": 1}
    rows = make_rows(120, words=(1, 5))
    return write_job(tmp_path_factory.mktemp("sweep"), quick_job.parent / "model", rows, **keys)


@pytest.fixture(scope="module")
def alone(job):
    """Each run as a job of its own, on one of the two devices."""
    return [
        train(
            job,
            f"2x{DEVICE}",
            "--learning_rate",
            each["learning_rate"],
            "--seed",
            each["seed"],
            out=f"alone/{i}",
        )
        for i, each in enumerate(SETTINGS)
    ]


def assert_ranked(found, alone):
    scores = [each.report["validation"]["f1"] for each in alone]
    assert [run["settings"] for run in found["runs"]] == SETTINGS
    assert [run["score"] for run in found["runs"]] == scores and found["metric"] == "f1"
    for group, own in zip(found["ranking"], (scores[3:], scores[:3]), strict=True):
        assert group["mean"] == pytest.approx(statistics.mean(own))
        assert group["std"] == pytest.approx(statistics.stdev(own))
        assert (group["min"], group["max"]) == (min(own), max(own))
    assert [group["settings"] for group in found["ranking"]] == [
        {"learning_rate": x} for x in (3e-3, 1e-4)
    ]


def test_it_fills_the_devices_and_carries_on_after_a_stop(tmp_path, job, alone):
    command = ("sweep", job, *GRID, *TWO, "--output_dir", tmp_path / "runs", "--json")
    with Background(tmp_path / "first", *command) as first:
        wait_for(lambda: len(first.ranks()) == 2 and "step 50" in first.err.read_text())
        first.process.send_signal(signal.SIGINT)
        assert first.wait() == 75
        assert "UNFINISHED" in {run["state"] for run in json.loads(first.out.read_text())["runs"]}
    done = berth(*command)
    assert "resumes from step" in done.stderr and done.stderr.count("Data: ") == 1
    found = json.loads(done.stdout)
    assert_ranked(found, alone)
    for run, own in zip(found["runs"], alone, strict=True):
        assert_same_result(Output(Path(run["output_dir"])), own)

    again = berth(*command[:-1])
    assert "starts" not in again.stderr
    heading, best, _ = (line.split() for line in again.stdout.splitlines())
    assert heading[:3] == ["rank", "learning_rate", "f1"]
    assert best[:3] == ["1", "0.003", f"{found['ranking'][0]['mean']:.4f}"]
    assert "a different job" in berth(*command, "--batch_size", 4, exit_code=2).stderr


def test_a_servers_sweep_survives_the_loss_of_a_worker(tmp_path, job, alone, cluster):
    cluster.start_server("--lease", "2s")
    doomed = cluster.start_worker("a", f"2x{DEVICE}")
    command = ("sweep", job, *GRID, "--server", cluster.address, "--output_dir", tmp_path, "--json")
    first = cluster.start(*command)
    wait_for(lambda: first.err.read_text().count("is job") == 6 and len(doomed.ranks()) == 2)
    doomed.kill()
    first.process.send_signal(signal.SIGINT)
    assert first.wait() == 75
    cluster.run("cancel", cluster.listing("jobs")[0]["id"])
    cluster.start_worker("b", f"2x{DEVICE}")

    found = json.loads(cluster.run(*command).stdout)
    assert_ranked(found, alone)
    jobs = cluster.listing("jobs")
    assert len(jobs) == 7 and max(each["attempt"] for each in jobs) == 2
    for run, own in zip(found["runs"], alone, strict=True):
        assert_same_result(cluster.result(run["job_id"]), own)
    ids = [run["job_id"] for run in found["runs"]]
    mixed = cluster.run(
        "compare", *ids[:3], *[each.folder for each in alone[3:]], "--json", cwd=tmp_path
    )
    assert_ranked(json.loads(mixed.stdout), alone)


def test_a_refused_sweep_cancels_only_its_own_new_jobs(tmp_path, job, cluster):
    cluster.start_server()
    command = ("sweep", job, "--server", cluster.address, "--output_dir", tmp_path, "--vary")
    first = cluster.start(*command, "max_length=16")
    wait_for(lambda: "is job" in first.err.read_text())
    cluster.run(*command, "max_length=16,32,9999", exit_code=2)
    states = {each["spec"]["max_length"]: each["state"] for each in cluster.listing("jobs")}
    assert states == {16: "QUEUED", 32: "CANCELLED"}


def test_compare_finds_what_differs(tmp_path, job, alone):
    assert_ranked(
        json.loads(berth("compare", job.parent / "alone", "--json", cwd=tmp_path).stdout), alone
    )
    again = shutil.copytree(alone[0].folder, tmp_path / "copies/again")
    twice = berth("compare", job.parent / "alone", again, "--json", cwd=tmp_path)
    assert_ranked(json.loads(twice.stdout), alone)
    assert "again is left out" in twice.stderr
    other = train(job, DEVICE, "--validation_split", 0.5, "--max_steps", 2, out="other").folder
    by_loss = berth("compare", other, alone[5].folder, "--metric", "loss", cwd=tmp_path)
    assert str(alone[5].folder) in by_loss.stdout.splitlines()[1]
    assert "max_steps" in by_loss.stdout and "not all scored on the same rows" in by_loss.stderr

    def refusal(*arguments):
        return berth("compare", *arguments, exit_code=2, cwd=tmp_path).stderr

    assert "--metric may be" in refusal(other, "--metric", "pearson")
    assert "holds no finished job" in refusal(tmp_path)
    assert "neither a folder nor" in refusal("nowhere")
    (tmp_path / "compare.html").write_text("mine")
    assert (
        "will not replace" in refusal(other) and (tmp_path / "compare.html").read_text() == "mine"
    )


def test_a_run_that_diverges_is_not_ranked(tmp_path, job):
    flags = ("--vary", "learning_rate=1e30,1e-3", "--vary", "class_weights=none,[1,2,3]")
    done = berth(
        "sweep",
        job,
        *flags,
        *TWO,
        "--max_steps",
        3,
        "--output_dir",
        tmp_path,
        "--json",
        exit_code=1,
    )
    found = json.loads(done.stdout)
    assert [group["rank"] for group in found["ranking"]] == [1, 2, None, None]
    assert ["diverged" in run.get("failure", "") for run in found["runs"]] == [
        True,
        True,
        False,
        False,
    ]
    assert Output(Path(found["runs"][3]["output_dir"])).report["job"]["class_weights"] == [
        "1",
        "2",
        "3",
    ]
    assert "2 of 4 runs failed" in done.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--vary", "seed"], "KEY=VALUE"),
        (["--vary", "lr=1,2"], "learning_rate"),
        (["--vary", "seed=1,x"], "whole number"),
        (["--vary", "learning_rate=2e-5,0.00002"], "a value twice"),
        (["--vary", "seed=1,2", "--seed", 3], "another flag"),
        (["--vary", "num_train_epochs=1,2"], "max_steps overrides"),
        (["--vary", "seed=1,2", "--metric", "pearson"], "choose from"),
        (["--vary", "seed=1,2", "--validation_split", 0], "to rank its runs by"),
        (["--vary", "max_length=3,64"], "would hold out different rows"),
        (["--vary", "max_length=16,9999", "--validation_split_by", "row"], "at most"),
        (
            [f"--vary={key}=" + ",".join(map(str, range(1, 40))) for key in ("seed", "max_steps")],
            "1000 runs",
        ),
    ],
)
def test_a_slip_is_found_before_any_run_starts(tmp_path, job, flags, cause):
    assert (
        cause in berth("sweep", job, *flags, "--output_dir", tmp_path / "runs", exit_code=2).stderr
    )
    assert not (tmp_path / "runs").exists()

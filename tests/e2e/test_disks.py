"""No disk hangs a local command or costs it a finished model."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from disks import SmallDisk, build_faults
from harness import BERTH, Output, berth, make_rows, run_program, train, write_job, write_rows
from processes import DEVICE, MPIRUN, Background, assert_same_result, snapshot, wait_for
from releases import ARCHIVES, unpack

STEPS = 200
SHORT = ("--max_steps", 4)
ENDLESS = ("--max_steps", 10_000_000, "--logging_steps", 10_000, "--eval_steps", 10_000_000)
UNPROTECTED = ("--require_checkpoints", "false")
BEST = ("--load_best_model_at_end", "--greater_is_better", "--eval_steps", 20)


pytestmark = pytest.mark.usefixtures("temp_folder")


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_model):
    rows = make_rows(48, words=(1, 8))
    keys = {"max_steps": STEPS, "eval_steps": STEPS}
    return write_job(tmp_path_factory.mktemp("job"), tiny_model, rows[:40], rows[40:], **keys)


@pytest.fixture(scope="module")
def unbroken(job):
    return train(job, DEVICE, out="unbroken")


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    return build_faults(tmp_path_factory.mktemp("faults"))


@pytest.fixture
def small_disk(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *size: SmallDisk(stack, tmp_path / "disk", *size)


def words(job, out, *flags):
    return ["train", job, "--devices", DEVICE, "--output_dir", out, *flags]


def run(launcher, *arguments, exit_code=0):
    return run_program(*launcher, BERTH, *words(*arguments), exit_code=exit_code).stderr


@contextlib.contextmanager
def filled_after(text, disk, launcher, *arguments):
    """Yields the command, whose disk has been filled since it said that."""
    launcher = [*disk.launcher, *launcher]
    with Background(
        disk.folder.parent / "train", *words(*arguments), launcher=launcher
    ) as training:
        wait_for(lambda: text in training.err.read_text())
        ranks = training.children()
        for rank in ranks:
            rank.suspend()
        disk.fill()
        for rank in ranks:
            rank.resume()
        yield training


def test_a_missing_or_tiny_temporary_folder_is_named(job, tmp_path, tiny_model, small_disk):
    rows = job.parent / "validation.csv"
    commands = [words(job, tmp_path / "out")]
    commands += [[name, tiny_model, rows, "--devices", DEVICE] for name in ("predict", "evaluate")]
    disk = small_disk(300 << 10)
    on_disk = [*disk.launcher, "env", f"TMPDIR={disk.folder}", BERTH]
    refusal = run_program(*on_disk, *commands[0], exit_code=3).stderr
    assert str(disk.folder) in refusal and "TMPDIR" in refusal

    disk.fill()
    for command in commands:
        missing = berth(*command, exit_code=2, env=os.environ | {"TMPDIR": "/absent/folder"})
        assert "/absent/folder" in missing.stderr and "TMPDIR" in missing.stderr
        full = run_program(*on_disk, *command, exit_code=1, timeout=60).stderr
        assert re.search(f"{disk.folder}/.*No space left", full)
    assert os.listdir(disk.path) == ["filler"] and not (tmp_path / "out").exists()


@pytest.mark.parametrize("holds", ["temp", "out", "both", "out under mpirun"])
def test_a_disk_that_fills_still_takes_the_model(job, tmp_path, unbroken, small_disk, holds):
    disk = small_disk()
    launcher = ["env", f"TMPDIR={disk.folder}"] if holds in ("temp", "both") else []
    launcher += [*MPIRUN, "--bind-to", "none", "-np", 1] if "mpirun" in holds else []
    out = tmp_path / "out" if holds == "temp" else disk.folder / "out"
    with filled_after("step 1/", disk, launcher, job, out) as training:
        assert training.wait() == 0
    assert_same_result(Output(out if holds == "temp" else disk.path / "out"), unbroken)


def test_a_disk_that_fills_still_takes_the_scores_of_many_rows(job, tmp_path, small_disk):
    """They are ranked in a file."""
    disk, rows = small_disk(), write_rows(tmp_path / "many.csv", make_rows(15000, words=(1, 1)))
    launcher, flags = ["env", f"TMPDIR={disk.folder}"], ("--validation_file", rows)
    with filled_after("step 1/", disk, launcher, job, tmp_path / "out", *flags) as training:
        assert training.wait() == 0
    assert Output(tmp_path / "out").report["validation"]["roc_auc"] > 0.5


def test_a_sweep_needs_room_for_all_of_its_runs(job, small_disk):
    disk, seeds = small_disk(), ",".join(map(str, range(400)))
    command = ("sweep", job, "--vary", f"seed={seeds}", "--output_dir", disk.folder / "runs")
    refusal = run_program(*disk.launcher, BERTH, *command, "--devices", DEVICE, exit_code=3).stderr
    assert str(disk.folder) in refusal and "starts" not in refusal


def test_a_disk_that_fills_still_takes_an_adapter(job, small_disk, own_cache):
    """It is larger than the room that the other files leave over."""
    disk = small_disk(80 << 20)
    flags = ("--lora_r", 1024, "--lora_target_modules", "all-linear", "--max_steps", 60)
    launcher = ["env", f"TMPDIR={disk.folder}"]
    with filled_after("step 1/", disk, launcher, job, disk.folder / "out", *flags) as training:
        assert training.wait() == 0
    assert (disk.path / "out/adapter/adapter_model.safetensors").stat().st_size > 5 << 20


@pytest.mark.parametrize("holds", ["both", pytest.param("out", marks=pytest.mark.slow)])
def test_a_disk_that_fills_still_takes_long_logs(job, small_disk, holds):
    """They are more than the room that the other files leave over."""
    disk, steps = small_disk(60 << 20), 7000
    launcher = ["env", f"TMPDIR={disk.folder}"] if holds == "both" else []
    flags = ("--max_steps", steps, "--eval_steps", steps, "--logging_steps", 1, "--batch_size", 1)
    with filled_after("grad_norm", disk, launcher, job, disk.folder / "out", *flags) as training:
        assert training.wait() == 0
    assert Output(disk.path / "out").column("step") == [*range(1, steps + 1)]


def test_a_log_that_cannot_be_written_does_not_cost_the_model(job, tmp_path, unbroken, faults):
    assert "logs end early" in run(faults(full_for="/metrics.jsonl"), job, tmp_path / "out")
    output = Output(tmp_path / "out")
    assert output.report["files"] == unbroken.report["files"]
    steps = output.column("step")
    assert 0 < len(steps) < 10 and steps == unbroken.column("step")[: len(steps)]


def test_checkpoints_stay_when_another_disk_is_full(job, tmp_path, small_disk, faults):
    disk, out = small_disk(), tmp_path / "out"
    launcher = [*faults(lacking="fallocate"), f"TMPDIR={disk.folder}"]
    flags = ("--save_steps", 50, "--save_total_limit", 20)
    with filled_after("step 1/", disk, launcher, job, out, *flags) as training:
        assert training.wait() == 1
    kept = {path.name for path in out.rglob("checkpoint-*")}
    assert kept == {f"checkpoint-{step}" for step in (50, 100, 150, 200)}


@pytest.mark.parametrize("began", ["in an empty folder", "over a third result"])
@pytest.mark.parametrize("left", ["a model", "a checkpoint"])
def test_a_result_that_came_since_the_last_run_is_not_replaced(
    job, tmp_path, unbroken, faults, left, began
):
    out, flags = tmp_path / "out", SHORT
    if began == "over a third result":
        run([], job, out, "--max_steps", 1)
        flags += ("--overwrite",)
    if left == "a model":
        run(faults(kill_at_change=0), job, out, *flags, exit_code=-signal.SIGKILL)
    else:
        run([], job, out, *flags, "--time-limit", "1ms", exit_code=75)
    shutil.copytree(unbroken.folder, out, dirs_exist_ok=True)

    refusal = run([], job, out, *SHORT, exit_code=2)
    assert "another result" in refusal and "--overwrite" in refusal
    assert_same_result(Output(out), unbroken)
    assert "step 1/" not in run([], job, out, *SHORT, "--overwrite")
    assert Output(out).report["steps"] == 4
    assert sorted(os.listdir(out)) == sorted(os.listdir(unbroken.folder))


def test_a_folder_where_0_4_0_was_killed_while_publishing_is_taken(job, tmp_path, unbroken):
    out = shutil.copytree(unbroken.folder, tmp_path / "out")
    for name in "report.json", "README.md":  # 0.4.0 wrote no card.
        (out / name).unlink()
    (out / ".berth-publishing").touch()
    run([], job, out, *SHORT)
    assert Output(out).report["steps"] == 4
    assert sorted(os.listdir(out)) == sorted(os.listdir(unbroken.folder))


def test_a_model_that_its_folder_cannot_take_waits_for_the_next_run(
    job, unbroken, small_disk, faults, temp_folder
):
    disk = small_disk()
    out = disk.folder / "out"
    with filled_after("step 1/", disk, faults(lacking="fallocate"), job, out) as training:
        assert training.wait() == 1
        message = training.err.read_text().splitlines()[-1]
    assert re.search(f"{out} cannot take the model: .*No space left", message)
    kept = Path(re.search(r"It is safe in (\S+)\. ", message)[1])
    assert_same_result(Output(kept), unbroken)

    assert str(kept) in run(disk.launcher, job, out, exit_code=1)
    disk.unfill()
    assert "different job" in run(disk.launcher, job, out, *SHORT, exit_code=2)
    assert "step " not in run(disk.launcher, job, out)
    assert_same_result(Output(disk.path / "out"), unbroken)
    assert sorted(os.listdir(disk.path / "out")) == sorted(os.listdir(unbroken.folder))
    assert not list(temp_folder.iterdir())


@pytest.mark.parametrize("flags", [(), BEST], ids=["last", "best"])
def test_a_model_that_cannot_be_written_becomes_a_checkpoint(
    job, tmp_path, small_disk, faults, flags
):
    disk, out = small_disk(), tmp_path / "out"
    launcher = [*faults(lacking="fallocate"), f"TMPDIR={disk.folder}"]
    sign = "step 21/" if flags else "step 1/"
    with filled_after(sign, disk, launcher, job, out, *flags) as training:
        assert training.wait() == 1
        message = training.err.read_text().splitlines()[-1]
    assert re.search(f"{disk.folder}/.*No space left.*resumes from step {STEPS}$", message)
    assert not re.search("^step ", run([], job, out, *flags), re.M)
    assert_same_result(Output(out), train(job, DEVICE, *flags, out=tmp_path / "expected"))


def test_the_check_counts_more_than_the_weights(job, unbroken, small_disk):
    disk = small_disk(((unbroken.folder / "model.safetensors").stat().st_size // 4096 + 8) * 4096)
    assert "step " not in run(disk.launcher, job, disk.folder / "out", *UNPROTECTED, exit_code=3)


def test_checkpoints_that_keep_failing_end_the_run(job, small_disk):
    disk = small_disk()
    flags = (*ENDLESS, "--save_minutes", 0.002)
    out = disk.folder / "out"
    with filled_after("checkpoint at", disk, [], job, out, *flags) as training:

        def has_ended():
            disk.fill()  # It takes any room that berth makes.
            return training.process.poll() is not None

        wait_for(has_ended)
        assert training.wait() == 1
        message = training.err.read_text().splitlines()[-1]
    step = re.search(r"keep failing.*No space left.*resumes from step (\d+)", message)[1]
    disk.unfill()
    again = run(disk.launcher, job, out, *flags, "--time-limit", "1ms", exit_code=75)
    assert f"Resuming from the checkpoint of step {step} " in again


def test_a_folder_that_cannot_be_locked_is_refused(job, tmp_path, faults):
    out, launcher = tmp_path / "out", faults(lacking="flock")
    refusal = run(launcher, job, out, *SHORT, exit_code=2)
    assert "cannot be locked" in refusal and "require_checkpoints" in refusal and not out.exists()

    anothers = out / ".berth-result-abcdef"
    anothers.mkdir(parents=True)
    once = (*SHORT, "--time-limit", "1ms")
    assert "cannot be locked" in run(launcher, job, out, *once, *UNPROTECTED, exit_code=75)
    assert anothers.exists()
    assert "Resuming" in run([], job, out, *SHORT)
    assert "already finished" in run(launcher, job, out, *SHORT)


def test_a_file_system_with_no_links_takes_a_result(job, tmp_path, faults):
    run(faults(lacking="link"), job, tmp_path / "out", *SHORT)
    assert_same_result(Output(tmp_path / "out"), train(job, DEVICE, *SHORT, out=tmp_path / "plain"))


@pytest.mark.parametrize("stride", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_a_kill_while_publishing_costs_no_step_and_leaves_nothing(
    job, tmp_path, faults, temp_folder, stride
):
    """The run replaces an older result, and has a checkpoint to clear away."""
    expected = train(job, DEVICE, *SHORT, out=tmp_path / "expected")
    before = train(job, DEVICE, "--max_steps", 1, out=tmp_path / "before").folder
    run([], job, before, *SHORT, "--overwrite", "--time-limit", "1ms", exit_code=75)
    for point in itertools.count(0, stride):
        out = shutil.copytree(before, tmp_path / f"out-{point}")
        command = [*faults(kill_at_change=point), BERTH, *words(job, out, *SHORT)]
        killed = subprocess.run(list(map(str, command)), capture_output=True)
        if killed.returncode == 0:
            break
        assert killed.returncode == -signal.SIGKILL
        assert "step " not in run([], job, out, *SHORT), point
        assert_same_result(Output(out), expected)
        assert sorted(os.listdir(out)) == sorted(os.listdir(expected.folder)), point
        assert not [path for path in temp_folder.rglob("*") if path.is_file()], point
    assert point > 40


@pytest.fixture(params=["today", "0.4.0"])
def finished(request, job, unbroken, tmp_path):
    """A job file and its result."""
    if request.param == "today":
        return job, shutil.copytree(unbroken.folder, tmp_path / "out")
    unpack(ARCHIVES / "0.4.0.tar.xz", tmp_path)
    return tmp_path / "jobs/finished/job.json", tmp_path / "jobs/finished/out"


def test_a_damaged_result_is_not_finished(finished):
    job, out = finished
    for name in ("model.safetensors", "config.json", "vocab.txt"):
        whole = (out / name).read_bytes()
        (out / name).write_bytes(whole[:100])
        refusal = run([], job, out, exit_code=2)
        assert name in refusal and "--overwrite" in refusal
        (out / name).write_bytes(whole)
    assert "already finished" in run([], job, out)


def test_overwrite_spares_a_users_file_that_has_a_results_name(finished):
    job, out = finished
    for name in ("merges.txt", "added_tokens.json", "generation_config.json"):
        (out / name).write_text("mine")
        before = snapshot(out)
        assert "already finished" in run([], job, out)
        assert f"{name} is not part of a result" in run([], job, out, "--overwrite", exit_code=2)
        assert snapshot(out) == before
        (out / name).unlink()

    unvalidated = (*SHORT, "--overwrite")
    plain = write_job(out.parent / "plain", job.parent / "absent", make_rows(9))
    model = ("--model", shutil.copytree(out, out.parent / "model"))
    run([], plain, out, *model, *unvalidated)
    assert not (out / "evaluations.jsonl").exists()
    (out / "evaluations.jsonl").write_text("mine")
    assert "evaluations.jsonl is not" in run([], plain, out, *model, *unvalidated, exit_code=2)

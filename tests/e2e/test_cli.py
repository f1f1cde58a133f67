"""`berth train` and `berth plan` as a user meets them: flags, exit codes, output and signals."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from harness import (
    BERTH,
    Output,
    berth,
    make_rows,
    make_tiny_model,
    plan,
    run_program,
    train,
    write_job,
)
from processes import DEVICE, Background, is_gone, snapshot, wait_for, with_own_mount


@pytest.fixture(autouse=True)
def temp_folder(tmp_path, monkeypatch):
    """Every command must leave it empty. Its path is too long to hold a unix socket."""
    folder = tmp_path / ("t" * 110)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_job(tmp_path / "job", tiny_model, make_rows(40), make_rows(9, seed=1), max_steps=4)


def refused(job, *flags, exit_code=2, devices=DEVICE):
    """Runs a `train` that must fail and change nothing beside the job file."""
    before = snapshot(job.parent)
    result = berth("train", job, "--devices", devices, *flags, exit_code=exit_code)
    assert snapshot(job.parent) == before
    return result


def test_help_version_and_wrong_commands():
    assert re.fullmatch(r"berth \d+\.\d+\.\d+\n", berth("--version").stdout)
    assert "submit" in berth("--help").stdout
    assert "learning_rate" in berth("train", "--help").stdout
    assert "trian" in berth("trian", exit_code=2).stderr
    assert "ID" in berth("status", exit_code=2).stderr
    assert "HOST:PORT" in berth("jobs", "--server", "nonsense", exit_code=2).stderr
    berth(exit_code=2)


def test_a_job_may_be_flags_alone_in_either_spelling(job, tiny_model):
    flags = "--train-file=train.csv --max_steps 4 --learning-rate 1e-3 --logging_steps=3 --shuffle"
    flags += " --labels tree --labels bird --labels=fish --warmup-steps 0 --seed 5 --json"
    result = berth("train", "--model", tiny_model, *flags.split(), cwd=job.parent)
    report = json.loads(result.stdout)
    assert report == Output(job.parent / "out").report
    assert report["plan"]["data"]["labels"] == ["tree", "bird", "fish"]
    assert (report["job"]["learning_rate"], report["job"]["shuffle"]) == (1e-3, True)
    assert re.findall(r"^step (\d)/4  loss .* tokens/s", result.stderr, re.M) == ["3", "4"]
    assert "\r" not in result.stderr and "\x1b" not in result.stderr


def test_the_default_output_is_beside_the_job_file(job, tmp_path):
    settings = json.loads(job.read_text())
    del settings["output_dir"]
    job.write_text(json.dumps(settings))
    berth("train", "--shuffle", "job/job.json", "--max-steps", 2, cwd=tmp_path)
    assert Output(job.parent / "out").report["steps"] == 2


def test_a_job_that_cannot_fit_exits_3_with_the_numbers(job):
    result = refused(job, "--json", devices="cpu@200KiB", exit_code=3)
    refusal = json.loads(result.stdout)
    assert refusal["fits"] is False
    assert refusal["devices"][0]["planned_bytes"] > refusal["devices"][0]["limit_bytes"] == 204800
    for text in ("needed", "200", refusal["refusal"], *refusal["suggestions"]):
        assert text in result.stderr
    assert plan(job, "cpu@200KiB", exit_code=3)["refusal"] == refusal["refusal"]
    assert train(job, refusal["smallest_device"]).report["steps"] == 4


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--train_file", "absent.csv"], "absent.csv"),
        (["--model", "./absent-model"], "absent-model"),
        (["--lerning_rate", "1"], "lerning_rate"),
        (["--per_device_train_batch_size", "4"], "batch_size: 4"),
        (["--labels", "bird", "--labels", "fish"], "tree"),
        (["--batch_size"], "--batch_size needs a value"),
        (["--devices", "tpu"], "tpu"),
        (["--time-limit", "1:30"], "write 1:30:00 or 0:1:30"),
    ],
)
def test_bad_input_exits_2_and_is_named(job, flags, named):
    result = refused(job, *flags)
    assert named in result.stderr and not result.stdout


def test_a_diverged_job_fails_at_once(job):
    result = refused(job, "--learning_rate", "1e30", exit_code=1)
    assert "step" in result.stderr.splitlines()[-1] and "was lost" not in result.stderr


def test_planning_needs_only_the_configuration(tmp_path, tiny_model):
    (tmp_path / "bare").mkdir()
    shutil.copy(tiny_model / "config.json", tmp_path / "bare")
    table = berth("plan", "--model", tmp_path / "bare", "--devices", "4xA10G").stdout
    assert re.search(r"A10G: .* planned of ", table)


def test_users_text_cannot_steer_the_terminal(tmp_path, tiny_model):
    rows = [row | {"label": "\x1b]0;x\x07\x9b" + row["label"]} for row in make_rows(9)]
    job = write_job(tmp_path / "job", tiny_model, rows)
    shown = berth("plan", job, "--devices", DEVICE).stdout
    shown += berth("plan", job, "--devices", DEVICE, "--json").stdout
    shown += berth("plan", job, "--train_file", "\x1b[2J.csv", exit_code=2).stderr
    assert "\\x1b]0;x" in shown and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown)


def test_a_terminal_gets_a_bar(job):
    screen, terminal = pty.openpty()
    command = [BERTH, "train", job, "--devices", DEVICE]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # This is how a terminal says that its last user has gone.
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert re.search(rb"\r\[=+\] 4/4  loss \S+  0:00 left  \S+ tokens/s  \S+ .iB", shown)


def test_a_finished_job_is_recognised_and_a_different_one_is_named(job):
    out = train(job, DEVICE).folder
    (out / "notes.txt").write_text("mine")
    moved = shutil.copy(job.parent / "train.csv", job.parent / "moved.csv")
    before = snapshot(out)
    again = berth("train", job, "--train_file", moved, "--micro_batch_tokens", 200)
    assert "already finished" in again.stderr and snapshot(out) == before

    assert "max_steps was 4 and is now 5" in refused(job, "--max_steps", 5).stderr
    moved.write_text(moved.read_text() + "w1,bird\n")
    assert "train_file has other contents" in refused(job, "--train_file", moved).stderr
    assert "an input of this job" in refused(job, "--model", out, "--overwrite").stderr
    refused(job, "--overwrite", "--learning_rate", "1e30", exit_code=1)

    assert train(job, DEVICE, "--max_steps", 5, "--overwrite").report["steps"] == 5
    assert snapshot(out).keys() == before.keys() and (out / "notes.txt").read_text() == "mine"


def test_files_that_are_not_berths_are_never_replaced(job, tiny_model):
    model = shutil.copytree(tiny_model, job.parent / "model")
    result = refused(job, "--model", model, "--output_dir", model, "--overwrite")
    assert "will not replace" in result.stderr
    for unwritable in (job, job / "out"):
        assert "cannot write" in refused(job, "--output_dir", unwritable).stderr

    before = snapshot(job.parent)
    assert train(job, DEVICE, out=".").report["steps"] == 4
    assert before.items() < snapshot(job.parent).items()
    (job.parent / "empty").mkdir()
    for out in ("empty", "new/nested"):
        assert train(job, DEVICE, out=out).report["steps"] == 4
    assert not list(job.parent.rglob(".berth-*"))


def start_training(job, stem, *flags):
    return Background(stem, "train", job, "--devices", f"2x{DEVICE}", "--data_parallel", 2, *flags)


def test_a_killed_command_leaves_no_process(job, tmp_path, temp_folder):
    with start_training(job, tmp_path / "train", "--max_steps", 10_000_000) as run:
        wait_for(lambda: "step 2/" in run.err.read_text())
        ranks = run.children()
        assert len(ranks) == 2
        assert [folder.stat().st_mode & 0o777 for folder in temp_folder.iterdir()] == [0o700]
        run.kill()
        wait_for(lambda: all(map(is_gone, ranks)))
        shutil.rmtree(*temp_folder.iterdir())


def test_a_signal_while_the_data_is_read_leaves_no_output(job, tmp_path):
    large = tmp_path / "large.csv"
    large.write_text("text,label\n" + "w1 w2 w3 w4,bird\nw5 w6 w7 w8,fish\n" * 1_000_000)
    before = snapshot(job.parent)
    with start_training(job, tmp_path / "train", "--train_file", large) as run:
        (reader,) = wait_for(run.children)
        reader.suspend()
        os.killpg(run.process.pid, signal.SIGINT)
        assert run.wait() == 1 and is_gone(reader)
        assert run.err.read_text().endswith("berth: interrupted\n")
    assert snapshot(job.parent) == before


def test_the_inputs_and_the_output_folder_may_go_once_training_has_begun(tmp_path, tiny_model):
    model = shutil.copytree(tiny_model, tmp_path / "job/model")
    job = write_job(tmp_path / "job", model, make_rows(40))
    with Background(tmp_path / "train", "train", job, "--max_steps", 200) as run:
        wait_for(lambda: "step 1/" in run.err.read_text())
        shutil.rmtree(job.parent)
        assert run.wait() == 0
    assert (job.parent / "out/vocab.txt").read_text() == (tiny_model / "vocab.txt").read_text()


def test_a_folder_taken_during_training_loses_neither_model(job, tmp_path):
    with start_training(job, tmp_path / "train", "--max_steps", 200) as run:
        wait_for(run.children)
        run.process.send_signal(signal.SIGSTOP)
        assert not (job.parent / "out/config.json").exists()
        (job.parent / "out/config.json").write_text("mine")
        run.process.send_signal(signal.SIGCONT)
        assert run.wait() == 1
        (kept,) = job.parent.rglob("berth-result-*")
        assert str(kept) in run.err.read_text()
    assert Output(kept).report["steps"] == 200
    assert (job.parent / "out/config.json").read_text() == "mine"


def test_room_for_one_model_is_enough_only_if_checkpoints_are_not_required(tmp_path, monkeypatch):
    disk = tmp_path / "disk"
    disk.mkdir()
    model = make_tiny_model(tmp_path / "model", vocab_size=125_000)  # 23 MiB
    job = write_job(tmp_path / "job", model, make_rows(8), max_steps=1)
    monkeypatch.setenv("TMPDIR", str(disk))

    def train_on_disk(size, *flags, exit_code=0):
        launcher = with_own_mount("-t", "tmpfs", "-o", f"size={size}", "none", disk)
        command = [BERTH, "train", job, "--devices", DEVICE, "--output_dir", disk / "out", *flags]
        return run_program(*launcher, *command, exit_code=exit_code).stderr

    refusal = train_on_disk("44m", exit_code=3)
    assert "checkpoints need" in refusal and "require_checkpoints: false" in refusal
    assert "step 1" not in refusal
    unprotected = ("--require_checkpoints", "false")
    assert "keeps no checkpoints" in train_on_disk("44m", *unprotected)
    assert "may fail to save" in train_on_disk("44m", *unprotected, "--time-limit", "1h")
    assert "step 1" not in train_on_disk("22m", *unprotected, exit_code=3)

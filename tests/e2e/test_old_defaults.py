"""A run that 0.4.0 began is finished by the same command, and as 0.4.0 would have finished it."""

import hashlib
import json
import shutil

import pytest
from harness import BERTH, Output, berth, make_rows, run_program, write_job
from old_defaults import ARCHIVE, RUNS
from processes import DEVICE, MPIRUN, snapshot
from releases import ONE_STEP

NOTICE = "berth 0.4.0 began the run"


@pytest.fixture
def jobs(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    return tmp_path / "jobs"


def run(folder, *flags, exit_code=0, launcher=()):
    words = ("train", folder / "job.json", "--devices", DEVICE, *flags)
    return run_program(*launcher, BERTH, *words, exit_code=exit_code).stderr


def assert_ends_as_in_0_4(folder):
    output, expected = Output(folder / "out"), json.loads((folder / "unbroken.json").read_text())
    assert output.column("loss") == pytest.approx(expected["losses"], abs=1e-5)
    for metric, value in (expected["validation"] or {}).items():
        assert output.report["validation"][metric] == pytest.approx(value, abs=1e-5), metric
    assert output.report["job"]["began_in"] == "0.4.0"


@pytest.mark.parametrize("name", RUNS)
def test_the_same_command_stops_again_finishes_and_is_then_done(jobs, name):
    said = run(jobs / name, *ONE_STEP, exit_code=75)
    assert NOTICE in said and "checkpoint of step 1 of 4" in said
    said = run(jobs / name)
    assert NOTICE in said and "checkpoint of step 2 of 4" in said
    assert_ends_as_in_0_4(jobs / name)
    assert "already finished" in run(jobs / name)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
@pytest.mark.parametrize("name", ["split", "idle-keys"])
def test_mpirun_finishes_it_too(jobs, name):
    assert run(jobs / name, launcher=[*MPIRUN, "-np", 2]).count(NOTICE) == 1
    assert_ends_as_in_0_4(jobs / name)


def test_the_keys_are_named_and_a_result_of_0_4_is_still_finished(jobs):
    said = run(jobs / "split", *ONE_STEP, exit_code=75)
    for key in ("data_seed: 7", "validation_split_by: row", "positive_label: legit", "head: new"):
        assert f"`{key}`" in said
    assert "already finished" in run(jobs / "markers", "--output_dir", jobs / "markers/finished")


def test_another_job_is_refused_or_starts_with_todays_defaults(jobs):
    folder = jobs / "column"
    before = snapshot(folder)
    assert "seed was 42 and is now 1" in run(folder, "--seed", 1, exit_code=2)
    assert "append_eos_token was false" in run(folder, "--append_eos_token", exit_code=2)
    assert snapshot(folder) == before
    assert "Resuming" in run(folder, "--overwrite", *ONE_STEP, exit_code=75)

    said = run(folder, "--seed", 1, "--overwrite")
    assert NOTICE not in said and "Resuming" not in said
    assert not {"began_in", "max_unknown_share"} & Output(folder / "out").report["job"].keys()
    assert "no effect" in run(jobs / "idle-keys", "--seed", 1, "--overwrite", exit_code=2)


def test_a_key_that_settles_the_reading_may_be_added(jobs):
    assert "Resuming" in run(jobs / "markers", "--header", "true", "--quoting", "csv")
    assert_ends_as_in_0_4(jobs / "markers")


def test_data_that_comes_out_otherwise_is_not_trained_on(jobs):
    (manifest,) = (jobs / "markers").glob("out/*/checkpoint-1/manifest.json")
    stored = json.loads(manifest.read_text())
    stored["plan"]["data"]["train_rows"] += 1
    manifest.write_text(json.dumps(stored))
    digest = hashlib.sha256(manifest.read_bytes()).hexdigest()
    manifest.with_suffix(".sha256").write_text(f"{digest}  manifest.json\n")
    assert "training rows were 15 and are now 14" in run(jobs / "markers", exit_code=2)


def test_todays_runs_get_no_keys_and_resume_only_on_the_same_data(tmp_path, tiny_model):
    rows = make_rows(12, pair=True)
    write_job(tmp_path, tiny_model, rows, max_steps=3)
    assert NOTICE not in run(tmp_path, *ONE_STEP, exit_code=75)
    swapped = ("--text_columns", "text2", "--text_columns", "text")
    assert 'columns were "text", "text2" and' in run(tmp_path, *swapped, exit_code=2)
    assert 'head was "auto"' in run(tmp_path, "--head", "new", exit_code=2)
    assert "Resuming" in run(tmp_path, "--header", "true")
    assert "began_in" not in Output(tmp_path / "out").report["job"]
    berth("train", tmp_path / "job.json", *swapped, exit_code=2)

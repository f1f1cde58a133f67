"""scripts/gpu-check's own conduct: with a deadline, a signal, a faulty path and a wrong result.

scripts/test also rehearses the real bundle.
"""

import json
import re
import signal
import subprocess
import sys
import time

import psutil
import pytest
from harness import ROOT, make_rows, run_program, write_rows
from processes import is_gone, wait_for

GPU_CHECK = [ROOT / "scripts/gpu-check", "--python", sys.executable]
FINDINGS = [
    {"check": check, "device": device, "verdict": "ok", "detail": "", "remedy": ""}
    for device, check in [("cuda:0", "self-check"), ("", "cudnn")]
]
# GoogleTest's side of the op tests. One in $HANGS hangs, unless its path has been switched off.
GPU_TESTS = r"""#!/bin/sh
case $1 in --gtest_list_tests) printf '%s\n' 'Ops/GpuOpTest.' '  MatchesTheReference/Zero' \
  '  MatchesTheReference/Attention' 'Ops/GpuAttentionTest.' '  Portable/Attention' \
  '  TensorCore/Attention' '  Warpgroup/Attention' && exit ;; esac
name=${1#*=}
echo "$name ran without '$BERTH_PATHS_OFF'"
if echo "$name" | grep -Eq "$HANGS" && ! echo "$BERTH_PATHS_OFF" | grep -q warpgroup; then
  setsid sleep 600 &
  echo $! >"$0.child" && wait
fi
echo "[       OK ] $name (1 ms)"
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    """A build whose doctor and op tests are scripts."""
    folder = tmp_path / "build"
    folder.mkdir()
    (folder / "gpu_tests").write_text(GPU_TESTS)
    (folder / "berth").write_text(f"#!/bin/sh\necho '{json.dumps({'findings': FINDINGS})}'")
    for program in folder.iterdir():
        program.chmod(0o755)
    monkeypatch.setenv("BERTH_BUILD_DIR", str(folder))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return folder


def hung_child(build):
    file = build / "gpu_tests.child"
    return int(wait_for(lambda: file.exists() and file.read_text()))


def assert_ends(pid):
    wait_for(lambda: not psutil.pid_exists(pid) or is_gone(psutil.Process(pid)), seconds=10)


def test_it_ends_by_its_deadline_and_says_how_to_go_on(build, tmp_path, monkeypatch):
    monkeypatch.setenv("HANGS", "Warpgroup")
    start = time.monotonic()
    sections = ["ops", "curves"]
    result = run_program(*GPU_CHECK, "--deadline", 12, "--logs", tmp_path, *sections, exit_code=2)
    assert time.monotonic() - start < 12
    assert re.search(r"^ops +stopped +3 +0 ", result.stdout, re.M)
    assert re.search(
        r"gpu-check --deadline=12 --python=\S+ --logs=\S+ ops curves$", result.stdout, re.M
    )
    assert "stopped before `ops` had finished" in result.stderr
    assert "Warpgroup/Attention ran without" in (tmp_path / "gpu-check.log").read_text()
    assert_ends(hung_child(build))


def test_a_path_that_hangs_in_the_op_tests_is_found_once(build, tmp_path, monkeypatch):
    monkeypatch.setenv("HANGS", "Warpgroup|Reference/Attention")
    monkeypatch.setenv("BERTH_COMMAND_SECONDS", "2")
    said = run_program(*GPU_CHECK, "--logs", tmp_path, "ops", exit_code=1).stdout
    assert "FAILED in ops: Ops/GpuAttentionTest.Warpgroup/Attention hung for 2 s" in said
    assert re.search(r"^ops +FAILED +4 +1 ", said, re.M)
    assert "BERTH_PATHS_OFF=warpgroup-attention" in said
    log = (tmp_path / "gpu-check.log").read_text()
    assert "Reference/Attention ran without 'warpgroup-attention'" in log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_results_are_out_before_it_is_killed(build, tmp_path, monkeypatch, number):
    monkeypatch.setenv("HANGS", "Portable")
    command = [*GPU_CHECK, "--logs", tmp_path, "ops"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as check:
        child = psutil.Process(hung_child(build))
        test = child.parent()
        check.send_signal(number)
        said = check.communicate(timeout=10)[0]
    assert check.returncode in (128 + number, -number)
    for text in (said, (tmp_path / "gpu-check.log").read_text()):
        assert "passed   Ops/GpuOpTest.MatchesTheReference/Zero" in text
    wait_for(lambda: is_gone(test), seconds=10)
    if not is_gone(child):  # A script does not end its children when it is interrupted.
        assert number == signal.SIGKILL
        child.kill()


def test_the_doctors_faulty_path_stays_off(build, card, tmp_path, monkeypatch):
    monkeypatch.setenv("HANGS", "nothing")
    monkeypatch.setenv("BERTH_PATHS_OFF", "tensor-core-attention,cudnn-attention")
    (build / "berth").unlink()
    (build / "berth").symlink_to(card(fault="poison", faulty_path="graphs"))
    said = run_program(*GPU_CHECK, "--logs", tmp_path, "ops", exit_code=1).stdout
    assert "FAILED in doctor: cuda:0 fast-path: graphs is off" in said
    assert "cudnn-attention,graphs'" in (tmp_path / "gpu-check.log").read_text()


def test_with_no_card_nothing_is_checked(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "no GPU can be used" in run_program(*GPU_CHECK, "--logs", tmp_path, exit_code=2).stderr


def test_the_main_jobs_comparison_in_bf16_passes_on_the_shim_and_can_fail(
    card, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(ROOT / "tests/gpu")
    import main_job
    import main_job_peer

    monkeypatch.setenv("BERTH_PATHS_OFF", "all")
    rows = write_rows(tmp_path / "rows.csv", make_rows(48, words=(1, 8)))
    job = {"model": str(tiny_model), "task": "classification", "train_file": str(rows)}
    job |= {"max_length": 16, "batch_size": 8, "learning_rate": 1e-3, "max_steps": 12}
    job |= {"shuffle": False, "logging_steps": 1, "validation_file": str(rows)}
    program = card(capability=80)
    output = main_job.train_through_the_service(job, tmp_path, "cuda:0", program=program)
    assert output.report["plan"]["precision"] == "bf16"
    main_job.compare_with_pytorch(job, tiny_model, output, "cpu")
    assert not main_job.failures

    monkeypatch.setattr(main_job_peer, "SEED", 43)  # Other dropout masks.
    main_job.compare_with_pytorch(job, tiny_model, output, "cpu")
    assert {claim.split()[0] for claim in main_job.failures} == {"loss", "grad_norm"}

"""The op cases and whole steps under compute-sanitizer. A rehearsal runs the same steps bare."""

import re
import shutil

import pytest
from bert_base import require_card, write_fast_job
from harness import BUILD, run_program
from oracle import precisions_of

# The libraries' own kernels are not ours to judge, and are very slow to follow. initcheck must see
# what they write, though.
OURS = ["--kernel-name", "kns=berth"]
TOOLS = {"memcheck": [], "racecheck": OURS, "synccheck": OURS, "initcheck": []}


def run_sanitized(device, tool, *command):
    if device == "cpu":
        return run_program(*command).stdout
    assert shutil.which("compute-sanitizer"), "compute-sanitizer is not on PATH or in CUDA_HOME"
    # berth checks each call's status itself, and the libraries make calls that are meant to fail.
    options = ["--tool", tool, *TOOLS[tool], "--report-api-errors", "no", "--print-limit", 20]
    options += ["--target-processes", "all", "--error-exitcode", 99]
    said = run_program("compute-sanitizer", *options, *command, timeout=240).stdout
    assert re.search(r"SUMMARY: 0 (errors|hazards)", said), said
    return said


# initcheck would find nothing, since a case uploads all the memory that it uses.
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_the_small_op_cases(device, tool):
    require_card(device)
    said = run_sanitized(device, tool, BUILD / "gpu_tests", "--gtest_filter=*Small*")
    assert "[       OK ]" in said


# A classifier downloads nothing that it has not written, which initcheck would count against it.
@pytest.mark.parametrize(("tool", "family"), [("memcheck", "gpt2"), ("initcheck", "bert")])
def test_whole_steps_with_graphs(tmp_path, device, tool, family):
    precision = precisions_of(device)[-1]
    job = write_fast_job(tmp_path, family, precision=precision, batch_size=32, max_steps=3)
    folders = (tmp_path / "out", tmp_path / "gradients")
    run_sanitized(device, tool, BUILD / "berth_probe", job, f"{device}@1GiB", *folders)
    assert (tmp_path / "out" / "report.json").exists()

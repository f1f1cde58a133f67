"""`berth train` under a real Slurm. It needs the packages slurm-wlm and munge."""

import contextlib
import re
import shlex

import pytest
from harness import BERTH, ROOT, Output, make_rows, train, write_job
from processes import DEVICE, assert_same_result, wait_for
from slurm import Slurm

pytestmark = pytest.mark.slow

TWO = ("--data_parallel", 2)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Slurm(stack, tmp_path_factory.mktemp("slurm"))


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_job(tmp_path, tiny_model, make_rows(64), dropout=0.1)


def training(job, *flags):
    return shlex.join(map(str, [BERTH, "train", job, "--devices", DEVICE, *flags]))


def test_the_manuals_script_is_signalled_requeued_and_ends_as_an_unbroken_run(slurm, job, tmp_path):
    flags = (*TWO, "--max_steps", 1000)
    manual = (ROOT / "docs/mpi.md").read_text()
    script = re.search(r"(?s)```sh\n(#!/bin/bash\n.*?)```", manual)[1]
    script = re.sub("#SBATCH --nodes.*", "#SBATCH --ntasks=2 --cpus-per-task=2", script)
    (tmp_path / "job.sh").write_text(script.replace("berth train job.yaml", training(job, *flags)))
    log = tmp_path / "log"
    log.touch()
    options = ("--parsable", f"--output={log}", "--open-mode=append")
    job_id = slurm.run("sbatch", *options, tmp_path / "job.sh").strip()

    def state():
        return re.search(r"JobState=(\w+)", slurm.run("scontrol", "show", "job", job_id))[1]

    wait_for(lambda: "step 2/" in log.read_text())
    slurm.run("scancel", "--signal=USR1", job_id)
    wait_for(lambda: state() == "PENDING")
    stopped = re.search(r"stopped with a checkpoint of step (\d+) ", log.read_text())[1]
    wait_for(lambda: state() in ("COMPLETED", "FAILED"), seconds=180)
    assert state() == "COMPLETED", log.read_text()
    assert f"Resuming from the checkpoint of step {stopped} " in log.read_text()
    assert_same_result(Output(tmp_path / "out"), train(job, f"2x{DEVICE}", *flags, out="unbroken"))


def type_in_sruns_shell(slurm, command, *options):
    """`script` gives srun the terminal that --pty needs. The other tasks' shells have none, and end
    at once, as interactive ones do."""
    shell = ["bash", "-c", f"if [ -t 0 ]; then {command}; exit $?; fi"]
    srun = shlex.join(["srun", "-n4", *options, "--pty", *shell])
    return slurm.run("script", "--quiet", "--return", "--command", srun, "/dev/null", input="")


@pytest.mark.parametrize("mpi", ["none", "pmix"])
def test_a_command_in_sruns_shell_trains_alone(slurm, job, mpi):
    assert "The model is in" in type_in_sruns_shell(slurm, training(job), f"--mpi={mpi}")
    assert_same_result(Output(job.parent / "out"), train(job, DEVICE, out="plain"))


def test_an_srun_in_that_shell_joins_its_tasks(slurm, job):
    type_in_sruns_shell(slurm, f"srun --overlap --mpi=pmix -n2 {training(job, *TWO)}")
    assert len(Output(job.parent / "out").report["plan"]["devices"]) == 2


def test_tasks_with_no_mpi_are_told_how_to_get_it(slurm, job):
    command = f"srun -n2 --mpi=none {training(job)} 2>&1"
    assert "--mpi=pmix" in slurm.run("sh", "-c", command, exit_code=2)
    assert not (job.parent / "out").exists()

"""`berth train` under a real mpirun, on this host and on a second one that namespaces make."""

import json
import os
import re
import shlex
import shutil
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from disks import build_faults
from harness import BERTH, Output, make_rows, run_program, train, write_job
from network import Network, limit_rate
from oracle import mismatches, read_run, really_falls
from processes import (
    MPIRUN,
    Background,
    assert_same_result,
    is_gone,
    one_rank_each,
    wait_for,
    with_own_mount,
)
from splitting import flags_of, pins, splitting_job
from tasks import write_task_job

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")

CPU = "cpu@256MiB"
TOO_SMALL = "cpu@64KiB"
ENDLESS = ["--max_steps", 1_000_000]


def command(job, out, devices, *flags, options=(), hosts=None):
    """mpirun's words for one process on each of `devices`."""
    train = [BERTH, "train", job, "--output_dir", out]
    ranks = [[*train, "--devices", device, *flags] for device in devices]
    if not hosts:
        return [*MPIRUN, *options, *one_rank_each(*ranks)]
    words = [*MPIRUN, *options]
    for host, rank in zip(hosts, ranks, strict=False):
        words += ["-np", 1, "--host", host, *rank, ":"]
    return words[:-1]


def mpirun(*arguments, exit_code=0, **options):
    return run_program(*command(*arguments, **options), exit_code=exit_code)


class Running(Background):
    """An mpirun in the background, with a temporary folder of its own."""

    def __init__(self, folder, job, *flags, count=2):
        arguments = ["train", job, "--output_dir", folder / "out", "--devices", CPU, *flags]
        self.scratch = folder / "tmp"
        self.scratch.mkdir()
        launcher = [*MPIRUN, "-np", count]
        env = {"TMPDIR": str(self.scratch)}
        super().__init__(folder / "mpirun", *arguments, launcher=launcher, env=env)

    def wait_for_a_step(self):
        wait_for(lambda: re.search(r"^step", self.err.read_text(), re.MULTILINE))
        ranks = psutil.Process(self.process.pid).children()
        return sorted(ranks, key=lambda rank: rank.environ()["OMPI_COMM_WORLD_RANK"])


def said_once(result):
    (message,) = re.findall(r"^berth: .*", result.stderr, re.MULTILINE)
    return message


def positions(output):
    return [device["position"] for device in output.report["plan"]["devices"]]


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_model):
    return splitting_job(tmp_path_factory.mktemp("mpi"), tiny_model)


@pytest.fixture(scope="module")
def whole(job, device):
    run = read_run(job, train(job, f"{device}@256MiB", out="whole"))
    assert really_falls(run.losses)
    return run


@pytest.mark.parametrize(
    "layout",
    [pins(data=3), pins(data=2, tensor=2, recompute=True, shard=True)],
    ids=["data-3", "everything"],
)
def test_every_layout_matches_one_device(tmp_path, job, whole, device, layout):
    count = layout["data_parallel"] * layout["tensor_parallel"]
    entry = f"{device.partition(':')[0]}@256MiB"
    result = mpirun(job, tmp_path / "out", [entry] * count, *flags_of(layout), "--json")
    output = Output(tmp_path / "out")
    assert json.loads(result.stdout) == output.report
    assert all(output.report["plan"][pin] == layout[pin] for pin in layout)
    assert sorted(positions(output)) == list(range(count))
    assert len(re.findall(r"^step +20\b", result.stderr, re.MULTILINE)) == 1
    assert not mismatches(read_run(job, output), whole)


def test_processes_on_one_host_divide_its_cores_and_memory(tmp_path, job):
    meminfo = tmp_path / "meminfo"
    meminfo.write_text(f"MemAvailable: {2 << 20} kB\n")
    words = [*MPIRUN, "--bind-to", "none", "-np", 2, BERTH, "train", job, "--max_steps", 1]
    flags = ["--devices", "cpu", "--data_parallel", 2, "--output_dir", tmp_path / "out"]
    run_program(*with_own_mount("--bind", meminfo, "/proc/meminfo"), *words, *flags)
    devices = [part["device"] for part in Output(tmp_path / "out").report["plan"]["devices"]]
    assert 1 << 30 < sum(d["limit_bytes"] + d["reserve_bytes"] for d in devices) <= 2 << 30
    assert sum(d["threads"] for d in devices) <= max(2, len(os.sched_getaffinity(0)))


def test_the_plan_may_leave_out_the_process_that_prints(tmp_path, job, whole):
    result = mpirun(job, tmp_path / "out", [TOO_SMALL, CPU, CPU], "--tensor_parallel", 2)
    output = Output(tmp_path / "out")
    assert sorted(positions(output)) == [1, 2]
    assert len(re.findall(r"^step +20\b", result.stderr, re.MULTILINE)) == 1
    assert not mismatches(read_run(job, output), whole)


def test_a_refusal_exits_3(tmp_path, job):
    result = mpirun(job, tmp_path / "out", [TOO_SMALL] * 2, "--json", exit_code=3)
    assert said_once(result)
    assert json.loads(result.stdout)["fits"] is False
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("devices", "flags", "cause"),
    [
        ([CPU] * 2, ["--time-limit"], "time-limit"),
        ([CPU] * 2, ["--label_column", "absent"], "absent"),
        ([CPU, "2xcpu"], [], "process 1 on .*one process's device"),
    ],
)
def test_bad_input_exits_2(tmp_path, job, devices, flags, cause):
    assert re.search(cause, said_once(mpirun(job, tmp_path / "out", devices, *flags, exit_code=2)))
    assert not (tmp_path / "out").exists()


def test_processes_with_different_jobs_are_refused(tmp_path, job):
    words = command(job, tmp_path / "out", [CPU] * 2)
    assert "seed" in said_once(run_program(*words, "--seed", 7, exit_code=2))


def test_a_bad_flag_that_only_a_later_process_has_ends_them_all(tmp_path, job):
    words = command(job, tmp_path / "out", [CPU] * 2)
    assert "soon" in said_once(run_program(*words, "--time-limit", "soon", exit_code=2))


def test_a_failure_of_every_rank_is_told_once(tmp_path, job):
    flags = ["--data_parallel", 2, "--learning_rate", "1e30"]
    assert "diverged" in said_once(mpirun(job, tmp_path / "out", [CPU] * 2, *flags, exit_code=1))


def test_a_process_without_a_part_is_idle_and_a_killed_one_ends_them_all(tmp_path, job):
    with Running(tmp_path, job, *ENDLESS, "--data_parallel", 2, "--max_devices", 2, count=3) as run:
        ranks = run.wait_for_a_step()
        before = [sum(rank.cpu_times()[:2]) for rank in ranks]

        def seconds_used():
            return [sum(r.cpu_times()[:2]) - then for r, then in zip(ranks, before, strict=True)]

        wait_for(lambda: max(seconds_used()) > 0.5)
        used = seconds_used()
        assert min(used) < 0.1
        ranks[used.index(max(used))].kill()
        assert run.process.wait(30) not in (0, 75)
        wait_for(lambda: all(map(is_gone, ranks)), seconds=5)
        assert not list(run.scratch.rglob("berth-*"))


def test_sigusr1_stops_with_a_checkpoint(tmp_path, job):
    with Running(tmp_path, job, *ENDLESS, "--tensor_parallel", 2) as run:
        run.wait_for_a_step()
        run.process.send_signal(signal.SIGUSR1)
        assert run.process.wait(30) == 75
        assert run.err.read_text().count("berth: stopped with a checkpoint") == 1
    assert list((tmp_path / "out").rglob("checkpoint-*"))


@pytest.mark.slow
def test_checkpoints_come_often_since_mpirun_kills_at_short_notice(tmp_path, job):
    model = json.loads(job.read_text())["model"]
    long_steps = write_job(tmp_path, model, make_rows(2048), batch_size=2048)
    with Running(tmp_path, long_steps, *ENDLESS) as run:
        wait_for(lambda: "checkpoint at step" in run.err.read_text())
        assert "send mpirun SIGUSR1" in run.err.read_text()
        run.process.terminate()
        run.wait()


def test_signals_that_arrive_while_a_rank_computes_damage_nothing(tmp_path, job):
    """A handler that interrupts oneDNN overwrites the heap, so it must run on another thread."""
    with Running(tmp_path, job, *ENDLESS, "--tensor_parallel", 2) as run:
        _, second = run.wait_for_a_step()  # Only the first rank's signal stops the job.
        for _ in range(2000):
            second.send_signal(signal.SIGUSR1)
            time.sleep(0.0005)
        assert run.process.poll() is None
        run.process.send_signal(signal.SIGUSR1)
        assert run.process.wait(30) == 75


def test_a_job_moves_between_mpirun_and_plain_berth_without_changing_a_bit(job):
    layout = flags_of(pins(data=2, shard=True))
    stopping = [*layout, "--time-limit", "1ms"]
    out = job.parent / "moved"
    mpirun(job, out, [CPU] * 2, *stopping, exit_code=75)
    plain = [BERTH, "train", job, "--output_dir", out, "--devices", f"2x{CPU}"]
    assert "Resuming" in run_program(*plain, *stopping, exit_code=75).stderr
    assert "Resuming" in mpirun(job, out, [CPU] * 2, *layout).stderr
    assert_same_result(Output(out), train(job, f"2x{CPU}", *layout, out="unbroken"))
    assert "already finished" in mpirun(job, out, [CPU] * 2, *layout).stderr


@pytest.fixture
def far_host(tmp_path):
    """Makes mpirun's options for a host named "far", on which `mount` has had these arguments."""
    if "(Open MPI) 4" not in run_program("mpirun", "--version").stdout:
        pytest.skip("this Open MPI's daemons cannot be kept to loopback")

    def options(*mount):
        unshare, *words = with_own_mount(*mount)
        agent = tmp_path / "agent"
        shell = shlex.join([unshare, "--uts", *words, "sh", "-c"])
        agent.write_text(f'#!/bin/sh\nshift\nexec {shell} "hostname far && $*"\n')
        agent.chmod(0o755)
        settings = ["--mca", "plm_rsh_agent", agent, "--mca", "oob_tcp_if_include", "lo"]
        return {"options": settings, "hosts": TWO_HOSTS}

    return options


TWO_HOSTS = ["localhost", "127.0.0.2", "127.0.0.2"]


def test_the_output_folder_is_on_the_first_host_though_the_plan_is_all_on_another(
    tmp_path, job, whole, far_host
):
    private = tmp_path / "private"
    private.mkdir()
    hosts = far_host("-t", "tmpfs", "-o", "ro", "tmpfs", private)
    arguments = [job, private / "out", [TOO_SMALL, CPU, CPU], "--data_parallel", 2]
    arguments += ["--save_steps", 6, "--save_total_limit", 2]
    mpirun(*arguments, "--time-limit", "1ms", exit_code=75, **hosts)
    assert "Resuming" in mpirun(*arguments, **hosts).stderr
    output = Output(private / "out")
    assert {part["device"]["node"] for part in output.report["plan"]["devices"]} == {"node1"}
    kept = sorted(folder.name for folder in output.folder.rglob("checkpoint-*"))
    assert kept == ["checkpoint-12", "checkpoint-18"]
    assert not mismatches(read_run(job, output), whole)


def test_the_first_ranks_disk_on_another_host_is_checked(tmp_path, job, far_host, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    hosts = far_host("-t", "tmpfs", "-o", "size=14m", "tmpfs", scratch)
    arguments = [job, tmp_path / "out", [TOO_SMALL, CPU]]
    refusal = said_once(mpirun(*arguments, exit_code=3, **hosts))
    assert re.search(f"process 1 on far: checkpoints need .* {scratch}", refusal)
    assert not (tmp_path / "out").exists()
    mpirun(*arguments, "--require_checkpoints", "false", **hosts)


def test_a_model_that_the_first_host_cannot_take_stays_on_the_other(
    tmp_path, job, whole, far_host, monkeypatch
):
    scratch, fars = tmp_path / "scratch", tmp_path / "fars"
    scratch.mkdir()
    fars.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    words = command(job, tmp_path / "out", [TOO_SMALL, CPU], **far_host("--bind", fars, scratch))
    launcher = build_faults(tmp_path)(full_for=tmp_path / "out")
    message = said_once(run_program(*launcher, *words, exit_code=1))
    kept = re.search(r"No space left.*It is safe in (\S+) on far", message)[1]
    assert not (tmp_path / "out").exists()
    assert not mismatches(read_run(job, Output(fars / Path(kept).relative_to(scratch))), whole)


def test_a_results_subfolder_comes_back_from_another_host(tmp_path, tiny_model, far_host):
    private = tmp_path / "private"
    private.mkdir()
    hosts = far_host("-t", "tmpfs", "-o", "ro", "tmpfs", private)
    job = write_task_job(tmp_path, tiny_model, "embedding", max_steps=1, pooling="cls", lora_r=2)
    mpirun(job, private / "out", [TOO_SMALL, CPU], **hosts)
    for model in (private / "out", private / "out/adapter"):
        assert json.loads((model / "1_Pooling/config.json").read_text())["pooling_mode_cls_token"]
    mpirun(job, private / "more", [CPU, CPU], "--model", private / "out/adapter")
    assert (private / "more/adapter/adapter_model.safetensors").exists()


def test_hosts_train_together_but_not_on_different_data(tmp_path, job, whole, far_host):
    train_file = job.parent / "train.csv"
    copy = shutil.copy(train_file, tmp_path)
    hosts = far_host("--bind", copy, train_file)
    mpirun(job, tmp_path / "out", [CPU] * 3, "--data_parallel", 3, **hosts)
    output = Output(tmp_path / "out")
    assert len({part["device"]["node"] for part in output.report["plan"]["devices"]}) == 2
    assert not mismatches(read_run(job, output), whole)

    with open(copy, "a") as file:
        file.write("w1 w2,bird\n")
    result = mpirun(job, tmp_path / "other", [CPU] * 3, exit_code=2, **hosts)
    assert re.search("process 1 on far: .*train_file has other contents", said_once(result))


def test_the_network_between_hosts_is_timed_unless_it_is_stated(tmp_path, job, far_host):
    """The hosts talk over a loopback of their own, whose rate both directions share."""
    with ExitStack() as stack:
        launcher = Network(stack).launcher
        limit_rate(launcher, "lo", 40)
        hosts = far_host("--bind", tmp_path, tmp_path)

        def link_with(out, *flags):
            words = command(job, tmp_path / out, [CPU] * 2, "--max_steps", 1, *flags, **hosts)
            run_program(*launcher, *words, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)})
            first, *_ = Output(tmp_path / out).report["plan"]["devices"]
            link = first["device"]["rates"]["network_link"]
            return link["source"], 8 * link["bytes_per_second"] / 1e6

        source, megabits = link_with("timed")
        assert source == "LINK_SOURCE_MEASURED" and 20 / 3 < megabits < 24
        assert link_with("stated", "--network-speed", "1Gb/s") == ("LINK_SOURCE_STATED", 1000)


def test_tasks_that_srun_has_not_joined_do_not_each_train_alone(tmp_path, job):
    slurm = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    alone = {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1"}
    words = [BERTH, "train", job, "--output_dir", tmp_path / "out"]
    for more in ({}, {"SLURM_PTY_PORT": "1"}, {"PMI_RANK": "0"} | alone):
        env = os.environ | slurm | more
        result = run_program(*words, env=env, exit_code=2, start_new_session=True)
        assert "--mpi=pmix" in said_once(result)


def test_a_command_in_a_shell_that_srun_started_trains_alone(tmp_path, job):
    slurm = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1"}
    words = [BERTH, "train", job, "--max_steps", 1, "--output_dir", tmp_path / "out"]
    shell = ["script", "--return", "--command", f"{shlex.join(map(str, words))}; exit $?"]
    run_program(*shell, "/dev/null", env=os.environ | slurm, input="")
    assert Output(tmp_path / "out").report["steps"] == 1

"""Running `berth` in the background, alone or as a cluster on loopback."""

import contextlib
import json
import os
import secrets
import shlex
import subprocess
import time

import psutil
import pytest
from harness import BERTH, Output, read_json_lines, run_program

DEVICE = "cpu@256MiB"
ENDLESS = ("--max_steps", 10_000_000, "--logging_steps", 1000)
# All traffic stays in shared memory and on loopback: on one host, mpirun has no daemon to call.
MPIRUN = shlex.split(
    "mpirun --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader,tcp"
    " --mca btl_tcp_if_include lo --mca if_base_do_not_resolve 1"
)


def one_rank_each(*commands):
    """mpirun's words for a rank with each command. Any further words go to the last.

    Debian 13's mpirun crashes on commands that are joined by colons.
    """
    lines = [f"{rank}) exec {shlex.join(map(str, each))}" for rank, each in enumerate(commands)]
    script = f'case $OMPI_COMM_WORLD_RANK in {" ;; ".join(lines)} "$@" ;; esac'
    return ["-np", len(commands), "sh", "-c", script, "sh"]


def wait_for(condition, seconds=60):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def is_gone(process):
    """An orphan stays a zombie where init does not reap, as in many containers."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_same_result(actual, expected):
    assert actual.column("step") == expected.column("step")
    assert actual.column("loss") == expected.column("loss")
    weights = [(run.folder / "model.safetensors").read_bytes() for run in (actual, expected)]
    assert weights[0] == weights[1]


def with_own_mount(*arguments):
    """The words that run a command in a private namespace, after `mount` with these arguments."""
    script = f'mount {shlex.join(map(str, arguments))} && exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*launcher, "true"]).returncode != 0:
        pytest.skip("this user cannot mount a file system of its own")
    return launcher


def hold_namespace(stack, launcher, kind):
    """Keeps the namespace that `launcher` makes, such as "net", until `stack` closes.

    Returns the pid of the process that holds it, and the words that run a command in it.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = subprocess.Popen([*launcher, "sh", "-c", "echo ready; exec cat"], **pipes)
    assert stack.enter_context(holder).stdout.readline() == b"ready\n"
    entry = ["nsenter", f"--target={holder.pid}", "--user", f"--{kind}", "--preserve-credentials"]
    return holder.pid, entry


class FakeMemory:
    """A /proc/meminfo of the test's own, for commands that are started through `launcher`."""

    def __init__(self, folder):
        self.file = folder / "meminfo"
        self.file.touch()
        self.set(8 << 30)
        self.launcher = with_own_mount("--bind", self.file, "/proc/meminfo")

    def set(self, available_bytes):
        with self.file.open("r+") as file:
            file.write(f"MemAvailable: {available_bytes // 1024:12} kB\n")


class Background:
    """One `berth` command, with its two streams in files."""

    def __init__(self, stem, *arguments, env=None, launcher=(), program=BERTH):
        self.started = time.monotonic()
        self.out, self.err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                [str(word) for word in (*launcher, program, *arguments)],
                stdout=out,
                stderr=err,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(f"--- {self.err.name}\n{self.err.read_text(errors='replace')[-3000:]}")

    def children(self):
        return psutil.Process(self.process.pid).children()

    def ranks(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [child for child in self.children() if child.name() == "berth-rank"]
        return []

    def seconds(self):
        return time.monotonic() - self.started

    def wait(self):
        return self.process.wait(timeout=120)

    def kill(self):
        self.process.kill()
        self.wait()


class Cluster:
    """A server and its workers, each with a state folder of its own."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.address = "127.0.0.1:0"
        self.env = {}
        self.launcher = ()  # For the clients.
        self.commands = []

    def start(self, command, *arguments, **options):
        stem = self.folder / f"{command}-{len(self.commands) + 1}"
        self.commands.append(Background(stem, command, *arguments, env=self.env, **options))
        return self.stack.enter_context(self.commands[-1])

    def start_server(self, *flags, **options):
        """A second call takes over the first's address and state."""
        state = self.folder / "server"
        server = self.start(
            "server", "--listen", self.address, "--state-dir", state, *flags, **options
        )
        self.address = wait_for(server.out.read_text).split()[-1]
        self.env["BERTH_SERVER"] = self.address
        return server

    def start_worker(self, name, devices=DEVICE, *flags, **options):
        worker = self.start(
            "worker", "--state_dir", self.folder / name, "--devices", devices, *flags, **options
        )
        wait_for(lambda: "has registered" in worker.err.read_text() or worker.process.poll())
        assert worker.process.poll() is None, worker.err.read_text()
        return worker

    def issue_tokens(self, **roles):
        """Takes each name's role, and returns the server's flags."""
        lines = []
        for name, role in roles.items():
            token = secrets.token_hex(16)
            (self.folder / f"{name}.token").write_text(token)
            lines.append(f"{name} {role} {token}\n")
        (self.folder / "tokens.txt").write_text("".join(lines))
        return ("--tokens-file", self.folder / "tokens.txt")

    def act_as(self, name):
        """Later commands, and workers, carry that name's token."""
        self.env["BERTH_TOKEN_FILE"] = str(self.folder / f"{name}.token")
        return self

    def ranks(self):
        return [rank for command in self.commands for rank in command.ranks()]

    def run(self, *arguments, **options):
        return run_program(*self.launcher, BERTH, *arguments, env=os.environ | self.env, **options)

    def submit(self, job, *flags):
        return self.run("submit", job, *flags).stdout.strip()

    def status(self, job_id):
        return json.loads(self.run("status", job_id, "--json").stdout)

    def listing(self, what):
        """Of "jobs" or "workers"."""
        return json.loads(self.run(what, "--json").stdout)

    def events(self, job_id, **options):
        """Waits for the job to end."""
        watched = self.run("watch", job_id, "--json", **{"timeout": 120} | options).stdout
        return read_json_lines(watched)

    def wait_until_training(self, job_id, attempt=1):
        def is_training():
            status = self.status(job_id)
            assert status["state"] in ("QUEUED", "RUNNING"), status
            return status["attempt"] == attempt and status["step"] > 0

        wait_for(is_training)

    def result(self, job_id):
        self.run("watch", job_id)
        self.run("fetch", job_id, self.folder / job_id)
        return Output(self.folder / job_id)

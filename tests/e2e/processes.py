"""Running `berth` in the background, alone or as a cluster on loopback."""

import json
import os
import subprocess
import time

import psutil
from harness import BERTH, Output, berth

DEVICE = "cpu@256MiB"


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


class Background:
    """One `berth` command, with its two streams in files."""

    def __init__(self, stem, *arguments, env=None):
        self.out, self.err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                [str(word) for word in (BERTH, *arguments)],
                stdout=out,
                stderr=err,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(f"--- {self.err.name}\n{self.err.read_text()[-3000:]}")

    def children(self):
        return psutil.Process(self.process.pid).children()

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
        self.started = 0

    def start(self, command, *arguments):
        self.started += 1
        stem = self.folder / f"{command}-{self.started}"
        return self.stack.enter_context(Background(stem, command, *arguments, env=self.env))

    def start_server(self, *flags):
        """A second call takes over the first's address and state."""
        state = self.folder / "server"
        server = self.start("server", "--listen", self.address, "--state-dir", state, *flags)
        self.address = wait_for(server.out.read_text).split()[-1]
        self.env["BERTH_SERVER"] = self.address
        return server

    def start_worker(self, name, devices=DEVICE):
        worker = self.start("worker", "--state_dir", self.folder / name, "--devices", devices)
        wait_for(lambda: "has registered" in worker.err.read_text())
        return worker

    def run(self, *arguments, **options):
        return berth(*arguments, env=os.environ | self.env, **options)

    def submit(self, job, *flags):
        return self.run("submit", job, *flags).stdout.strip()

    def status(self, job_id):
        return json.loads(self.run("status", job_id, "--json").stdout)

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

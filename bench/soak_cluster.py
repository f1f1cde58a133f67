"""The soak's server and workers: real processes on loopback, each restarted when it has ended."""

import asyncio
import json
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from command import BERTH, Keys

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))
from disks import SmallDisk  # noqa: E402
from gangs import on_one_core  # noqa: E402
from processes import DEVICE, Background, wait_for  # noqa: E402

# The server's lease and the workers' --rank-timeout. Every other setting is the default.
TIMEOUT_SECONDS = 2
PAUSE_SECONDS = 0.05
SENT_SIGNALS = (signal.SIGKILL, signal.SIGTERM)


class Node:
    """A machine with one `berth` command and its state folder."""

    def __init__(self, stack: ExitStack, folder: Path, name: str, *words: object) -> None:
        self.name, self.logs = name, folder / "logs"
        self.words = [*words, "--state-dir", folder / name]
        try:
            self.disk: SmallDisk | None = SmallDisk(stack, folder / name)
        except pytest.skip.Exception:
            self.disk = None
        self.state: Path = self.disk.path if self.disk else folder / name
        self.lives = 0
        self.down_until = 0.0
        # Whether a fault accounts for the end of this life.
        self.may_end = False
        self.start()
        stack.callback(lambda: self.command.kill())

    def start(self) -> None:
        self.lives += 1
        self.may_end = self.is_full()
        launcher = [*(self.disk.launcher if self.disk else ()), *on_one_core(-1)]
        stem = self.logs / f"{self.name}-{self.lives:03}"
        self.command = Background(stem, *self.words, launcher=launcher)
        self.process = psutil.Process(self.command.process.pid)

    def is_up(self) -> bool:
        return self.command.process.poll() is None

    def is_full(self) -> bool:
        return bool(self.disk and self.disk.filler.exists())

    def ranks(self) -> list[psutil.Process]:
        return self.command.ranks() if self.is_up() else []

    def files_in(self, *folders: str) -> list[Path]:
        return [path for folder in folders for path in (self.state / folder).glob("*")]


class Cluster:
    """All of it shares one core, so that each rank has one thread."""

    def __init__(self, stack: ExitStack, folder: Path, workers: int) -> None:
        (folder / "logs").mkdir()
        flags = ("--listen", "127.0.0.1:0", "--lease", TIMEOUT_SECONDS)
        self.server = Node(stack, folder, "server", "server", *flags)
        self.address: str = wait_for(self.server.command.out.read_text).split()[-1]
        self.server.words[self.server.words.index("127.0.0.1:0")] = self.address
        words = ("worker", "--server", self.address, "--devices", DEVICE)
        self.workers = [
            Node(stack, folder, f"worker-{index}", *words, "--rank-timeout", TIMEOUT_SECONDS)
            for index in range(workers)
        ]
        self.nodes = [self.server, *self.workers]
        self.unexplained_ends: list[str] = []

    async def supervise(self) -> None:
        """As a service manager would."""
        while True:
            for node in self.nodes:
                if node.is_up() or time.monotonic() < node.down_until:
                    continue
                code = node.command.process.returncode
                if not node.may_end or (code < 0 and -code not in SENT_SIGNALS):
                    self.unexplained_ends.append(f"{node.command.err} ended with {code}")
                node.start()
            await asyncio.sleep(PAUSE_SECONDS)

    def busy_workers(self) -> list[Node]:
        return [worker for worker in self.workers if worker.ranks()]

    async def call(self, *words: object) -> str:
        """Runs a client's command, and returns its output. Raises Refused if it fails."""
        pipe = asyncio.subprocess.PIPE
        client = await asyncio.create_subprocess_exec(
            BERTH, *map(str, words), "--server", self.address, stdout=pipe, stderr=pipe
        )
        out, err = await client.communicate()
        if client.returncode != 0:
            raise Refused(err.decode(errors="replace").strip())
        return out.decode()

    async def listing(self, what: str) -> list[Keys]:
        return json.loads(await self.call(what, "--json"))


class Refused(Exception):
    """A client's command has failed, as any may while a fault lasts."""

"""The soak's faults. They overlap freely, and each mends itself."""

import asyncio
import contextlib
import functools
import random
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime

import psutil
from soak_cluster import PAUSE_SECONDS, TIMEOUT_SECONDS, Cluster, Node, Refused

# How long the next fault waits for some job to be running, and how often it then aims at one.
WAIT_FOR_WORK_SECONDS = 3
AIMED_SHARE = 0.85


class Fault:
    """One fault. It counts only once it has called `fire`."""

    def __init__(self, cluster: Cluster, seed: int, fire: Callable[[str, bool], None]) -> None:
        """`fire` takes the victim's name, and whether a running attempt was hit."""
        self.cluster, self.fire = cluster, fire
        self.random = random.Random(seed)
        # A third of the faults that last do so for longer than the timeouts.
        self.seconds = self.random.uniform(0, 1.5 * TIMEOUT_SECONDS)
        is_aimed = self.random.random() < AIMED_SHARE
        self.worker = self.random.choice((is_aimed and cluster.busy_workers()) or cluster.workers)

    async def kill_a_rank(self) -> None:
        for rank in self.worker.ranks():
            with contextlib.suppress(psutil.NoSuchProcess):
                rank.kill()
                self.fire(self.worker.name, True)

    async def kill_a_worker(self) -> None:
        await self._kill([self.worker])

    async def kill_the_server(self) -> None:
        await self._kill([self.cluster.server])

    async def kill_all_workers_at_once(self) -> None:
        await self._kill(self.cluster.workers)

    async def kill_all_workers_in_turn(self) -> None:
        """They stay away for long enough that jobs are given to the dead."""
        others = [worker for worker in self.cluster.workers if worker is not self.worker]
        self.random.shuffle(others)
        self.seconds += TIMEOUT_SECONDS
        await self._kill([self.worker, *others], apart=TIMEOUT_SECONDS / 6)

    async def kill_every_rank_of_a_worker(self) -> None:
        """For a spell, as the kernel's OOM killer would."""
        end, has_fired = time.monotonic() + 2 * TIMEOUT_SECONDS + self.seconds, False
        while time.monotonic() < end:
            for rank in self.worker.ranks():
                with contextlib.suppress(psutil.NoSuchProcess):
                    rank.kill()
                    if not has_fired:
                        self.fire(self.worker.name, True)
                    has_fired = True
            await asyncio.sleep(PAUSE_SECONDS)

    async def suspend_a_rank(self) -> None:
        for rank in self.worker.ranks():
            await self._suspend(rank, self.worker)

    async def suspend_a_worker(self) -> None:
        await self._suspend(self.worker.process, self.worker)

    async def suspend_the_server(self) -> None:
        await self._suspend(self.cluster.server.process, self.cluster.server)

    async def terminate_a_worker(self) -> None:
        if self.worker.is_up():
            self._fire_on([self.worker])
            self.worker.may_end = True
            self.worker.process.terminate()

    async def drain_a_worker(self) -> None:
        was_busy = bool(self.worker.ranks())
        with contextlib.suppress(Refused, FileNotFoundError):
            await self._drain()
            self.fire(self.worker.name, was_busy)
            await asyncio.sleep(self.seconds)
        # A call that failed may yet have taken effect, and a restarted worker inherits the drain.
        while True:
            with contextlib.suppress(Refused, FileNotFoundError):
                return await self._drain("--undo")
            await asyncio.sleep(TIMEOUT_SECONDS / 4)

    async def fill_a_workers_disk(self) -> None:
        await self._fill(self.worker)

    async def fill_the_servers_disk(self) -> None:
        await self._fill(self.cluster.server)

    def _fire_on(self, nodes: list[Node]) -> None:
        served = self.cluster.workers if self.cluster.server in nodes else nodes
        self.fire(" ".join(node.name for node in nodes), any(node.ranks() for node in served))

    async def _kill(self, nodes: list[Node], apart: float = 0) -> None:
        if not (living := [node for node in nodes if node.is_up()]):
            return
        self._fire_on(living)
        for node in living:
            node.may_end, node.down_until = True, time.monotonic() + self.seconds
            node.command.process.kill()
            await asyncio.sleep(apart)

    async def _suspend(self, process: psutil.Process, node: Node) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                return
            process.suspend()
            self._fire_on([node])
            await asyncio.sleep(self.seconds)
            process.resume()

    async def _drain(self, *flags: str) -> None:
        worker_id = (self.worker.state / "berth.worker-id").read_text()
        await self.cluster.call("drain", worker_id, *flags)

    async def _fill(self, node: Node) -> None:
        if node.disk is None or node.is_full():
            return
        node.disk.fill()
        self._fire_on([node])
        await asyncio.sleep(self.seconds)
        node.disk.unfill()


WEIGHTS: dict[Callable[[Fault], Coroutine[None, None, None]], int] = {
    Fault.kill_a_rank: 20,
    Fault.kill_a_worker: 12,
    Fault.kill_the_server: 5,
    Fault.kill_all_workers_at_once: 2,
    Fault.kill_all_workers_in_turn: 2,
    Fault.kill_every_rank_of_a_worker: 3,
    Fault.suspend_a_rank: 12,
    Fault.suspend_a_worker: 12,
    Fault.suspend_the_server: 5,
    Fault.terminate_a_worker: 10,
    Fault.drain_a_worker: 8,
    Fault.fill_a_workers_disk: 6,
    Fault.fill_the_servers_disk: 3,
}


class Faults:
    """The seed settles the order of the faults and their lengths, though not what they meet."""

    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster = cluster
        self.random = random.Random(seed)
        self.fired: Counter[str] = Counter()
        self.hits: Counter[str] = Counter()

    async def inflict(self, count: int, mean_gap: float) -> None:
        """Returns once at least `count` have fired, and all are mended."""
        async with asyncio.TaskGroup() as lasting:
            while self.fired.total() < count:
                await asyncio.sleep(self.random.expovariate(1 / mean_gap))
                deadline = time.monotonic() + WAIT_FOR_WORK_SECONDS
                while not self.cluster.busy_workers() and time.monotonic() < deadline:
                    await asyncio.sleep(PAUSE_SECONDS)
                (kind,) = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
                fire = functools.partial(self._record, kind.__name__.replace("_", " "))
                lasting.create_task(kind(Fault(self.cluster, self.random.getrandbits(64), fire)))

    def _record(self, kind: str, victim: str, hit: bool) -> None:
        self.fired[kind] += 1
        self.hits[kind] += hit
        with (self.cluster.server.logs / "faults.txt").open("a") as log:
            print(f"{datetime.now(UTC):%FT%T.%f}Z {kind}: {victim}", file=log)

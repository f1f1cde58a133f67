"""Ways for berth to use two cores, and to share them, for throughput.py to time."""

import contextlib
import dataclasses
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from speed_jobs import JOBS, SpeedJob, prepare
from speed_trials import try_berth

TWO_THROUGH_SHARED_MEMORY = (
    "mpirun -np 2 --bind-to none --allow-run-as-root --oversubscribe"
    " --mca pml ob1 --mca btl self,vader"
)


class Placement(NamedTuple):
    cores: str
    devices: str = "cpu"
    launcher: str = ""
    busy_loops: int = 0  # Beside the job, on its cores.


def two_cores() -> tuple[str, str, str]:
    """The first, the second, and both."""
    first, second, *_ = map(str, sorted(os.sched_getaffinity(0)))
    return first, second, f"{first},{second}"


@contextlib.contextmanager
def busy_loops(place: Placement) -> Iterator[None]:
    command = ["taskset", "--cpu-list", place.cores, "sh", "-c", "while :; do :; done"]
    with contextlib.ExitStack() as stack:
        for _ in range(place.busy_loops):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield


def compare_setups(
    title: str, job: SpeedJob, setups: dict[str, list[Placement]], data: Path | None, rounds: int
) -> list[str]:
    """A setup's jobs run at the same time, and their rates are added. The first is the baseline."""

    def rates_on(place: Placement) -> list[float]:
        prefix = ("taskset", "--cpu-list", place.cores, *place.launcher.split())
        with busy_loops(place):
            steps = try_berth(job, keys, place.devices, prefix).steps[job.untimed_steps :]
        return [step["tokens"] / step["seconds"] for step in steps]

    rates: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        keys = prepare(job, data, Path(folder))
        for name in [*setups] * rounds:
            rates[name] += [
                sum(step) for step in zip(*pool.map(rates_on, setups[name]), strict=True)
            ]
    baseline = next(iter(setups))
    lines = [f"{title:10}{'tokens/s':>10}{'range':>18}{baseline + ' ×':>12}"]
    for name, found in rates.items():
        spread = f"{min(found):,.0f} to {max(found):,.0f}"
        gain = median(found) / median(rates[baseline])
        lines.append(f"{name:10}{median(found):10,.0f}{spread:>18}{gain:12.2f}")
    return lines


def compare_ranks(data: Path | None, rounds: int) -> list[str]:
    """Ways to use a second core. Two ranks get one each, in the layout that the planner picks.

    Cores share caches, memory and a power budget. Two separate jobs, one on each core, show how
    much the machine would let two ranks gain if they exchanged nothing.
    """
    first, second, both = two_cores()
    setups = {
        "one rank": [Placement(first)],
        "two ranks": [Placement(both, devices="2xcpu")],
        "under MPI": [Placement(both, launcher=TWO_THROUGH_SHARED_MEMORY)],
        "two cores": [Placement(both)],
        "two jobs": [Placement(first), Placement(second)],
    }
    job = dataclasses.replace(JOBS["bert"], timed_steps=2)
    return compare_setups("ranks", job, setups, data, rounds)


def compare_sharing(data: Path | None, rounds: int) -> list[str]:
    """A job of two threads, with and without others on its cores.

    If waiting cost nothing, two jobs together would equal one alone, and one that left a core to
    a busy loop would equal one thread.
    """
    *_, both = two_cores()
    setups = {
        "alone": [Placement(both)],
        "one thread": [Placement(both, launcher="env OMP_NUM_THREADS=1")],
        "busy loop": [Placement(both, busy_loops=1)],
        "two jobs": [Placement(both), Placement(both)],
    }
    return compare_setups("sharing", JOBS["minilm"], setups, data, rounds)

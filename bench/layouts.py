"""Times every layout that fits on CPU ranks, against the planner's predictions and its pick.

Each layout is trained by the real command with its four pins set. Layouts take turns, so that a
slow spell of the machine falls on all of them. Exits 1 if a pick is over 10% from the fastest.
"""

import argparse
import itertools
import json
import random
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from command import BERTH, read_metrics

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "google-bert/bert-base-cased"
# Each is one token for both models.
WORDS = ["the", "of", "and", "to", "in", "was", "is", "for", "on", "with", "river", "house"]
ALLOWED_RATIO = 1.10
# The first step pays for page faults and for generating kernels.
UNTIMED_STEPS = 1


class Job(NamedTuple):
    model: str
    words: tuple[int, int]  # The fewest and the most in a row.
    batch_size: int
    memory: str  # Of each rank.
    steps: int  # Timed in each round.


JOBS = {
    "minilm-short-small": Job(MINILM, (6, 14), 4, "2GiB", 8),
    "minilm-short-large": Job(MINILM, (6, 30), 64, "2GiB", 2),
    "minilm-long-single": Job(MINILM, (400, 400), 1, "2GiB", 3),
    "minilm-long-tight": Job(MINILM, (200, 250), 4, "300MiB", 2),
    "bert-short-small": Job(BERT, (10, 30), 4, "3GiB", 2),
    "bert-long-tight": Job(BERT, (100, 126), 4, "1300MiB", 1),
}


class Layout(NamedTuple):
    data_parallel: int
    tensor_parallel: int
    recompute: bool
    shard_optimizer: bool

    def pins(self) -> list[str]:
        return [f"--{key}={str(value).lower()}" for key, value in self._asdict().items()]

    def __str__(self) -> str:
        extras = ", recompute" * self.recompute + ", sharded" * self.shard_optimizer
        return f"data {self.data_parallel} × tensor {self.tensor_parallel}{extras}"


def all_layouts(ranks: int) -> list[Layout]:
    counts, switches = range(1, ranks + 1), [False, True]
    return [
        Layout(data, tensor, recompute, sharded)
        for data, tensor, recompute, sharded in itertools.product(
            counts, counts, switches, switches
        )
        if data * tensor <= ranks and (data > 1 or not sharded)
    ]


def write_job(job: Job, folder: Path) -> Path:
    rng = random.Random(0)
    steps = UNTIMED_STEPS + job.steps
    rows = [
        f"{' '.join(rng.choices(WORDS, k=rng.randint(*job.words)))},{row % 2}\n"
        for row in range(steps * job.batch_size)
    ]
    (folder / "train.csv").write_text("".join(["text,label\n", *rows]))
    keys = {"model": job.model, "train_file": "train.csv", "batch_size": job.batch_size}
    (folder / "job.json").write_text(json.dumps(keys | {"max_steps": steps, "logging_steps": 1}))
    return folder / "job.json"


def berth(*words: str, may_refuse: bool = False) -> Any:
    """The command's JSON, or None for a plan that is impossible or does not fit."""
    result = subprocess.run([str(BERTH), *words, "--json"], capture_output=True, text=True)
    if may_refuse and result.returncode in (2, 3):
        return None
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def compare_layouts(
    title: str,
    layouts: list[Layout],
    rounds: int,
    plan_with: Callable[[list[str]], Any],
    train_with: Callable[[list[str]], Path],
) -> float:
    """Prints a job's table, and returns the pick's time as a multiple of the fastest.

    The two functions take pins. One gives the plan or None, and the other the output folder.
    """
    chosen = plan_with([])
    pick = Layout(*(chosen[key] for key in Layout._fields))
    predicted = {
        layout: plan["predicted_step_seconds"]
        for layout in dict.fromkeys([*layouts, pick])
        if (plan := plan_with(layout.pins()))
    }

    timings: dict[Layout, list[list[float]]] = {layout: [] for layout in predicted}
    for round_number in range(rounds):
        for layout in random.Random(round_number).sample(list(predicted), len(predicted)):
            steps = read_metrics(train_with(layout.pins()))[UNTIMED_STEPS:]
            timings[layout].append([step["seconds"] for step in steps])
    # A step has the same rows in every round, and noise only ever adds to its time.
    measured = {
        layout: statistics.mean(map(min, zip(*runs, strict=True)))
        for layout, runs in timings.items()
    }

    fastest = min(measured.values())
    print(f"\n{title}")
    print(f"  {'layout':42}{'predicted':>10}{'measured':>10}{'spread':>8}{'ratio':>7}")
    for layout in sorted(measured, key=measured.__getitem__):
        totals = [sum(run) for run in timings[layout]]
        print(
            f"{'*' if layout == pick else ' '} {layout!s:42}{predicted[layout]:9.3f}s"
            f"{measured[layout]:9.3f}s{max(totals) / min(totals) - 1:8.0%}"
            f"{measured[layout] / fastest:7.2f}",
            flush=True,
        )
    return measured[pick] / fastest


def compare_here(name: str, ranks: int, rounds: int, folder: Path) -> float:
    job = JOBS[name]
    where = [str(write_job(job, folder)), "--devices", f"{ranks}xcpu@{job.memory}"]

    def train_with(pins: list[str]) -> Path:
        berth("train", *where, *pins, "--overwrite")
        return folder / "out"

    return compare_layouts(
        f"{name}: {job.model}, batch {job.batch_size}, {where[-1]}",
        all_layouts(ranks),
        rounds,
        lambda pins: berth("plan", *where, *pins, may_refuse=True),
        train_with,
    )


def judge_picks(ratios: dict[str, float]) -> None:
    print("\nThe pick (*), as a multiple of the fastest layout's time:")
    for name, ratio in ratios.items():
        print(f"  {name:36}{ratio:6.2f}")
    if max(ratios.values()) > ALLOWED_RATIO:
        raise SystemExit(f"a pick is more than {ALLOWED_RATIO - 1:.0%} slower than the fastest")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()

    ratios = {}
    for name in args.jobs:
        with tempfile.TemporaryDirectory() as folder:
            ratios[name] = compare_here(name, args.ranks, args.rounds, Path(folder))
    judge_picks(ratios)


if __name__ == "__main__":
    main()

"""Inflicts random faults on a real server and real workers, and accounts for every job.

The jobs are tiny and checkpoint seldom. Some have one rank, and some span two workers. Exits with 1
if a job is lost, fails or never ends, if a result differs by a bit from that of an unbroken run, if
a process ends for no reason, or if any file is left once the jobs have been deleted. The logs are
then kept.

Run it with the tests' Python. It takes the command from $BERTH_BUILD_DIR, or else from build/, and
fills no disk but those that it mounts for itself.
"""

import argparse
import asyncio
import contextlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

from soak_cluster import Cluster
from soak_faults import Faults
from soak_jobs import User

PROGRESS_SECONDS = 30
# After the last fault: for the jobs to end, and then for their files to go.
ENDING_SECONDS = 300
CLEARING_SECONDS = 60


async def show_progress(faults: Faults, user: User) -> None:
    began = time.monotonic()
    while True:
        await asyncio.sleep(PROGRESS_SECONDS)
        print(
            f"{time.monotonic() - began:4.0f} s: {faults.fired.total()} faults; "
            f"{len(user.matched)} results match, {len(user.differing)} differ; "
            f"{len(user.failed)} jobs failed, {len(user.lost)} lost",
            flush=True,
        )


async def files_left(cluster: Cluster) -> list[str]:
    """A worker's artifacts are its cache, which stays."""
    deadline = time.monotonic() + CLEARING_SECONDS
    while True:
        left = cluster.server.files_in("artifacts", "scratch")
        for worker in cluster.workers:
            left += worker.files_in("berth.checkpoints", "scratch")
        if not left or time.monotonic() > deadline:
            return [f"{'/'.join(path.parts[-3:])}, {path.stat().st_size} bytes" for path in left]
        await asyncio.sleep(0.5)


async def soak(cluster: Cluster, user: User, arguments: argparse.Namespace) -> bool:
    faults, began = Faults(cluster, arguments.seed), time.monotonic()
    async with asyncio.TaskGroup() as group:
        endless = [
            group.create_task(task) for task in (cluster.supervise(), show_progress(faults, user))
        ]
        working = group.create_task(user.work())
        await faults.inflict(arguments.faults, arguments.gap)
        user.is_submitting = False
        await asyncio.wait([working], timeout=ENDING_SECONDS)
        left = await files_left(cluster)
        for task in (working, *endless):
            task.cancel()

    print(f"\n{'Fault':32}Fired  Hit a running attempt")
    for kind, count in faults.fired.most_common():
        print(f"{kind:32}{count:5}  {faults.hits[kind]:5}")
    print(f"{'all':32}{faults.fired.total():5}  {faults.hits.total():5}")
    if cluster.server.disk is None:
        print("No disk was filled: this user cannot mount a file system of its own.")
    print(
        f"\n{len(user.matched)} of {user.submitted} jobs gave the unbroken run's result, bit for "
        f"bit.\n{user.across_workers} spanned two workers. They took {user.attempts} attempts and "
        f"{time.monotonic() - began:.0f} s."
    )
    problems = {
        "jobs lost": user.lost,
        "jobs failed": user.failed,
        "jobs never ended": list(user.open),
        "results differ": user.differing,
        "processes ended for no reason": cluster.unexplained_ends,
        "files left": left,
    }
    for what, cases in problems.items():
        print(len(cases), what, *(f"\n  {case}" for case in cases[:20]))
    return not any(problems.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000, help="how many must fire")
    parser.add_argument("--gap", type=float, default=0.55, help="the mean seconds between faults")
    parser.add_argument("--workers", type=int, default=4)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="berth-soak-"))
    print(f"The logs are in {folder}/logs.", flush=True)
    with contextlib.ExitStack() as stack:
        cluster = Cluster(stack, folder, arguments.workers)
        is_sound = asyncio.run(soak(cluster, User(cluster, folder, arguments.seed), arguments))
    if not is_sound:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

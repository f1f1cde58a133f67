"""Times how long a BERT-base checkpoint holds training up, with room for a snapshot and without.

The weights are random and the batch is one short row, since only the size of the state matters. The
pause is timed from outside: from the line of the step that is saved to the line of the next, less
that next step's own time. It needs about 5 GiB of memory, and 4 GiB under TMPDIR.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import speed_jobs
from command import BERTH, Keys, read_metrics, read_report, train_command

SAVE_STEPS = 12
SAVES = 3
JOB = replace(
    speed_jobs.JOBS["bert"], batch_size=1, untimed_steps=0, timed_steps=SAVE_STEPS * (SAVES + 1)
)


def first_device_plan(job: Keys, folder: Path, device: str) -> Keys:
    _, _, *arguments = train_command(job, folder / "planned", device)
    plan = subprocess.check_output([str(BERTH), "plan", "--json", *arguments])
    return json.loads(plan)["devices"][0]


def show_run(name: str, job: Keys, output: Path, device: str) -> None:
    ended: dict[int, float] = {}
    writes = []
    command = train_command(job, output, device)
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as training:
        assert training.stderr
        for line in training.stderr:
            if step := re.match(r"step (\d+)/", line):
                ended[int(step[1])] = time.perf_counter()
            elif saved := re.search(r"saved in ([\d.]+) s", line):
                writes.append(float(saved[1]))
    if training.returncode != 0:
        raise SystemExit(f"berth exited {training.returncode}")

    seconds = {line["step"]: line["seconds"] for line in read_metrics(output)}
    saved_steps = range(SAVE_STEPS, JOB.steps, SAVE_STEPS)
    pauses = [ended[step + 1] - ended[step] - seconds[step + 1] for step in saved_steps]
    # The steps before the first checkpoint give the pace of a run that never saves.
    pace = statistics.median(seconds[step] for step in range(2, SAVE_STEPS + 1))
    lost = ended[JOB.steps] - ended[SAVE_STEPS] - pace * (JOB.steps - SAVE_STEPS)
    snapshot = read_report(output)["plan"]["devices"][0]["snapshot_bytes"]
    print(
        f"{name:14}{snapshot / 2**20:9,.0f} MiB{statistics.median(pauses):9.3f} s"
        f"{statistics.median(writes):9.1f} s{lost / SAVES:12.2f} s"
    )
    shutil.rmtree(output)


def seconds_of_memcpy(size: int) -> float:
    source, copy = np.ones(size, np.uint8), np.ones(size, np.uint8)
    times = []
    for _ in range(SAVES):
        start = time.perf_counter()
        np.copyto(copy, source)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="one, with no cap: cpu or cuda:0")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = speed_jobs.prepare(JOB, None, folder)
        job |= {"save_steps": SAVE_STEPS, "save_total_limit": 1}
        roomy = first_device_plan(job, folder, device)
        if roomy["snapshot_bytes"] == 0:
            raise SystemExit(f"{device} has no room for a snapshot")
        print(f"{'':14}{'snapshot':>13}{'pause':>11}{'write':>11}{'lost in all':>14}")
        show_run("with room", job, folder / "roomy", device)
        show_run("without", job, folder / "cramped", f"{device}@{roomy['planned_bytes'] - 1}")
    print(f"{'one memcpy':27}{seconds_of_memcpy(roomy['snapshot_bytes']):9.3f} s")


if __name__ == "__main__":
    main()

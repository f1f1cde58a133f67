"""One timed run of berth or of PyTorch, each watched from outside in the same way."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from command import Keys, read_metrics, read_report, train_command
from speed_jobs import SpeedJob

# Otherwise each large tensor is mapped anew, and pays for its page faults in every step.
KEEP_FREED_MEMORY = f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**36}"


class Trial(NamedTuple):
    steps: list[Keys]  # Each has its `seconds`, and its `tokens` or its rows' `lengths`.
    start_seconds: float  # From the command to the start of the first step.
    peak_bytes: int  # Resident, in all its processes; on a GPU, of the tensors there.


class Watched(NamedTuple):
    lines: list[str]  # One for each step.
    first_step_end: float
    resident_bytes: int


def most_resident(process: psutil.Process) -> int:
    """The sum of its own and its descendants' high-water marks."""
    kibibytes = 0
    with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        for member in [process, *process.children(recursive=True)]:
            status = Path(f"/proc/{member.pid}/status").read_text()
            kibibytes += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
    return kibibytes * 1024


def watch(command: list[str], on_card: bool) -> Watched:
    start = time.monotonic()
    said, steps, ends, resident = [], [], [], 0
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        assert child.stdout
        process = psutil.Process(child.pid)
        for line in child.stdout:
            said.append(line)
            if line.startswith("step "):
                steps.append(line.removeprefix("step "))
                ends.append(time.monotonic() - start)
                resident = resident if on_card else max(resident, most_resident(process))
    if child.returncode != 0:
        raise SystemExit("".join(said))
    return Watched(steps, ends[0], resident)


def try_berth(job: SpeedJob, keys: Keys, devices: str, prefix: tuple[str, ...] = ()) -> Trial:
    on_card = job.device != "cpu"
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out"
        watched = watch([*prefix, *train_command(keys, output, devices)], on_card)
        steps = read_metrics(output)
        peak = max(read_report(output)["peak_bytes"]) if on_card else watched.resident_bytes
    return Trial(steps, watched.first_step_end - steps[0]["seconds"], peak)


def try_peer(job: SpeedJob, keys: Keys, form: str) -> Trial:
    command = [sys.executable, str(Path(__file__).with_name("speed_peer.py")), json.dumps(keys)]
    command += ["--form", form, "--device", job.device, "--rows", str(job.peer_rows)]
    if form in ("tuned", "banded"):
        command = ["env", f"GLIBC_TUNABLES={KEEP_FREED_MEMORY}", *command]
    watched = watch(command, job.device != "cpu")
    steps = [json.loads(line) for line in watched.lines]
    peak = steps[-1]["peak_bytes"] or watched.resident_bytes
    return Trial(steps, watched.first_step_end - steps[0]["seconds"], peak)

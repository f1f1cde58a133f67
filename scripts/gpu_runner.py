"""Runs gpu-check's commands within its deadline, and passes on what they find as they find it.

All that a command prints goes to the log. Results and measurements also go to the terminal: those
of GoogleTest, and lines that begin with "passed: ", "failed: ", "skipped: " or "measured: ".
"""

import contextlib
import ctypes
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import psutil

OWN_LINE = re.compile(r"(passed|failed|skipped|measured): (.*)")
GOOGLETEST_LINE = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] (\S+?),?(?: .*)? \(\d+ ms\)")
GOOGLETEST_WORDS = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
# A command that is interrupted has this long to say where it was, and to end its own processes.
GRACE_SECONDS = 3
PR_SET_PDEATHSIG = 1


class Log:
    """The one log, of which the terminal gets a part. Any thread may write."""

    def __init__(self, path: Path, began: float) -> None:
        self.path, self.began = path, began
        self.file = path.open("a", buffering=1, encoding="utf-8")
        self.lock = threading.Lock()

    def keep(self, line: str) -> None:
        with self.lock:
            print(line, file=self.file)

    def say(self, line: str, timed: bool = True) -> None:
        line = f"{time.time() - self.began:4.0f} s  {line}" if timed else line
        with self.lock:
            print(line, file=self.file)
            print(line, flush=True)


class End(Enum):
    FINISHED = "finished"
    HUNG = "hung"
    STOPPED = "stopped"  # By the deadline or by a signal, and so through no fault of its own.


@dataclass
class Tally:
    lines: list[tuple[str, str]] = field(default_factory=list)  # Each one's kind and text.
    stopped: bool = False

    def of(self, *kinds: str) -> list[str]:
        return [text for kind, text in self.lines if kind in kinds]


def interrupt_when_orphaned() -> None:
    """In a child. Should gpu-check be killed, its command still ends the servers that it began."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGINT)


def end_with_descendants(child: subprocess.Popen[str]) -> None:
    family = psutil.Process(child.pid).children(recursive=True)
    child.send_signal(signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_SECONDS)
    child.kill()
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


class Runner:
    def __init__(self, log: Log, folder: Path, stop_at: float) -> None:
        """Commands run in `folder`, and none is still running at the time `stop_at`."""
        self.log, self.folder = log, folder
        self.stop_at = stop_at - GRACE_SECONDS

    def stop(self) -> None:
        self.stop_at = 0

    def out_of_time(self) -> bool:
        return time.time() >= self.stop_at

    def record(self, tally: Tally, kind: str, text: str) -> None:
        tally.lines.append((kind, text))
        self.log.say(f"{'FAILED' if kind == 'failed' else kind:9}{text}")

    def run(self, name: str, command: list[str], seconds: float, tally: Tally) -> bool:
        """Whether it finished with no failure. One that crashes or hangs fails under `name`."""
        last_lines: deque[str] = deque(maxlen=12)
        failures: list[str] = []

        def relay(line: str) -> bool:
            if own := OWN_LINE.fullmatch(line):
                kind, text = own.groups()
            elif theirs := GOOGLETEST_LINE.fullmatch(line):
                kind, text = GOOGLETEST_WORDS[theirs[1]], theirs[2]
            else:
                last_lines.append(line)
                self.log.keep(line)
                return False
            self.record(tally, kind, text)
            if kind == "failed":
                failures.append(text)
                self.show(last_lines)
            last_lines.clear()
            return True

        end, status = self.follow(command, seconds, relay)
        if end == End.STOPPED:
            tally.stopped = True
        elif end == End.HUNG or (status != 0 and not failures):
            how = f"hung for {seconds:.0f} s" if end == End.HUNG else f"ended with status {status}"
            self.record(tally, "failed", f"{name} {how}")
            self.show(last_lines)
        return end == End.FINISHED and status == 0 and not failures

    def show(self, lines: deque[str]) -> None:
        for line in lines:
            self.log.say(f"{'':17}| {line[:160]}", timed=False)

    def follow(
        self, command: list[str], seconds: float, take_line: Callable[[str], bool | None]
    ) -> tuple[End, int]:
        """Runs a command, and gives each line of its output and errors to `take_line`.

        It has hung once `seconds` pass with no line that `take_line` calls a result.
        """
        if self.out_of_time():
            return End.STOPPED, 0
        self.log.keep(f"$ {shlex.join(command)}")
        child = subprocess.Popen(
            command,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=interrupt_when_orphaned,
        )

        hung_at = time.time() + seconds

        def read() -> None:
            nonlocal hung_at
            for line in child.stdout or ():
                if take_line(line.rstrip("\n")):
                    hung_at = time.time() + seconds

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        end = End.FINISHED
        while child.poll() is None and end == End.FINISHED:
            time.sleep(0.02)
            if self.out_of_time() or time.time() >= hung_at:
                end = End.STOPPED if self.out_of_time() else End.HUNG
        if child.poll() is None:
            end_with_descendants(child)
        # What a crashed command has left behind would keep the pipe open.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        reader.join(timeout=1)
        return end, child.wait()

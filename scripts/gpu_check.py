"""Runs everything that needs a GPU, the most informative checks first.

Exits 0 if nothing failed, 1 if something did, and 2 if nothing could be checked.
"""

import argparse
import importlib.metadata
import math
import os
import shlex
import signal
import site
import sys
import sysconfig
import tempfile
import textwrap
import time
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
# The bundle carries pytest and psutil, for a Python that lacks them.
CARRIED = TOP / "python-packages"
site.addsitedir(str(CARRIED))

from gpu_runner import Log, Runner, Tally  # noqa: E402
from gpu_sections import (  # noqa: E402
    FOR_ANY_CARD,
    ONLY_REHEARSED,
    SECTIONS,
    TEST_SECONDS,
    Bench,
    CannotCheck,
)

# For removing the scratch folder and printing the summary.
CLOSING_SECONDS = 4
MAIN_JOB_FLAGS = ("data", "validation", "text-column", "label-column", "model", "steps")
ROW = "{:13} {:8} {:>6} {:>6} {:>7} {:>7}"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def existing_file(text: str) -> str:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"'{text}' is not a file")
    return os.path.abspath(text)


def folder_or_name(text: str) -> str:
    return os.path.abspath(text) if Path(text).exists() else text


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "gpu-check",
        description=__doc__,
        epilog=textwrap.fill(
            f"The sections, in order: {' '.join(SECTIONS)}", break_on_hyphens=False
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="by default all; doctor always comes first")
    add("--deadline", type=positive, metavar="SECONDS", help="stop in time to have ended by then")
    add("--rehearse", action="store_true", help="run on the CPU, to try all this without a card")
    add("--jobs", type=positive, metavar="N", help="tests that may share the card")
    add("--python", metavar="PROGRAM", help="one with PyTorch and transformers 5")
    add("--logs", type=Path, metavar="FOLDER", help="for gpu-check.log, which is added to")
    add = parser.add_argument_group("the main job").add_argument
    add("--data", type=existing_file, metavar="FILE", help="labelled rows: .tsv, .csv or .jsonl")
    add("--validation", type=existing_file, metavar="FILE", help="more of them, to score on")
    add("--text-column", action="append", metavar="NAME", help="twice for pairs")
    add("--label-column", metavar="NAME")
    add("--model", type=folder_or_name, help="a BERT, by default bert-base-cased")
    add("--steps", type=positive, metavar="N", help="by default 345, and 3 in a rehearsal")
    arguments = parser.parse_intermixed_args()
    for name in set(arguments.sections) - set(SECTIONS):
        parser.error(f"'{name}' is not a section; they are {', '.join(SECTIONS)}")
    if not arguments.data and (
        arguments.validation or arguments.text_column or arguments.label_column
    ):
        parser.error("--validation and the columns' names need --data")
    return arguments


def flags_again(arguments: argparse.Namespace, *names: str) -> list[str]:
    flags = []
    for name in names:
        given = getattr(arguments, name.replace("-", "_"))
        for value in filter(None, given if isinstance(given, list) else [given]):
            flags.append(f"--{name}" if value is True else f"--{name}={value}")
    return flags


def prepare_environment(build: Path, scratch: Path, rehearse: bool) -> None:
    def append(name: str, *folders: Path) -> None:
        present = [str(folder) for folder in folders if folder.is_dir()]
        os.environ[name] = os.pathsep.join(filter(None, [os.environ.get(name), *present]))

    # NVIDIA's libraries may be installed only with PyTorch, or only in the toolkit's folder.
    # PyTorch's come first, since it would load these in place of its own.
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    with_pytorch = sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib"))
    append("LD_LIBRARY_PATH", *with_pytorch, toolkit / "lib64", toolkit / "lib")
    append("PATH", toolkit / "bin")
    append("PYTHONPATH", TOP / "tests/e2e", TOP / "tests/gpu", TOP / "bench", CARRIED)

    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    defaults = {"HF_HOME": str(cache / "huggingface"), "NCCL_DEBUG": "WARN"}
    if rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    else:
        # A trial or a command that hangs must be given up while there is time to go on without it.
        defaults |= {"BERTH_SELF_CHECK_SECONDS": "45", "BERTH_COMMAND_SECONDS": str(TEST_SECONDS)}
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    os.environ |= {
        "BERTH_BUILD_DIR": str(build),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "TMPDIR": str(scratch),
        # The self-check and the card's rates are then found afresh, and only once.
        "XDG_CACHE_HOME": str(scratch / "cache"),
    }


def describe_software(build: Path) -> str:
    if not (build / "gpu_tests").exists():
        raise CannotCheck(f"{build} has no tests; scripts/gpu-bundle builds them")
    versions = {each.name: each.version for each in importlib.metadata.distributions()}
    peers = [f"{name} {versions.get(name, 'absent')}" for name in ("torch", "transformers")]
    revision = TOP / "REVISION"
    ours = f"the bundle made from {revision.read_text().strip()}" if revision.exists() else build
    return f"Checking {ours}, beside {' and '.join(peers)}."


def verdict_of(tally: Tally, rehearse: bool) -> str:
    if tally.of("failed"):
        return "FAILED"
    if tally.stopped:
        return "stopped"
    if tally.of("passed"):
        return "ok"
    # On a card, a section that has checked nothing has not passed.
    return "skipped" if rehearse else "FAILED"


def check(bench: Bench, names: list[str], flags: list[str]) -> int:
    log, rehearse = bench.runner.log, bench.device == "cpu"
    rows = [ROW.format("section", "result", "passed", "failed", "skipped", "seconds")]
    verdicts, figures, failures, left = {}, [], [], list(names)
    for name in names:
        if bench.runner.out_of_time() or not (bench.card_is_sound or name in FOR_ANY_CARD):
            continue
        log.say(f"== {name}")
        tally, start = Tally(), time.time()
        SECTIONS[name](bench, tally)
        verdicts[name] = verdict_of(tally, rehearse)
        counts = (len(tally.of(kind)) for kind in ("passed", "failed", "skipped"))
        rows.append(ROW.format(name, verdicts[name], *counts, round(time.time() - start)))
        failures += [f"FAILED in {name}: {failure}"[:200] for failure in tally.of("failed")]
        figures += tally.of("measured", "passed") if name == "job" else tally.of("measured")
        if not tally.stopped:
            left.remove(name)

    # What matters most comes last, where it is seen even if only the end of the output is kept.
    lines = ["", *figures, "", *rows, *failures]
    off = os.environ.get("BERTH_PATHS_OFF")
    setting = f"BERTH_PATHS_OFF={shlex.quote(off)} " if off else ""
    if left and not bench.card_is_sound:
        lines.append(f"Not run, as the device failed its self-check: {' '.join(left)}")
    elif left:
        words = [os.environ.get("BERTH_CHECK_COMMAND", "scripts/gpu-check"), *flags, *left]
        lines.append(f"Stopped with {len(left)} of {len(names)} sections unfinished. To go on:")
        lines.append(f"  {setting}{shlex.join(words)}")
    elif off:
        lines.append(f"The checks ended with {setting}in force.")
    lines.append(f"The log is {log.path}.")
    if rehearse:
        lines.append("This was a rehearsal on the CPU. It says nothing about any GPU.")
    log.say("\n".join(lines), timed=False)
    if "FAILED" in verdicts.values():
        return 1
    if left and left[0] in names[:2]:
        print(f"gpu-check: stopped before `{left[0]}` had finished", file=sys.stderr)
        return 2
    return 0


def main() -> int:
    began = float(os.environ.get("BERTH_CHECK_BEGAN", time.time()))
    arguments = read_arguments()
    chosen = arguments.sections or [
        name for name in SECTIONS if arguments.rehearse or name not in ONLY_REHEARSED
    ]
    logs = (arguments.logs or Path(tempfile.mkdtemp(prefix="gpu-check-"))).resolve()
    logs.mkdir(parents=True, exist_ok=True)
    log = Log(logs / "gpu-check.log", began)
    runner = Runner(log, TOP, stop_at=began + (arguments.deadline or math.inf) - CLOSING_SECONDS)
    signals: list[int] = []

    def stop(number: int, _: object) -> None:
        signals.append(number)
        runner.stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)

    build = Path(os.environ.get("BERTH_BUILD_DIR", TOP / "build")).resolve()
    log.say(describe_software(build), timed=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        prepare_environment(build, Path(folder), arguments.rehearse)
        device = "cpu" if arguments.rehearse else "cuda"
        of_the_job = flags_again(arguments, *MAIN_JOB_FLAGS)
        others = flags_again(arguments, "deadline", "rehearse", "jobs", "python", "logs")
        bench = Bench(runner, build, Path(folder), device, arguments.jobs or 1, of_the_job)
        status = check(bench, list(dict.fromkeys(["doctor", *chosen])), others + of_the_job)
    return 128 + signals[0] if signals else status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CannotCheck, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        sys.exit(2)

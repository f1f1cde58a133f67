"""What gpu-check checks, section by section. docs/gpu-internals.md describes each."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gpu_runner import End, Runner, Tally

# With no result for this long, a test of pytest's has hung.
SILENT_SECONDS = 450
TEST_SECONDS = int(os.environ.get("BERTH_COMMAND_SECONDS", 90))
# Each hides those before it, so the first of these op tests to fail names the faulty path.
ATTENTION_PATHS = {
    "GpuAttentionTest.Portable/": None,
    "GpuAttentionTest.TensorCore/": "tensor-core-attention",
    "GpuAttentionTest.Warpgroup/": "warpgroup-attention",
    "GpuOpTest.MatchesTheReference/Attention": "cudnn-attention",
}


class CannotCheck(Exception):
    pass


@dataclass
class Bench:
    """What the sections share."""

    runner: Runner
    build: Path
    scratch: Path
    device: str  # "cuda", or "cpu" in a rehearsal.
    jobs: int
    main_job_flags: list[str]
    card_is_sound: bool = True
    cudnn_serves: bool = False

    def switch_off(self, path: str) -> None:
        os.environ["BERTH_PATHS_OFF"] = f"{os.environ.get('BERTH_PATHS_OFF', '')},{path}".strip(",")
        self.runner.log.say(f"{path} stays off from here on")


Section = Callable[[Bench, Tally], None]


def doctor(bench: Bench, tally: Tally) -> None:
    runner = bench.runner
    report = bench.scratch / "doctor.json"
    command = ["sh", "-c", 'exec "$0" doctor --json >"$1"', str(bench.build / "berth"), str(report)]
    end, status = runner.follow(command, SILENT_SECONDS, runner.log.keep)
    tally.stopped = end == End.STOPPED
    if tally.stopped:
        return
    if end == End.HUNG or status not in (0, 1) or not report.read_text():
        raise CannotCheck(f"`berth doctor` {end.value} with status {status}, and gave no report")

    verdicts = {}
    for finding in json.loads(report.read_text())["findings"]:
        subject = f"{finding['device']} {finding['check']}".strip()
        verdict, detail = finding["verdict"], finding["detail"]
        verdicts[subject] = verdict
        is_faulty_path = finding["check"] == "fast-path" and verdict == "warning"
        kind = "failed" if is_faulty_path else verdict.replace("ok", "passed")
        runner.record(tally, kind, f"{subject}: {detail} {finding['remedy']}".strip())
        if is_faulty_path:
            bench.switch_off(detail.split()[0])
    checked = verdicts.get("cuda:0 self-check" if bench.device == "cuda" else "cpu self-check")
    if checked not in ("ok", "failed"):
        raise CannotCheck("no GPU can be used; --rehearse runs the checks on the CPU")
    bench.card_is_sound = checked == "ok"
    bench.cudnn_serves = verdicts.get("cudnn") == "ok"


def main_job(device: str | None = None) -> Section:
    def run(bench: Bench, tally: Tally) -> None:
        command = [sys.executable, "tests/gpu/main_job.py", *bench.main_job_flags]
        # Its length is the user's to choose, and it notices by itself when nothing moves.
        command += ["--device", device or bench.device]
        bench.runner.run("the main job", command, float("inf"), tally)

    return run


def list_googletests(program: Path) -> list[str]:
    command = [str(program), "--gtest_list_tests", "--gtest_filter=-*SmallCasesMatch*"]
    names, suite = [], ""
    for line in subprocess.check_output(command, text=True).splitlines():
        if line.startswith("  "):
            names.append(suite + line.split()[0])
        elif line:
            suite = line.split()[0]
    return names


def ops(bench: Bench, tally: Tally) -> None:
    """Each test has a process of its own: after one fault, CUDA fails every later call."""

    def all_pass(program: str, names: list[str]) -> bool:
        def passes(name: str) -> bool:
            command = [str(bench.build / program), f"--gtest_filter={name}"]
            # The double-precision reference for its full-size cases takes minutes of one core.
            seconds = TEST_SECONDS * (4 if "AttentionBackward" in name else 1)
            return bench.runner.run(name, command, seconds, tally)

        with ThreadPoolExecutor(bench.jobs) as pool:
            return all(list(pool.map(passes, names)))

    names = list_googletests(bench.build / "gpu_tests")
    if bench.device == "cpu":
        all_pass("gpu_tests", [name for name in names if name.startswith("ModuleTest.")])
        all_pass("kernel_tests", list_googletests(bench.build / "kernel_tests"))
        return
    all_pass("gpu_tests", [n for n in names if not any(part in n for part in ATTENTION_PATHS)])
    plainest_is_sound = True
    for part, path in ATTENTION_PATHS.items():
        if path == "cudnn-attention" and not bench.cudnn_serves:
            bench.runner.record(tally, "skipped", "attention by cuDNN, which does not serve here")
            continue
        if all_pass("gpu_tests", [name for name in names if part in name]) or tally.stopped:
            continue
        if path and plainest_is_sound:
            bench.switch_off(path)
        plainest_is_sound &= path is not None


def collectives(bench: Bench, tally: Tally) -> None:
    command = [str(bench.build / "conformance"), "nccl" if bench.device == "cuda" else "gloo"]
    bench.runner.run("the conformance test", command, TEST_SECONDS, tally)


def pytest(files: str, keywords: str = "", may_share_the_card: bool = False) -> Section:
    """Most tests measure the whole card, or have several ranks that wait for each other on it."""

    def run(bench: Bench, tally: Tally) -> None:
        # As a plugin, tests/e2e/conftest.py serves tests/gpu too.
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "reporter"]
        command += ["--noconftest", "-p", "conftest", "--device", bench.device, "--tb=short"]
        command += ["--color=no", "--no-summary", f"--basetemp={bench.scratch}/pytest"]
        if may_share_the_card and bench.jobs > 1:
            command += ["-p", "xdist.plugin", f"--numprocesses={bench.jobs}"]
        command += ["-k", keywords, *(f"tests/{file}.py" for file in files.split())]
        bench.runner.run("pytest", command, SILENT_SECONDS, tally)

    return run


# What tells the most for its time comes first.
SECTIONS: dict[str, Section] = {
    "doctor": doctor,
    "job": main_job(),
    "counted-job": main_job("shim"),
    "ops": ops,
    "fast-paths": pytest("gpu/test_fast_paths"),
    "speed-mrpc": pytest("gpu/test_speed", "mrpc"),
    "memory": pytest("gpu/test_device_memory"),
    "offload": pytest("gpu/test_offload"),
    "collectives": collectives,
    "nccl": pytest("gpu/test_ranks"),
    "curves": pytest("gpu/test_loss_curves", may_share_the_card=True),
    "worker": pytest("gpu/test_worker"),
    "parity": pytest("e2e/test_parity gpu/test_full_width", may_share_the_card=True),
    "sanitizer": pytest("gpu/test_sanitizer", may_share_the_card=True),
    "tasks": pytest("e2e/test_task_parity e2e/test_token_tasks", "not host_shim", True),
    "partial": pytest("e2e/test_partial_training", "matches_pytorch and (bert-l or gpt2)"),
    "speed-yelp": pytest("gpu/test_speed", "yelp"),
    "speed-gpt2": pytest("gpu/test_speed", "gpt2"),
    "layouts": pytest("e2e/test_splitting e2e/test_mpi", "test_every_layout"),
    "splitting": pytest("e2e/test_splitting", "not test_every_layout"),
    "task-layouts": pytest("e2e/test_task_splitting", "test_every_layout"),
    "task-splits": pytest("e2e/test_task_splitting e2e/test_positions", "not test_every_layout"),
}
# A card has the real thing.
ONLY_REHEARSED = ["counted-job"]
# berth gives no job to a card that fails its self-check, but this shows what is wrong with it.
FOR_ANY_CARD = ["doctor", "ops"]

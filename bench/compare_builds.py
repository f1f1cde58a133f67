"""Compares this build of berth with another, for a change that should move no number.

Both train each case of tests/e2e/cases.py under three layouts, and plan it at a base model's width
for named GPUs. Losses, gradient norms, evaluations and saved weights must agree bit for bit, and so
must each plan's bytes. Then they take turns at jobs of real size. Exits 1 if anything differs, or
if this build is slower by more than the other's own rounds vary.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import speed_jobs
import transformers
from command import BERTH, Keys, read_metrics, read_report

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/e2e"))
from cases import CASES, LONGEST  # noqa: E402
from splitting import flags_of, pins  # noqa: E402

LAYOUTS = {
    "one rank": pins(),
    "data-parallel": pins(data=2, shard=True),
    "tensor-parallel": pins(tensor=2, recompute=True),
}
GPUS = {"one rank": "H100", "data-parallel": "A10G", "tensor-parallel": "A100-40GB"}
# Left free, it would follow each build's own measurement of the CPU, and with it the order of sums.
MICRO_BATCH_TOKENS = 2 * LONGEST
BAD_INPUT = 2


def run(berth: Path, *words: object) -> str:
    command = [str(word) for word in (berth, *words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def planned(plan: Keys) -> Keys:
    keys = ("planned_bytes", "micro_batch_tokens", "batch_share")
    return {key: [device[key] for device in plan["devices"]] for key in keys}


def train_on_cpu(berth: Path, job: Path, layout: Keys, ranks: int) -> Keys:
    out = job.parent / "out"
    shutil.rmtree(out, ignore_errors=True)
    texts = len(json.loads(job.read_text()).get("text_columns", ["text"]))
    flags = flags_of(layout | {"micro_batch_tokens": texts * MICRO_BATCH_TOKENS})
    run(berth, "train", job, "--devices", f"{ranks}xcpu@256MiB", *flags)
    steps, report = read_metrics(out), read_report(out)
    return planned(report["plan"]) | {
        "peak_bytes": report["peak_bytes"],
        "losses": [step["loss"] for step in steps],
        "gradient norms": [step["grad_norm"] for step in steps],
        "evaluation": report["validation"],
        "weights": hashlib.sha256((out / "model.safetensors").read_bytes()).hexdigest(),
    }


def plan_on_gpus(berth: Path, job: Path, layout: Keys, devices: str) -> Keys:
    flags = ["--model", job.parent / "wide", "--precision", "bf16", *flags_of(layout)]
    plan = json.loads(run(berth, "plan", job, "--devices", devices, "--json", *flags))
    return {f"{key} on {devices}": value for key, value in planned(plan).items()}


def write_wide_model(model: Path, folder: Path) -> None:
    """With no weights. Heads of 64 take the tensor cores, whose paths have their own scratch."""
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    config = transformers.AutoConfig.from_pretrained(folder)
    config.update({"hidden_size": 768, "num_attention_heads": 12, "num_hidden_layers": 4})
    config.save_pretrained(folder)


def observe(berth: Path, job: Path) -> Keys:
    """All that must not differ, by name."""
    can_shard = json.loads(job.read_text()).get("optim") != "adafactor"
    seen: Keys = {}
    for name, wanted in LAYOUTS.items():
        layout = wanted | {"shard_optimizer": wanted["shard_optimizer"] and can_shard}
        ranks = layout["data_parallel"] * layout["tensor_parallel"]
        found = train_on_cpu(berth, job, layout, ranks)
        found |= plan_on_gpus(berth, job, layout, f"{ranks}x{GPUS[name]}")
        seen |= {f"{name}, {key}": value for key, value in found.items()}
    return seen


def refusal(berth: Path, job: Path) -> str | None:
    """Why a build that lacks the job's family or task turns it down."""
    try:
        run(berth, "plan", job, "--devices", "T4")
    except subprocess.CalledProcessError as error:
        if error.returncode != BAD_INPUT:
            raise
        return str(error.stderr).strip()
    return None


def compare_case(name: str, other: Path, folder: Path) -> Iterator[str]:
    job = CASES[name].write(folder)
    if reason := refusal(other, job):
        print(f"{name}: not compared, since the other build refuses it: {reason}")
        return
    write_wide_model(folder / "model", folder / "wide")
    ours, theirs = observe(BERTH, job), observe(other, job)
    differing = [key for key in ours if ours[key] != theirs[key]]
    print(f"{name}: {'DIFFERS' if differing else 'the same'}", flush=True)
    for key in differing:
        yield f"{name}, {key}\n  this:  {ours[key]}\n  other: {theirs[key]}"


def compare_speed(name: str, other: Path, rounds: int, folder: Path) -> Iterator[str]:
    job, file = speed_jobs.JOBS[name], folder / "job.json"
    file.write_text(json.dumps(speed_jobs.prepare(job, None, folder)))
    rates: dict[Path, list[float]] = {BERTH: [], other: []}
    for turn in range(rounds):
        for berth in (other, BERTH) if turn % 2 else (BERTH, other):
            run(berth, "train", file, "--devices", job.device, "--overwrite")
            steps = read_metrics(folder / "out")[job.untimed_steps :]
            rates[berth].append(sum(s["tokens"] for s in steps) / sum(s["seconds"] for s in steps))
    ours, theirs = rates[BERTH], rates[other]
    print(f"{name}, tokens a second: the best rounds are {max(ours) / max(theirs):.3f} to 1")
    for side, each in (("this: ", ours), ("other:", theirs)):
        print(f"  {side}", *(f"{rate:7.0f}" for rate in each), flush=True)
    if max(ours) < min(theirs):
        yield f"{name}: every round of this build was slower than every round of the other"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other build's `berth`")
    parser.add_argument("--cases", default="", metavar="REGEX", help="only those that match")
    parser.add_argument("--speed", nargs="*", choices=list(speed_jobs.JOBS), default=["minilm"])
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()

    differences: list[str] = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in filter(re.compile(args.cases).search, CASES):
            differences += compare_case(name, args.other, Path(scratch, name))
        for name in args.speed:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            differences += compare_speed(name, args.other, args.rounds, folder)
    if differences:
        raise SystemExit("\n".join(differences))


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        raise SystemExit(f"{error}\n{error.stderr}") from None

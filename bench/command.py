"""The built `berth`, as the benchmarks call it."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

BERTH = Path(os.getenv("BERTH_BUILD_DIR", Path(__file__).resolve().parents[1] / "build")) / "berth"
Keys = dict[str, Any]


def train_command(job: Keys, output_dir: Path, devices: str) -> list[str]:
    """Writes the job's file beside `output_dir`, and returns the command that trains it."""
    job_file = output_dir.with_suffix(".json")
    job_file.write_text(json.dumps(job | {"output_dir": output_dir}, default=str))
    return [str(BERTH), "train", str(job_file), "--devices", devices]


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return result.stdout


def train(job: Keys, output_dir: Path, devices: str = "cpu") -> Keys:
    """Trains quietly, and returns the report."""
    output_of(train_command(job, output_dir, devices))
    return read_report(output_dir)


def evaluate(model: Path, file: Path) -> Keys:
    """The scores of a model that berth trained, on a CPU."""
    return json.loads(
        output_of([str(BERTH), "evaluate", str(model), str(file), "--devices", "cpu", "--json"])
    )


def read_report(output_dir: Path) -> Keys:
    return json.loads((output_dir / "report.json").read_text())


def read_metrics(output_dir: Path) -> list[Keys]:
    return [json.loads(line) for line in (output_dir / "metrics.jsonl").read_text().splitlines()]

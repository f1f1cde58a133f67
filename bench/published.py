"""Repeats two published results on the STS benchmark, with the real weights and settings.

Allow an hour for each on two cores. A run that is stopped carries on when the command is given
again. Exits 1 if a score is more than 1.5 points short.
"""

import argparse
import subprocess
from pathlib import Path
from typing import NamedTuple

from command import Keys, read_report, train_command

ALLOWED_SHORTFALL = 1.5


class Result(NamedTuple):
    job: Keys
    scored_on: str
    metric: str
    published: float


RESULTS = {
    # transformers' examples/pytorch/text-classification/README.md.
    "run-glue": Result(
        {
            "model": "google-bert/bert-base-cased",
            "task": "regression",
            "batch_size": 32,
            "num_train_epochs": 3,
        },
        "sts-dev.csv",
        "pearson",
        88.64,
    ),
    # Reimers and Gurevych (2019), arXiv:1908.10084, Table 2: SBERT-STSb-base.
    "sbert": Result(
        {
            "model": "google-bert/bert-base-uncased",
            "task": "embedding",
            "loss": "cosine",
            "pooling": "mean",
            "score_range": [0, 5],
            "batch_size": 16,
            "num_train_epochs": 4,
            "warmup_ratio": 0.1,
        },
        "sts-test.csv",
        "spearman",
        84.67,
    ),
}


def reproduces(name: str, seed: int, stsb: Path, output: Path, devices: str) -> bool:
    result = RESULTS[name]
    folder = output / f"{name}-{seed}"
    job = result.job | {
        "train_file": stsb / "sts-train.csv",
        "validation_file": stsb / result.scored_on,
        "text_columns": [5, 6],
        "label_column": 4,
        "max_length": 128,
        "learning_rate": 2e-5,
        "seed": seed,
        "eval_steps": 1_000_000,  # Only the last step is scored, so nothing is picked by its score.
    }
    if status := subprocess.run(train_command(job, folder, devices)).returncode:
        raise SystemExit(status)
    report = read_report(folder)
    scores = {key: 100 * report["validation"][key] for key in ("pearson", "spearman")}
    print(
        f"{name}, seed {seed}:",
        f"Pearson {scores['pearson']:.2f} and Spearman {scores['spearman']:.2f},",
        f"after {report['steps']} steps in {report['seconds'] / 60:.0f} minutes;",
        f"the published {result.metric.title()} is {result.published}",
        flush=True,
    )
    return scores[result.metric] >= result.published - ALLOWED_SHORTFALL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder holding stsb")
    parser.add_argument("output", type=Path, help="folder for the checkpoints and the models")
    parser.add_argument("--runs", nargs="+", choices=RESULTS, default=list(RESULTS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[42])
    parser.add_argument("--devices", default="cpu")
    args = parser.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    folders = (args.data.resolve() / "stsb", args.output.resolve())
    short = [
        f"{name} with seed {seed}"
        for name in args.runs
        for seed in args.seeds
        if not reproduces(name, seed, *folders, args.devices)
    ]
    if short:
        raise SystemExit(f"More than {ALLOWED_SHORTFALL} points short: {', '.join(short)}")


if __name__ == "__main__":
    main()

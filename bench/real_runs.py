"""Fine-tunes real models on public data, and prints each one's validation metric before and after.

Each run takes two or three minutes on two cores. "Before" is the same job at a learning rate of 0,
so a new head is scored as it starts. Exits 1 if a metric does not improve.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from command import Keys, train

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def quora(data: Path, scratch: Path) -> Keys:
    """The last 1,000 pairs are held out."""
    with (data / "quora/quora-dev-10k.csv").open(newline="") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    files = {}
    for key, part in {"train_file": rows[:-1000], "validation_file": rows[-1000:]}.items():
        files[key] = scratch / f"{key}.csv"
        with files[key].open("w", newline="") as file:
            csv.writer(file).writerows([header, *part])
    return files | {
        "model": MINILM,
        "task": "embedding",
        "loss": "cosine",
        "text_columns": ["sentence1", "sentence2"],
        "label_column": "is_duplicate",
        "batch_size": 32,
        "max_steps": 282,
        "learning_rate": 5e-5,
    }


def swissprot(data: Path, scratch: Path) -> Keys:
    """The last 20 proteins are held out."""
    text = (data / "swissprot/ecoli-k12-sample.fasta").read_text()
    records = [f">{record}\n" for record in text.removeprefix(">").rstrip().split("\n>")]
    files = {}
    for key, part in {"train_file": records[:-20], "validation_file": records[-20:]}.items():
        files[key] = scratch / f"{key}.fasta"
        files[key].write_text("".join(part))
    return files | {
        "model": "distilbert/distilgpt2",
        "task": "causal-lm",
        "max_length": 256,
        "batch_size": 4,
        "max_steps": 28,
        "learning_rate": 2e-4,
    }


def wnut(data: Path, _scratch: Path) -> Keys:
    return {
        "model": MINILM,
        "task": "token-classification",
        "train_file": data / "wnut17/wnut17train.conll",
        "validation_file": data / "wnut17/emerging.dev.conll",
        "batch_size": 16,
        "max_steps": 320,
        "learning_rate": 3e-4,
    }


def yelp(data: Path, _scratch: Path) -> Keys:
    return {
        "model": MINILM,
        "task": "classification",
        "train_file": data / "yelp/test.csv",
        "validation_file": data / "yelp/dev-1000.csv",
        "max_length": 96,
        "batch_size": 16,
        "max_steps": 110,
        "learning_rate": 2e-4,
    }


class RealRun(NamedTuple):
    make_job: Callable[[Path, Path], Keys]
    metric: str
    lower_is_better: bool = False


RUNS = {
    "quora": RealRun(quora, "spearman"),
    "swissprot": RealRun(swissprot, "perplexity", lower_is_better=True),
    "wnut": RealRun(wnut, "f1"),
    "yelp": RealRun(yelp, "accuracy"),
}


def improves(name: str, data: Path, devices: str, max_steps: int | None) -> bool:
    run = RUNS[name]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        job = run.make_job(data, scratch)
        steps = max_steps or job["max_steps"]
        job |= {"max_steps": steps, "eval_steps": steps, "warmup_ratio": 0.1}
        untrained = job | {"max_steps": 1}  # The warm-up's first step has a rate of 0.
        before = train(untrained, scratch / "before", devices)["validation"]
        start = time.monotonic()
        after = train(job, scratch / "after", devices)["validation"]
    changes = [f"{key} {before[key]:.4g} -> {after[key]:.4g}" for key in (run.metric, "loss")]
    print(
        f"{name}: {job['model']}, {steps} steps in {time.monotonic() - start:.0f} s;",
        f"on {after['rows']} rows, {', '.join(changes)}",
        flush=True,
    )
    gain = after[run.metric] - before[run.metric]
    return gain < 0 if run.lower_is_better else gain > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder holding quora, swissprot, wnut17 and yelp")
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--max_steps", type=int, help="in place of each run's own number")
    args = parser.parse_args()
    data = args.data.resolve()
    failed = [name for name in args.runs if not improves(name, data, args.devices, args.max_steps)]
    if failed:
        raise SystemExit(f"No improvement in: {', '.join(failed)}")


if __name__ == "__main__":
    main()

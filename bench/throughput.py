"""Times whole optimizer steps of berth and of PyTorch on MRPC, in turn, on the same cores.

Both train in fp32 with dropout on, on the same batches. PyTorch pads each batch only to its longest
row and uses its fused AdamW. The figure is real tokens a second: padding does not count.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
import transformers
from mrpc import BATCH_SIZE, LEARNING_RATE, encode, read_rows, run_berth

# The first steps pay for page faults and for generating kernels.
UNTIMED_STEPS = 1


def time_berth(model_id: str, train_file: Path, steps: int) -> list[tuple[int, float]]:
    """Each step's real tokens and seconds."""
    with tempfile.TemporaryDirectory() as folder:
        output = run_berth(
            Path(folder) / "out",
            model=model_id,
            train_file=train_file,
            max_steps=steps,
            shuffle=False,
            logging_steps=1,
        )
        lines = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
        return [(line["tokens"], line["seconds"]) for line in lines]


def time_pytorch(model_id: str, train_file: Path, steps: int) -> list[tuple[int, float]]:
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_id)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(model_id).train()
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    collate = transformers.DataCollatorWithPadding(tokenizer)
    rows = encode(read_rows(train_file), tokenizer)

    timings = []
    for step in range(steps):
        batch = collate(rows[step * BATCH_SIZE : (step + 1) * BATCH_SIZE])
        start = time.perf_counter()
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        timings.append((int(batch["attention_mask"].sum()), time.perf_counter() - start))
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mrpc", type=Path, help="folder holding GLUE's train.tsv")
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--steps", type=int, default=6, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()

    job = (args.model, args.mrpc.resolve() / "train.tsv", UNTIMED_STEPS + args.steps)
    rates: dict[str, list[float]] = {"berth": [], "PyTorch": []}
    for _ in range(args.rounds):
        ours = time_berth(*job)
        # In a process of its own, so that its threads are gone when berth's turn comes.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            theirs = pool.apply(time_pytorch, job)
        if [tokens for tokens, _ in ours] != [tokens for tokens, _ in theirs]:
            raise SystemExit("the two did not train on the same tokens")
        for name, timings in zip(rates, (ours, theirs), strict=True):
            rates[name] += [tokens / seconds for tokens, seconds in timings[UNTIMED_STEPS:]]

    print(f"{args.model}, batch {BATCH_SIZE}, {len(os.sched_getaffinity(0))} cores")
    medians = {name: statistics.median(values) for name, values in rates.items()}
    for name, values in rates.items():
        print(f"{name:8} {medians[name]:7.0f} tokens/s ({min(values):.0f} to {max(values):.0f})")
    print(f"ratio    {medians['berth'] / medians['PyTorch']:7.2f}")


if __name__ == "__main__":
    main()

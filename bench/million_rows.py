"""Times `berth plan` on a million rows, and the `tokenizers` library on the same texts.

berth's time is the whole command's: it reads and checks the file, tokenises it, holds out a tenth,
looks for rows that are in both parts, writes the token files and plans. The library is timed only
while it encodes texts that are already in memory, on every core. ESM-2 has no tokenizer in that
library, so one that gives the same ids for peptides is made of its vocabulary.
"""

import argparse
import csv
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from command import BERTH
from huggingface_hub import hf_hub_download
from mrpc import MAX_LENGTH, read_rows
from tokenizers import Tokenizer, models, processors

ESM = "facebook/esm2_t6_8M_UR50D"
MODELS = [
    "google-bert/bert-base-cased",
    "openai-community/gpt2",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "answerdotai/ModernBERT-base",
    "sentence-transformers/all-mpnet-base-v2",
    ESM,
]
TEXTS_PER_CALL = 10_000
SAMPLING_SECONDS = 0.02


def make_texts(mrpc: Path, count: int) -> list[str]:
    """Each joins halves of two sentences, so that few are alike."""
    rng = random.Random(0)
    sentences = [text.split() for row in read_rows(mrpc / "train.tsv") for text in row[:2]]
    starts = [" ".join(words[: len(words) // 2]) for words in sentences]
    ends = [" ".join(words[len(words) // 2 :]) for words in sentences]
    return [f"{rng.choice(starts)} {rng.choice(ends)}" for _ in range(count)]


def make_peptides(count: int) -> list[str]:
    rng = random.Random(0)
    return [
        "".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=rng.randint(20, 60))) for _ in range(count)
    ]


def library_tokenizer(model: str) -> Tokenizer:
    if model != ESM:
        return Tokenizer.from_pretrained(model)
    tokens = Path(hf_hub_download(model, "vocab.txt")).read_text().split()
    ids = {token: place for place, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(ids, []))
    tokenizer.post_processor = processors.BertProcessing(
        ("<eos>", ids["<eos>"]), ("<cls>", ids["<cls>"])
    )
    return tokenizer


def anonymous_bytes(pid: int) -> int:
    """Of a process and its descendants. 0 for one that has ended."""
    process = Path(f"/proc/{pid}")
    try:
        fields = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        children = [c for path in process.glob("task/*/children") for c in path.read_text().split()]
    except OSError:
        return 0
    own = int(fields.get("RssAnon", "0").split()[0]) * 1024
    return own + sum(anonymous_bytes(int(child)) for child in children)


def run_plan(model: str, file: Path) -> tuple[float, int, dict[str, Any]]:
    """The seconds, the peak of anonymous memory, and the summary of the data."""
    command = [str(BERTH), "plan", "--json", "--devices", "A10G", "--model", model]
    command += ["--train_file", str(file), "--validation_split", "0.1"]
    command += ["--max_length", str(MAX_LENGTH)]
    peak = 0
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=output) as process:
            while process.poll() is None:
                peak = max(peak, anonymous_bytes(process.pid))
                time.sleep(SAMPLING_SECONDS)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise SystemExit(f"berth exited {process.returncode}")
        output.seek(0)
        return seconds, peak, json.load(output)["data"]


def run_library(model: str, texts: list[str]) -> tuple[float, int]:
    """The seconds, and the number of tokens."""
    tokenizer = library_tokenizer(model)
    tokenizer.enable_truncation(MAX_LENGTH)
    tokenizer.no_padding()
    start = time.perf_counter()
    tokens = sum(
        sum(map(len, tokenizer.encode_batch_fast(texts[at : at + TEXTS_PER_CALL])))
        for at in range(0, len(texts), TEXTS_PER_CALL)
    )
    return time.perf_counter() - start, tokens


def write_table(path: Path, texts: list[str]) -> None:
    if path.suffix == ".parquet":
        table = pa.table({"text": texts, "label": [row % 5 for row in range(len(texts))]})
        pq.write_table(table, path, row_group_size=len(texts))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "label"])
        writer.writerows((text, row % 5) for row, text in enumerate(texts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mrpc", type=Path, help="folder holding GLUE's train.tsv")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    args = parser.parse_args()

    sentences = make_texts(args.mrpc, args.rows)
    print(f"{args.rows:,} rows, {len(os.sched_getaffinity(0))} cores\n")
    print("| Model | berth | `tokenizers` | berth's anonymous memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"rows.{args.format}"
        for model in args.models:
            texts = make_peptides(args.rows) if model == ESM else sentences
            write_table(path, texts[:100])
            run_plan(model, path)  # So that no download is timed.
            write_table(path, texts)
            seconds, peak, data = run_plan(model, path)
            their_seconds, tokens = run_library(model, texts)
            if tokens != data["train_lengths"]["tokens"] + data["validation_lengths"]["tokens"]:
                raise SystemExit(f"the two did not make the same number of tokens for {model}")
            cells = f"{seconds:.1f} s | {their_seconds:.1f} s | {peak / 2**20:.0f} MiB"
            print(f"| {model.split('/')[-1]} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

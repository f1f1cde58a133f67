"""Times search on SciFact: embedding its corpus beside sentence-transformers, and ten times it.

berth's time is the whole command's, with its start, its planning and its writing. The library is
timed only while it encodes texts that are already in memory, at the best of several batch sizes.
"""

import argparse
import gzip
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from command import BERTH, output_of
from sentence_transformers import SentenceTransformer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZES = (8, 16, 32, 64)
Document = dict[str, str]
# A process starts with its parent's peak, so a small one stands between this one and berth.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_lines(path: Path, rows: list[Document]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_berth(command: str, file: Path, *flags: str) -> tuple[float, float, str]:
    """The seconds, the MiB that its largest process held at most, and the output."""
    arguments = [sys.executable, "-c", WITH_PEAK, str(BERTH), command, MODEL, str(file)]
    start = time.perf_counter()
    output = output_of([*arguments, "--devices", "cpu", "--precision", "fp32", *flags])
    seconds = time.perf_counter() - start
    output, kibibytes = output.rstrip().rsplit("\n", 1)
    return seconds, int(kibibytes) / 1024, output


def encode(model: SentenceTransformer, texts: list[str], batch: int) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    embeddings = np.asarray(model.encode(texts, batch_size=batch))
    return time.perf_counter() - start, embeddings


def compare_speed(corpus: list[Document], scratch: Path, rounds: int) -> None:
    texts = [f"{each['title']} {each['text']}" for each in corpus]
    file = write_lines(scratch / "texts.jsonl", [{"text": text} for text in texts])
    model = SentenceTransformer(MODEL, device="cpu")
    encode(model, texts[:64], 32)
    batch = min(BATCH_SIZES, key=lambda size: encode(model, texts[:384], size)[0])
    print(f"{len(texts)} documents on {len(os.sched_getaffinity(0))} cores; peer's batch {batch}")
    gains = []
    for _ in range(rounds):
        ours, _, lines = run_berth("predict", file)
        theirs, expected = encode(model, texts, batch)
        gap = np.abs([json.loads(line)["embedding"] for line in lines.splitlines()] - expected)
        gains.append(theirs / ours)
        print(f"berth {ours:.1f} s, peer {theirs:.1f} s: {gains[-1]:.2f}x; gap {gap.max():.1e}")
    print(f"median gain {statistics.median(gains):.2f}x")


def compare_sizes(scifact: Path, corpus: list[Document], scratch: Path, max_length: int) -> None:
    """The added documents are the corpus's own with their words shuffled, so none is a copy."""
    folder = shutil.copytree(
        scifact, scratch / "grown", ignore=shutil.ignore_patterns("corpus*"), dirs_exist_ok=True
    )
    folder.chmod(0o700)
    rng = random.Random(0)

    def shuffled(document: Document, copy: int) -> Document:
        words = document["text"].split()
        rng.shuffle(words)
        return document | {"_id": f"{document['_id']}-{copy}", "text": " ".join(words)}

    for times in (1, 10):
        more = [shuffled(each, copy) for copy in range(1, times) for each in corpus]
        write_lines(folder / "corpus.jsonl", corpus + more)
        seconds, peak, output = run_berth("evaluate", folder, "--max_length", str(max_length))
        print(f"{json.loads(output)['documents']} documents: {seconds:.1f} s, {peak:.1f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scifact", type=Path)
    parser.add_argument(
        "--parts", nargs="+", choices=["speed", "sizes"], default=["speed", "sizes"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--max-length", type=int, default=32, help="when the sizes are compared")
    options = parser.parse_args()
    with gzip.open(options.scifact / "corpus.jsonl.gz", "rt") as lines:
        corpus = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as scratch:
        if "speed" in options.parts:
            compare_speed(corpus, Path(scratch), options.rounds)
        if "sizes" in options.parts:
            compare_sizes(options.scifact, corpus, Path(scratch), options.max_length)


if __name__ == "__main__":
    main()

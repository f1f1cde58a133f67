"""Tiny models, small data sets, and running the real `berth` on them."""

import csv
import json
import os
import random
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from families import AUTO_CLASSES, FAMILIES, WORDS, write_tokenizer

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BERTH_BUILD_DIR", ROOT / "build"))
BERTH = BUILD / "berth"
COMMAND_SECONDS = int(os.environ.get("BERTH_COMMAND_SECONDS", 600))

# scripts/setup puts the programs that tests need into the tests' Python environment.
PROGRAM_FOLDERS = ("containers/bin", "grpcurl/bin", "kubernetes/bin", "prometheus/usr/bin")
PATH = ":".join(
    [*(f"{sys.prefix}/{folder}" for folder in PROGRAM_FOLDERS), os.environ["PATH"], "/usr/sbin"]
)

# Each class has three favourite words, which make up most of its rows.
CLASSES = ["bird", "fish", "tree"]

needs_bf16 = pytest.mark.skipif(
    "avx512_bf16" not in Path("/proc/cpuinfo").read_text() or "ONEDNN_MAX_CPU_ISA" in os.environ,
    reason="this CPU has no bf16",
)


def shared(relative):
    """A path in the optional folder of real data beside the checkout, or a skip without it."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def find_program(name):
    """The program's path, or a skip without it."""
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is not installed")


def copy_berth_onto_shim(folder):
    """A copy of berth with the shim for its CUDA module, and for its driver if the folder is on
    LD_LIBRARY_PATH."""
    # In the GPU bundle, BUILD has only scripts that start the programs.
    programs = BUILD if (BUILD / "libberth_shim_card.so").exists() else BUILD.parent / "bin"
    folder.mkdir(exist_ok=True)
    shutil.copy(programs / "berth", folder)
    for name in ("libberth_cuda.so", "libcuda.so.1", "libnvidia-ml.so.1"):
        (folder / name).symlink_to(programs / "libberth_shim_card.so")
    (folder / "libberth_mpi.so").symlink_to(programs / "libberth_mpi.so")
    return folder / "berth"


def make_tiny_model(folder, labels=CLASSES, seed=0, family="bert", task="classification", **config):
    """Saves a tiny random model with the task's head, for `labels`; one means regression.

    Its weights are far from a fresh model's zeros and ones, so that no term can go missing unseen.
    """
    import torch
    import transformers

    folder.mkdir(parents=True, exist_ok=True)
    settings = FAMILIES[family] | write_tokenizer(folder, family) | {"initializer_range": 0.1}
    if labels:
        settings["id2label"] = dict(enumerate(labels))
        settings["label2id"] = {label: i for i, label in enumerate(labels)}
    torch.manual_seed(seed)
    model = getattr(transformers, AUTO_CLASSES[task]).from_config(
        transformers.AutoConfig.for_model(family, **settings | config)
    )
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def make_rows(count, seed=0, words=(1, 30), pair=False, regression=False):
    """Learnable rows of `text`, perhaps `text2`, and `label`. `words` bounds each text's length."""
    rng = random.Random(seed)

    def text(kind):
        pools = [WORDS[3 * kind : 3 * kind + 3]] * 2 + [WORDS]
        return " ".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(*words)))

    rows = []
    for index in range(count):
        kind = index if index < len(CLASSES) else rng.randrange(len(CLASSES))
        texts = {"text": text(kind)} | ({"text2": text(kind)} if pair else {})
        score = round(kind - 1 + rng.uniform(-0.3, 0.3), 3)
        rows.append(texts | {"label": score if regression else CLASSES[kind]})
    return rows


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, fieldnames=list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_json_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def write_job(folder, model, rows, validation_rows=None, **keys):
    """Writes the rows and a job file for them into `folder`, and returns the job file."""
    folder.mkdir(parents=True, exist_ok=True)
    job = {
        "model": str(model),
        "task": "regression" if isinstance(rows[0]["label"], float) else "classification",
        "train_file": str(write_rows(folder / "train.csv", rows)),
        "text_columns": [name for name in rows[0] if name != "label"],
        "label_column": "label",
        "batch_size": 8,
        "max_steps": 20,
        "learning_rate": 2e-3,
        "logging_steps": 1,
        "output_dir": str(folder / "out"),
    }
    if validation_rows:
        job["validation_file"] = str(write_rows(folder / "validation.csv", validation_rows))
    path = folder / "job.json"
    path.write_text(json.dumps(job | keys))
    return path


def run_program(*command, exit_code=0, timeout=COMMAND_SECONDS, **options):
    """Runs a program to its end, and checks how it ended."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    except subprocess.TimeoutExpired as hang:
        raise TimeoutError(f"{hang}\n{(hang.stderr or b'').decode(errors='replace')}") from None
    assert result.returncode == exit_code, f"{words}\n{result.stdout}\n{result.stderr}"
    return result


def berth(*arguments, **options):
    return run_program(BERTH, *arguments, **options)


def plan(job, devices, *flags, exit_code=0):
    result = berth("plan", job, "--devices", devices, "--json", *flags, exit_code=exit_code)
    return json.loads(result.stdout)


@dataclass
class Output:
    """A finished job's folder."""

    folder: Path

    @property
    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def metrics(self):
        return read_json_lines((self.folder / "metrics.jsonl").read_text())

    def column(self, name):
        return [line[name] for line in self.metrics]


# Ranks that cannot connect would make every later test of several ranks wait out its time too.
hangs_of_several_ranks = []


def train(job, devices="cpu@256MiB", *flags, out="out"):
    """Runs `berth train`, writing to the folder `out` beside the job file."""
    several_ranks = "," in devices or re.match(r"(?!1x)\d+x", devices)
    if several_ranks and hangs_of_several_ranks:
        pytest.fail(f"not tried, since {hangs_of_several_ranks[0]} hung")
    try:
        berth("train", job, "--devices", devices, "--output_dir", job.parent / out, *flags)
    except TimeoutError:
        if several_ranks:
            hangs_of_several_ranks.append(devices)
        raise
    return Output(job.parent / out)

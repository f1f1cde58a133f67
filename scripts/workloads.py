"""Plans each job of examples/workloads on its cards, and puts the results into docs/planning.md.

It needs no network: each model is a config.json with the published sizes, and there is no data.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BERTH = Path(os.environ.get("BERTH_BUILD_DIR", ROOT / "build")) / "berth"
EXAMPLES = ROOT / "examples" / "workloads"
PAGE = ROOT / "docs" / "planning.md"

# Sizes that are left out are those of the family's base model.
CONFIGS = {
    "microsoft/codebert-base": {
        "model_type": "roberta",
        "max_position_embeddings": 514,
        "type_vocab_size": 1,
    },
    "google-bert/bert-base-cased": {"model_type": "bert", "vocab_size": 28996},
    "google-bert/bert-base-uncased": {"model_type": "bert"},
    "nferruz/ProtGPT2": {"model_type": "gpt2", "n_embd": 1280, "n_head": 20, "n_layer": 36},
}

# The table's rows. It has no CPU, whose plan follows its cores and its measured speed.
ON_CARDS = [
    ("codebert-defects", "RTX4090"),
    ("yelp-stars", "T4"),
    ("row-by-row", "TITAN-RTX"),
    ("quora-siamese", "4xP100"),
    ("protgpt2", "8xV100-16GB"),
    ("protgpt2", "4xA10G"),
    ("protgpt2", "A10G"),
    ("protgpt2", "4xA10G@6GiB"),
    ("protgpt2", "T4@8GiB"),
]

# The plan on the page: a command, and then what it prints.
PLAN_BLOCK = re.compile(
    r"^(\$ berth plan examples/workloads/(\S+)\.yaml --devices (\S+)\n).*?^```$", re.M | re.S
)
TABLE_HEAD = "| Job | Batch × length | Devices | Plan | Planned on each |\n|---|---|---|---|---|\n"
TABLE = re.compile(re.escape(TABLE_HEAD) + r"(?:\|.*\n)*")


def find_one(pattern: str, text: str) -> str:
    (found,) = re.findall(pattern, text, re.M)
    return str(found)


def write_bare_job(name: str, folder: Path) -> Path:
    """Writes the example without its data, and with nothing of its model but the configuration."""
    text = (EXAMPLES / f"{name}.yaml").read_text()
    (folder / "config.json").write_text(json.dumps(CONFIGS[find_one(r"^model: (\S+)$", text)]))
    job = folder / "job.yaml"
    job.write_text("model: .\n" + re.sub(r"(?m)^(model|train_file|validation_file):.*\n", "", text))
    return job


def printed_plan(name: str, devices: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        job = write_bare_job(name, Path(folder))
        return subprocess.check_output([BERTH, "plan", job, "--devices", devices], text=True)


def replanned(block: re.Match[str]) -> str:
    command, name, devices = block.groups()
    return f"{command}{printed_plan(name, devices)}```"


def table_row(name: str, devices: str) -> str:
    job = (EXAMPLES / f"{name}.yaml").read_text()
    batch, length = (int(find_one(rf"^{key}: (\d+)", job)) for key in ("batch_size", "max_length"))
    plan = printed_plan(name, devices)
    precision = find_one(r"^Model: .*, (\w+)$", plan)
    # The layout begins with its number of devices, which has a column of its own.
    layout = find_one(r"^Plan: +(.*)$", plan).split(", ")[1:]
    cells = [
        f"`{name}`",
        f"{batch} × {length:,}",
        f"`{devices}`",
        ", ".join([precision, *layout]),
        find_one(r": (\S+ \S+) planned of ", plan),
    ]
    return f"| {' | '.join(cells)} |\n"


def refreshed(page: str) -> str:
    table = TABLE_HEAD + "".join(table_row(*row) for row in ON_CARDS)
    page, plans = PLAN_BLOCK.subn(replanned, page)
    page, tables = TABLE.subn(lambda _: table, page)
    if (plans, tables) != (1, 1):
        raise ValueError(f"the page has {plans} plans and {tables} tables, and needs one of each")
    return page


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))

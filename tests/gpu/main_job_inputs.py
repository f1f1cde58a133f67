"""The rows and the model of the main job."""

import csv
import json
import random
import subprocess
from collections import Counter
from pathlib import Path

from harness import BERTH

BERT_BASE = "google-bert/bert-base-cased"
VOCABULARY_SIZE = 28996
MRPC_COLUMNS = {"text_columns": ["#1 String", "#2 String"], "label_column": "Quality"}
DOWNLOAD_SECONDS = 60


def read_rows(path):
    """Apart from berth's reader. The check fails if the two come to different tokens."""
    path = Path(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in file if line.strip()]
        if path.suffix == ".tsv":
            return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        if path.suffix == ".csv":
            return list(csv.DictReader(file))
    raise SystemExit(f"{path} must be a .tsv, .csv or .jsonl file")


def make_up_rows(path):
    """As many pairs as MRPC has, of about its lengths, whose first word tells the label."""
    rng = random.Random(0)

    def text():
        return " ".join(f"w{int(9000 ** rng.random())}" for _ in range(rng.randint(12, 38)))

    lines = ["\t".join([*MRPC_COLUMNS["text_columns"], MRPC_COLUMNS["label_column"]])]
    for label in rng.choices([0, 1], k=3668):
        lines.append(f"{['no', 'yes'][label]} {text()}\t{text()}\t{label}")
    path.write_text("\n".join(lines) + "\n")
    return path


def column_keys(rows, text_columns, label_column):
    """Those that were named, or else MRPC's if the file has them. berth chooses any others."""
    keys = MRPC_COLUMNS if rows and {"#1 String", "Quality"} <= rows[0].keys() else {}
    named = {"text_columns": text_columns, "label_column": label_column}
    return keys | {key: value for key, value in named.items() if value}


def pull(model):
    """The model's folder, from the cache or the hub. Raises OSError if it cannot be had."""
    if Path(model).is_dir():
        return Path(model)
    try:
        pulled = subprocess.run(
            [BERTH, "pull", model], capture_output=True, text=True, timeout=DOWNLOAD_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise OSError(f"{model} did not come within {DOWNLOAD_SECONDS} s") from None
    if pulled.returncode != 0:
        raise OSError(pulled.stderr.strip())
    return Path(pulled.stdout.strip())


def make_up_model(folder, rows):
    """Random weights in BERT-base's shapes, with the rows' commonest words for a vocabulary."""
    import torch
    import transformers
    from tokenizers.pre_tokenizers import BertPreTokenizer

    cells = (str(cell) for row in rows[:20_000] for cell in row.values())
    words = Counter(word for cell in cells for word, _ in BertPreTokenizer().pre_tokenize_str(cell))
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens += [word for word, _ in words.most_common(VOCABULARY_SIZE - len(tokens))]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=VOCABULARY_SIZE)
    transformers.BertModel(config).save_pretrained(folder)
    return folder

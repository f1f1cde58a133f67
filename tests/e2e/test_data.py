"""The rows that berth makes of data files, against those made with transformers' tokenizers."""

import csv
import json
import random
import resource
import shutil
import subprocess

import pytest
from families import FAMILIES, SPECIAL_TOKENS, write_tokenizer, write_vocab
from harness import BUILD, shared
from split_words import tokenizer_for_words, word_ids
from token_ids import edit_json, tool
from transformers import AutoTokenizer

NO_TARGET = -1
ODD_WORDS = ["w1", "W23", "w4-w5", "é", "語", "#", '"', "it's", "\u00ad", "w10w11w12", "ΟΔΟΣ"]


class Model:
    """A folder with no weights, and its tokenizer in transformers."""

    def __init__(self, folder, family):
        config = {"model_type": family} | FAMILIES[family] | write_tokenizer(folder, family)
        (folder / "config.json").write_text(json.dumps(config))
        self.folder = folder
        self.tokenizer = AutoTokenizer.from_pretrained(folder)

    def prepare(self, path, task, purpose="train", **keys):
        """Returns the data's summary and its rows."""
        # Most of ODD_WORDS are unknown to a tiny WordPiece vocabulary.
        command = [purpose, self.folder, path, "task", task, "max_unknown_share", 1]
        for key, value in keys.items():
            for each in value if isinstance(value, list) else [value]:
                command += [key, each]
        prepared, *rows = tool(*command)
        return prepared["data"], rows


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {family: Model(tmp_path_factory.mktemp(family), family) for family in FAMILIES}


def odd_texts(seed, count, most_words=12):
    rng = random.Random(seed)
    return [" ".join(rng.choices(ODD_WORDS, k=rng.randint(1, most_words))) for _ in range(count)]


def write_lines(path, lines):
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def ids_of(rows):
    return [row["ids"] for row in rows]


def blocks_of(tokenizer, texts, length, task):
    """What run_clm and run_mlm make of texts, and the remainder too if it has a target."""
    stream = [token for ids in tokenizer(texts)["input_ids"] for token in ids]
    *blocks, last = (stream[at : at + length] for at in range(0, len(stream), length))
    has_target = len(last) > 1 if task == "causal-lm" else set(last) - {*tokenizer.all_special_ids}
    return blocks + [last] if has_target or len(last) == length else blocks


LANGUAGE_TASKS = [("gpt2", "causal-lm"), ("bert", "masked-lm"), ("roberta", "masked-lm")]


@pytest.mark.parametrize(("family", "task"), LANGUAGE_TASKS)
def test_blocks_and_lines(models, tmp_path, family, task):
    model = models[family]
    texts = [f"{text} w7" for text in odd_texts(1, 40)] + ["w2<|endoftext|>", "  w3 \t w4 "]
    lines = texts[:5] + ["", " "] + texts[5:]
    plain = write_lines(tmp_path / "corpus.txt", lines)
    column = write_lines(tmp_path / "corpus.jsonl", [json.dumps({"text": each}) for each in texts])
    kept = [line + "\n" for line in lines] if task == "causal-lm" else lines
    cases = [(plain, kept, {}), (column, texts, {})]
    if task == "causal-lm":
        end = model.tokenizer.eos_token
        ended = [text.removesuffix(end) + end for text in texts]
        cases[1:] = [(column, ended, {}), (column, texts, {"append_eos_token": False})]
    for length in (3, 16, 37):
        for path, read, keys in cases:
            _, rows = model.prepare(path, task, max_length=length, **keys)
            assert ids_of(rows) == blocks_of(model.tokenizer, read, length, task)

    summary, rows = model.prepare(plain, task, max_length=40, line_by_line=True)
    assert ids_of(rows) == model.tokenizer(texts, truncation=True, max_length=40)["input_ids"]
    if task == "masked-lm":
        assert summary["masking"] == {
            "mask_id": model.tokenizer.mask_token_id,
            "vocabulary_size": len(model.tokenizer),
            "special_ids": sorted(model.tokenizer.all_special_ids),
        }


def test_a_line_read_in_parts_has_the_tokens_of_the_whole(models, tmp_path):
    model = models["gpt2"]
    line = "  ".join(odd_texts(2, 9000))
    assert len(line.encode()) > 256 << 10
    _, rows = model.prepare(write_lines(tmp_path / "one.txt", [line]), "causal-lm")
    assert ids_of(rows) == blocks_of(model.tokenizer, [line + "\n"], 128, "causal-lm")


@pytest.mark.slow
@pytest.mark.parametrize("opening", ["", ">one\n"])
def test_memory_does_not_follow_a_line(models, tmp_path, opening):
    path = tmp_path / "corpus.txt"
    path.write_text(opening + "MKVLA " * (8 << 20))
    limit = 40 << 20
    assert path.stat().st_size > limit
    subprocess.run(
        [BUILD / "input_tool", "train", models["gpt2"].folder, path, "task", "causal-lm"],
        stdout=subprocess.DEVNULL,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    )


def as_protgpt2_saw(sequence):
    lines = (sequence[at : at + 60] + "\n" for at in range(0, len(sequence), 60))
    return "<|endoftext|>\n" + "".join(lines)


@pytest.mark.parametrize("family", ["esm", "bert"])
def test_fasta_for_an_encoder(tmp_path, family):
    """ESM takes residues as they come, and WordPiece needs them apart."""
    if family == "esm":
        config = write_tokenizer(tmp_path, family)
    else:
        config = write_vocab(tmp_path, "BertTokenizer", [*SPECIAL_TOKENS, *"acdefghiklmnpqrstvwy"])
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "bert"} | FAMILIES["bert"] | config)
    )
    rng = random.Random(4)
    sequences = ["".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=k)) for k in (5, 61, 120)]
    records = [f">P{i} A protein\n{each[:50]}\n{each[50:]}" for i, each in enumerate(sequences)]
    path = write_lines(tmp_path / "p.fasta", [records[0], ">empty", *records[1:]])
    expected = AutoTokenizer.from_pretrained(tmp_path)([" ".join(s) for s in sequences]).input_ids

    _, *rows = tool("train", tmp_path, path, "task", "masked-lm", "line_by_line", True)
    assert ids_of(rows) == expected
    _, *rows = tool("predict", tmp_path, path, "task", "embedding")
    assert (ids_of(rows), [row["row"] for row in rows]) == (expected, [0, 2, 3])
    tagging = ["task", "token-classification", "labels", "in", "labels", "out"]
    _, *rows = tool("predict", tmp_path, path, *tagging)
    assert ids_of(rows) == expected
    assert ["".join(word[0] for word in row["words"]) for row in rows] == sequences


def test_fasta_has_end_tokens_even_if_they_are_the_pad_token(tmp_path):
    model = Model(tmp_path, "gpt2")
    model.tokenizer.pad_token = model.tokenizer.eos_token
    model.tokenizer.save_pretrained(tmp_path)
    rng = random.Random(3)
    sequences = ["".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=k)) for k in (5, 60, 61, 200)]
    path = write_lines(tmp_path / "p.txt", [f">sp|P1 A protein\n{each}" for each in sequences])

    _, rows = model.prepare(path, "causal-lm", max_length=50)
    whole = "".join(map(as_protgpt2_saw, sequences)) + "<|endoftext|>"
    assert ids_of(rows) == blocks_of(model.tokenizer, [whole], 50, "causal-lm")
    assert sum(ids.count(model.tokenizer.pad_token_id) for ids in ids_of(rows)) == 5

    summary, rows = model.prepare(path, "causal-lm", line_by_line=True)
    each = [as_protgpt2_saw(sequence) + "<|endoftext|>" for sequence in sequences]
    assert ids_of(rows) == model.tokenizer(each, truncation=True, max_length=128)["input_ids"]
    assert summary["truncated_rows"] == 1


def assert_tagged_as_run_ner_does(model, path, sentences, length):
    """Each sentence is a list of (word, tag)."""
    summary, rows = model.prepare(path, "token-classification", max_length=length)
    labels = sorted({tag for sentence in sentences for _, tag in sentence})
    assert summary["labels"] == labels
    tokenizer = tokenizer_for_words(model.folder)
    words = [[word for word, _ in sentence] for sentence in sentences]
    encoded = tokenizer(words, is_split_into_words=True, truncation=True, max_length=length)
    assert ids_of(rows) == encoded["input_ids"]
    unscored = 0
    for index, (row, sentence) in enumerate(zip(rows, sentences, strict=True)):
        owners = word_ids(tokenizer, words[index], length)
        tags, expected = [NO_TARGET] * len(owners), []
        for place, (word, tag) in enumerate(sentence):
            token = owners.index(place) if place in owners else NO_TARGET
            expected.append([word, token, labels.index(tag)])
            if token == NO_TARGET:
                unscored += 1
            else:
                tags[token] = labels.index(tag)
        assert (row["annotations"], row["words"]) == (tags, expected)
    assert summary["unscored_words"] == unscored > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_tags(models, tmp_path, family):
    rng = random.Random(4)
    sentences = [
        [(word, rng.choice(["O", "B-x", "I-x"])) for word in text.split(" ")]
        for text in odd_texts(5, 60)
    ]
    lines = ["".join(f"{word}\t{tag}\n" for word, tag in sentence) for sentence in sentences]
    path = write_lines(tmp_path / "tagged.conll", lines)
    assert_tagged_as_run_ner_does(models[family], path, sentences, 14)


@pytest.mark.parametrize("family", FAMILIES)
def test_embedding_rows_and_pairs(models, tmp_path, family):
    model = models[family]
    columns = {name: odd_texts(name, 30) for name in ("anchor", "positive", "negative")}
    triples = list(zip(*columns.values(), strict=True))
    objects = [dict(zip(columns, (f" {text}\n" for text in each), strict=True)) for each in triples]
    path = write_lines(tmp_path / "triples.jsonl", map(json.dumps, objects))
    _, rows = model.prepare(path, "embedding", max_length=12)
    for row, fields in zip(rows, objects, strict=True):
        texts = list(fields.values())
        ends = row["annotations"][: len(texts)]
        parts = [row["ids"][start:end] for start, end in zip([0, *ends], ends, strict=False)]
        assert parts == model.tokenizer(texts, truncation=True, max_length=12)["input_ids"]
        assert row["second_segment"] == len(row["ids"]) == ends[-1]

    pair = ["anchor", "positive"]
    _, rows = model.prepare(path, "classification", "predict", text_columns=pair, max_length=20)
    for row, fields in zip(rows, objects, strict=True):
        encoded = model.tokenizer(*(fields[key] for key in pair), truncation=True, max_length=20)
        if family == "deberta-v2":
            del encoded["token_type_ids"]  # The model has no table for them, and ignores them.
        types = encoded.get("token_type_ids", [0] * len(encoded["input_ids"]))
        assert (row["ids"], row["second_segment"]) == (encoded["input_ids"], types.count(0))


SICK_SCORES = {"label_column": "relatedness_score", "loss": "cosent"}
SICK_CLASSES = {"label_column": "entailment_judgment", "loss": "softmax"}


@pytest.mark.parametrize(
    ("name", "task", "keys", "counts"),
    [
        ("quora/quora-dev-10k.csv", "embedding", {}, (9999, 1, 0)),
        ("sick/SICK_trial.txt", "embedding", SICK_SCORES, (500, 0, 0)),
        ("sick/SICK_trial.txt", "embedding", SICK_CLASSES, (500, 0, 3)),
        ("yelp/dev-1000.csv", "masked-lm", {"line_by_line": True}, (1000, 0, 0)),
    ],
)
def test_real_files_as_they_are(models, name, task, keys, counts):
    summary, _ = models["roberta"].prepare(shared(f"data/{name}"), task, max_length=8, **keys)
    assert (summary["train_rows"], summary["skipped_rows"], len(summary["labels"])) == counts


def test_goemotions(models):
    path = shared("data/goemotions/dev.tsv")
    names = shared("data/goemotions/labels.txt").read_text().split()
    with path.open(encoding="utf-8", newline="") as file:
        records = list(csv.reader(file, delimiter="\t"))
    model = models["gpt2"]
    summary, rows = model.prepare(path, "multi-label", text_columns=0, label_column=1, labels=names)
    assert summary["labels"] == names
    assert [row["annotations"] for row in rows] == [json.loads(f"[{r[1]}]") for r in records]
    assert (len(rows), sum(len(row["annotations"]) > 1 for row in rows)) == (5426, 878)
    texts = [record[0] for record in records]
    assert ids_of(rows) == model.tokenizer(texts, truncation=True, max_length=128)["input_ids"]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("emerging.dev.conll", (1009, 15733)),
        pytest.param("wnut17train.conll", (3394, 62730), marks=pytest.mark.slow),
        pytest.param("emerging.test.annotated", (1287, 23394), marks=pytest.mark.slow),
    ],
)
def test_wnut(models, name, counts):
    path = shared(f"data/wnut17/{name}")
    blocks = path.read_text(encoding="utf-8").replace("\n\t\n", "\n\n").strip().split("\n\n")
    sentences = [[line.split("\t") for line in block.split("\n")] for block in blocks]
    assert (len(sentences), sum(map(len, sentences))) == counts
    assert_tagged_as_run_ner_does(models["roberta"], path, sentences, 128)


def test_swissprot(models):
    model = models["gpt2"]
    _, rows = model.prepare(shared("data/swissprot/ecoli-k12-sample.fasta"), "causal-lm")
    tokens = [token for row in rows for token in row["ids"]]
    records = model.tokenizer.backend_tokenizer.decode(tokens, False).split("<|endoftext|>")[1:-1]
    assert (len(records), sum(len("".join(each.split())) for each in records)) == (1191, 366483)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "task"), LANGUAGE_TASKS)
def test_wikitext(tmp_path, family, task):
    model = Model(tmp_path, family)
    if family == "bert":
        vocabulary = shared("model-configs/bert-base-uncased/vocab.txt")
        shutil.copyfile(vocabulary, tmp_path / "vocab.txt")
        model.tokenizer = AutoTokenizer.from_pretrained(tmp_path)
        edit_json(tmp_path / "config.json", lambda c: c.update(vocab_size=len(model.tokenizer)))
    path = shared("data/wikitext2/valid.txt")
    lines = path.read_text(encoding="utf-8").splitlines(keepends=task == "causal-lm")
    assert len(lines) == 3760
    _, rows = model.prepare(path, task)
    assert ids_of(rows) == blocks_of(model.tokenizer, lines, 128, task)

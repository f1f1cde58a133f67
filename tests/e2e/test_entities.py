"""Entity scores under each tag scheme, against a count of the spans behind the tags."""

import random

import pytest
import torch
from families import WORDS
from harness import berth, make_tiny_model, shared
from predictions import evaluate, load, predict, totals
from tasks import write_task_job, write_task_rows

TASK = "token-classification"
# The positions of an entity's first word, a middle one, its last one and an only one.
POSITIONS = {"BIO": "BIIB", "IOE2": "IIEE", "IOBES": "BIES", "BILOU": "BILU", "BMEOW": "BMEW"}
SPELLINGS = [
    *((scheme, "{position}-{kind}", "O") for scheme in [*POSITIONS, "IOB1", "IOE1"]),
    ("BIO", "{kind}-{position}", "O"),
    ("BILOU", "{kind}_{position}", "o"),
    ("BIO", "{position}-{kind}", "B-O"),
    ("BIO", "{position}", "O"),
    ("IO", "O{kind}", "O"),
]


def make_echo_model(folder, tags):
    """A tagger that gives the word WORDS[i] the tag tags[i]."""
    make_tiny_model(folder, tags, task=TASK, num_hidden_layers=1, max_position_embeddings=128)
    model, tokenizer = load(folder, TASK)
    for name, weight in model.named_parameters():
        weight.fill_(name.endswith("LayerNorm.weight"))
    units = torch.eye(len(tags), model.config.hidden_size)
    model.get_input_embeddings().weight[tokenizer.convert_tokens_to_ids(WORDS[: len(tags)])] = units
    model.classifier.weight.copy_(units)
    model.save_pretrained(folder)
    return folder


def write_tags(length, spans, scheme, spelling, outside):
    tags = [outside] * length
    for begin, end, kind in spans:
        follows = any(e == begin and k == kind for _, e, k in spans)
        precedes = any(b == end and k == kind for b, _, k in spans)
        first, middle, last, only = POSITIONS.get(scheme) or {
            "IOB1": "BIIB" if follows else "IIII",
            "IOE1": "IIEE" if precedes else "IIII",
        }.get(scheme, "IIII")
        marks = only if end - begin == 1 else first + middle * (end - begin - 2) + last
        tags[begin:end] = [spelling.format(position=mark, kind=kind) for mark in marks]
    return tags


def as_written(spans, scheme, spelling):
    """Without what the tags cannot say: the type, or where two entities of one type meet."""
    kept = []
    for begin, end, kind in spans:
        if scheme == "IO" and kept and kept[-1][1:] == (begin, kind):
            begin = kept.pop()[0]
        kept.append((begin, end, kind if "kind" in spelling else ""))
    return kept


def spoil(spans, kinds, rng):
    """Drops, retypes, shortens or splits about half of them."""
    spoilt = []
    for begin, end, kind in spans:
        choices = [[], [(begin, end, rng.choice(kinds))], [(begin + 1, end, kind)]]
        choices += [[(begin, begin + 1, kind), (begin + 1, end, kind)]] + [[(begin, end, kind)]] * 4
        spoilt += [span for span in rng.choice(choices) if span[0] < span[1]]
    return spoilt


@pytest.fixture(scope="module")
def wnut():
    """Each sentence's length and its spans."""
    sentences = []
    for block in shared("data/wnut17/emerging.dev.conll").read_text().strip().split("\n\n"):
        tags, spans = [line.split("\t")[1] for line in block.split("\n")], []
        for word, tag in enumerate(tags):
            if tag != "O":
                spans.append((spans.pop()[0] if tag[0] == "I" else word, word + 1, tag[2:]))
        sentences.append((len(tags), spans))
    return sentences


def evaluate_tags(folder, wanted, predicted, *flags):
    names = sorted({tag for tags in wanted + predicted for tag in tags})
    rows = [
        {"tokens": [WORDS[names.index(tag)] for tag in said], "tags": tags}
        for tags, said in zip(wanted, predicted, strict=True)
    ]
    file = write_task_rows(folder / "rows", TASK, rows)
    return evaluate(make_echo_model(folder / "model", names), file, *flags)


@pytest.mark.parametrize(("scheme", "spelling", "outside"), SPELLINGS)
def test_entity_scores_on_recoded_wnut(tmp_path, wnut, scheme, spelling, outside):
    rng, kinds = random.Random(0), sorted({span[2] for _, spans in wnut for span in spans})
    wanted, predicted, actual, said, right = [], [], 0, 0, 0
    for length, spans in wnut:
        true, guessed = (as_written(s, scheme, spelling) for s in (spans, spoil(spans, kinds, rng)))
        wanted.append(write_tags(length, true, scheme, spelling, outside))
        predicted.append(write_tags(length, guessed, scheme, spelling, outside))
        actual, said, right = (
            actual + len(true),
            said + len(guessed),
            right + len({*true} & {*guessed}),
        )
    found = evaluate_tags(tmp_path, wanted, predicted)
    assert 400 < right < 0.9 * actual
    expected = {
        "precision": right / said,
        "recall": right / actual,
        "f1": 2 * right / (actual + said),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-12)


def test_parts_of_speech_have_accuracy_alone(tmp_path):
    found = evaluate_tags(tmp_path, [["IN", "RB", "SYM", "PRP$"]], [["NN", "VB", "SYM", "-LRB-"]])
    assert totals(found).keys() == {"rows", "loss", "accuracy"} and found["accuracy"] == 0.25


def test_a_word_that_the_model_never_saw_is_not_right(tmp_path):
    tags = [["B-a", "O", "O", "O", "O", "B-a"]]
    found = evaluate_tags(tmp_path, tags, tags, "--max_length", 5)
    assert (found["accuracy"], found["precision"], found["recall"]) == (0.5, 1, 0.5)


def test_scores_over_no_entity_are_null(tmp_path):
    found = evaluate_tags(tmp_path, [["B-a", "O"]], [["O", "O"]])
    assert (found["precision"], found["recall"], found["f1"]) == (None, 0, 0)
    file = write_task_rows(tmp_path / "none", TASK, [{"tokens": WORDS[1:2], "tags": ["O"]}])
    found = evaluate(tmp_path / "model", file)
    assert (found["precision"], found["recall"], found["f1"]) == (None, None, None)


@pytest.mark.parametrize(
    ("trained", "validated", "cause", "metric"),
    [
        ("NN VB", "NN VB", "do not show where", "accuracy"),
        ("B-a O", "O O", "no validation", "loss"),
    ],
)
def test_an_f1_that_there_is_not_cannot_choose_the_model(
    tmp_path, tiny_model, trained, validated, cause, metric
):
    rows = [[{"tokens": WORDS[:2], "tags": tags.split()}] for tags in (trained, validated)]
    keys = {"load_best_model_at_end": True, "metric_for_best_model": "f1", "max_steps": 1}
    job = write_task_job(tmp_path, tiny_model, TASK, *rows, **keys)
    said = berth("train", job, exit_code=2).stderr
    assert cause in said and f"Choose {metric}" in said
    berth("train", job, "--metric_for_best_model", metric)


def test_tags_numbered_otherwise_than_the_models_are_refused(tmp_path):
    model = make_echo_model(tmp_path / "model", ["O", "B-a", "I-a"])
    files = [tmp_path / "same.jsonl", tmp_path / "other.jsonl"]
    for file, tags in zip(files, ([0, 1, 2], [0, 2, 1]), strict=True):
        file.write_text(f'{{"tokens": ["w0", "w1", "w2"], "tags": {tags}}}\n' * 10)
    assert evaluate(model, files[0])["f1"] == 1
    assert "--labels" in berth("evaluate", model, files[1], exit_code=2).stderr


def test_plain_text_is_parted_into_berts_words(tmp_path):
    from tokenizers import normalizers, pre_tokenizers

    lines = ["w1, w2 (w3).", "“Zoë’s”\u00a0e-mail:a@b.c… $5", "我爱Paris。"]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    model = make_echo_model(tmp_path / "model", ["O", "B-a"])
    found = predict(model, tmp_path / "lines.txt", "--format", "text")
    spaced = map(
        normalizers.BertNormalizer(strip_accents=False, lowercase=False).normalize_str, lines
    )
    parted = map(pre_tokenizers.BertPreTokenizer().pre_tokenize_str, spaced)
    assert [line["words"] for line in found] == [[word for word, _ in words] for words in parted]


@pytest.mark.slow
def test_plain_text_gets_the_tags_of_transformers_pipeline(tmp_path):
    import transformers

    model, text = "dslim/bert-base-NER", "Angela Merkel visited Paris, then met Tim Cook (Apple)."
    (tmp_path / "line.txt").write_text(text)
    (line,) = predict(model, tmp_path / "line.txt", "--format", "text", devices="cpu@1GiB")
    tokens = transformers.pipeline("ner", berth("pull", model).stdout.strip(), ignore_labels=[])(
        text
    )
    assert line["tags"] == [each["entity"] for each in tokens if not each["word"].startswith("##")]
    assert dict(zip(line["words"], line["tags"], strict=True))["Apple"] == "B-ORG"

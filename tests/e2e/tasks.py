"""For every task: a tiny model with its head, learnable rows, and a job file.

model = make_task_model(tmp_path / "model", "roberta", "token-classification")
job = write_task_job(tmp_path, model, "token-classification", max_steps=10)
"""

import json
import random

from families import WORDS
from harness import CLASSES, make_rows, make_tiny_model, write_json_lines, write_rows

TAGS = ["B-bird", "B-fish", "I-bird", "I-fish", "O"]
HEAD_LABELS = {
    "classification": CLASSES,
    "regression": ["LABEL_0"],
    "reranking": ["LABEL_0"],
    "multi-label": CLASSES,
    "token-classification": TAGS,
}


def make_task_model(folder, family, task, **config):
    """A tiny model whose head berth keeps for the rows of make_task_rows."""
    return make_tiny_model(folder, HEAD_LABELS.get(task), family=family, task=task, **config)


def topic_text(rng, topic, words):
    """Mostly the topic's three favourite words."""
    pools = [WORDS[3 * topic : 3 * topic + 3]] * 3 + [WORDS]
    return " ".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(*words)))


def multi_label_row(rng, words):
    topics = sorted(rng.sample(range(len(CLASSES)), rng.choice([1, 1, 2])))
    share = [max(1, bound // len(topics)) for bound in words]
    text = " ".join(topic_text(rng, topic, share) for topic in topics)
    return {"text": text, "label": ",".join(CLASSES[topic] for topic in topics)}


def tagged_row(rng, words):
    """Entities are capitalised, and one other word in ten has several pieces in any tokenizer."""
    tagged = []
    length = rng.randint(*words)
    while len(tagged) < length:
        if rng.random() < 0.25:
            kind = rng.randrange(2)
            for place in range(rng.randint(1, 2)):
                tagged.append((f"W{2 * kind + place}", f"{'BI'[place]}-{CLASSES[kind]}"))
        else:
            parts = rng.sample(WORDS[10:30], 2 if rng.random() < 0.1 else 1)
            tagged.append(("-".join(parts), "O"))
    tokens, tags = zip(*tagged[:length], strict=True)
    return {"tokens": list(tokens), "tags": list(tags)}


def language_row(rng, words):
    return {"text": topic_text(rng, rng.randrange(2), words)}


def spanned_row(rng, words):
    """A tagged row as raw text, with a comma after some words."""
    row, text, spans = tagged_row(rng, words), "", []
    for word, tag in zip(row["tokens"], row["tags"], strict=True):
        if tag.startswith("I-"):
            spans[-1][1] = len(text) + len(word)
        elif tag != "O":
            spans.append([len(text), len(text) + len(word), tag[2:]])
        text += word + (", " if tag == "O" and rng.random() < 0.2 else " ")
    return {"text": text.rstrip(), "label": spans}


def question_row(rng, words):
    """The answer is the only run of the first three words. One question in five has none."""
    before, after = (rng.choices(WORDS[10:30], k=rng.randint(*words)) for _ in range(2))
    answer = WORDS[: rng.randint(1, 3)] if rng.random() < 0.8 else []
    start = len(" ".join(before)) + 1
    return {
        "question": topic_text(rng, 2, (2, 3)),
        "context": " ".join(before + answer + after),
        "answers": {
            "text": [" ".join(answer)] * bool(answer),
            "answer_start": [start] * bool(answer),
        },
    }


def listed_row(rng, words, loss, negatives):
    """A query with lists, which has from one negative up to so many."""
    topic, others = rng.randrange(3), rng.sample(range(3, 12), rng.randint(1, negatives))
    query, positive, *rest = (topic_text(rng, each, words) for each in (topic, topic, *others))
    row = {"query": query, "positive": positive, "negatives": rest}
    # Losses are compared absolutely, so a squared error is kept near 1.
    size = 3 if loss == "listnet" else 1
    scores = [round(size * (rng.uniform(-0.3, 0) + (i == 0)), 2) for i in range(1 + len(rest))]
    return row | ({"label": scores} if loss in ("margin-mse", "listnet") else {})


def embedding_row(rng, words, loss, negatives):
    if loss == "margin-mse":
        return embedding_row(rng, words, "triplet", 1) | {"label": rng.choice([0.5, 0.75])}
    if loss in ("multiple-negatives", "triplet"):
        topic, *others = rng.sample(range(12), 1 + negatives)
        texts = [topic_text(rng, each, words) for each in (topic, topic, *others)]
        return dict(zip(["text", "text2", "text3", "text4"], texts, strict=False))
    first, second = rng.randrange(len(CLASSES)), rng.randrange(len(CLASSES))
    row = {"text": topic_text(rng, first, words), "text2": topic_text(rng, second, words)}
    if loss == "softmax":
        return row | {"label": CLASSES[first]}
    if loss == "contrastive":
        return row | {"label": int(first == second)}
    if loss == "binary-cross-entropy":
        return row | {"label": 0.9 if second == 0 else 0}
    return row | {"label": rng.choice([0.9, 1.0] if first == second else [0.0, 0.1])}


def make_task_rows(
    task, count, seed=0, words=(3, 20), loss="cosine", negatives=0, pair=False, form=None
):
    """Rows of `tokens` and `tags`, or else of `text`, perhaps more texts, and perhaps `label`.

    With the `form` "lists", a query has a list of negatives, and with "spans" a text has those.
    """
    if task in ("classification", "regression"):
        return make_rows(count, seed, words, pair, regression=task == "regression")
    rng = random.Random(seed)
    if form == "lists":
        return [listed_row(rng, words, loss, negatives) for _ in range(count)]
    if task in ("embedding", "reranking"):
        return [embedding_row(rng, words, loss, negatives) for _ in range(count)]
    makers = {
        "multi-label": multi_label_row,
        "token-classification": spanned_row if form == "spans" else tagged_row,
        "question-answering": question_row,
    }
    return [makers.get(task, language_row)(rng, words) for _ in range(count)]


def write_task_rows(stem, task, rows):
    """Writes CoNLL for tagging, lines of text for language models, JSON Lines for what is nested,
    and otherwise CSV."""
    if "tokens" not in rows[0] and any(isinstance(cell, list | dict) for cell in rows[0].values()):
        path = write_json_lines(stem.with_suffix(".jsonl"), rows)
    elif task == "token-classification":
        path = stem.with_suffix(".conll")
        sentences = (zip(row["tokens"], row["tags"], strict=True) for row in rows)
        path.write_text("\n".join("".join(f"{w}\t{tag}\n" for w, tag in s) for s in sentences))
    elif task.endswith("-lm"):
        path = stem.with_suffix(".txt")
        path.write_text("".join(row["text"] + "\n" for row in rows))
    else:
        path = write_rows(stem.with_suffix(".csv"), rows)
    return path


def data_keys(task, row):
    if task in ("token-classification", "question-answering"):
        return {}
    if task.endswith("-lm"):
        return {"line_by_line": True}
    keys = {"text_columns": [name for name in row if name != "label"]}
    keys |= {"label_column": "label"} if "label" in row else {}
    return keys | ({"label_separator": ","} if task == "multi-label" else {})


def write_task_job(folder, model, task, rows=None, validation_rows=None, **keys):
    """Writes the rows and a job file into `folder`, and returns the job file.

    Without `rows` it makes 44, and 23 for validation. A key set to None is left out.
    """
    if rows is None:
        made = make_task_rows(task, 67, loss=keys.get("loss", "cosine"))
        rows, validation_rows = made[:44], made[44:]
    folder.mkdir(parents=True, exist_ok=True)
    job = data_keys(task, rows[0]) | {
        "model": str(model),
        "task": task,
        "train_file": str(write_task_rows(folder / "train", task, rows)),
        "batch_size": 8,
        "max_steps": 20,
        "learning_rate": 2e-3,
        "logging_steps": 1,
        "output_dir": str(folder / "out"),
    }
    if validation_rows:
        job["validation_file"] = str(write_task_rows(folder / "validation", task, validation_rows))
    path = folder / "job.json"
    path.write_text(json.dumps({k: v for k, v in (job | keys).items() if v is not None}))
    return path

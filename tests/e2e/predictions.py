"""What `berth predict` and `berth evaluate` print, and what other libraries say they should."""

import json

import numpy as np
import pytest
from collections_of_text import ranking_scores
from families import AUTO_CLASSES
from harness import berth, read_json_lines
from processes import DEVICE
from split_words import word_ids


def predict(model, file, *flags, devices=DEVICE):
    return read_json_lines(berth("predict", model, file, "--devices", devices, *flags).stdout)


def evaluate(model, file, *flags, devices=DEVICE):
    return json.loads(berth("evaluate", model, file, "--devices", devices, *flags).stdout)


def totals(evaluation):
    """Without what test_class_results.py checks: each class's scores, and those of ranking rows."""
    details = {"classes", "confusion_matrix", "commonest_errors", "best_threshold", "best_f1"}
    left_out = details | {"roc_auc", "average_precision"}
    return {key: value for key, value in evaluation.items() if key not in left_out}


def load(folder, task):
    import transformers

    model = getattr(transformers, AUTO_CLASSES[task]).from_pretrained(folder).eval()
    return model.requires_grad_(False), transformers.AutoTokenizer.from_pretrained(folder)


def texts_of(row):
    return [row[name] for name in row if name.startswith("text")]


def row_logits(folder, task, rows):
    """The labels, and the logits of each row."""
    model, tokenizer = load(folder, task)
    logits = [model(**tokenizer(*texts_of(row), return_tensors="pt")).logits[0] for row in rows]
    return list(model.config.id2label.values()), np.array([each.tolist() for each in logits])


def word_logits(folder, sentences, max_length=None):
    """The labels, and for each sentence the logits of each word's first token, or None."""
    model, tokenizer = load(folder, "token-classification")
    options = {"is_split_into_words": True, "truncation": True, "max_length": max_length}
    found = []
    for words in sentences:
        encoded = tokenizer(words, return_tensors="pt", **options)
        logits = model(**encoded).logits[0].double().numpy()
        owners = word_ids(tokenizer, words, max_length)
        found.append([logits[owners.index(i)] if i in owners else None for i in range(len(words))])
    return [model.config.id2label[i] for i in range(model.config.num_labels)], found


def sentence_model(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu")


def expected_predictions(folder, task, rows):
    """The lines of `berth predict`, without `row`."""
    from scipy.special import expit, softmax

    if task == "embedding":
        vectors = sentence_model(folder).encode([row["text"] for row in rows])
        return [{"embedding": vector.tolist()} for vector in vectors]
    if task == "token-classification":
        labels, found = word_logits(folder, [row["tokens"] for row in rows])
        tags = [[None if w is None else labels[w.argmax()] for w in words] for words in found]
        return [{"words": row["tokens"], "tags": t} for row, t in zip(rows, tags, strict=True)]
    labels, logits = row_logits(folder, task, rows)
    if task == "regression":
        return [{"score": each[0]} for each in logits]
    if task == "multi-label":
        scores = [dict(zip(labels, expit(each), strict=True)) for each in logits]
        return [{"labels": [k for k in s if s[k] > 0.5], "scores": s} for s in scores]
    scores = [dict(zip(labels, softmax(each), strict=True)) for each in logits]
    return [{"label": max(s, key=s.get), "scores": s} for s in scores]


def assert_same_predictions(lines, expected, tolerance=1e-5):
    assert [line["row"] for line in lines] == list(range(len(expected)))
    for line, wanted in zip(lines, expected, strict=True):
        assert set(line) == {"row", *wanted}
        for key, value in wanted.items():
            exact = key in ("row", "label", "labels", "words", "tags") or value is None
            assert line[key] == (value if exact else pytest.approx(value, abs=tolerance)), line


def correlations(predicted, targets):
    from scipy.stats import pearsonr, spearmanr

    return {
        "pearson": pearsonr(predicted, targets)[0],
        "spearman": spearmanr(predicted, targets)[0],
    }


def labelling_metrics(folder, task, rows):
    from scipy.special import expit, softmax
    from sklearn import metrics

    labels, logits = row_logits(folder, task, rows)
    targets = [row["label"] for row in rows]
    if task == "regression":
        loss = metrics.mean_squared_error(targets, logits[:, 0])
        return {"loss": loss} | correlations(logits[:, 0], np.float32(targets))
    if task == "multi-label":
        wanted = np.array([[label in each.split(",") for label in labels] for each in targets])
        return {
            "loss": metrics.log_loss(wanted.ravel(), expit(logits).ravel()),
            "accuracy": metrics.accuracy_score(wanted, logits > 0),
            "f1": metrics.f1_score(wanted, logits > 0, average="micro", zero_division=0),
            "macro_f1": metrics.f1_score(wanted, logits > 0, average="macro", zero_division=np.nan),
            "f1_average": "micro",
        }
    wanted, chosen = [labels.index(each) for each in targets], logits.argmax(1)
    return {
        "loss": metrics.log_loss(wanted, softmax(logits, 1), labels=range(len(labels))),
        "accuracy": metrics.accuracy_score(wanted, chosen),
        "f1": metrics.f1_score(wanted, chosen, average="macro"),
        "f1_average": "macro",
        "matthews": metrics.matthews_corrcoef(wanted, chosen),
    }


def tagging_metrics(folder, rows, max_length=None):
    """A word with no token is wrong, is outside any entity, and has no loss."""
    from scipy.special import log_softmax
    from seqeval import metrics

    labels, found = word_logits(folder, [row["tokens"] for row in rows], max_length)
    wanted = [row["tags"] for row in rows]
    chosen = [["O" if w is None else labels[w.argmax()] for w in words] for words in found]
    pairs = list(zip(sum(found, []), sum(wanted, []), strict=True))
    losses = [-log_softmax(w)[labels.index(tag)] for w, tag in pairs if w is not None]
    scores = {
        name: getattr(metrics, f"{name}_score")(wanted, chosen, zero_division=0)
        for name in ("precision", "recall", "f1")
    }
    right = [w is not None and labels[w.argmax()] == tag for w, tag in pairs]
    return scores | {"loss": np.mean(losses), "accuracy": np.mean(right), "f1_average": "micro"}


def embedding_metrics(folder, loss, rows, batch_size):
    import torch
    from sentence_transformers import util
    from sentence_transformers.sentence_transformer import losses

    model = sentence_model(folder).eval().requires_grad_(False)
    names = {"cosine": "CosineSimilarityLoss", "cosent": "CoSENTLoss"}
    criterion = getattr(losses, names.get(loss, "MultipleNegativesRankingLoss"))(model)
    total, cosines, hits = 0, [], []
    for first in range(0, len(rows), batch_size):
        batch = rows[first : first + batch_size]
        columns = [list(column) for column in zip(*map(texts_of, batch), strict=True)]
        targets = torch.tensor([row.get("label", 0.0) for row in batch])
        total += len(batch) * criterion([model.preprocess(c) for c in columns], targets).item()
        table = util.cos_sim(model.encode(columns[0]), model.encode(sum(columns[1:], [])))
        cosines += table.diagonal().tolist()
        hits += (table.argmax(1) == torch.arange(len(batch))).tolist()
    if loss == "multiple-negatives":
        queries, *documents = zip(*map(texts_of, rows), strict=True)
        documents = sum(documents, ())
        scores = util.cos_sim(model.encode(queries), model.encode(documents)).numpy()
        searched = ranking_scores(np.eye(*scores.shape, dtype=int), scores)
        counts = {"queries": len(queries), "documents": len(documents)}
        return {"loss": total / len(rows), "accuracy": np.mean(hits)} | searched | counts
    return {"loss": total / len(rows)} | correlations(cosines, [row["label"] for row in rows])

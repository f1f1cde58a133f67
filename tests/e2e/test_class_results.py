"""Each class's scores, confusions, AUC and thresholds, against scikit-learn and seqeval."""

import json

import numpy as np
import pytest
from harness import CLASSES, Output, berth, make_rows, read_json_lines, train, write_job, write_rows
from predictions import evaluate, predict
from processes import DEVICE
from sklearn import metrics
from tasks import make_task_model, make_task_rows, write_task_job, write_task_rows


def column(evaluation, key):
    return [np.nan if each[key] is None else each[key] for each in evaluation["classes"]]


def assert_same_classes(evaluation, wanted, chosen, **labels):
    theirs = metrics.precision_recall_fscore_support(wanted, chosen, zero_division=np.nan, **labels)
    for key, values in zip(["precision", "recall", "f1", "support"], theirs, strict=True):
        assert column(evaluation, key) == pytest.approx(values, nan_ok=True), key


def best_threshold(applies, scores):
    precision, recall, thresholds = metrics.precision_recall_curve(applies, scores)
    f1 = (2 * precision * recall / np.maximum(precision + recall, 1e-30))[:-1].round(12)
    return thresholds[f1.argmax()], pytest.approx(f1.max())


def scores_of(lines):
    return np.array([list(line["scores"].values()) for line in lines])


def assert_same_rankings(evaluation, applies, scores):
    for key, score in {
        "roc_auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
    }.items():
        assert column(evaluation, key) == pytest.approx(score(applies, scores, average=None))


def test_several_classes(tmp_path, tiny_model):
    rows = make_rows(150, words=(1, 2))  # So short that many rows tie.
    job = write_job(tmp_path, tiny_model, rows[:50], rows[50:], max_steps=12, save_predictions=True)
    output = train(job)
    found = output.report["validation"]
    lines = read_json_lines((output.folder / "predictions.jsonl").read_text())
    wanted, chosen = ([line[key] for line in lines] for key in ("true_label", "label"))
    assert wanted == [row["label"] for row in rows[50:]] and column(found, "label") == CLASSES
    assert_same_classes(found, wanted, chosen, labels=CLASSES)
    matrix = metrics.confusion_matrix(wanted, chosen, labels=CLASSES)
    assert found["confusion_matrix"] == matrix.tolist()
    errors = [
        (CLASSES.index(e["actual"]), CLASSES.index(e["predicted"]), e["count"])
        for e in found["commonest_errors"]
    ]
    assert [count for *_, count in errors] == sorted(
        matrix[~np.eye(3, dtype=bool) & (matrix > 0)], reverse=True
    )
    assert errors and all(matrix[actual, predicted] == count for actual, predicted, count in errors)
    assert_same_rankings(found, np.array(wanted)[:, None] == CLASSES, scores_of(lines))
    assert found["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(wanted, scores_of(lines), multi_class="ovr")
    )
    assert "best_threshold" not in found
    assert (
        evaluate(output.folder, tmp_path / "validation.csv")["confusion_matrix"] == matrix.tolist()
    )


def test_two_classes_and_their_threshold(tmp_path, tiny_model):
    rows = [row | {"label": int(row["label"] == "bird")} for row in make_rows(150, words=(1, 3))]
    job = write_job(tmp_path, tiny_model, rows[:50], rows[50:], max_steps=6, labels=["ok", "fraud"])
    model, file = train(job).folder, tmp_path / "validation.csv"
    found, wanted = evaluate(model, file), [row["label"] for row in rows[50:]]
    scores = scores_of(predict(model, file))[:, 1]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(wanted, scores))
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(wanted, scores)
    )
    assert (found["best_threshold"], found["best_f1"]) == best_threshold(wanted, scores)

    flag = ("--threshold", found["best_threshold"])
    assert found["f1"] < found["best_f1"] == evaluate(model, file, *flag)["f1"]
    chosen = [line["label"] == "fraud" for line in predict(model, file, *flag)]
    assert chosen == (scores >= found["best_threshold"]).tolist()

    strict = train(job, "cpu", *flag, out="strict").folder
    assert [line["label"] == "fraud" for line in predict(strict, file)] == chosen
    other = ("--positive_label", "ok")
    assert evaluate(strict, file, *other) == evaluate(model, file, *other)
    (model / "report.json").unlink()
    assert "positive_label" in berth("predict", model, file, *flag, exit_code=2).stderr


def test_lists_of_labels(tmp_path):
    model = make_task_model(tmp_path / "model", "bert", "multi-label")
    rows = make_task_rows("multi-label", 130, words=(2, 4))
    job = write_task_job(tmp_path, model, "multi-label", rows[:40], rows[40:], max_steps=15)
    model, file = train(job).folder, tmp_path / "validation.csv"
    found, lines = evaluate(model, file), predict(model, file)
    wanted = np.array([[name in row["label"] for name in CLASSES] for row in rows[40:]])
    scores = scores_of(lines)
    assert_same_classes(found, wanted, scores > 0.5)
    assert (
        found["confusion_matrix"]
        == metrics.multilabel_confusion_matrix(wanted, scores > 0.5).tolist()
    )
    assert_same_rankings(found, wanted, scores)
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(wanted, scores))
    assert found["average_precision"] == pytest.approx(
        metrics.average_precision_score(wanted, scores)
    )
    assert (found["best_threshold"], found["best_f1"]) == best_threshold(
        wanted.ravel(), scores.ravel()
    )
    for i, each in enumerate(found["classes"]):
        assert (each["best_threshold"], each["best_f1"]) == best_threshold(
            wanted[:, i], scores[:, i]
        )
    flag = ("--threshold", ",".join(map(str, column(found, "best_threshold"))))
    assert column(evaluate(model, file, *flag), "f1") == column(found, "best_f1")
    assert (
        "one for each"
        in berth("predict", model, file, "--threshold", "0.1,0.2", exit_code=2).stderr
    )


def test_each_type_of_entity(tmp_path):
    from seqeval.metrics import classification_report
    from seqeval.metrics.sequence_labeling import get_entities

    task = "token-classification"
    model = make_task_model(tmp_path / "model", "bert", task)
    output = train(write_task_job(tmp_path, model, task, max_steps=14, save_predictions=True))
    found = output.report["validation"]
    lines = read_json_lines((output.folder / "predictions.jsonl").read_text())
    wanted, chosen = ([line[key] for line in lines] for key in ("true_tags", "tags"))
    theirs = classification_report(wanted, chosen, output_dict=True)
    assert column(found, "label") == ["bird", "fish"] and 0 < found["f1"] < 1
    for each in found["classes"]:
        ours = [each[key] or 0 for key in ("precision", "recall", "f1", "support")]
        assert ours == pytest.approx(list(theirs[each["label"]].values()))
    actual, predicted = (
        {tuple(ends): kind for kind, *ends in get_entities(tags)} for tags in (wanted, chosen)
    )
    pairs = [(actual.get(ends, "none"), predicted.get(ends, "none")) for ends in actual | predicted]
    assert found["confusion_matrix"] == metrics.confusion_matrix(*zip(*pairs, strict=True)).tolist()


def test_tags_that_mark_no_entities_are_scored_as_classes(tmp_path):
    from harness import make_tiny_model

    names = ["NOUN", "VERB", "ADJ"]
    model = make_tiny_model(tmp_path / "model", names, task="token-classification")
    rows = [
        {"tokens": [f"w{i}", f"w{i + 9}"], "tags": [names[i % 3], names[i % 2]]} for i in range(20)
    ]
    file = write_task_rows(tmp_path / "rows", "token-classification", rows)
    chosen = [tag for line in predict(model, file) for tag in line["tags"]]
    assert_same_classes(
        evaluate(model, file), [tag for row in rows for tag in row["tags"]], chosen, labels=names
    )


def test_a_class_that_is_never_found_is_named(tmp_path, tiny_model):
    rows = make_rows(60)
    job = write_job(tmp_path, tiny_model, [row for row in rows if row["label"] != "tree"], rows)
    assert '1 of the 3 classes in these rows is never found: "tree".' in berth("train", job).stderr
    tree = Output(tmp_path / "out").report["validation"]["classes"][2]
    assert (tree["precision"], tree["recall"], tree["f1"], tree["predicted"]) == (None, 0, 0, 0)
    file = write_rows(tmp_path / "birds.csv", [row for row in rows if row["label"] == "bird"])
    assert evaluate(tmp_path / "out", file)["roc_auc"] is None


@pytest.mark.parametrize("resumed", [False, True])
def test_the_details_are_those_of_the_best_model(tmp_path, tiny_model, resumed):
    # No text is there twice: rounding decides whether two copies' scores tie.
    rows = list({row["text"]: row for row in make_rows(200, words=(1, 3))}.values())[:80]
    keys = {
        "load_best_model_at_end": True,
        "metric_for_best_model": "roc_auc",
        "greater_is_better": False,
    }
    job = write_job(tmp_path, tiny_model, rows[:40], rows[40:], eval_steps=1, **keys)
    for _ in range(4 * resumed):
        berth("train", job, "--devices", DEVICE, "--time-limit", "1ms", exit_code=75)
    output = train(job)
    found = output.report["validation"]
    assert found.pop("step") == output.report["best_step"] <= 4
    again = evaluate(output.folder, tmp_path / "validation.csv")
    assert found == again | {"loss": pytest.approx(again["loss"])}
    last = json.loads((output.folder / "evaluations.jsonl").read_text().splitlines()[-1])
    assert "classes" not in last and last["roc_auc"] > found["roc_auc"]

"""Which F1 is reported, scores over nothing, and classes that a file gives as numbers."""

import json

import pytest
from harness import CLASSES, berth, make_rows, make_tiny_model, train, write_job, write_rows
from predictions import evaluate, predict
from processes import DEVICE
from sklearn.metrics import f1_score
from tasks import make_task_model, make_task_rows, write_task_job


def two_class_job(folder, model, names, **keys):
    rows = [row | {"label": names[row["label"] == "bird"]} for row in make_rows(90, words=(1, 3))]
    return write_job(folder, model, rows[:40], rows[40:], max_steps=60, **keys), rows[40:]


@pytest.mark.parametrize(
    ("names", "keys", "positive"),
    [
        (["legit", "fraud"], {}, None),
        (["legit", "fraud"], {"positive_label": "fraud"}, "fraud"),
        (["0", "1"], {}, "1"),
        (["0", "1"], {"labels": ["1", "0"]}, "1"),
        (["0", "1"], {"labels": ["legit", "fraud"]}, "fraud"),
        (["0", "1"], {"positive_label": "0"}, "0"),
    ],
)
def test_f1_is_the_positive_class_or_the_macro_average(tmp_path, tiny_model, names, keys, positive):
    job, rows = two_class_job(tmp_path, tiny_model, names, **keys)
    said = berth("train", job, "--devices", DEVICE).stderr
    out, file = tmp_path / "out", tmp_path / "validation.csv"
    named = dict(zip(names, keys["labels"], strict=True)) if positive not in [*names, None] else {}
    wanted = [named.get(row["label"], row["label"]) for row in rows]
    chosen = [line["label"] for line in predict(out, file)]
    each = f1_score(wanted, chosen, average=None)
    assert 0 < min(each) < max(each)
    which = {"pos_label": positive} if positive else {"average": "macro"}
    for found in json.loads((out / "report.json").read_text())["validation"], evaluate(out, file):
        assert found["f1"] == pytest.approx(f1_score(wanted, chosen, **which))
        assert found["f1_average"] == ("binary" if positive else "macro")
        assert found.get("positive_label") == positive
    title = f"(of {positive})" if positive else "(macro)"
    assert title in said and f"f1 {title}" in (out / "report.html").read_text()


def test_an_unnamed_models_second_class_is_positive(tmp_path):
    model = make_tiny_model(tmp_path / "model", ["LABEL_0", "LABEL_1"])
    file = write_rows(tmp_path / "rows.csv", [{"text": f"w{i}", "label": i} for i in (0, 1)])
    assert evaluate(model, file)["positive_label"] == "LABEL_1"


def test_the_softmax_loss_has_a_positive_label(tmp_path, tiny_model):
    rows = [r for r in make_task_rows("embedding", 30, loss="softmax") if r["label"] != "tree"]
    keys = {"loss": "softmax", "positive_label": "bird", "max_steps": 1}
    job = write_task_job(tmp_path, tiny_model, "embedding", rows, rows, **keys)
    assert train(job).report["validation"]["positive_label"] == "bird"


def test_a_positive_label_that_means_nothing_is_refused(tmp_path, tiny_model):
    def refusal(job, *flags):
        return berth("plan", job, "--positive_label", "bird", *flags, exit_code=2).stderr

    two, _ = two_class_job(tmp_path / "two", tiny_model, ["legit", "fraud"])
    assert 'the classes are "fraud"' in refusal(two)
    assert "is for classification" in refusal(two, "--task", "multi-label")
    assert "there are 3" in refusal(write_job(tmp_path, tiny_model, make_rows(9)))


def test_rows_of_one_class_or_one_score_have_no_correlation(tmp_path, tiny_model):
    file = write_rows(tmp_path / "rows.csv", [{"text": f"w{i}", "label": "bird"} for i in range(7)])
    assert evaluate(tiny_model, file)["matthews"] is None
    model = make_task_model(tmp_path / "model", "bert", "regression")
    for texts, scores in ([0, 1, 2], [0.1] * 3), ([0] * 7, range(7)), ([0], [1]):
        rows = [{"text": f"w{t}", "label": s} for t, s in zip(texts, scores, strict=True)]
        found = evaluate(model, write_rows(file, rows))
        assert found["pearson"] is found["spearman"] is None and found["loss"] > 0


def test_a_label_that_never_occurs_is_not_in_the_macro_average(tmp_path):
    from safetensors.torch import load_file, save_file

    model = make_task_model(tmp_path / "model", "bert", "multi-label")
    weights = load_file(model / "model.safetensors")
    weights["classifier.bias"][:] = weights["classifier.bias"].new([50, 50, -50])
    save_file(weights, model / "model.safetensors")
    file = write_rows(tmp_path / "rows.csv", [{"text": "w1", "label": "bird,fish"}])
    assert evaluate(model, file, "--task", "multi-label")["macro_f1"] == 1


def test_a_metric_that_stays_null_stops_nothing_and_chooses_nothing(tmp_path, tiny_model):
    rows = make_rows(9)
    keys = {"load_best_model_at_end": True, "metric_for_best_model": "matthews", "max_steps": 4}
    job = write_job(tmp_path, tiny_model, rows, rows[:1], eval_steps=1, **keys)
    command = ["train", job, "--devices", DEVICE, "--early_stopping_patience", 1]
    berth(*command, "--time-limit", "1ms", exit_code=75)
    said = berth(*command).stderr
    assert "matthews null" in said and "The model is the last" in said
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["best_step"] == 4 and report["validation"]["matthews"] is None


@pytest.mark.parametrize("task", ["classification", "multi-label"])
def test_classes_numbered_otherwise_than_the_models_are_refused(tmp_path, task):
    model = make_task_model(tmp_path / "model", "bert", task)
    rows = make_rows(60, words=(4, 8))
    keys = {"max_steps": 60, "learning_rate": 5e-3}
    out = train(write_task_job(tmp_path, model, task, rows, **keys)).folder

    def numbered(order):
        file = tmp_path / "numbered.csv"
        return write_rows(file, [row | {"label": order.index(row["label"])} for row in rows])

    assert evaluate(out, numbered(CLASSES))["accuracy"] > 0.8
    for order in ["fish", "bird", "tree"], ["tree", "bird", "fish"]:
        refused = berth("evaluate", out, numbered(order), "--devices", DEVICE, exit_code=2)
        assert "--labels" in refused.stderr and not refused.stdout

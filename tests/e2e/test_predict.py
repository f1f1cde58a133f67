"""`berth predict` and `berth evaluate`, and with them the metrics of every task."""

import functools
import json
import math
import os
import random
import shutil
import subprocess

import pytest
from families import FAMILIES
from harness import BERTH, berth, make_rows, make_tiny_model, train, write_rows
from predictions import (
    assert_same_predictions,
    embedding_metrics,
    evaluate,
    expected_predictions,
    labelling_metrics,
    load,
    predict,
    tagging_metrics,
    totals,
    word_logits,
)
from processes import DEVICE, Background, is_gone, wait_for
from tasks import make_task_model, make_task_rows, write_task_job, write_task_rows

PREDICTING = ["classification", "regression", "multi-label", "token-classification", "embedding"]
BATCH_SIZE = 8


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives a half-trained model's output, its validation file and that file's rows."""

    @functools.cache
    def make(task, family="bert", loss=None):
        folder = tmp_path_factory.mktemp("job")
        pair = family == "roberta"
        rows = make_task_rows(task, 67, loss=loss or "cosine", negatives=1, pair=pair)
        model = make_task_model(folder / "model", family, task)
        job = write_task_job(folder, model, task, rows[:44], rows[44:], loss=loss, max_steps=12)
        return train(job), next(folder.glob("validation.*")), rows[44:]

    return make


def validation_of(output):
    return {key: value for key, value in output.report["validation"].items() if key != "step"}


def assert_metrics(found, expected, rows):
    assert totals(found) == pytest.approx(totals(expected) | {"rows": len(rows)}, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", PREDICTING)
def test_predictions_are_those_of_the_saved_model(trained, task, family):
    output, file, rows = trained(task, family)
    flags = ("--text_columns", "text") if task == "embedding" else ()
    expected = expected_predictions(output.folder, task, rows)
    assert_same_predictions(predict(output.folder, file, *flags), expected)


@pytest.mark.parametrize("task", PREDICTING[:4])
def test_metrics_are_scikit_learns_and_seqevals(trained, task):
    output, file, rows = trained(task)
    if task == "token-classification":
        expected = tagging_metrics(output.folder, rows)
    else:
        expected = labelling_metrics(output.folder, task, rows)
    assert_metrics(validation_of(output), expected, rows)
    assert_metrics(evaluate(output.folder, file), validation_of(output), rows)


@pytest.mark.parametrize("loss", ["cosine", "cosent", "multiple-negatives"])
def test_embedding_metrics_are_sentence_transformers(trained, loss):
    output, file, rows = trained("embedding", "bert", None if loss == "cosine" else loss)
    expected = embedding_metrics(output.folder, loss, rows, BATCH_SIZE)
    assert_metrics(validation_of(output), expected, rows)
    assert_metrics(evaluate(output.folder, file), validation_of(output), rows)


def test_a_causal_models_loss_is_over_all_tokens(trained):
    import torch

    output, file, rows = trained("causal-lm", "gpt2")
    model, tokenizer = load(output.folder, "causal-lm")
    texts = [torch.tensor([tokenizer(row["text"]).input_ids]) for row in rows]
    total = sum(model(ids, labels=ids).loss.item() * (ids.numel() - 1) for ids in texts)
    loss = total / sum(ids.numel() - 1 for ids in texts)
    expected = {"rows": len(rows), "loss": loss, "perplexity": math.exp(loss)}
    assert validation_of(output) == pytest.approx(expected, rel=1e-5)
    assert evaluate(output.folder, file) == pytest.approx(expected, rel=1e-5)


def test_a_masked_model_is_evaluated_on_the_same_masks_and_has_no_predictions(trained):
    output, file, rows = trained("masked-lm")
    assert evaluate(output.folder, file) == pytest.approx(validation_of(output), rel=1e-5)
    unmasked = evaluate(output.folder, file, "--mlm_probability", 1e-9)
    assert unmasked == {"rows": len(rows), "loss": None, "perplexity": None}
    assert "masked-lm" in berth("predict", output.folder, file, exit_code=2).stderr.splitlines()[-1]


@pytest.mark.parametrize("tags", ["O B-a I-a B-a-b I-a-b", "O B-a I-a E-a S-a S-b E-b", "O B I"])
def test_entities_are_seqevals_whatever_the_tags_and_cut_words_count(tmp_path, tags):
    rng, task = random.Random(0), "token-classification"
    model = make_tiny_model(tmp_path / "model", tags.split(), task=task)
    rows = make_task_rows(task, 60, words=(1, 12))
    labels, logits = word_logits(model, [row["tokens"] for row in rows], max_length=12)
    for row, words in zip(rows, logits, strict=True):
        row["tags"] = [
            rng.choice(labels) if word is None or rng.random() < 0.3 else labels[word.argmax()]
            for word in words
        ]
    found = evaluate(model, write_task_rows(tmp_path / "rows", task, rows), "--max_length", 12)
    assert 0 < found["f1"] < 1
    assert_metrics(found, tagging_metrics(model, rows, max_length=12), rows)


@pytest.mark.parametrize("task", PREDICTING)
def test_a_model_with_no_report_is_known_by_its_files(trained, tmp_path, task):
    output, file, rows = trained(task)
    bare = shutil.copytree(output.folder, tmp_path / "bare")
    (bare / "report.json").write_text('{"job": "of another program"}')
    assert evaluate(bare, file).keys() == validation_of(output).keys()


def test_the_report_gives_the_columns_and_the_length_and_flags_override(tmp_path, tiny_model):
    rows = [{"a": row["text"], "b": "w1", "c": row["label"]} for row in make_rows(9, words=(9, 9))]
    file = write_rows(tmp_path / "rows.csv", rows)
    keys = ("--text_columns", "a", "--label_column", "c", "--max_length", 6, "--max_steps", 1)
    out = tmp_path / "out"
    berth("train", "--model", tiny_model, "--train_file", file, *keys, "--output_dir", out)
    cut = [{"text": " ".join(row["a"].split()[:4])} for row in rows]
    assert_same_predictions(predict(out, file), expected_predictions(out, "classification", cut))

    (tmp_path / "lines.txt").write_text("".join(row["a"] + "\n" for row in rows))
    assert predict(out, tmp_path / "lines.txt") == predict(out, file)
    other = expected_predictions(out, "classification", [{"text": "w1"}] * 9)
    assert_same_predictions(predict(out, file, "--text-columns=b"), other)


def test_a_row_with_no_text_keeps_its_place(tmp_path, tiny_model):
    texts = ["", "w1 w2", " ", "", "w7", ""]
    file = write_rows(tmp_path / "rows.csv", [{"id": i, "text": t} for i, t in enumerate(texts)])
    one, other = expected_predictions(
        tiny_model, "classification", [{"text": "w1 w2"}, {"text": "w7"}]
    )
    blank = {"label": None, "scores": None}
    expected = [blank, one, blank, blank, other, blank]
    assert_same_predictions(predict(tiny_model, file, "--batch_size", 1), expected)


def test_labels_and_words_stay_text(tmp_path):
    labels = ['B-"\x1b[2J', "B-é\\\n\u202e"]
    model = make_tiny_model(tmp_path / "model", labels, task="token-classification")
    words = ["w1", "\x1b]0;x\x07", '"\\', "\u200b", "naïve\U0001f600"]
    file = tmp_path / "rows.jsonl"
    file.write_text(json.dumps({"tokens": words}) + "\n")
    result = berth("predict", model, file, "--devices", DEVICE)
    assert result.stdout.isascii() and "\x1b" not in result.stdout + result.stderr
    expected = expected_predictions(model, "token-classification", [{"tokens": words}])
    assert expected[0]["tags"][3] is None
    assert_same_predictions([json.loads(result.stdout)], expected)


def test_several_devices_give_the_same_lines(trained):
    output, file, rows = trained("token-classification")
    pins = ("--data_parallel", 2, "--tensor_parallel", 2, "--batch_size", 5)
    assert predict(output.folder, file, *pins, devices=f"4x{DEVICE}") == predict(
        output.folder, file
    )


def test_a_model_too_large_for_one_device_is_refused_or_split(tmp_path):
    model = make_tiny_model(tmp_path / "model", intermediate_size=8000)
    rows = make_rows(9, words=(1, 4))
    file = write_rows(tmp_path / "rows.csv", rows)
    refused = berth("predict", model, file, "--devices", "cpu@5MiB", "--json", exit_code=3)
    smallest = json.loads(refused.stdout)["smallest_device"]
    assert "--devices 2xcpu@5MiB" in refused.stderr
    expected = expected_predictions(model, "classification", rows)
    for devices in ("2xcpu@5MiB", smallest):
        assert_same_predictions(predict(model, file, devices=devices), expected, tolerance=1e-4)


def test_a_frozen_rank_is_named(tmp_path, tiny_model):
    file = write_rows(tmp_path / "rows.csv", make_rows(20_000))
    flags = ("--devices", f"2x{DEVICE}", "--data_parallel=2", "--batch_size=2")
    with Background(tmp_path / "predict", "predict", tiny_model, file, *flags) as run:
        wait_for(run.out.read_text)
        ranks = run.ranks()
        ranks[-1].suspend()
        assert run.wait() == 1 and all(map(is_gone, ranks))
        assert "is frozen" in run.err.read_text().splitlines()[-1]


def test_a_closed_pipe_ends_quietly_and_leaves_nothing(tmp_path, tiny_model):
    file = write_rows(tmp_path / "rows.csv", make_rows(5000, words=(1, 2)))
    (tmp_path / "temp").mkdir()
    command = [BERTH, "predict", tiny_model, file, "--devices", f"2x{DEVICE}", "--data_parallel=2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": tmp_path / "temp"}, **pipes) as run:
        assert json.loads(run.stdout.readline())["row"] == 0
        run.stdout.close()
        assert run.stderr.read().splitlines()[-1].startswith("Running 5,000 rows")
    assert run.returncode == 0 and not os.listdir(tmp_path / "temp")


def test_bad_input_is_named(tmp_path, tiny_model):
    file = write_rows(tmp_path / "rows.csv", [{"text": "w1", "label": "stone"}])

    def complaint(*arguments):
        result = berth(*arguments, "--devices", DEVICE, exit_code=2)
        assert not result.stdout
        return result.stderr.splitlines()[-1]

    assert "absent.csv" in complaint("predict", tiny_model, tmp_path / "absent.csv")
    assert "--learning_rate is not" in complaint("predict", tiny_model, file, "--learning_rate=1")
    assert "stone" in complaint("evaluate", tiny_model, file)
    assert "random" in complaint("predict", tiny_model, file, "--task", "regression")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"),
    [
        ("dslim/bert-base-NER", "token-classification"),
        ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "classification"),
    ],
)
def test_hub_models_as_they_come(tmp_path, model, task):
    texts = ["Ada Lovelace loved her year in Zürich", "The United Nations had a dreadful week"]
    rows = [{"text": t} if task == "classification" else {"tokens": t.split()} for t in texts]
    file = tmp_path / "rows.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    lines = predict(model, file, devices="cpu@1GiB")
    folder = berth("pull", model).stdout.strip()
    assert_same_predictions(lines, expected_predictions(folder, task, rows), tolerance=1e-4)
    if task == "classification":
        assert [line["label"] for line in lines] == ["POSITIVE", "NEGATIVE"]
    else:
        assert lines[0]["tags"] == ["B-PER", "I-PER", "O", "O", "O", "O", "B-LOC"]

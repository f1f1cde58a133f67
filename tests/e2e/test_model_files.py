"""Checkpoints as people have them go in, and a folder that transformers loads comes out."""

import json
import shutil

import pytest
import safetensors.torch
import torch
import transformers
from harness import CLASSES, berth, make_rows, make_tiny_model, train, write_job
from oracle import load_model

ROWS = make_rows(24)


def edited_model(folder, original, edit):
    """A copy of a model whose tensors, by name, have been through `edit`."""
    shutil.copytree(original, folder)
    tensors = edit(safetensors.torch.load_file(original / "model.safetensors"))
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def start_from(folder, model, **keys):
    """Takes one step at the warm-up's rate of zero, so the output holds the weights as loaded."""
    return train(write_job(folder, model, ROWS, max_steps=1, warmup_steps=1, **keys))


def weights_of(folder):
    return dict(load_model(folder).named_parameters())


def assert_same_weights(actual, expected, but=()):
    assert actual.keys() == expected.keys()
    differing = {name for name in expected if not torch.equal(actual[name], expected[name])}
    assert differing == {name for name in expected if name.startswith(but)}


def test_old_names_and_a_missing_prefix_load_the_same_weights(tmp_path, tiny_model):
    def rename(name):
        name = name.replace("LayerNorm.weight", "LayerNorm.gamma")
        return name.replace("LayerNorm.bias", "LayerNorm.beta").removeprefix("bert.")

    extras = {"embeddings.position_ids": torch.arange(128), "cls.predictions.bias": torch.ones(3)}
    model = edited_model(
        tmp_path / "model", tiny_model, lambda old: {rename(n): t for n, t in old.items()} | extras
    )
    assert_same_weights(weights_of(start_from(tmp_path, model).folder), weights_of(tiny_model))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_are_widened_exactly(tmp_path, tiny_model, dtype):
    model = edited_model(
        tmp_path / "model", tiny_model, lambda old: {n: t.to(dtype) for n, t in old.items()}
    )
    expected = {name: tensor.to(dtype).float() for name, tensor in weights_of(tiny_model).items()}
    assert_same_weights(weights_of(start_from(tmp_path, model).folder), expected)


def test_a_missing_tensor_is_named_before_training(tmp_path, tiny_model):
    lost = "bert.encoder.layer.1.attention.self.key.weight"
    model = edited_model(
        tmp_path / "model", tiny_model, lambda old: {n: t for n, t in old.items() if n != lost}
    )
    assert lost in berth("train", write_job(tmp_path, model, ROWS), exit_code=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_kept_head_follows_its_labels_into_the_new_order(tmp_path):
    model = make_tiny_model(tmp_path / "model", labels=["tree", "bird", "fish"])
    before, after = load_model(model), load_model(start_from(tmp_path, model).folder)
    assert after.config.id2label == dict(enumerate(CLASSES))
    assert torch.equal(after.classifier.weight, before.classifier.weight[[1, 2, 0]])
    assert torch.equal(after.classifier.bias, before.classifier.bias[[1, 2, 0]])


def test_a_bare_encoder_gets_a_seeded_pooler_and_head(tmp_path, tiny_model):
    new_parts = ("bert.pooler.", "classifier.")
    model = edited_model(
        tmp_path / "model",
        tiny_model,
        lambda old: {n: t for n, t in old.items() if not n.startswith(new_parts)},
    )
    output = start_from(tmp_path / "a", model)
    assert any("new head" in note for note in output.report["plan"]["notes"])
    weights = weights_of(output.folder)
    assert_same_weights(weights, weights_of(tiny_model), but=new_parts)
    pooler = weights["bert.pooler.dense.weight"]
    assert pooler.mean().item() == pytest.approx(0, abs=0.01)
    assert pooler.std().item() == pytest.approx(0.1, abs=0.01)
    assert not weights["classifier.bias"].any()

    assert_same_weights(weights_of(start_from(tmp_path / "b", model).folder), weights)
    reseeded = weights_of(start_from(tmp_path / "c", model, seed=1).folder)
    assert not torch.equal(reseeded["classifier.weight"], weights["classifier.weight"])


def test_the_output_works_in_a_pipeline_and_records_the_run(tmp_path, tiny_model):
    rows = make_rows(64, words=(10, 20))
    keys = {"max_steps": 25, "logging_steps": 10, "eval_steps": 12}
    output = train(write_job(tmp_path, tiny_model, rows, rows[:20], **keys))
    classify = transformers.pipeline("text-classification", model=str(output.folder))
    predicted = [result["label"] for result in classify([row["text"] for row in rows[:20]])]
    right = sum(label == row["label"] for label, row in zip(predicted, rows, strict=False))
    assert right / 20 == output.report["validation"]["accuracy"] > 0.8

    assert output.column("step") == [10, 20, 25]
    assert sum(output.column("tokens")) == output.report["tokens"]
    evaluations = (output.folder / "evaluations.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in evaluations] == [12, 24, 25]


def test_a_run_that_diverges_fails_and_names_the_step(tmp_path, tiny_model):
    job = write_job(tmp_path, tiny_model, ROWS, learning_rate=1e30)
    assert "diverged at step 2" in berth("train", job, exit_code=1).stderr
    last_step = berth("train", job, "--max_steps", 1, "--learning_rate", 1e39, exit_code=1)
    assert "diverged in the last step" in last_step.stderr
    assert not (tmp_path / "out").exists()

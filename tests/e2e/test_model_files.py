"""Checkpoints as people have them go in, and a folder that transformers loads comes out."""

import json

import pytest
import torch
import transformers
from families import FAMILIES
from harness import CLASSES, berth, make_rows, make_tiny_model, train, write_job
from model_folders import assert_same_weights, edited_model, load_and_save, stored_tensors
from peer import load_model
from tasks import TAGS, make_task_model, write_task_job
from token_ids import edit_json

ROWS = make_rows(24)


def start_from(folder, model, **keys):
    return load_and_save(folder, model, "classification", ROWS, **keys)


def weights_of(folder):
    return dict(load_model(folder).named_parameters())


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


def test_modernbert_keeps_its_pretrained_dense_layer_and_draws_as_transformers_does(tmp_path):
    sizes = {"hidden_size": 256, "num_hidden_layers": 2}
    pretrained = make_task_model(tmp_path / "pretrained", "modernbert", "masked-lm", **sizes)
    kept = stored_tensors(start_from(tmp_path / "kept", pretrained, head="new").folder)
    for name in ("head.dense.weight", "head.norm.weight"):
        assert torch.equal(kept[name], stored_tensors(pretrained)[name])

    bare = make_task_model(tmp_path / "bare", "modernbert", "embedding", **sizes)
    ours = stored_tensors(start_from(tmp_path / "drawn", bare).folder)
    torch.manual_seed(0)
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(bare, num_labels=3)
    for name in ("head.dense.weight", "classifier.weight"):
        expected = theirs.get_parameter(name)
        assert ours[name].std().item() == pytest.approx(expected.std().item(), rel=0.08)
        assert ours[name].abs().max().item() == pytest.approx(expected.abs().max().item(), rel=0.03)


@pytest.mark.parametrize(
    ("family", "key", "value", "other_task"),
    [
        ("deberta-v2", "legacy", False, "classification"),
        ("modernbert", "classifier_activation", "silu", "embedding"),
    ],
)
def test_a_head_that_berth_lacks_stops_no_other_task(tmp_path, family, key, value, other_task):
    model = make_task_model(tmp_path / "model", family, "embedding", **{key: value})
    load_and_save(tmp_path / "other", model, other_task)
    job = write_task_job(tmp_path / "masked", model, "masked-lm")
    assert key in berth("plan", job, exit_code=2).stderr


def load_strictly(folder, task):
    model = load_model(folder, task)
    assert model.config.architectures == [type(model).__name__]
    return model


def language_task(family):
    return "causal-lm" if family == "gpt2" else "masked-lm"


def notes_of(output):
    return " ".join(output.report["plan"]["notes"])


@pytest.mark.parametrize("family", FAMILIES)
def test_one_model_goes_through_every_head(tmp_path, family):
    """Each result starts the next job, so each head is made anew beside another kind's."""
    model = make_task_model(tmp_path / "model", family, "embedding")
    body = dict(load_model(model, "embedding").named_parameters())
    for task in (language_task(family), "token-classification", "classification", "embedding"):
        output = load_and_save(tmp_path / task, model, task)
        assert ("new head" in notes_of(output)) == (task not in ("causal-lm", "embedding"))
        model = output.folder
        for name, tensor in load_strictly(model, task).base_model.named_parameters():
            assert name.startswith("pooler.") or torch.equal(tensor, body[name]), name


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert"])
@pytest.mark.parametrize("named", [True, False])
def test_a_taggers_head_is_not_a_sequences(tmp_path, family, named):
    pairs = [("classification", "token-classification", TAGS)]
    pairs += [("token-classification", "classification", CLASSES)]
    for was, task, labels in pairs:
        model = make_tiny_model(tmp_path / was, labels, family=family, task=was)
        if not named:
            edit_json(model / "config.json", lambda config: config.pop("architectures"))
        job = write_task_job(tmp_path / "job", model, task, head="keep")
        assert "no head" in berth("plan", job, exit_code=2).stderr


def test_an_old_tagger_keeps_its_head_despite_its_pooler(tmp_path):
    task = "token-classification"
    tagger = make_task_model(tmp_path / "tagger", "bert", task)
    pooler = {"bert.pooler.dense.weight": torch.ones(48, 48)}
    model = edited_model(tmp_path / "model", tagger, lambda old: old | pooler)
    saved = load_and_save(tmp_path, model, task).folder
    assert_same_weights(stored_tensors(saved), stored_tensors(tagger))


@pytest.mark.parametrize(
    ("family", "decoder"),
    [
        ("bert", "cls.predictions.decoder"),
        ("roberta", "lm_head.decoder"),
        ("distilbert", "vocab_projector"),
        ("gpt2", "lm_head"),
    ],
)
def test_a_language_head_under_its_other_names(tmp_path, family, decoder):
    task = language_task(family)
    original = make_task_model(tmp_path / "original", family, task)
    tensors = stored_tensors(original)
    words = next(name for name in tensors if "word_embeddings" in name or "wte" in name)
    bias = decoder.removesuffix(".decoder") + ".bias"
    names = {words: f"{decoder}.weight", bias: f"{decoder}.bias"}
    masks = {"transformer.h.0.attn.bias": torch.ones(1, 1, 4, 4, dtype=torch.bool)}
    model = edited_model(
        tmp_path / "a", original, lambda old: {names.get(n, n): t for n, t in old.items()} | masks
    )
    assert_same_weights(stored_tensors(load_and_save(tmp_path, model, task).folder), tensors)

    untied = {f"{decoder}.weight": tensors[words].clone()}
    untied[f"{decoder}.weight"][-1, -1] += 1
    model = edited_model(tmp_path / "b", original, lambda old: old | untied)
    refusal = berth("plan", write_task_job(tmp_path, model, task), exit_code=2).stderr
    assert f"{decoder}.weight differs" in refusal


def test_a_new_masked_head_starts_as_transformers_starts_it(tmp_path):
    model = make_task_model(tmp_path / "model", "roberta", "masked-lm")
    saved = stored_tensors(load_and_save(tmp_path, model, "masked-lm", head="new").folder)
    assert_same_weights(saved, stored_tensors(model), but="lm_head.")
    assert saved["lm_head.layer_norm.weight"].eq(1).all() and not saved["lm_head.bias"].any()


def test_gpt2_that_attends_both_ways_is_refused(tmp_path):
    model = make_task_model(tmp_path / "model", "gpt2", "causal-lm")
    ids = torch.tensor([[5, 6, 7]])
    causal = load_model(model, "causal-lm")(ids).logits
    edit_json(model / "config.json", lambda config: config.update(is_causal=False))
    assert not torch.allclose(load_model(model, "causal-lm")(ids).logits, causal, atol=1e-2)
    job = write_task_job(tmp_path, model, "causal-lm")
    assert "is_causal: false" in berth("plan", job, exit_code=2).stderr


def test_gpt2_results_work_in_batches_as_saved(tmp_path):
    model = make_task_model(tmp_path / "model", "gpt2", "causal-lm")
    folder = load_and_save(tmp_path / "a", model, "classification").folder
    classify = transformers.pipeline("text-classification", model=str(folder))
    texts = ["w1", "w2 w3 w40 w5"]
    for alone, batched in zip(classify(texts), classify(texts, batch_size=2), strict=True):
        assert batched["score"] == pytest.approx(alone["score"], abs=1e-6)

    folder = load_and_save(tmp_path / "b", model, "token-classification").folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    words = tokenizer([["w1"], ["w1", "w2"]], is_split_into_words=True, padding=True)
    assert words.tokens(0) == ["Ġw", "1", "<|endoftext|>", "<|endoftext|>"]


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
    assert "diverged at step 1" in last_step.stderr
    assert not (tmp_path / "out").exists()

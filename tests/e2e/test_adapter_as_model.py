"""A PEFT adapter's folder as the `model` of a job."""

import json
import shutil

import pytest
import torch
from harness import berth, make_tiny_model, plan, train
from mock_hub import FIRST, MODEL, SECOND, MockHub, contents
from peft_models import (
    assert_same_answers,
    edit_config,
    gap,
    load_on_base,
    load_whole,
    rows_to_read,
    save_adapter,
)
from predictions import assert_same_predictions, expected_predictions, predict
from processes import DEVICE
from safetensors.torch import load_file, save_file
from tasks import make_task_model, write_task_job

pytestmark = pytest.mark.usefixtures("own_cache")

TASK, TAGGING, MASKED = "classification", "token-classification", "masked-lm"
ALL_LINEAR = {"target_modules": "all-linear"}
LAYERS = {"target_modules": ["Wqkv", "Wi", "dense"]}
WEIGHTS = "adapter_model.safetensors"
QUERY = "base_model.model.bert.encoder.layer.0.attention.self.query"

# The family, the task that the base has a head for, the adapter's, and its options.
CASES = [
    ("bert", TASK, TASK, {"use_rslora": True, "layers_to_transform": [1]}),
    ("bert", MASKED, TASK, {"labels": 5, "modules_to_save": ["pooler", "LayerNorm"]}),
    ("bert", TASK, "embedding", ALL_LINEAR | {"dtype": torch.bfloat16}),
    ("roberta", MASKED, "regression", {"labels": 1, "target_modules": r".*\.(key|dense)"}),
    ("electra", MASKED, MASKED, ALL_LINEAR | {"safe_serialization": False}),
    ("distilbert", TASK, TAGGING, {"labels": 4, "target_modules": ["lin1", "out_lin"]}),
    ("modernbert", MASKED, TASK, LAYERS | {"labels": 4, "dtype": torch.float16}),
    ("esm", MASKED, MASKED, ALL_LINEAR),
    ("gpt2", "causal-lm", "causal-lm", ALL_LINEAR | {"exclude_modules": ["c_fc"]}),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("saved") / "adapter"
    save_adapter(tiny_model, folder, lora_dropout=0.1, use_rslora=True)
    return folder


@pytest.fixture
def adapter(tmp_path, saved):
    return shutil.copytree(saved, tmp_path / "adapter")


@pytest.fixture
def job(tmp_path, adapter):
    return write_task_job(tmp_path / "job", adapter, TASK, max_steps=2)


def refusal(job, *flags):
    return berth("plan", job, "--devices", DEVICE, *flags, exit_code=2).stderr


@pytest.mark.parametrize(
    ("family", "base_task", "task", "options"), CASES, ids=["-".join(c[:3]) for c in CASES]
)
def test_what_peft_saved_answers_as_its_merged_model(tmp_path, family, base_task, task, options):
    base = make_task_model(tmp_path / "base", family, base_task)
    merged = save_adapter(base, tmp_path / "adapter", task, **options)
    rows, file = rows_to_read(tmp_path, task)
    if task.endswith("-lm"):
        assert_same_answers(tmp_path / "adapter", merged, task, file)
        with pytest.raises(AssertionError):
            assert_same_answers(base, merged, task, file)
    else:
        expected = expected_predictions(merged, task, rows)
        assert_same_predictions(predict(tmp_path / "adapter", file), expected)


def test_training_carries_on_with_the_adapter(job, adapter, saved, tiny_model, temp_folder):
    # Too slowly to change anything.
    still = train(job, DEVICE, "--learning_rate", 1e-30, out="still").folder
    before, after = (load_file(each / WEIGHTS) for each in (adapter, still / "adapter"))
    assert set(before) == set(after) and all(torch.equal(before[n], after[n]) for n in before)
    assert gap(load_whole(still, TASK), load_whole(f"{saved}-merged", TASK)) < 1e-5

    result = train(job, "2xcpu@256MiB", "--tensor_parallel", 2, "--lora_r", 4, "--lora_alpha", 6)
    keys = result.report["job"]
    assert (keys["lora_r"], keys["lora_alpha"], keys["lora_dropout"]) == (4, 12, 0.1)
    assert str(tiny_model) not in json.dumps(result.report)
    merged = load_whole(result.folder, TASK)
    assert gap(load_on_base(tiny_model, result.folder / "adapter", TASK), merged) < 1e-5
    assert gap(load_whole(still, TASK), merged) > 1e-3
    _, file = rows_to_read(job.parent, TASK)
    assert_same_answers(result.folder / "adapter", result.folder, TASK, file)
    assert not list(temp_folder.glob("berth-*"))


def test_with_no_rank_the_merged_model_trains_whole(job, saved):
    result = train(job, DEVICE, "--lora_r", 0)
    expected = train(job, DEVICE, "--model", f"{saved}-merged", out="expected")
    assert result.column("loss") == pytest.approx(expected.column("loss"), abs=1e-5)
    assert not (result.folder / "adapter").exists()


def test_layers_that_trained_whole_go_on_training_on_the_first_base(tmp_path):
    base = make_task_model(tmp_path / "base", "bert", MASKED)
    first = train(write_task_job(tmp_path, base, TASK, max_steps=2, lora_r=2)).folder
    job = write_task_job(tmp_path / "more", first / "adapter", TASK, max_steps=2)
    out = train(job).folder
    assert gap(load_on_base(base, out / "adapter", TASK), load_whole(out, TASK)) < 1e-5

    job = write_task_job(tmp_path / "other", out / "adapter", MASKED, max_steps=2)
    result = train(job)
    assert "no use for the adapter's classifier, pooler.dense" in str(
        result.report["plan"]["notes"]
    )
    adapted = load_on_base(base, result.folder / "adapter", MASKED)
    assert gap(adapted, load_whole(result.folder, MASKED)) < 1e-5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lora_r", 8], "lora_r is 8, but the model is an adapter with 4"),
        (["--lora_r", 4, "--lora_alpha", 5], "lora_alpha is 5, but"),
        (["--lora_r", 4, "--lora_target_modules", "query"], "lora_target_modules leaves out"),
        (["--lora_r", 4, "--lora_target_modules", "all-linear"], "lora_target_modules takes in"),
        (["--freeze_layers", 1], "freeze_layers leaves out bert.encoder.layer.0"),
        (["--base_model_revision", "v1"], "base_model_revision is for hub models"),
    ],
)
def test_keys_that_conflict_with_the_adapter_are_refused(job, flags, message):
    assert message in refusal(job, *flags)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("peft_type", "IA3"),
        ("task_type", "SEQ_2_SEQ_LM"),
        ("use_dora", True),
        ("rank_pattern", {"query": 2}),
        ("alpha_pattern", {"query": 2}),
        ("bias", "all"),
        ("lora_bias", True),
        ("init_lora_weights", "pissa_niter_4"),
        ("trainable_token_indices", [1]),
        ("layer_replication", [[0, 2], [1, 2]]),
        ("of_a_later_release", 0.5),
        ("r", 8),
        ("r", "4"),
        ("r", 0),
        ("lora_alpha", None),
        ("lora_dropout", 1),
        ("use_rslora", "true"),
        ("target_modules", ["query"]),
        ("target_modules", [1]),
    ],
)
def test_an_option_that_is_not_implemented_or_not_sound_is_named(job, adapter, key, value):
    edit_config(adapter, **{key: value})
    message = refusal(job)
    assert "adapter_config.json" in message and (f" {key}:" in message or f"'s {key}" in message)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        (f"{QUERY}.lora_magnitude_vector", (32,)),
        (f"{QUERY}.base_layer.bias", (32,)),
        (f"{QUERY}.lora_A.weight", (4, 7)),
        (f"{QUERY}.lora_B.weight", None),
        ("base_model.model.bert.embeddings.word_embeddings.lora_embedding_A", (4, 8)),
        ("base_model.model.classifier.bias", (7,)),
        ("classifier.bias", (3,)),
    ],
)
def test_no_tensor_is_passed_over(job, adapter, name, shape):
    tensors = load_file(adapter / WEIGHTS) | {name: shape and torch.zeros(shape)}
    save_file({key: each for key, each in tensors.items() if each is not None}, adapter / WEIGHTS)
    message = refusal(job)
    assert WEIGHTS in message and name.removeprefix("base_model.model.") in message


@pytest.mark.parametrize("name", [WEIGHTS, "adapter_config.json"])
def test_a_damaged_file_is_named(job, adapter, name):
    (adapter / name).write_bytes((adapter / name).read_bytes()[:-9])
    assert name in refusal(job)


def test_adapters_in_subfolders_are_not_taken_for_models(job, adapter, saved):
    shutil.copytree(saved, adapter / "base")
    assert plan(job, DEVICE)["adapter_parameters"] > 0
    (adapter / "adapter_config.json").unlink()
    assert f"such as {adapter}/base" in refusal(job)


def test_what_peft_lost_or_untied_is_refused(tmp_path):
    base = make_task_model(tmp_path / "base", "bert", MASKED)
    _, file = rows_to_read(tmp_path, TASK)
    save_adapter(base, tmp_path / "no-pooler")
    said = berth("predict", tmp_path / "no-pooler", file, exit_code=2).stderr
    assert "needs bert.pooler.dense" in said and "modules_to_save" in said
    for module in ("word_embeddings", "decoder"):
        save_adapter(base, tmp_path / module, MASKED, modules_to_save=[module])
        assert "tied" in berth("evaluate", tmp_path / module, file, exit_code=2).stderr
    job = write_task_job(tmp_path, tmp_path / "word_embeddings", TAGGING)
    assert "trains bert.embeddings.word_embeddings whole" in refusal(job)


def test_the_adapters_own_tokenizer_wins(tmp_path, adapter, saved, tiny_model):
    words = (tiny_model / "vocab.txt").read_text().splitlines()
    first, second = words.index("w0"), words.index("w4")
    words[first], words[second] = words[second], words[first]
    (adapter / "vocab.txt").write_text("\n".join(words))
    swapped, plain = tmp_path / "swapped.txt", tmp_path / "plain.txt"
    swapped.write_text("w4 w4 w1\n")
    plain.write_text("w0 w0 w1\n")
    assert predict(adapter, swapped) == predict(saved, plain) != predict(saved, swapped)


def test_a_local_base_is_found_by_its_weights_or_asked_for(tmp_path, tiny_model):
    base = shutil.copytree(tiny_model, tmp_path / "base")
    job = write_task_job(tmp_path, base, TASK, max_steps=2, lora_r=2, max_length=8)
    out = train(job).folder
    adapter, (_, file) = out / "adapter", rows_to_read(tmp_path, TASK)
    assert '--max_length "8"' in berth("predict", adapter, file).stderr
    assert "is a whole model" in refusal(job, "--base_model", base)

    moved = base.rename(tmp_path / "moved")
    assert "Set `base_model`" in berth("predict", adapter, file, exit_code=2).stderr
    assert_same_answers(adapter, out, TASK, file, "--base_model", moved)
    make_tiny_model(base, seed=1)
    for flags in ([], ["--base_model", out]):
        said = berth("predict", adapter, file, *flags, exit_code=2).stderr
        assert "trained on another base" in said

    edit_config(adapter, base_model_name_or_path="../../moved")
    assert_same_answers(adapter, out, TASK, file)
    edit_config(adapter, base_model_name_or_path="/nowhere/base")
    assert "neither a folder nor a hub id" in berth("predict", adapter, file, exit_code=2).stderr


def test_an_adapter_and_its_base_on_the_hub(job, adapter, saved, tiny_model, monkeypatch):
    _, file = rows_to_read(job.parent, TASK)
    on_hub = ("--model", MODEL, "--model_revision", "lora")
    with MockHub(job.parent / "hf") as hub:
        hub.publish(tiny_model)
        hub.commits[SECOND], hub.refs["lora"] = contents({"dir": adapter}), SECOND
        hub.set_environment(monkeypatch)
        # It names a folder that is there, but what comes from the hub may not open one.
        assert "which is no hub id" in refusal(job, *on_hub)

        shutil.rmtree(hub.home)
        edit_config(adapter, base_model_name_or_path=MODEL)
        hub.commits[SECOND] = contents({"dir": adapter})
        assert plan(job, DEVICE, *on_hub)["adapter_parameters"] > 0
        out = train(job, DEVICE, *on_hub).folder
    config = json.loads((out / "adapter/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == (MODEL, FIRST)

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_same_answers(MODEL, saved, TASK, file, "--model_revision", "lora")
    assert_same_answers(out / "adapter", out, TASK, file)
    assert berth("pull", MODEL, "--model-revision", "lora").stdout.strip().endswith(SECOND)

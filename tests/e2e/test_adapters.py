"""A LoRA job's adapter/: what loads it, and its place in the output folder."""

import json
import shutil

import pytest
import transformers
from harness import berth, train
from mock_hub import FIRST, MODEL, MockHub
from peft_models import assert_same_answers, gap, load_on_base, load_whole, peft, rows_to_read
from predictions import assert_same_predictions, expected_predictions, predict, sentence_model
from processes import DEVICE, snapshot
from tasks import make_task_model, write_task_job

pytestmark = pytest.mark.usefixtures("own_cache")

LORA = {"lora_r": 4, "lora_alpha": 12, "max_steps": 3, "learning_rate": 2e-2, "max_length": 40}
ALL_LINEAR = {"lora_target_modules": ["all-linear"]}
TAGGING, MASKED, BARE = "token-classification", "masked-lm", "embedding"

# The family, the task that the base has a head for, the job's, its keys and what trains whole.
CASES = [
    ("bert", "classification", "classification", ALL_LINEAR, ["classifier"]),
    ("bert", MASKED, "multi-label", ALL_LINEAR, ["bert.pooler.dense", "classifier"]),
    ("bert", BARE, MASKED, {}, ["cls.predictions"]),
    ("roberta", MASKED, "regression", ALL_LINEAR, ["classifier"]),
    ("roberta", MASKED, BARE, {"pooling": "cls"}, None),
    ("xlm-roberta", BARE, TAGGING, {"freeze_layers": 1}, ["classifier"]),
    ("camembert", MASKED, MASKED, ALL_LINEAR, None),
    ("distilbert", MASKED, "classification", {}, ["classifier", "pre_classifier"]),
    ("distilbert", BARE, MASKED, {}, ["vocab_layer_norm", "vocab_projector", "vocab_transform"]),
    ("electra", BARE, "classification", ALL_LINEAR, ["classifier"]),
    ("modernbert", BARE, TAGGING, {}, ["classifier", "head.dense", "head.norm"]),
    ("modernbert", "classification", MASKED, ALL_LINEAR, ["decoder"]),
    ("mpnet", MASKED, MASKED, {"head": "new"}, ["lm_head"]),
    ("esm", BARE, MASKED, {}, ["lm_head"]),
    ("deberta-v2", MASKED, "classification", ALL_LINEAR, ["classifier", "pooler.dense"]),
    ("gpt2", "causal-lm", "classification", {}, ["score"]),
    ("gpt2", "causal-lm", "causal-lm", ALL_LINEAR, None),
]


def config_of(adapter):
    return json.loads((adapter / "adapter_config.json").read_text())


@pytest.mark.parametrize(
    ("family", "base_task", "task", "keys", "whole"), CASES, ids=["-".join(c[:3]) for c in CASES]
)
def test_peft_transformers_and_berth_agree(tmp_path, family, base_task, task, keys, whole):
    base = make_task_model(tmp_path / "base", family, base_task)
    out = train(write_task_job(tmp_path, base, task, **LORA | keys)).folder
    adapter = out / "adapter"
    assert config_of(adapter)["modules_to_save"] == whole

    merged, adapted = load_whole(out, task), load_on_base(base, adapter, task)
    assert gap(adapted, merged) < 1e-5
    with adapted.disable_adapter():
        assert gap(adapted, merged) > 1e-2

    rows, file = rows_to_read(tmp_path, task)
    if not task.endswith("-lm"):
        assert_same_predictions(predict(adapter, file), expected_predictions(out, task, rows))
    assert_same_answers(adapter, out, task, file)


@pytest.mark.parametrize("task", ["classification", MASKED, BARE])
def test_an_adapter_of_a_hub_model_loads_by_itself(tmp_path, monkeypatch, task):
    base = make_task_model(tmp_path / "base", "bert", "classification")
    with MockHub(tmp_path / "hf") as hub:
        hub.publish(base)
        hub.set_environment(monkeypatch)
        out = train(write_task_job(tmp_path, MODEL, task, **LORA)).folder
    adapter = out / "adapter"
    config = config_of(adapter)
    assert (config["base_model_name_or_path"], config["revision"]) == (MODEL, FIRST)

    # These libraries read their settings on import, so the id is made to be a folder.
    shutil.copytree(base, tmp_path / MODEL)
    monkeypatch.chdir(tmp_path)
    auto = {
        "classification": peft.AutoPeftModelForSequenceClassification,
        MASKED: peft.AutoPeftModel,
        BARE: peft.AutoPeftModelForFeatureExtraction,
    }[task]
    merged = load_whole(out, task)
    assert gap(auto.from_pretrained(adapter).eval(), merged) < 1e-5
    text = "w1 w2 w3"
    tokenizers = [transformers.AutoTokenizer.from_pretrained(each) for each in (adapter, out)]
    assert tokenizers[0](text) == tokenizers[1](text)
    if task == BARE:
        # transformers 5.17 loads no adapter's modules_to_save, even if PEFT has saved it.
        assert gap(load_whole(adapter, task), merged) < 1e-5
        expected = sentence_model(out).encode(text)
        assert sentence_model(adapter).encode(text) == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_task_job(tmp_path / "job", tiny_model, BARE, **LORA | {"lora_alpha": None})


def test_the_adapter_is_part_of_the_result(tmp_path, job, tiny_model):
    result = train(job)
    adapter = result.folder / "adapter"
    files = [path for path in adapter.rglob("*") if path.is_file()]
    assert {str(path.relative_to(result.folder)) for path in files} < set(result.report["files"])
    assert not (adapter / "config.json").exists()
    for private in (tmp_path, tiny_model):
        assert not [path for path in files if private.name.encode() in path.read_bytes()]

    refusal = berth("train", job, "--model", adapter, "--overwrite", exit_code=2).stderr
    assert "would replace" in refusal
    (adapter / "adapter_model.safetensors").write_bytes(b"")
    refusal = berth("train", job, exit_code=2).stderr
    assert "adapter/adapter_model.safetensors is not as berth wrote it" in refusal

    train(job, DEVICE, "--overwrite", "--lora_r", 2)
    assert config_of(adapter)["r"] == 2
    train(job, DEVICE, "--overwrite", "--lora_r", 0)
    assert not adapter.exists()


def test_a_users_own_adapter_folder_is_never_lost(job):
    adapter = job.parent / "out/adapter"
    adapter.mkdir(parents=True)
    (adapter / "adapter_config.json").write_text("mine")
    before = snapshot(adapter)
    for flags in ([], ["--overwrite"]):
        said = berth("train", job, "--devices", DEVICE, *flags, exit_code=2).stderr
        assert "adapter_config.json is not part of a result" in said and "loss" not in said
        train(job, DEVICE, "--lora_r", 0, *flags)
        assert snapshot(adapter) == before
        shutil.rmtree(adapter.parent / "1_Pooling")
        for path in adapter.parent.glob("*.*"):
            path.unlink()

    (adapter / "adapter_config.json").rename(adapter / "notes.txt")
    train(job)
    train(job, DEVICE, "--overwrite", "--lora_r", 0)
    assert [path.name for path in adapter.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("keys", [LORA, {"freeze_layers": 1}], ids=["lora", "frozen"])
def test_a_checkpoint_never_passes_for_a_whole_model(tmp_path, keys):
    base = make_task_model(tmp_path / "base", "bert", BARE)
    keys = keys | {"max_steps": 3, "save_steps": 2, "lr_scheduler_type": "constant"}
    job = write_task_job(tmp_path, base, MASKED, **keys)
    checkpoint = train(job).folder / "berth-checkpoints/checkpoint-2"
    assert not (checkpoint / "model.safetensors").exists()
    _, file = rows_to_read(tmp_path, MASKED)
    shorter = train(job, DEVICE, "--max_steps", 2, out="shorter")
    assert_same_answers(checkpoint, shorter.folder, MASKED, file)

    # As a server stores it, with only what its manifest lists.
    listed = [*json.loads((checkpoint / "manifest.json").read_text())["files"], "manifest.json"]
    bare = tmp_path / "bare"
    bare.mkdir()
    for name in listed:
        shutil.copy(checkpoint / name, bare)
    checkpoint = bare
    with pytest.raises(OSError):
        transformers.BertForMaskedLM.from_pretrained(checkpoint, local_files_only=True)
    said = berth("evaluate", checkpoint, file, exit_code=2).stderr
    assert ("Set `base_model`" if "lora_r" in keys else "without its job's frozen weights") in said
    if "lora_r" in keys:
        expected = load_whole(shorter.folder, MASKED)
        assert gap(load_on_base(base, checkpoint, MASKED), expected) < 1e-5
        flags = ("--base_model", base, "--max_length", LORA["max_length"])
        assert_same_answers(checkpoint, shorter.folder, MASKED, file, *flags)

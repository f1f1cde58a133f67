"""Freezing and LoRA, as their users set them up in PyTorch and PEFT."""

import json
import re
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from draws import AdapterDropout, berths_new_factor

TASK_TYPES = {
    "token-classification": "TOKEN_CLS",
    "question-answering": "QUESTION_ANS",
    "causal-lm": "CAUSAL_LM",
    "embedding": "FEATURE_EXTRACTION",
    "masked-lm": None,
}
# PEFT has no defaults of its own for these.
TARGETS = {
    "distilbert": ["q_lin", "v_lin"],
    "mpnet": ["q", "v"],
    "esm": ["query", "value"],
    "camembert": ["query", "value"],
    "modernbert": ["Wqkv"],
}
EMBEDDINGS = r"(embeddings|embeddings_project|wte|wpe|encoder\.(rel|LayerNorm)\w*)\."
FINAL_NORM = r"(ln_f|final_norm|encoder\.emb_layer_norm_after)\."


def freeze(model, job):
    lowest = job.get("freeze_layers", 0)
    patterns = [EMBEDDINGS] if job.get("freeze_embeddings") else []
    patterns += [rf"(\w+\.)?(layer|layers|h)\.{layer}\." for layer in range(lowest)]
    patterns += [r"encoder\.conv\."] if lowest > 0 else []
    patterns += [FINAL_NORM] if lowest == model.config.num_hidden_layers else []
    for name, parameter in model.base_model.named_parameters():
        if any(re.match(pattern, name) for pattern in patterns):
            parameter.requires_grad = False


def lora_config(config, job):
    targets = job.get("lora_target_modules", TARGETS.get(config.model_type))
    if targets and not targets[0].replace(".", "").replace("_", "").isalnum():
        (targets,) = targets
    layers = range(job.get("freeze_layers", 0), config.num_hidden_layers)
    return pytest.importorskip("peft").LoraConfig(
        task_type=TASK_TYPES.get(job["task"], "SEQ_CLS"),
        target_modules=targets,
        layers_to_transform=list(layers) if layers.start else None,
        fan_in_fan_out=config.model_type == "gpt2",
        # DeBERTa's was never pretrained, and so belongs to its classifier.
        modules_to_save=["pooler"] if config.model_type == "deberta-v2" else None,
        **{key: job[key] for key in ("lora_alpha", "lora_dropout") if key in job},
        r=job["lora_r"],
    )


def start_from_pefts_adapter(job_file, model):
    """Changes a job to carry on with an adapter of `model` that PEFT saves, as if it were trained.

    It is joined to its base in one folder, as berth's commands do for the engine.
    """
    job = json.loads(job_file.read_text())
    torch.manual_seed(0)
    adapted = pytest.importorskip("peft").get_peft_model(model, lora_config(model.config, job))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.02)
    folder = job_file.parent / "joined"
    adapted.save_pretrained(folder)
    shutil.copytree(job["model"], folder, dirs_exist_ok=True)
    job_file.write_text(json.dumps(job | {"model": str(folder)}))
    return job_file


def on_its_base(job):
    """A job whose model is an adapter, with that as `first_adapter` and its base as the model."""
    config = Path(job["model"]) / "adapter_config.json"
    if not config.exists():
        return job
    base = json.loads(config.read_text())["base_model_name_or_path"]
    return job | {"model": base, "first_adapter": job["model"]}


def add_adapters(model, job):
    """In place, with berth's dropout masks. New ones have berth's first values."""
    kinds = (torch.nn.Linear, transformers.pytorch_utils.Conv1D)
    names = [name for name, module in model.named_modules() if isinstance(module, kinds)]
    names = [name for name in names if "contact_head" not in name]
    # Some classes declare their heads first.
    names.sort(key=lambda name: not name.startswith(f"{model.base_model_prefix}."))
    config = lora_config(model.config, job)
    peft = pytest.importorskip("peft")
    if "first_adapter" in job:
        peft.PeftModel.from_pretrained(model, job["first_adapter"], is_trainable=True)
    else:
        peft.get_peft_model(model, config)
    for name, layer in model.named_modules():
        if name not in names or not hasattr(layer, "lora_A"):
            continue
        if "first_adapter" not in job:
            factor = layer.lora_A["default"].weight.data
            factor[:] = berths_new_factor(
                job.get("seed", 42), f"{name}.lora_A.weight", factor.shape
            )
        sees_positions = name.endswith(("query_proj", "key_proj"))
        dropout = AdapterDropout(config.lora_dropout, names.index(name), sees_positions)
        layer.lora_dropout["default"] = dropout


def saved_name(name):
    """Of a parameter, without what PEFT adds while it holds the model."""
    return name.replace(".modules_to_save.default", "").replace(".default", "")


def trained_tensors(job, output):
    """By name, those of a result that are not simply the pretrained model's."""
    if job.get("lora_r"):
        saved = safetensors.torch.load_file(output / "adapter/adapter_model.safetensors")
        return {name.removeprefix("base_model.model."): each for name, each in saved.items()}
    saved = safetensors.torch.load_file(output / "model.safetensors")
    for file in output.glob("*_Dense/model.safetensors"):
        saved |= {
            f"{file.parent.name}.{k}": v for k, v in safetensors.torch.load_file(file).items()
        }
    if "freeze_embeddings" not in job and "freeze_layers" not in job:
        return saved
    stored = safetensors.torch.load_file(Path(job["model"]) / "model.safetensors")
    # ESM's norms are stored under their old names.
    before = {k.replace(".gamma", ".weight").replace(".beta", ".bias"): stored[k] for k in stored}
    return {k: each for k, each in saved.items() if k not in before or not each.equal(before[k])}


def choose_what_trains(model, job):
    (add_adapters if job.get("lora_r") else freeze)(model, job)

"""Adapters as PEFT itself makes and loads them."""

import pytest
import torch
import transformers
from families import AUTO_CLASSES
from partial_training import TASK_TYPES
from predictions import assert_same_predictions, evaluate, predict
from tasks import make_task_rows, write_task_rows
from token_ids import edit_json

peft = pytest.importorskip("peft")
IDS = torch.tensor([[5, 9, 14, 7, 21, 6, 12, 8]])


def load_whole(folder, task, **options):
    return getattr(transformers, AUTO_CLASSES[task]).from_pretrained(folder, **options).eval()


def load_on_base(base, adapter, task, **options):
    """Whatever the base lacks is random, unless the adapter has it."""
    config = transformers.AutoConfig.from_pretrained(adapter / "trained_config.json")
    model = load_whole(base, task, config=config, ignore_mismatched_sizes=True)
    return peft.PeftModel.from_pretrained(model, adapter, **options).eval()


def gap(one, other):
    """Between two models' logits, or their hidden states."""
    with torch.no_grad():
        return (one(input_ids=IDS)[0] - other(input_ids=IDS)[0]).abs().max().item()


def save_adapter(base, folder, task="classification", labels=None, **options):
    """Saves one as if it were trained, and beside it the merged model, whose folder is returned."""
    torch.manual_seed(1)
    saving = {"safe_serialization": options.pop("safe_serialization", True)}
    dtype = options.pop("dtype", torch.float32)
    head = {"num_labels": labels, "ignore_mismatched_sizes": True} if labels else {}
    settings = {"task_type": TASK_TYPES.get(task, "SEQ_CLS"), "r": 4, "lora_alpha": 6} | options
    model = peft.get_peft_model(load_whole(base, task, **head), peft.LoraConfig(**settings))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for parameter in trained:
        parameter.data = (parameter.data + 0.1 * torch.randn_like(parameter)).to(dtype)
    model.save_pretrained(folder, **saving)
    merged = folder.with_name(f"{folder.name}-merged")
    whole = model.float().merge_and_unload()
    whole.config.architectures = [type(whole).__name__]
    whole.save_pretrained(merged)
    transformers.AutoTokenizer.from_pretrained(base).save_pretrained(merged)
    return merged


def edit_config(adapter, **fields):
    edit_json(adapter / "adapter_config.json", lambda config: config.update(fields))


def rows_to_read(folder, task):
    """Some rows, and a file of them with no labels."""
    rows = make_task_rows(task, 5, seed=1)
    if task != "token-classification":
        rows = [{"text": row["text"]} for row in rows]
    return rows, write_task_rows(folder / "rows", task, rows)


def assert_same_answers(model, other, task, file, *flags):
    """Of `berth predict` or, for a language model, of `berth evaluate`."""
    if task.endswith("-lm"):
        loss = evaluate(other, file, "--line_by_line", "true")["loss"]
        assert evaluate(model, file, "--line_by_line", "true", *flags)["loss"] == pytest.approx(
            loss, abs=1e-5
        )
    else:
        assert_same_predictions(predict(model, file, *flags), predict(other, file))

"""Editing model folders, and seeing what berth loads from them."""

import shutil

import huggingface_hub
import safetensors.torch
import torch
from harness import train
from tasks import write_task_job


def stored_tensors(folder):
    return safetensors.torch.load_file(folder / "model.safetensors")


def without_weights(folder, original):
    return shutil.copytree(original, folder, ignore=shutil.ignore_patterns("*.safetensors"))


def save_pickled(model, folder, shard_size):
    """As save_pretrained did before transformers 5, which writes only safetensors."""
    huggingface_hub.save_torch_state_dict(
        model.state_dict(), folder, max_shard_size=shard_size, safe_serialization=False
    )


def edited_model(folder, original, edit):
    """A copy of a model whose tensors, by name, have been through `edit`."""
    path = without_weights(folder, original) / "model.safetensors"
    safetensors.torch.save_file(edit(stored_tensors(original)), path, {"format": "pt"})
    return folder


def load_and_save(folder, model, task, rows=None, **keys):
    """Takes one step at the warm-up's rate of zero, so the output holds the weights as loaded."""
    keys |= {"max_steps": 1, "warmup_steps": 1, "validation_file": None}
    return train(write_task_job(folder, model, task, rows, **keys))


def assert_same_weights(actual, expected, but=()):
    assert actual.keys() == expected.keys()
    differing = {name for name in expected if not torch.equal(actual[name], expected[name])}
    assert differing == {name for name in expected if name.startswith(but)}

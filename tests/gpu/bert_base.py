"""What the checks in this folder share. scripts/gpu-check runs them."""

import pytest
from harness import make_tiny_model
from tasks import make_task_model, make_task_rows, write_task_job


def make_bert_base(folder, layers=12):
    """Random weights in BERT-base's shapes, so that nothing has to be downloaded."""
    return make_tiny_model(
        folder,
        vocab_size=28996,
        hidden_size=768,
        num_hidden_layers=layers,
        num_attention_heads=12,
        intermediate_size=3072,
        max_position_embeddings=512,
        initializer_range=0.02,
    )


def write_fast_job(folder, family, max_length=120, head_size=64, **keys):
    """A small job that the fast paths can take, with rows of up to `max_length` tokens.

    The other tests' tiny models have heads of 12, which only the portable attention serves.
    """
    positions, heads = max(128, max_length), 128 // head_size
    if family == "gpt2":
        task, words = "causal-lm", (3, max_length // 2 - 1)
        sizes = {"n_embd": 128, "n_head": heads, "n_inner": 256, "n_positions": positions}
    else:
        task, words = "classification", (3, max_length - 2)
        sizes = {"hidden_size": 128, "num_attention_heads": heads, "intermediate_size": 256}
        sizes["max_position_embeddings"] = positions
    model = make_task_model(folder / "model", family, task, initializer_range=0.05, **sizes)
    rows = make_task_rows(task, 48, words=words)
    settings = {"shuffle": False, "max_length": max_length, "learning_rate": 5e-4} | keys
    return write_task_job(folder, model, task, rows[:32], rows[32:], **settings)


def tokens_per_second(output):
    return sum(output.column("tokens")[1:]) / sum(output.column("seconds")[1:])


def require_card(device):
    if device == "cpu":
        pytest.skip("this needs a card")

"""What the checks in this folder share. scripts/gpu-check runs them."""

import pytest
import torch
from harness import make_tiny_model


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


def require_precision(device, precision):
    if precision == "bf16" and (device == "cpu" or torch.cuda.get_device_capability() < (8, 0)):
        pytest.skip("bf16 needs a card with compute capability 8.0")

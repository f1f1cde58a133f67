"""Tiny SentenceTransformer folders with modules beyond the usual."""

import pytest
import torch


def add_modules(folder, pooling="mean", dense=(), normalize=False, **options):
    """Saves a transformer's folder again with these modules. `dense` has sizes and activations."""
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules

    body = modules.Transformer(str(folder))
    if body.tokenizer.pad_token is None:
        body.tokenizer.pad_token = body.tokenizer.eos_token
    parts = [body, modules.Pooling(body.get_embedding_dimension(), pooling)]
    torch.manual_seed(0)
    for size, activation in dense:
        inputs = parts[-1].get_embedding_dimension()
        bias = activation != "Identity"
        parts.append(modules.Dense(inputs, size, bias, getattr(torch.nn, activation)()))
    parts += [modules.Normalize()] * normalize
    model = library.SentenceTransformer(modules=parts, device="cpu", **options)
    model.save(str(folder), create_model_card=False)
    return folder

"""berth's random draws again, in NumPy, so that PyTorch can be given the very same ones."""

import contextlib
import itertools
from unittest import mock

import numpy as np
import torch

DROPOUT, NEW_WEIGHTS = 1, 2  # RandomUse in engine/nn/keys.h.
MASKING_SITE = 0xFFFFFFFF
RELATIVE_SITE = 1 << 16  # Of the first layer.
ADAPTER_SITE = 1 << 17  # Of the first linear layer.
NO_TARGET = -100


def derive_key(key, index):
    """kernels/random.h. NumPy's unsigned arrays wrap round."""
    x = np.array(key, np.uint64, ndmin=1)
    x = x + (np.array(index, np.uint64, ndmin=1) + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def draw(keys, columns):
    x = np.arange(columns, dtype=np.uint32) * np.uint32(0x9E3779B9) + keys.astype(np.uint32)
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D) + (keys >> 32).astype(np.uint32)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def example_keys(seed, step, rows):
    """A key for each of these rows of a file. Validation takes step 0."""
    return derive_key(derive_key(derive_key(seed, DROPOUT), step), list(rows))


def dropout_sites(config):
    """berth's number for each dropout layer, in the order in which transformers calls them."""
    family, layers = config.model_type, config.num_hidden_layers
    body = [] if family == "esm" else [0]
    in_layer = (1, 2, 3)
    if family == "distilbert" or (family == "modernbert" and config.attention_dropout == 0):
        in_layer = (1, 3)
    for layer in range(layers):
        body += [RELATIVE_SITE + layer] if getattr(config, "relative_attention", False) else []
        body += [3 * layer + site for site in in_layer]
        body += [3 * layers + 3] if layer == 0 and getattr(config, "conv_kernel_size", 0) else []
    head = 3 * layers + 1
    architecture = config.architectures[0]
    if architecture.endswith("ForSequenceClassification"):
        heads = {"gpt2": [], "bert": [head], "distilbert": [head], "modernbert": [head]}
        return body + heads.get(family, [head + 1, head])
    if architecture.endswith("ForQuestionAnswering") and family in ("distilbert", "modernbert"):
        return [*body, head]
    return [*body, head] if architecture.endswith("ForTokenClassification") else body


def dropped(x, p, site, keys, start, by_bucket=False):
    """`start` is where in each row its text begins."""
    if by_bucket:
        # [buckets, columns], with one mask for the whole batch.
        lines = derive_key(derive_key(keys[0], np.arange(x.shape[-2])), site << 32)
    else:
        # [rows, heads, tokens, columns]; hidden states have no heads, and a pooler's one token.
        heads, tokens = ([1, 1] + list(x.shape[1:-1]))[-2:]
        places = np.reshape(start, (-1, 1, 1)) + np.arange(tokens)
        token_keys = derive_key(keys[:, None, None], places)
        lines = derive_key(token_keys, (site << 32) + np.arange(heads)[:, None])
    kept = draw(lines[..., None], x.shape[-1]) >= int(np.float32(p) * 2.0**32)
    return x * torch.from_numpy(kept).reshape(x.shape).to(x.device) / (1 - p)


class AdapterDropout(torch.nn.Module):
    """In the place of a PEFT layer's own. `place` is the layer's among the model's linear ones."""

    def __init__(self, p, place, sees_positions):
        super().__init__()
        self.p, self.site = p, ADAPTER_SITE + place
        # DeBERTa projects its relative positions after its tokens, with the same layers.
        self.inputs = [False, True] if sees_positions else [False]

    def begin(self, keys, starts):
        self.keys, self.calls = keys, itertools.product(starts, self.inputs)

    def forward(self, x):
        return dropped(x, self.p, self.site, self.keys, *next(self.calls)) if self.training else x


@contextlib.contextmanager
def berths_dropout(model, keys, starts=(0,)):
    """Makes PyTorch's dropout layers, at their own rates, use the masks of the rows with `keys`.

    For each forward pass, `starts` says where in each row that pass's text begins.
    """
    calls = itertools.product(starts, dropout_sites(model.config))
    for module in model.modules():
        if isinstance(module, AdapterDropout):
            module.begin(keys, starts)

    def dropout(x, p=0.5, training=True, inplace=False):
        start, site = next(calls)
        return dropped(x, p, site, keys, start, site >= RELATIVE_SITE) if p and training else x

    with mock.patch("torch.nn.functional.dropout", dropout):
        yield
    assert next(calls, None) is None, "transformers has fewer dropout layers than berth"


def berths_masking(key, ids, tokenizer, probability):
    """The inputs and the labels of a masked language model, for the row with this key."""
    ids = np.array(ids)
    lines = derive_key(derive_key(key, np.arange(len(ids))), MASKING_SITE << 32)
    choice, kind, word = (draw(lines[:, None], 3) / 2.0**32).T
    chosen = (choice < probability) & ~np.isin(ids, tokenizer.all_special_ids)
    replaced = np.select(
        [kind < 0.8, kind < 0.9],
        [tokenizer.mask_token_id, (word * len(tokenizer)).astype(int)],
        ids,
    )
    return np.where(chosen, replaced, ids).tolist(), np.where(chosen, ids, NO_TARGET).tolist()


def keys_of_new_weight(seed, name, shape):
    key = derive_key(seed, NEW_WEIGHTS)
    for letter in name.encode():
        key = derive_key(key, letter)
    return derive_key(key, np.arange(np.prod(shape)))


def berths_new_factor(seed, name, shape):
    """An adapter's A."""
    unit = (keys_of_new_weight(seed, name, shape) >> 40) / 2.0**24
    return torch.from_numpy((2 * unit - 1) / np.sqrt(shape[1])).reshape(shape)


def berths_new_matrix(seed, name, shape, deviation):
    keys = keys_of_new_weight(seed, name, shape)
    radius = np.sqrt(-2 * np.log(((keys >> 32) + 1) / 2.0**32))
    normal = radius * np.cos(2 * np.pi * keys.astype(np.uint32) / 2.0**32)
    return torch.from_numpy(deviation * normal).reshape(shape)

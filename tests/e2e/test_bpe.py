"""Byte-level BPE against transformers' fast tokenizers. test_tokenizer.py has the real ones."""

import itertools
import sys

import pytest
import tokenizers
from token_ids import assert_same_ids, assert_same_roles, assert_same_words
from tokenizer_samples import BPE_CONFIGS, bpe_rows, bpe_texts, write_vocab_and_merges
from transformers import AutoTokenizer


def save_tokenizer(folder, family, **config):
    write_vocab_and_merges(folder, family, **config)
    AutoTokenizer.from_pretrained(folder).save_pretrained(folder)


@pytest.mark.parametrize(("family", "config"), BPE_CONFIGS, ids=str)
def test_each_option(tmp_path, family, config):
    save_tokenizer(tmp_path, family, **config)
    assert_same_ids(tmp_path, bpe_rows(1000, seed=1))
    assert_same_roles(tmp_path)


@pytest.mark.parametrize("family", ["gpt2", "roberta"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_truncation_and_split_words(tmp_path, family, side):
    save_tokenizer(tmp_path, family, truncation_side=side)
    assert_same_ids(tmp_path, bpe_rows(300, seed=3), max_length=9)
    words = bpe_texts(1000, seed=4, longest=2)
    assert_same_words(tmp_path, [words[at : at + 5] for at in range(0, 1000, 5)], max_length=12)


@pytest.mark.parametrize("stride", [101, pytest.param(1, marks=pytest.mark.slow)])
def test_every_code_point(tmp_path, stride):
    """Each joins the character after it, if the split leaves the two in one word."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = list(itertools.product(alphabet, "a0.ĉ"))
    tokens = ["<|endoftext|>", *alphabet, *map("".join, merges)]
    model = tokenizers.models.BPE({token: i for i, token in enumerate(tokens)}, merges)
    write_vocab_and_merges(tmp_path, "gpt2", model)
    characters = [chr(c) for c in range(sys.maxunicode + 1) if not 0xD800 <= c < 0xE000][::stride]
    rows = [
        ("".join(f"{c}a{c}0{c}.{c}\t\t-" for c in characters[start : start + 64]),)
        for start in range(0, len(characters), 64)
    ]
    print(f"{len(characters)} code points, {assert_same_ids(tmp_path, rows)} tokens")

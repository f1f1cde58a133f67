"""The sizes and tokenizers of tiny models of each family. Every vocabulary has an odd size."""

import json

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# Each is one WordPiece token, and two of byte-level BPE.
WORDS = [f"w{i}" for i in range(90)]

BERT_SIZES = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 100,
}
# Each takes texts of up to 128 tokens.
FAMILIES = {
    "bert": BERT_SIZES | {"max_position_embeddings": 128},
    "roberta": BERT_SIZES
    | {"max_position_embeddings": 130, "type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "distilbert": {
        "dim": 48,
        "n_layers": 2,
        "n_heads": 4,
        "hidden_dim": 100,
        "max_position_embeddings": 128,
    },
    "electra": BERT_SIZES | {"max_position_embeddings": 128, "embedding_size": 20},
    "gpt2": {"n_embd": 48, "n_layer": 2, "n_head": 4, "n_inner": 100, "n_positions": 128},
}

AUTO_CLASSES = {
    "classification": "AutoModelForSequenceClassification",
    "regression": "AutoModelForSequenceClassification",
    "multi-label": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "masked-lm": "AutoModelForMaskedLM",
    "causal-lm": "AutoModelForCausalLM",
    "embedding": "AutoModel",
}


def write_wordpiece(folder, tokenizer_class):
    tokens = SPECIAL_TOKENS + WORDS
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    settings = {"tokenizer_class": tokenizer_class, "do_lower_case": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return {"vocab_size": len(tokens)}


def write_bpe(folder, tokenizer_class, before=(), after=()):
    """Every byte and a few merges, between the special tokens `before` and `after`."""
    import tokenizers
    import transformers

    merges = [("Ġ", "w"), ("Ġ", "W")] + [tuple(str(number)) for number in range(10, len(WORDS))]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokens = [*before, *alphabet, *map("".join, merges), *after]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    files = (str(folder / "vocab.json"), str(folder / "merges.txt"))
    tokenizer = getattr(transformers, tokenizer_class)(*files)
    tokenizer.save_pretrained(folder)
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    return {"vocab_size": len(tokens)} | ends


def write_tokenizer(folder, family):
    """Returns the keys of config.json that follow from the tokenizer."""
    if family == "roberta":
        first = ["<s>", "<pad>", "</s>", "<unk>"]
        return write_bpe(folder, "RobertaTokenizer", first, ["<mask>"])
    if family == "gpt2":
        return write_bpe(folder, "GPT2Tokenizer", after=["<|endoftext|>"])
    prefix = {"bert": "Bert", "distilbert": "DistilBert", "electra": "Electra"}[family]
    return write_wordpiece(folder, f"{prefix}Tokenizer")

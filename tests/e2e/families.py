"""The sizes and tokenizers of tiny models of each family. Every vocabulary has an odd size."""

import json
import string

from charsmaps import CHARSMAP

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# Each is one WordPiece token, and two of byte-level BPE.
WORDS = [f"w{i}" for i in range(90)]

BERT_SIZES = {
    "hidden_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 100,
}
ROBERTA_SIZES = BERT_SIZES | {"max_position_embeddings": 130, "layer_norm_eps": 1e-5}
# Each takes texts of up to 128 tokens.
FAMILIES = {
    "bert": BERT_SIZES | {"max_position_embeddings": 128},
    "roberta": ROBERTA_SIZES | {"type_vocab_size": 1},
    "xlm-roberta": ROBERTA_SIZES | {"type_vocab_size": 1},
    "camembert": ROBERTA_SIZES | {"type_vocab_size": 1},
    "distilbert": {
        "dim": 48,
        "n_layers": 2,
        "n_heads": 4,
        "hidden_dim": 100,
        "max_position_embeddings": 128,
    },
    "electra": BERT_SIZES | {"max_position_embeddings": 128, "embedding_size": 20},
    "modernbert": BERT_SIZES
    | {
        "max_position_embeddings": 128,
        "num_hidden_layers": 3,
        "global_attn_every_n_layers": 2,
        "local_attention": 8,
        "global_rope_theta": 500.0,
        "local_rope_theta": 40.0,
        "classifier_pooling": "mean",
    },
    "mpnet": ROBERTA_SIZES,
    "esm": ROBERTA_SIZES
    | {"max_position_embeddings": 128, "position_embedding_type": "rotary", "token_dropout": True},
    "deberta-v2": BERT_SIZES
    | {
        "max_position_embeddings": 128,
        "relative_attention": True,
        "position_biased_input": False,
        "share_att_key": True,
        "pos_att_type": "p2c|c2p",
        "norm_rel_ebd": "layer_norm",
        "position_buckets": 8,
        "max_relative_positions": 20,
    },
    "gpt2": {"n_embd": 48, "n_layer": 2, "n_head": 4, "n_inner": 100, "n_positions": 128},
}

AUTO_CLASSES = {
    "classification": "AutoModelForSequenceClassification",
    "regression": "AutoModelForSequenceClassification",
    "multi-label": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "reranking": "AutoModelForSequenceClassification",
    "masked-lm": "AutoModelForMaskedLM",
    "causal-lm": "AutoModelForCausalLM",
    "embedding": "AutoModel",
}


def write_vocab(folder, tokenizer_class, tokens, **settings):
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    settings = {"tokenizer_class": tokenizer_class} | settings
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return {"vocab_size": len(tokens)}


def byte_level_tokens():
    """Every byte and a few merges. Returns the tokens and the merges."""
    import tokenizers

    merges = [("Ġ", "w"), ("Ġ", "W")] + [tuple(str(number)) for number in range(10, len(WORDS))]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    return [*alphabet, *map("".join, merges)], merges


def write_bpe(folder, tokenizer_class, before=(), after=()):
    """With the special tokens `before` and `after` the others."""
    import transformers

    tokens, merges = byte_level_tokens()
    tokens = [*before, *tokens, *after]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in merges))
    files = (str(folder / "vocab.json"), str(folder / "merges.txt"))
    tokenizer = getattr(transformers, tokenizer_class)(*files)
    tokenizer.save_pretrained(folder)
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    return {"vocab_size": len(tokens)} | ends


def write_stored(folder, tokenizer, specials, template, **settings):
    """Writes tokenizer.json, with the pair's `template`, and tokenizer_config.json."""
    import tokenizers

    tokenizer.add_special_tokens(specials)
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single=template.split()[:3],
        pair=template,
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in template.split()[:3:2]],
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return {"vocab_size": tokenizer.get_vocab_size()}


def unigram_pieces():
    """The first half of WORDS are one piece each, and the others two."""
    pieces = ["▁", "▁w", "▁W", *string.ascii_letters, *".,é", *map(str, range(len(WORDS)))]
    pieces += ["▁" + word for word in WORDS[:46]]
    return [(piece, -3 - place / 64) for place, piece in enumerate(pieces)]


def unigram_with(first, last, unknown):
    import tokenizers

    before, after = ([(token, 0.0) for token in tokens] for tokens in (first, last))
    model = tokenizers.models.Unigram(before + unigram_pieces() + after, first.index(unknown))
    return tokenizers.Tokenizer(model)


def write_fairseq_unigram(folder, tokenizer_class, first):
    from tokenizers import AddedToken, normalizers, pre_tokenizers

    tokenizer = unigram_with(first, ["<mask>"], "<unk>")
    tokenizer.normalizer = normalizers.Precompiled(CHARSMAP)
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    specials = [*first, AddedToken("<mask>", lstrip=True, normalized=False)]
    template = "<s> $A </s> </s> $B </s>"
    keys = write_stored(folder, tokenizer, specials, template, tokenizer_class=tokenizer_class)
    ends = {"bos_token_id": first.index("<s>"), "eos_token_id": first.index("</s>")}
    return keys | ends | {"pad_token_id": 1}


def write_deberta_unigram(folder):
    from tokenizers import Regex, normalizers, pre_tokenizers

    first = ["[PAD]", "[CLS]", "[SEP]", "[UNK]"]
    tokenizer = unigram_with(first, [], "[UNK]")
    collapse = normalizers.Replace(Regex(" {2,}"), " ")
    steps = [normalizers.Strip(), normalizers.Precompiled(CHARSMAP), collapse]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    template = "[CLS] $A [SEP] $B:1 [SEP]:1"
    settings = {"tokenizer_class": "DebertaV2Tokenizer"}
    keys = write_stored(folder, tokenizer, [*first, "[MASK]"], template, **settings)
    return keys | {"pad_token_id": 0}


def write_modernbert_bpe(folder):
    from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

    tokens, merges = byte_level_tokens()
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_tokens(["   ", "  "])
    specials = [*SPECIAL_TOKENS[:-1], AddedToken("[MASK]", lstrip=True, normalized=False)]
    roles = {f"{token[1:-1].lower()}_token": token for token in SPECIAL_TOKENS}
    settings = roles | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
    }
    keys = write_stored(folder, tokenizer, specials, "[CLS] $A [SEP] $B [SEP]", **settings)
    named = {"pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "bos": "[CLS]", "eos": "[SEP]"}
    return keys | {f"{role}_token_id": tokenizer.token_to_id(text) for role, text in named.items()}


def write_tokenizer(folder, family):
    """Returns the keys of config.json that follow from the tokenizer."""
    fairseq = ["<s>", "<pad>", "</s>", "<unk>"]
    if family == "roberta":
        return write_bpe(folder, "RobertaTokenizer", fairseq, ["<mask>"])
    if family == "gpt2":
        return write_bpe(folder, "GPT2Tokenizer", after=["<|endoftext|>"])
    if family == "modernbert":
        return write_modernbert_bpe(folder)
    if family == "xlm-roberta":
        return write_fairseq_unigram(folder, "XLMRobertaTokenizer", fairseq)
    if family == "camembert":
        first = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>"]
        return write_fairseq_unigram(folder, "CamembertTokenizer", [*first, "<spare>"])
    if family == "deberta-v2":
        return write_deberta_unigram(folder)
    if family == "mpnet":
        tokens = [*fairseq, "[PAD]", "[UNK]", *WORDS, "<mask>"]
        keys = write_vocab(folder, "MPNetTokenizer", tokens, do_lower_case=True)
        return keys | {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
    if family == "esm":
        tokens = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWC", *WORDS, "<mask>"]
        keys = write_vocab(folder, "EsmTokenizer", tokens)
        return keys | {"pad_token_id": 1, "mask_token_id": tokens.index("<mask>")}
    prefix = {"bert": "Bert", "distilbert": "DistilBert", "electra": "Electra"}[family]
    return write_vocab(folder, f"{prefix}Tokenizer", SPECIAL_TOKENS + WORDS, do_lower_case=True)

"""Small tokenizers of both kinds, in many layouts of files, and texts that are hard for them."""

import functools
import itertools
import json
import random
import unicodedata

import tokenizers
from families import SPECIAL_TOKENS
from token_ids import edit_json
from transformers import AddedToken, AutoTokenizer, PreTrainedTokenizerFast


def write_vocab_txt(folder, pieces, **config):
    folder.mkdir(exist_ok=True)
    vocabulary = "\n".join(dict.fromkeys([*SPECIAL_TOKENS, *pieces])) + "\n"
    (folder / "vocab.txt").write_text(vocabulary, encoding="utf-8")
    (folder / "config.json").write_text('{"model_type": "bert"}')
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


# Characters that each step of the tokenizer treats in its own way.
ALPHABET = (
    "aabbcAB01 \t\n\r\x00\x0b\x0c\x1f\x7f\x85\xa0\xad#[].,$^¿—«€±éÉñÅİıßẞΣσςǅǆﬁ½"
    "\u0301\u0323\u0334\u0345\u0f73\u1734\u166d\u200b\u200d\u2028\u3000\ufe0f\ufeff\ufffd\ue000"
    "\u302e\u302f\U0001d165\U0001d16d\U0001d15e\u0378\u08e2\u1ac0"
    "中文\uf900\U00020000\U0002b820\U0002b920한がガאبकि\u0958😀"
)
WORDPIECE_FRAGMENTS = [
    *ALPHABET,
    *SPECIAL_TOKENS,
    "[mask]",
    "ab",
    "Abc",
    "<e>",
    "<e>x",
    "a" * 49,
    "é" * 50,
]


def alphabet_pieces():
    forms = ALPHABET + unicodedata.normalize("NFD", ALPHABET)
    characters = sorted(set(forms + forms.lower()) - set("\r\n"))
    words = [*characters, "ab", "abc", "Ab", "bc", "aaa", "éé"]
    return words + ["##" + word for word in words if word != "c"]


def wordpiece_rows(count, seed, texts=1):
    rng = random.Random(seed)
    return [
        tuple("".join(rng.choices(WORDPIECE_FRAGMENTS, k=rng.randint(0, 14))) for _ in range(texts))
        for _ in range(count)
    ]


BPE_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
# What the split, the merges and the added tokens each treat in their own way.
BPE_FRAGMENTS = [
    *"aaabbAé中01²Ⅳ٣    \t\n\r\x00\x0b\x1c\x85\xa0\u180e\u2028\u3000\u200b\u0301\ufffd'.<😀",
    *"\U00031350\U00011f50",
    *[
        "'s",
        "'S",
        "'ll",
        "'re",
        "\r\n",
        "   ",
        "aaaaaaa",
        "ab",
        "<l>",
        "<r>",
        "<r>a",
        *BPE_SPECIALS,
    ],
]


def bpe_texts(count, seed, longest=14):
    rng = random.Random(seed)
    return ["".join(rng.choices(BPE_FRAGMENTS, k=rng.randint(0, longest))) for _ in range(count)]


def bpe_rows(count, seed):
    texts = bpe_texts(count, seed)
    return [(text,) for text in texts] + list(itertools.pairwise(texts[: count // 5]))


@functools.cache
def trained_bpe():
    """Trained without the split, so that merges would cross any cut that berth failed to make."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=BPE_SPECIALS,
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(bpe_texts(3000, seed=0, longest=4), trainer)
    return tokenizer.model


def write_vocab_and_merges(folder, family, model=None, **config):
    (model or trained_bpe()).save(str(folder))
    (folder / "config.json").write_text(json.dumps({"model_type": family}))
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


BPE_CONFIGS = [
    ("gpt2", {}),
    ("gpt2", {"add_prefix_space": True, "add_bos_token": True, "pad_token": "<pad>"}),
    ("gpt2", {"add_eos_token": True}),
    ("gpt2", {"add_bos_token": True, "add_eos_token": True}),
    ("roberta", {}),
    ("roberta", {"mask_token": "<mask>", "add_prefix_space": True}),
    ("roberta", {"mask_token": {"__type": "AddedToken", "content": "<mask>", "rstrip": True}}),
]


def remove(*names):
    """This and the next two return an edit: a function of a folder."""
    return lambda folder: [(folder / name).unlink() for name in names]


def edit_config(**keys):
    return lambda folder: edit_json(folder / "tokenizer_config.json", lambda c: c.update(keys))


def edit_stored(step=None, **keys):
    return lambda folder: edit_json(
        folder / "tokenizer.json", lambda stored: (stored[step] if step else stored).update(keys)
    )


def older_merges(folder):
    def join(stored):
        stored["model"]["merges"] = [" ".join(pair) for pair in stored["model"]["merges"]]

    edit_json(folder / "tokenizer.json", join)


def saved_again(loader, **options):
    return lambda folder: loader.from_pretrained(folder, **options).save_pretrained(folder)


as_generic = saved_again(PreTrainedTokenizerFast)
TYPES = ["input_ids", "token_type_ids", "attention_mask"]
NAMED_TOKEN = {"marker_token": "ab"}
# What is done to a folder that version 5 has saved.
VERSION_5_LAYOUTS = {
    ("bert", "the config overrides the normalizer"): [edit_config(do_lower_case=True)],
    ("bert", "a generic class does not"): [as_generic, edit_config(do_lower_case=True)],
    ("bert", "generic, with types"): [as_generic, edit_config(model_input_names=TYPES)],
    ("bert", "the class replaces the steps"): [
        edit_stored("normalizer", clean_text=False),
        edit_stored("model", max_input_chars_per_word=3),
        edit_stored(pre_tokenizer={"type": "Whitespace"}, post_processor=None),
    ],
    ("roberta", "the class replaces the steps"): [
        edit_stored(normalizer={"type": "Lowercase"}, post_processor=None),
        edit_stored("pre_tokenizer", add_prefix_space=True, use_regex=False),
    ],
    ("gpt2", "a start and an end"): [
        saved_again(AutoTokenizer, add_bos_token=True, add_eos_token=True)
    ],
}
for _family in ("bert", "gpt2", "roberta"):
    VERSION_5_LAYOUTS[_family, "as saved"] = []
    VERSION_5_LAYOUTS[_family, "generic"] = [as_generic]
    VERSION_5_LAYOUTS[_family, "a named token"] = [saved_again(AutoTokenizer, **NAMED_TOKEN)]
for _family in ("gpt2", "roberta"):
    VERSION_5_LAYOUTS[_family, "older merges"] = [older_merges]
    VERSION_5_LAYOUTS[_family, "generic, with a prefix space"] = [
        as_generic,
        edit_stored("pre_tokenizer", add_prefix_space=True),
    ]


def save_with_added_tokens(folder, family, layout="as saved"):
    """Leaves only what the version of transformers that this runs under saves."""
    if family == "bert":
        write_vocab_txt(folder, alphabet_pieces(), do_lower_case=False)
        added, special = ["Abc", "<e>x", "É中"], "<e>"
    else:
        write_vocab_and_merges(folder, family)
        added = [AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True), "<r>a"]
        special = "'ll"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(added)
    tokenizer.add_special_tokens({"additional_special_tokens": [special]})
    for name in ("vocab.txt", "vocab.json", "merges.txt"):
        (folder / name).unlink(missing_ok=True)
    tokenizer.save_pretrained(folder)
    for edit in VERSION_5_LAYOUTS[family, layout]:
        edit(folder)

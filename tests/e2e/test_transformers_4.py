"""Folders that transformers 4.57 saved go in, and every result behaves there as in version 5."""

import json
import shutil

import pytest
from class_samples import (
    assert_same_as_class,
    convert_sentencepiece,
    save_again,
    write_class,
    write_sentencepiece,
)
from harness import train
from predictions import assert_same_predictions, expected_predictions, predict
from tasks import make_task_model, make_task_rows, write_task_job
from token_ids import assert_same_ids, assert_same_roles, edit_json, saved_by_berth
from tokenizer_samples import (
    BPE_CONFIGS,
    VERSION_5_LAYOUTS,
    bpe_rows,
    edit_config,
    edit_stored,
    older_merges,
    remove,
    save_with_added_tokens,
    wordpiece_rows,
    write_vocab_and_merges,
)

ROWS = bpe_rows(500, seed=2) + wordpiece_rows(1500, seed=3) + [("aÉ中 e中",), ("a", "b")]


def assert_same_tokenizer(folder, reference_folder):
    assert_same_ids(folder, ROWS, reference_folder=reference_folder)
    assert_same_roles(folder, reference_folder)


def assert_both_versions_agree_once_saved(in_version_4, folder):
    saved = saved_by_berth(folder)
    for ours in (folder, saved):
        assert_same_tokenizer(ours, saved)
    in_version_4(assert_same_tokenizer, folder, saved)


def plain_mask(stored):
    for token in stored["added_tokens"]:
        token["lstrip"] = token["lstrip"] and token["content"] != "<mask>"


GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
OLDER_FRAME = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
WORDPIECE_LAYOUTS = {
    "as saved": [],
    "vocab.txt and tokenizer_config.json": [remove("tokenizer.json")],
    "tokenizer.json, lower-cased by default": [remove("tokenizer_config.json")],
    "vocab.txt and added_tokens.json": [
        remove("tokenizer.json"),
        lambda folder: edit_json(
            folder / "tokenizer_config.json", lambda config: config.pop("added_tokens_decoder")
        ),
    ],
    "the config overrides the normalizer": [edit_config(do_lower_case=True)],
    "a generic class does not": [edit_config(do_lower_case=True, **GENERIC)],
    "a named token": [edit_config(extra_special_tokens={"marker_token": "<e>x"})],
    "no cleaning and an older post-processor": [
        edit_stored("normalizer", clean_text=False),
        edit_stored(post_processor=OLDER_FRAME),
    ],
    "a limit on words": [edit_stored("model", max_input_chars_per_word=3)],
}
BPE_LAYOUTS = {
    "as saved": [],
    "no tokenizer.json": [remove("tokenizer.json")],
    "no config, and older merges": [remove("tokenizer_config.json"), older_merges],
    "the class restores its mask": [
        remove("tokenizer_config.json", "special_tokens_map.json"),
        lambda folder: edit_json(folder / "tokenizer.json", plain_mask),
    ],
    "a generic class, with a prefix space": [edit_config(add_prefix_space=True, **GENERIC)],
    "no post-processor": [edit_stored(post_processor=None)],
}
# Version 4 leaves their added tokens as the stored normalizer had them, where no text can match
# them. No saved file can say that, so berth normalises them anew, as version 5 does.
OVERRIDDEN_NORMALIZERS = (
    "tokenizer.json, lower-cased by default",
    "the config overrides the normalizer",
)
LAYOUTS = {"bert": WORDPIECE_LAYOUTS, "gpt2": BPE_LAYOUTS, "roberta": BPE_LAYOUTS}


@pytest.mark.parametrize(
    ("family", "layout"), [(family, layout) for family in LAYOUTS for layout in LAYOUTS[family]]
)
def test_tokenizers_that_version_4_saved(in_version_4, tmp_path, family, layout):
    in_version_4(save_with_added_tokens, tmp_path, family)
    for edit in LAYOUTS[family][layout]:
        edit(tmp_path)
    if layout in OVERRIDDEN_NORMALIZERS:
        without_them = [row for row in ROWS if not {"c", "中"} & set("".join(row))]
        in_version_4(assert_same_ids, tmp_path, without_them)
        in_version_4(assert_same_roles, tmp_path)
    else:
        in_version_4(assert_same_tokenizer, tmp_path, tmp_path)
    assert_both_versions_agree_once_saved(in_version_4, tmp_path)


@pytest.mark.parametrize(("family", "config"), BPE_CONFIGS, ids=str)
def test_vocab_json_and_merges_txt(in_version_4, tmp_path, family, config):
    write_vocab_and_merges(tmp_path, family, **config)
    merges = tmp_path / "merges.txt"
    # Version 4 loses the first merge and the last of such a file, and version 5 does not.
    merges.write_bytes(merges.read_bytes().partition(b"\n")[2].rstrip())
    in_version_4(assert_same_tokenizer, tmp_path, tmp_path)
    assert_both_versions_agree_once_saved(in_version_4, tmp_path)


@pytest.mark.parametrize(("family", "layout"), VERSION_5_LAYOUTS)
def test_tokenizers_that_version_5_saved(in_version_4, tmp_path, family, layout):
    save_with_added_tokens(tmp_path, family, layout)
    assert_both_versions_agree_once_saved(in_version_4, tmp_path)


def assert_both_classes_agree_once_saved(in_version_4, folder):
    """Returns the class that berth saved it under."""
    saved = saved_by_berth(folder)
    assert_same_as_class(folder, saved, offsets=False)
    in_version_4(assert_same_as_class, saved, saved)
    return json.loads((saved / "tokenizer_config.json").read_text())["tokenizer_class"]


FAIRSEQ_ROLES = {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>"}
# The family, how its folder differs, and the class that berth saves it under.
OTHER_CLASSES = [
    ("xlm-roberta", {}, "XLMRobertaTokenizer"),
    ("xlm-roberta", {"model_type": "bert"}, "XLMRobertaTokenizer"),
    ("xlm-roberta", {"model_type": "bert"} | GENERIC | FAIRSEQ_ROLES, "PreTrainedTokenizerFast"),
    ("camembert", {}, "CamembertTokenizer"),
    ("mpnet", {}, "MPNetTokenizer"),
    ("modernbert", {}, "PreTrainedTokenizerFast"),
    ("deberta-v2", {}, "DebertaV2Tokenizer"),
    ("deberta-v2", {"do_lower_case": True, "split_by_punct": True}, "DebertaV2Tokenizer"),
    ("esm", {}, "EsmTokenizer"),
]


@pytest.mark.parametrize("saved_by", [4, 5])
@pytest.mark.parametrize(("family", "changes", "saved_as"), OTHER_CLASSES, ids=str)
def test_other_classes(in_version_4, tmp_path, family, changes, saved_as, saved_by):
    write_class(tmp_path, family, **changes)
    call = in_version_4 if saved_by == 4 else lambda function, *given: function(*given)
    if saved_by == 4:
        call(assert_same_as_class, tmp_path, tmp_path)
    call(save_again, tmp_path)
    call(assert_same_as_class, tmp_path, tmp_path)
    if (family, saved_by) == ("deberta-v2", 4):  # Version 5's class has another normalizer.
        saved_as = "PreTrainedTokenizerFast"
    assert assert_both_classes_agree_once_saved(in_version_4, tmp_path) == saved_as


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("xlm-roberta", {}),
        ("camembert", {}),
        ("deberta-v2", {}),
        ("deberta-v2", {"do_lower_case": True, "split_by_punct": True}),
    ],
    ids=str,
)
def test_sentencepiece_models(in_version_4, tmp_path, family, settings):
    ours, converted = tmp_path / "ours", tmp_path / "converted"
    write_sentencepiece(ours, family, **settings)
    in_version_4(convert_sentencepiece, ours, family, converted)
    in_version_4(assert_same_as_class, ours, converted)
    assert_both_classes_agree_once_saved(in_version_4, ours)


@pytest.mark.parametrize("saved_by", [4, 5])
@pytest.mark.parametrize(
    ("family", "task", "generic"),
    [
        ("bert", "classification", True),
        ("distilbert", "multi-label", False),
        ("electra", "classification", False),
        ("roberta", "token-classification", True),
        ("roberta", "embedding", False),
        ("gpt2", "regression", True),
        ("xlm-roberta", "classification", False),
        ("camembert", "token-classification", False),
        ("modernbert", "classification", False),
        ("mpnet", "embedding", False),
        ("esm", "regression", False),
        ("deberta-v2", "multi-label", False),
    ],
)
def test_results_predict_alike_in_both(in_version_4, tmp_path, family, task, generic, saved_by):
    base = tmp_path / "model"
    if saved_by == 4:
        in_version_4(make_base, base, family, task, generic)
    else:
        make_base(base, family, task, generic)
    rows = make_task_rows(task, 16, pair=True)
    result = train(write_task_job(tmp_path, base, task, rows, max_steps=2)).folder
    shutil.rmtree(base)

    if task == "embedding":
        rows = [{"text": row["text"]} for row in rows]
    file = tmp_path / "rows.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    lines = predict(result, file)
    assert_same_predictions(lines, expected_predictions(result, task, rows))
    assert_same_predictions(lines, in_version_4(expected_predictions, result, task, rows))


def make_base(folder, family, task, generic):
    """As the version of transformers that this runs under saves it."""
    import transformers

    make_task_model(folder, family, task)
    loader = transformers.PreTrainedTokenizerFast if generic else transformers.AutoTokenizer
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
    loader.from_pretrained(folder).save_pretrained(folder)
    if task == "embedding":
        from sentence_transformers import SentenceTransformer

        SentenceTransformer(str(folder), device="cpu").save(str(folder), create_model_card=False)

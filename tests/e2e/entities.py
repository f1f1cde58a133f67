"""Entities in raw text, by berth and by transformers' pipeline."""

import pytest
import transformers
from harness import berth, read_json_lines, write_json_lines


def found_by_berth(model, texts, folder, *flags, devices="cpu@64MiB"):
    file = write_json_lines(
        folder / "texts.jsonl", [{"id": i, "text": text} for i, text in enumerate(texts)]
    )
    lines = read_json_lines(berth("predict", model, file, "--devices", devices, *flags).stdout)
    for line, text in zip(lines, texts, strict=True):
        assert all(each["text"] == text[each["start"] : each["end"]] for each in line["entities"])
    return [line["entities"] for line in lines]


def spans_of(entities):
    return [[each["start"], each["end"], each["label"]] for each in entities]


def assert_same_as_pipeline(found, model, texts, strategy):
    tag = transformers.pipeline("ner", str(model), aggregation_strategy=strategy, device="cpu")
    for ours, text in zip(found, texts, strict=True):
        theirs = tag(text)
        for each in theirs:  # Some byte-level tokenizers count the space before a word.
            each["start"] += text[each["start"]] == " "
        assert spans_of(ours) == [
            [each["start"], each["end"], each["entity_group"]] for each in theirs
        ]
        assert [each["score"] for each in ours] == pytest.approx(
            [each["score"] for each in theirs], abs=1e-4
        )
    assert any(found)

"""Published models on public data: MTEB's scores, and transformers' answers and entities."""

import json

import pytest
from answers import expected_answers, flat_rows, squad_scores
from entities import assert_same_as_pipeline, found_by_berth
from harness import shared
from predictions import evaluate, predict

pytestmark = pytest.mark.slow

FP32 = ("--precision", "fp32")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
E5 = "intfloat/e5-small-v2"


# From embeddings-benchmark/results at f4cc6c8b.
@pytest.mark.parametrize(
    ("model", "data", "published"),
    [
        (MINILM, "scifact", 0.64508),
        (MINILM, "xquad/xquad.en.json", 0.94357),
        (MINILM, "xquad/xquad.zh.json", 0.24225),
        (MULTILINGUAL, "xquad/xquad.en.json", 0.88496),
        (MULTILINGUAL, "xquad/xquad.zh.json", 0.85230),
        (E5, "xquad/xquad.en.json", 0.96949),
        (E5, "xquad/xquad.zh.json", 0.48147),
    ],
)
def test_ndcg_is_mtebs(model, data, published):
    prompts = ("--query_prompt", "query: ", "--document_prompt", "passage: ") * (model == E5)
    found = evaluate(model, shared(f"data/{data}"), *prompts, *FP32, devices="cpu")
    print(f"measured: {model} on {data} has {found}, against {published}")
    assert found["ndcg_at_10"] == pytest.approx(published, abs=0.002)


def test_answers_on_xquad_are_transformers():
    model, file = (
        "distilbert/distilbert-base-cased-distilled-squad",
        shared("data/xquad/xquad.en.json"),
    )
    rows = flat_rows(json.loads(file.read_text()))
    lines = predict(model, file, *FP32, devices="cpu")
    assert [(line["start"], line["end"]) for line in lines] == expected_answers(model, rows)
    found = evaluate(model, file, *FP32, devices="cpu")
    print(f"measured: {found}")
    expected = squad_scores(rows, [line["answer"] for line in lines])
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("strategy", ["first", "simple"])
def test_entities_in_raw_text_are_the_pipelines(tmp_path, strategy):
    """The pipeline reads no further than 512 tokens, which these do not reach."""
    model = "dslim/bert-base-NER"
    rows = flat_rows(json.loads(shared("data/xquad/xquad.en.json").read_text()))
    texts = sorted({row["context"] for row in rows if len(row["context"]) < 1500})
    texts.append("Angela Merkel visited Paris, then met Tim Cook (Apple).")
    flags = (*FP32, "--aggregation_strategy", strategy)
    found = found_by_berth(model, texts, tmp_path, *flags, devices="cpu")
    print(f"measured: {sum(map(len, found))} entities in {len(texts)} texts")
    assert_same_as_pipeline(found, model, texts, strategy)

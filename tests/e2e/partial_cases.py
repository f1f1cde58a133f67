"""Small jobs with frozen weights or with LoRA, made of those in cases.py."""

from dataclasses import replace

from cases import CASES, steady

ALL_LINEAR = {"lora_target_modules": ["all-linear"]}
LORA = {"lora_r": 4, "lora_alpha": 12, "lora_dropout": 0.2}
EMBEDDINGS = {"freeze_embeddings": True}


def varied(name, keys, rate, **config):
    case = CASES[name]
    return replace(case, keys=case.keys | steady(rate) | keys, config=case.config | config)


def lora(name, keys=None, rate=1e-2, **config):
    return varied(name, LORA | (keys or {}), rate, **config)


def targets(*names):
    return {"lora_target_modules": list(names)}


def lowest(count):
    return {"freeze_layers": count}


# Each family has adapters once or more, and so does each task and each kind of head. A masked model
# whose words are frozen can lower its loss only as far as they differ, so some have larger weights.
PARTIAL_CASES = {
    "bert-lora": lora("bert-multi-label", rate=2e-2),
    "bert-lora-pooler": lora("bert-adafactor", ALL_LINEAR),
    "bert-lora-masked": replace(lora("bert-masked", ALL_LINEAR), seed=3),
    "roberta-lora": lora("roberta-pairs", targets("key", "output.dense"), 2e-2),
    "roberta-lora-softmax": lora("roberta-softmax", lowest(1)),
    "xlm-roberta-lora": lora("xlm-roberta-tagging", targets(r".*\.1\.(?!attention).*dense")),
    "camembert-lora": lora("camembert-masked", rate=2e-2, initializer_range=0.15),
    "distilbert-lora": lora("distilbert-negatives"),
    "electra-lora": lora("electra-pairs", ALL_LINEAR, 5e-3),
    "modernbert-lora": lora("modernbert-pairs", ALL_LINEAR),
    "mpnet-lora": lora("mpnet-regression"),
    "esm-lora": lora("esm-classification"),
    "deberta-lora": lora("deberta-pairs", ALL_LINEAR, 5e-3),
    "gpt2-lora": lora("gpt2-classification"),
    "gpt2-lora-causal": lora("gpt2-causal", ALL_LINEAR),
    "distilbert-lora-dense": lora("distilbert-triplet"),
    "distilbert-lora-answers": lora("distilbert-answers"),
    "roberta-words": varied("roberta-masked", EMBEDDINGS, 1e-2, initializer_range=0.25),
    "bert-last-layer": varied("bert-multi-label", EMBEDDINGS | lowest(1), 1e-2),
    "roberta-middle": varied("roberta-tagging", lowest(1), 3e-3),
    "distilbert-head": varied("distilbert-tagging", EMBEDDINGS | lowest(2), 1e-2),
    "modernbert-last-layer": varied("modernbert-tagging", EMBEDDINGS | lowest(1), 3e-3),
    "mpnet-tables": varied("mpnet-cosine", EMBEDDINGS, 2e-3),
    "esm-last-layer": varied("esm-tagging", EMBEDDINGS | lowest(1), 3e-3),
    "deberta-tables": varied("deberta-pairs", EMBEDDINGS, 3e-3),
    "deberta-middle": varied("deberta-pairs", lowest(1), 3e-3),
    "gpt2-tables": varied("gpt2-classification", EMBEDDINGS, 2e-3),
    "gpt2-tables-alone": varied("gpt2-causal", lowest(2), 2e-2),
}

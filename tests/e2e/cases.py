"""Small jobs that between them pair each family, task, loss, pooling and optimizer with the others.

They are trained against PyTorch, and under each layout against one device.
"""

from dataclasses import dataclass, field

from sentence_models import add_modules
from tasks import make_task_model, make_task_rows, write_task_job

# No two alike, so that a layer that takes another's rate is noticed.
ENCODER_RATES = {
    "hidden_dropout_prob": 0.05,
    "attention_probs_dropout_prob": 0.15,
    "classifier_dropout": 0.1,
}
OWN_RATES = {
    "bert": ENCODER_RATES,
    "roberta": ENCODER_RATES,
    "xlm-roberta": ENCODER_RATES,
    "camembert": ENCODER_RATES,
    "electra": ENCODER_RATES,
    # These two have no classifier_dropout, and must not heed it.
    "mpnet": ENCODER_RATES,
    "esm": ENCODER_RATES,
    "modernbert": {
        "embedding_dropout": 0.08,
        "attention_dropout": 0.15,
        "mlp_dropout": 0.05,
        "classifier_dropout": 0.1,
    },
    "deberta-v2": ENCODER_RATES | {"pooler_dropout": 0.08, "cls_dropout": 0.12},
    "distilbert": {
        "dropout": 0.05,
        "attention_dropout": 0.15,
        "seq_classif_dropout": 0.1,
        "qa_dropout": 0.12,
    },
    "gpt2": {
        "embd_pdrop": 0.08,
        "attn_pdrop": 0.15,
        "resid_pdrop": 0.05,
        "classifier_dropout": 0.1,
    },
}
ADAFACTOR = {"optim": "adafactor"}
LONGEST = 48  # Of any one text, in tokens.


@dataclass
class Case:
    family: str
    task: str
    keys: dict = field(default_factory=dict)  # Of the job.
    rows: dict = field(default_factory=dict)  # For make_task_rows.
    config: dict = field(default_factory=dict)
    seed: int = 0  # Of the weights. From some, the loss does not fall in so few steps.
    modules: dict = field(default_factory=dict)  # For add_modules.

    def write(self, folder, **keys):
        """10 steps over 14 rows, so with short batches, and with dropout, decay and clipping."""
        config = OWN_RATES[self.family] | self.config
        model = make_task_model(folder / "model", self.family, self.task, seed=self.seed, **config)
        if self.modules:
            add_modules(model, **self.modules)
        rows = make_task_rows(self.task, 25, loss=self.keys.get("loss"), **self.rows)
        settings = {
            "max_steps": 10,
            "max_length": LONGEST,
            "learning_rate": 2e-3,
            "weight_decay": 0.1,
            "shuffle": False,
            "precision": "fp32",
        }
        settings |= self.keys | keys
        return write_task_job(folder, model, self.task, rows[:14], rows[14:], **settings)


def embedding(family, loss, pooling, keys=None, seed=0, **rows):
    return Case(
        family, "embedding", {"loss": loss, "pooling": pooling} | (keys or {}), rows, seed=seed
    )


def reranking(family, loss, keys=None, **rows):
    return Case(family, "reranking", {"loss": loss} | (keys or {}), rows)


def steady(rate):
    return {"learning_rate": rate, "lr_scheduler_type": "constant"}


# Each rate is high enough for the loss to fall by a fifth, and low enough that PyTorch in fp32
# still matches itself in fp64 with room to spare. CoSENT scales cosines by 20, and has the least.
FAST = {"learning_rate": 1e-2}
BLOCKS = {"line_by_line": False, "max_length": 15}
ONE_RATE = {"dropout": 0.12}
ALL_BIASES = dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True)
# As transformers' defaults have it, and with every distance in a bucket of its own.
EARLY_DEBERTA = {"position_biased_input": True, "norm_rel_ebd": "none", "position_buckets": -1}
CONVOLUTION = {"conv_kernel_size": 3, "conv_act": "gelu"}
LISTS = {"form": "lists", "negatives": 3, "words": (2, 9)}
PROMPTS = {"query_prompt": "w30 w31 ", "document_prompt": "w32 "}
# Most contexts need two or three.
WINDOWS = {"max_length": 24, "doc_stride": 6}
CASES = {
    "bert-adafactor": Case("bert", "classification", ADAFACTOR, {"pair": True}),
    "bert-multi-label": Case("bert", "multi-label", steady(3e-3)),
    "bert-tagging": Case("bert", "token-classification"),
    "bert-masked": Case("bert", "masked-lm", FAST | BLOCKS | {"mlm_probability": 0.5}),
    "bert-cosine": embedding("bert", "cosine", "mean"),
    "bert-negatives": embedding("bert", "multiple-negatives", "cls", steady(2e-3), negatives=2),
    "roberta-pairs": Case("roberta", "classification", steady(3e-3), {"pair": True}, seed=2),
    "roberta-regression": Case("roberta", "regression", ONE_RATE, {"words": (3, 8)}, seed=4),
    "roberta-tagging": Case("roberta", "token-classification", ADAFACTOR),
    "roberta-masked": Case(
        "roberta", "masked-lm", FAST | {"mlm_probability": 0.3}, config={"hidden_act": "gelu_new"}
    ),
    "roberta-cosent": embedding("roberta", "cosent", "mean", steady(5e-4)),
    "roberta-softmax": embedding("roberta", "softmax", "cls", seed=4),
    "distilbert-pairs": Case("distilbert", "classification", rows={"pair": True}),
    "distilbert-multi-label": Case("distilbert", "multi-label", ADAFACTOR | ONE_RATE),
    "distilbert-tagging": Case("distilbert", "token-classification"),
    "distilbert-masked": Case("distilbert", "masked-lm", FAST | ADAFACTOR),
    "distilbert-negatives": embedding("distilbert", "multiple-negatives", "mean", ADAFACTOR),
    "distilbert-softmax": embedding("distilbert", "softmax", "mean", ADAFACTOR),
    "electra-pairs": Case("electra", "classification", steady(3e-3), {"pair": True}),
    "electra-tagging": Case("electra", "token-classification", config={"embedding_size": 48}),
    "electra-masked": Case("electra", "masked-lm", steady(2e-2), config={"hidden_act": "gelu_new"}),
    "electra-cosine": embedding("electra", "cosine", "mean"),
    "xlm-roberta-pairs": Case("xlm-roberta", "classification", steady(3e-3), {"pair": True}),
    "xlm-roberta-tagging": Case("xlm-roberta", "token-classification"),
    "camembert-masked": Case("camembert", "masked-lm", FAST | {"mlm_probability": 0.3}),
    "modernbert-pairs": Case("modernbert", "classification", rows={"pair": True}),
    "modernbert-multi-label": Case(
        "modernbert", "multi-label", ADAFACTOR, config=ALL_BIASES | {"classifier_pooling": "cls"}
    ),
    "modernbert-tagging": Case("modernbert", "token-classification"),
    "modernbert-masked": Case("modernbert", "masked-lm", FAST | {"mlm_probability": 0.3}),
    "modernbert-negatives": embedding(
        "modernbert", "multiple-negatives", "mean", {"learning_rate": 5e-4}
    ),
    "mpnet-regression": Case("mpnet", "regression", ONE_RATE),
    "mpnet-tagging": Case("mpnet", "token-classification", ADAFACTOR),
    "mpnet-masked": Case("mpnet", "masked-lm", FAST | {"mlm_probability": 0.3}),
    "mpnet-cosine": embedding("mpnet", "cosine", "mean"),
    "esm-classification": Case("esm", "classification", steady(3e-3)),
    "esm-tagging": Case(
        "esm", "token-classification", ADAFACTOR, config={"emb_layer_norm_before": True}
    ),
    "esm-masked": Case("esm", "masked-lm", FAST | {"mlm_probability": 0.3}),
    "esm-cosine": embedding("esm", "cosine", "mean"),
    "deberta-pairs": Case(
        "deberta-v2",
        "classification",
        steady(3e-3),
        {"pair": True},
        CONVOLUTION | {"type_vocab_size": 2},
    ),
    "deberta-tagging": Case("deberta-v2", "token-classification", ADAFACTOR, config=EARLY_DEBERTA),
    "deberta-masked": Case("deberta-v2", "masked-lm", FAST | {"mlm_probability": 0.3}),
    "deberta-one-layer": Case(
        "deberta-v2",
        "regression",
        config=CONVOLUTION | {"conv_kernel_size": 5, "num_hidden_layers": 1},
    ),
    "deberta-negatives": embedding("deberta-v2", "multiple-negatives", "cls"),
    "gpt2-classification": Case("gpt2", "classification"),
    "gpt2-regression": Case("gpt2", "regression", ADAFACTOR | ONE_RATE),
    "gpt2-tagging": Case("gpt2", "token-classification"),
    "gpt2-causal": Case("gpt2", "causal-lm", FAST | BLOCKS),
    "gpt2-causal-adafactor": Case("gpt2", "causal-lm", FAST | ADAFACTOR),
    "gpt2-cosine": embedding("gpt2", "cosine", "mean"),
    # Search.
    "bert-lists": embedding("bert", "multiple-negatives", "max", PROMPTS | {"scale": 10}, **LISTS),
    "bert-contrastive": embedding("bert", "contrastive", "mean_sqrt_len_tokens", {"margin": 0.8}),
    "roberta-matryoshka": embedding(
        "roberta", "multiple-negatives", "mean", steady(1e-3) | {"matryoshka_dims": [48, 16, 5]}
    ),
    "distilbert-triplet": Case(
        "distilbert",
        "embedding",
        {"loss": "triplet", "margin": 0.5},
        {"negatives": 1},
        modules={"pooling": ("mean", "cls"), "dense": [(20, "Tanh"), (9, "Identity")]},
    ),
    "electra-triplet": embedding("electra", "triplet", "mean", {"margin": 1}, negatives=1),
    "mpnet-triplet-lists": Case(
        "mpnet",
        "embedding",
        {"loss": "triplet", "margin": 0.3, "matryoshka_dims": [7, 24]} | ADAFACTOR,
        LISTS,
        modules={"dense": [(24, "ReLU")], "normalize": True},
    ),
    "gpt2-margins": Case(
        "gpt2",
        "embedding",
        {"loss": "margin-mse"},
        modules={"pooling": "lasttoken", "normalize": True},
    ),
    "modernbert-margins": Case(
        "modernbert",
        "embedding",
        {"loss": "margin-mse"},
        LISTS,
        modules={"pooling": "weightedmean", "normalize": True},
    ),
    "bert-reranking": reranking("bert", "binary-cross-entropy", steady(4e-3), words=(2, 9)),
    "roberta-reranking-margins": reranking("roberta", "margin-mse", steady(6e-3), **LISTS),
    "electra-reranking-lists": reranking("electra", "listnet", steady(5e-3), **LISTS),
    "modernbert-reranking-lists": reranking("modernbert", "listnet", ADAFACTOR, **LISTS),
    # Spans of text.
    "bert-answers": Case("bert", "question-answering", WINDOWS),
    "distilbert-answers": Case("distilbert", "question-answering", WINDOWS | steady(2e-3)),
    "modernbert-answers": Case("modernbert", "question-answering", WINDOWS),
    "xlm-roberta-answers": Case("xlm-roberta", "question-answering", WINDOWS),
    "bert-spans": Case("bert", "token-classification", {"max_length": 16}, {"form": "spans"}),
    "roberta-spans": Case("roberta", "token-classification", rows={"form": "spans"}),
}

"""Every family, task, loss and optimizer against transformers and sentence-transformers."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from cases import CASES, OWN_RATES
from draws import NO_TARGET, berths_masking, dropout_sites, example_keys
from families import FAMILIES
from harness import Output, berth
from oracle import (
    LOSS_TOLERANCE,
    SHIM,
    SHIM_FOR,
    beyond_twice_pytorchs_gap,
    gaps,
    mismatches,
    really_falls,
    run_probe,
    run_pytorch,
)
from peers import make_peer
from search_peers import Embedder
from splitting import pins
from tasks import make_task_model, write_task_job


def test_the_cases_have_every_family_and_task_that_berth_offers(tmp_path):
    """gpu-check runs them on a card."""

    def offered(opening, *flags):
        said = berth("plan", "--model", tmp_path, *flags, exit_code=2).stderr
        return set(said.split(opening)[1].strip().split(", "))

    (tmp_path / "config.json").write_text('{"model_type": "other"}')
    assert {case.family for case in CASES.values()} == offered("implements only")
    assert {case.task for case in CASES.values()} == offered("choose from", "--task=other")


@pytest.mark.parametrize("name", CASES)
def test_training_matches_pytorch(tmp_path, device, name):
    job = CASES[name].write(tmp_path)
    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    assert not mismatches(run_probe(job, f"{device}@256MiB"), expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", ["classification", "token-classification"])
def test_the_oracle_applies_the_mask_of_each_dropout_site(tmp_path, family, task):
    model = make_task_model(tmp_path / "model", family, task, **OWN_RATES[family])
    job = json.loads(write_task_job(tmp_path, model, task).read_text())
    peer = make_peer(job, model)
    peer.model.train()
    rows, keys = peer.read(job["train_file"])[:8], example_keys(42, 1, range(8))
    sites, right = dropout_sites(peer.config), peer.loss(rows, keys).item()
    assert peer.loss(rows, keys).item() == right
    for wrong in sites:
        with mock.patch("draws.dropout_sites", return_value=[s + 99 * (s == wrong) for s in sites]):
            assert abs(peer.loss(rows, keys).item() - right) > LOSS_TOLERANCE, wrong


def test_the_oracle_compares_a_key_bias_whose_gradient_is_not_zero(tmp_path):
    job = CASES["bert-tagging"].write(tmp_path, max_steps=1)
    forward = torch.nn.Linear.forward

    def with_positions_in_keys(layer, x):
        """Scales by position, as rotary keys turn by it. BERT's other square layers do too."""
        is_per_token = x.dim() == 3 and layer.in_features == layer.out_features
        return forward(layer, x) * (
            1 + torch.arange(x.shape[1])[:, None] / 9 if is_per_token else 1
        )

    for layers, cancels in [(forward, True), (with_positions_in_keys, False)]:
        with mock.patch("torch.nn.Linear.forward", layers):
            expected = run_pytorch(job)
        zeroed = {n: g * (not n.endswith("key.bias")) for n, g in expected.gradients.items()}
        assert (not mismatches(replace(expected, gradients=zeroed), expected)) == cancels


def test_a_sentence_transformer_keeps_its_pooling_and_its_normalization(tmp_path, device):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    # Of the losses, only this one sees an embedding's length.
    job = CASES["roberta-softmax"].write(tmp_path, pooling=None, learning_rate=1e-2)
    folder = str(tmp_path / "model")
    body = Transformer(folder)
    pooling = Pooling(body.get_embedding_dimension(), "cls")
    modules = [body, pooling, Normalize()]
    library.SentenceTransformer(modules=modules).save(folder, create_model_card=False)

    actual = run_probe(job, f"{device}@256MiB")
    assert actual.logits.norm(dim=1).tolist() == pytest.approx([1] * len(actual.logits))
    assert not mismatches(actual, run_pytorch(job))


# Between them these run every op that the plain BERT classifier does not.
CUDA_CASES = [
    "gpt2-causal-adafactor",
    "roberta-masked",
    "distilbert-multi-label",
    "roberta-cosent",
    "distilbert-softmax",
    "distilbert-negatives",
    "modernbert-pairs",
    "mpnet-regression",
    "esm-masked",
    "deberta-pairs",
    "bert-contrastive",
    "mpnet-triplet-lists",
    "bert-answers",
]


@pytest.mark.parametrize("name", CUDA_CASES)
def test_the_cuda_back_end_matches_pytorch_and_the_cpu_on_the_host_shim(tmp_path, name):
    length = 24 if "doc_stride" in CASES[name].keys else 12
    job = CASES[name].write(tmp_path, max_length=length, micro_batch_tokens=72)
    actual = run_probe(job, SHIM)
    assert not mismatches(actual, run_pytorch(job))
    assert not mismatches(actual, run_probe(job, "cpu@256MiB", out="on-the-cpu"))
    report = Output(tmp_path / "probed").report
    assert report["peak_bytes"][0] <= report["plan"]["devices"][0]["planned_bytes"]


# Those whose ratios vary the most from seed to seed have the most seeds.
@pytest.mark.parametrize(
    ("name", "precision", "seeds"),
    [
        ("gpt2-causal-adafactor", "bf16", 3),
        ("gpt2-causal", "fp16", 5),
        ("roberta-masked", "bf16", 1),
        ("bert-cosine", "bf16", 1),
        ("bert-multi-label", "fp16", 3),
        ("distilbert-tagging", "bf16", 1),
        ("distilbert-negatives", "fp16", 1),
        ("modernbert-tagging", "bf16", 1),
        ("deberta-masked", "fp16", 1),
        ("deberta-pairs", "bf16", 1),
        pytest.param("mpnet-cosine", "bf16", 3, marks=pytest.mark.slow),
        pytest.param("esm-masked", "fp16", 3, marks=pytest.mark.slow),
        pytest.param("roberta-masked", "fp16", 3, marks=pytest.mark.slow),
        pytest.param("bert-cosine", "fp16", 3, marks=pytest.mark.slow),
        pytest.param("bert-multi-label", "bf16", 3, marks=pytest.mark.slow),
        pytest.param("distilbert-tagging", "fp16", 3, marks=pytest.mark.slow),
        pytest.param("distilbert-negatives", "bf16", 3, marks=pytest.mark.slow),
    ],
)
def test_16_bits_stay_within_twice_pytorchs_own_gap(tmp_path, device, name, precision, seeds):
    jobs = [
        CASES[name].write(tmp_path / str(seed), max_length=12, precision=precision, seed=42 + seed)
        for seed in range(seeds)
    ]
    assert not beyond_twice_pytorchs_gap(jobs, device)


# A tensor group sums its inputs' gradients in 16 bits, after a post-norm and after a pre-norm.
@pytest.mark.parametrize(
    ("name", "precision", "recompute"),
    [("roberta-pairs", "bf16", False), ("gpt2-causal", "fp16", True)],
)
def test_two_shards_in_16_bits_stay_within_that_gap_on_the_shim(
    tmp_path, name, precision, recompute
):
    keys = {"max_length": 12, "precision": precision, **pins(tensor=2, recompute=recompute)}
    job = CASES[name].write(tmp_path, **keys)
    assert not beyond_twice_pytorchs_gap([job], "cpu", devices=f"2x{SHIM_FOR[precision]}")


# One for each task and loss that the comparisons in fp16 above and in test_parity.py leave out.
SCALED_CASES = [
    "roberta-regression",
    "roberta-tagging",
    "distilbert-masked",
    "gpt2-cosine",
    "roberta-cosent",
    "distilbert-softmax",
    "bert-contrastive",
    "modernbert-margins",
    "mpnet-triplet-lists",
    "electra-reranking-lists",
    "bert-answers",
]


@pytest.mark.parametrize("name", SCALED_CASES)
def test_every_loss_takes_the_loss_scale_and_gives_it_back(tmp_path, name):
    """A loss that missed it would be off by a factor of thousands, not by fp16's rounding."""
    shorter = {} if name == "bert-answers" else {"max_length": 12}  # Its windows need their length.
    job = CASES[name].write(tmp_path, max_steps=1, precision="fp16", **shorter)
    found = gaps(run_probe(job, SHIM_FOR["fp16"]), run_pytorch(job))
    assert max(found["loss"], found["grad_norm"], found["gradients"]) < 0.02, found


def test_masking_is_in_the_proportions_of_transformers(tmp_path):
    """The cases above show that berth masks just as berths_masking does."""
    folder = make_task_model(tmp_path, "roberta", "masked-lm")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    theirs = transformers.DataCollatorForLanguageModeling(tokenizer)
    ids = tokenizer("w10 " * 250)["input_ids"]
    keys = np.concatenate([example_keys(42, step, range(40)) for step in range(1, 21)])
    masked = [berths_masking(key, ids, tokenizer, theirs.mlm_probability) for key in keys]
    inputs, labels = np.array(masked).transpose(1, 0, 2)

    def assert_share(happened, probability):
        deviation = np.sqrt(probability * (1 - probability) / happened.size)
        assert abs(happened.mean() - probability) < 4 * deviation

    chosen = labels != NO_TARGET
    assert not chosen[:, [0, -1]].any()
    assert (inputs == ids)[~chosen].all()
    assert_share(chosen[:, 1:-1], 0.15)
    assert_share(chosen[1:, 1:-1] & chosen[:-1, 1:-1], 0.15**2)
    assert_share(chosen[40:, 1:-1] & chosen[:-40, 1:-1], 0.15**2)

    by_chance = theirs.random_replace_prob / len(tokenizer)
    kept = 1 - theirs.mask_replace_prob - theirs.random_replace_prob
    is_mask = inputs[chosen] == tokenizer.mask_token_id
    assert_share(is_mask, theirs.mask_replace_prob + by_chance)
    assert_share(inputs[chosen] == labels[chosen], kept + by_chance)
    assert set(inputs[chosen]) == set(range(len(tokenizer)))


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("gpt2-causal", "other-gelu"),
        ("distilbert-tagging", "other-gelu"),
        ("gpt2-causal", "no-causal-mask"),
        ("bert-cosine", "no-dropout"),
        ("modernbert-pairs", "wider-window"),
        ("esm-classification", "not-turned-back"),
    ],
)
def test_faults_planted_in_berth_are_noticed(tmp_path, device, name, fault):
    job = CASES[name].write(tmp_path)
    assert "gradients" in mismatches(run_probe(job, f"{device}@256MiB", fault), run_pytorch(job))


def test_negatives_from_the_micro_batch_alone_would_be_noticed(tmp_path, device):
    whole = Embedder.loss

    def by_halves(peer, rows, keys):
        half = len(rows) // 2
        return (whole(peer, rows[:half], keys[:half]) + whole(peer, rows[half:], keys[half:])) / 2

    job = CASES["distilbert-negatives"].write(tmp_path)
    with mock.patch.object(Embedder, "loss", by_halves):
        faulty = run_pytorch(job)
    assert "loss" in mismatches(run_probe(job, f"{device}@256MiB"), faulty)


class AdafactorByShard(transformers.Adafactor):
    """Keeps statistics of their own for the two halves of each matrix."""

    def __init__(self, groups, *arguments, **options):
        def halves(whole):
            return whole.detach().chunk(whole.dim())

        self.parts = {whole: halves(whole) for group in groups for whole in group["params"]}
        split = [
            group | {"params": [part for whole in group["params"] for part in self.parts[whole]]}
            for group in groups
        ]
        super().__init__(split, *arguments, **options)

    def step(self):
        for whole, parts in self.parts.items():
            for part, gradient in zip(parts, whole.grad.chunk(len(parts)), strict=True):
                part.grad = gradient
            whole.grad = None
        super().step()


def test_adafactor_statistics_for_each_shard_would_be_noticed(tmp_path, device):
    job = CASES["gpt2-causal-adafactor"].write(tmp_path)
    with mock.patch("oracle.transformers.Adafactor", AdafactorByShard):
        faulty = run_pytorch(job)
    assert really_falls(faulty.losses)
    found = mismatches(run_probe(job, f"{device}@256MiB"), faulty)
    assert "loss" in found and "gradients" not in found

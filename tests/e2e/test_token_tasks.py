"""Language models and taggers on the inputs at which other trainers have gone wrong."""

import json

import torch
import transformers
from families import WORDS
from harness import Output, plan, train
from oracle import mismatches, read_run, really_falls, run_probe, run_pytorch
from peer import load_model
from tasks import make_task_model, make_task_rows, write_task_job

AS_THE_ORACLE = {"shuffle": False, "precision": "fp32", "weight_decay": 0.1}


def test_evaluating_100_rows_or_100000_takes_the_same_memory(tmp_path):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 8}
    model = make_task_model(tmp_path / "model", "bert", "masked-lm", **sizes)
    rows = make_task_rows("masked-lm", 100, words=(2, 2))
    few, many = (
        write_task_job(
            tmp_path / str(times),
            model,
            "masked-lm",
            rows,
            rows * times,
            batch_size=100,
            max_steps=1,
        )
        for times in (1, 1000)
    )
    tight = plan(few, "cpu@256MiB", "--micro_batch_tokens", 200)["devices"][0]["planned_bytes"]
    few, many = (train(job, f"cpu@{tight}").report for job in (few, many))
    assert (few["validation"]["rows"], many["validation"]["rows"]) == (100, 100_000)
    assert few["peak_bytes"] == many["peak_bytes"] == [tight]


def test_a_batch_with_nothing_masked_adds_zero(tmp_path, device):
    model = make_task_model(tmp_path / "model", "bert", "masked-lm")
    rows = [{"text": word} for word in WORDS]
    keys = AS_THE_ORACLE | {"batch_size": 1, "max_steps": 40}
    job = write_task_job(tmp_path, model, "masked-lm", rows[:40], rows[40:], **keys)
    actual = read_run(job, train(job, f"{device}@256MiB"))
    assert 25 <= actual.losses.count(0) == actual.grad_norms.count(0) < 40
    assert not mismatches(actual, run_pytorch(job))


def test_a_validation_file_with_nothing_masked_has_no_scores(tmp_path, device):
    model = make_task_model(tmp_path / "model", "bert", "masked-lm")
    rows = [{"text": "w1"}]
    keys = {"mlm_probability": 0.01, "max_steps": 2}
    output = train(
        write_task_job(tmp_path, model, "masked-lm", rows, rows, **keys), f"{device}@256MiB"
    )
    assert output.column("loss") == [0, 0]
    assert output.report["validation"] == {"step": 2, "rows": 1, "loss": None, "perplexity": None}
    assert all(p.isfinite().all() for p in load_model(output.folder, "masked-lm").parameters())


def test_end_tokens_are_trained_although_the_end_token_is_the_pad_token(tmp_path, device):
    model = make_task_model(tmp_path / "model", "gpt2", "causal-lm")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = end = tokenizer.eos_token
    tokenizer.save_pretrained(model)
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(
        json.dumps(config | {"pad_token_id": tokenizer.eos_token_id})
    )
    texts = [row["text"] + " w77" for row in make_task_rows("causal-lm", 24, words=(1, 3))]
    rows = [{"text": text + end + text + end} for text in texts]
    keys = AS_THE_ORACLE | {"learning_rate": 1e-2, "max_steps": 15}
    job = write_task_job(tmp_path, model, "causal-lm", rows[:16], rows[16:], **keys)

    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    assert not mismatches(run_probe(job, f"{device}@256MiB"), expected)
    with torch.no_grad():
        trained = load_model(tmp_path / "probed", "causal-lm")
        logits = trained(**tokenizer(texts[-1], return_tensors="pt")).logits
    assert logits[0, -1].argmax() == tokenizer.eos_token_id


def test_tags_stay_aligned_past_a_word_with_no_pieces_and_in_a_long_sentence(tmp_path, device):
    model = make_task_model(tmp_path / "model", "bert", "token-classification")
    rows = make_task_rows("token-classification", 24, words=(3, 6))
    for row in rows[::2]:
        row["tokens"].insert(1, "\N{ZERO WIDTH SPACE}")
        row["tags"].insert(1, "B-fish")
    # 22 pieces fit: 21 words of one piece, and the first of the next word's three.
    words = ["W0"] * 21 + ["w10-w11"] + ["W2"] * 8
    rows[1] = rows[-1] = {"tokens": words, "tags": ["B-bird"] * 21 + ["O"] + ["B-fish"] * 8}
    keys = AS_THE_ORACLE | {"max_length": 24, "max_steps": 10}
    job = write_task_job(tmp_path, model, "token-classification", rows[:16], rows[16:], **keys)

    expected = run_pytorch(job)
    assert really_falls(expected.losses)
    assert not mismatches(run_probe(job, f"{device}@256MiB"), expected)
    data = Output(tmp_path / "probed").report["plan"]["data"]
    assert (data["truncated_rows"], data["unscored_words"]) == (2, 12 + 2 * 8)

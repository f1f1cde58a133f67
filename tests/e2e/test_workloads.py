"""The jobs of examples/workloads: each fits its hardware, and reads the data that it asks for."""

import csv
import json
import random
import shutil

import pytest
import torch
import transformers
from families import write_tokenizer
from harness import berth, make_rows, plan, train
from tasks import make_task_model, write_task_job
from workloads import CONFIGS, EXAMPLES, ON_CARDS, PAGE, refreshed, write_bare_job

# For each job, its batch size and the hardware that it must fit.
WORKLOADS = {
    "codebert-defects": (32, ["RTX4090"]),
    "yelp-stars": (32, ["T4", "cpu@2GiB"]),
    "protgpt2": (64, ["4xA10G", "8xV100-16GB", "A10G", "4xA10G@6GiB", "T4@8GiB"]),
    "row-by-row": (1, ["TITAN-RTX"]),
    "quora-siamese": (64, ["4xP100"]),
}
PLANS = [(name, devices) for name, (_, hardware) in WORKLOADS.items() for devices in hardware]
PROTGPT2_PARAMETERS = 774_030_080


@pytest.mark.parametrize(("name", "devices"), PLANS)
def test_each_workload_fits_its_hardware_at_its_batch_size(tmp_path, name, devices):
    made = plan(write_bare_job(name, tmp_path), devices)
    parts = made["devices"]
    assert made["fits"] and all(part["planned_bytes"] <= part["limit_bytes"] for part in parts)
    shares = [part["batch_share"] for part in parts]
    assert sum(shares) == WORKLOADS[name][0] * made["tensor_parallel"]
    if name == "quora-siamese":
        assert len(shares) == 4 and all(shares)
    if name == "protgpt2":
        assert made["parameters"] == PROTGPT2_PARAMETERS
        state = sum(part["optimizer_bytes"] + part["host_bytes"] for part in parts)
        assert state >= 8 * PROTGPT2_PARAMETERS
        assert made["offload_optimizer"] == ("@" in devices)
    if devices == "4xA10G@6GiB":
        resident = plan(write_bare_job(name, tmp_path), devices, "--offload_optimizer=false")
        assert resident["tensor_parallel"] > 1


def test_the_page_shows_todays_plans():
    assert set(ON_CARDS) == {(name, devices) for name, devices in PLANS if "cpu" not in devices}
    page = PAGE.read_text()
    assert page == refreshed(page), "run scripts/workloads.py"


def test_codebert_is_refused_a_length_past_its_limit(tmp_path):
    job = write_bare_job("codebert-defects", tmp_path)
    assert (
        "512"
        in berth("plan", job, "--devices", "RTX4090", "--max_length", 1024, exit_code=2).stderr
    )


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(
            [header, *rows]
        )


def write_example_data(name, path):
    """A few made-up rows in the form that the example's comment asks for."""
    texts = list(enumerate(row["text"] for row in make_rows(10)))
    if name == "codebert-defects":
        rows = [{"project": "p", "func": text, "target": i % 2, "idx": i} for i, text in texts]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif name == "protgpt2":
        path.write_text("".join(f">protein {i}\n{'MKV' * (i + 1)}\n" for i, _ in texts))
    elif name == "quora-siamese":
        header = ["id", "qid1", "qid2", "question1", "question2", "is_duplicate"]
        write_table(path, header, [[i, i, i, text, "w1 w2", i % 2] for i, text in texts])
    else:
        header = ["text", "stars" if name == "yelp-stars" else "label"]
        write_table(path, header, [[text, 1 + i % 5] for i, text in texts])


@pytest.mark.parametrize("name", WORKLOADS)
def test_each_example_trains_a_tiny_model_on_the_data_that_it_describes(tmp_path, name):
    job = tmp_path / "job.yaml"
    shutil.copy(EXAMPLES / f"{name}.yaml", job)
    keys = dict(line.split(": ", 1) for line in job.read_text().splitlines() if line[0] != "#")
    for key in ("train_file", "validation_file"):
        (tmp_path / keys[key]).parent.mkdir(parents=True, exist_ok=True)
        write_example_data(name, tmp_path / keys[key])
    family = CONFIGS[keys["model"]]["model_type"]
    model = make_task_model(tmp_path / "model", family, keys["task"])
    output = train(job, "cpu@256MiB", "--model", model, "--max_length", 64, "--max_steps", 2)
    assert output.report["steps"] == 2 and output.report["validation"]["loss"] > 0


@pytest.mark.slow
def test_a_model_of_protgpt2s_shape_takes_an_adamw_step_in_14_gibibytes(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    sizes = write_tokenizer(folder, "gpt2") | CONFIGS["nferruz/ProtGPT2"] | {"vocab_size": 50257}
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.AutoConfig.for_model(**sizes))
    model.save_pretrained(folder)
    # Each letter is a token, and so is the line break.
    rows = [{"text": "".join(random.Random(0).choices("ACDEFGHIKLMNPQRSTVWY", k=1023))}]
    block = transformers.AutoTokenizer.from_pretrained(folder)(rows[0]["text"] + "\n").input_ids
    with torch.no_grad():
        before = model.eval()(torch.tensor([block]), labels=torch.tensor([block])).loss.item()
    del model

    keys = {"line_by_line": False, "batch_size": 1, "max_steps": 1, "learning_rate": 1e-5}
    job = write_task_job(tmp_path, folder, "causal-lm", rows, rows, dropout=0, **keys)
    output = train(job, "cpu@14GiB")
    report, (step,) = output.report, output.metrics
    (part,) = report["plan"]["devices"]
    print(f"measured: {step}, then {report['validation']}, at a peak of {report['peak_bytes']}")
    assert (report["job"]["optim"], report["plan"]["parameters"]) == ("adamw", PROTGPT2_PARAMETERS)
    assert report["peak_bytes"] == [part["planned_bytes"]] and part["planned_bytes"] <= 14 << 30
    assert step["tokens"] == 1024
    assert step["loss"] == pytest.approx(before, abs=1e-4)
    assert report["validation"]["loss"] < before - 0.01

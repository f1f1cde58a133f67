"""What PyTorch and transformers make of a job, and what it means for berth to match that."""

import contextlib
import csv
import itertools
import json
import math
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import safetensors.torch
import torch
import transformers
from harness import BUILD, Output, run_program

# In fp32, PyTorch differs from itself by about 1e-7 in a tiny model's loss when a batch is split,
# while the wrong GELU moves it by 7e-5 and a forgotten weight decay by 3e-5.
LOSS_TOLERANCE = 1e-5
RELATIVE_TOLERANCE = 1e-4


def derive_key(key, index):
    """kernels/random.h again, in NumPy, whose unsigned arrays wrap round."""
    x = np.array(key, np.uint64, ndmin=1)
    x = x + (np.array(index, np.uint64, ndmin=1) + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


def draw(keys, columns):
    x = np.arange(columns, dtype=np.uint32) * np.uint32(0x9E3779B9) + keys.astype(np.uint32)
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D) + (keys >> 32).astype(np.uint32)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return x ^ (x >> 16)


def berths_masks(seed, step, rows):
    """Makes the dropout calls of one forward pass use the masks that berth draws for these rows."""
    examples = derive_key(derive_key(derive_key(seed, 1), step), rows)
    sites = itertools.count()

    def dropout(x, p=0.5, training=True, inplace=False):
        # [rows, heads, tokens, columns]; hidden states have no heads, and the pooler's one token.
        heads, tokens = ([1, 1] + list(x.shape[1:-1]))[-2:]
        token_keys = derive_key(examples[:, None, None], np.arange(tokens))
        lines = derive_key(token_keys, (next(sites) << 32) + np.arange(heads)[:, None])
        kept = draw(lines[..., None], x.shape[-1]) >= int(np.float32(p) * 2.0**32)
        return x * torch.from_numpy(kept).reshape(x.shape).to(x.device) / (1 - p)

    return mock.patch("torch.nn.functional.dropout", dropout)


class Table:
    """One of a job's CSV files, as padded batches."""

    def __init__(self, job, key):
        with open(job[key], newline="") as file:
            self.rows = list(csv.DictReader(file))
        self.job = job
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(job["model"])

    def batch(self, indices, model):
        rows = [self.rows[i] for i in indices]
        texts = [[row[name] for row in rows] for name in self.job["text_columns"]]
        length = self.job.get("max_length", model.config.max_position_embeddings)
        inputs = self.tokenizer(
            *texts, truncation=True, max_length=length, padding=True, return_tensors="pt"
        )
        to_label = float if self.job["task"] == "regression" else model.config.label2id.get
        inputs["labels"] = torch.tensor([to_label(row["label"]) for row in rows])
        return inputs.to(model.device)

    def evaluate(self, model):
        """The model's output and the labels, for all the rows."""
        batch = self.batch(range(len(self.rows)), model)
        with torch.no_grad():
            return model.eval()(**batch), batch["labels"]


@dataclass
class Run:
    """What is compared between two runs of a job."""

    losses: list = field(default_factory=list)
    grad_norms: list = field(default_factory=list)
    learning_rates: list = field(default_factory=list)
    gradients: dict | None = None  # Of the first step, by name.
    logits: torch.Tensor | None = None  # Of the final model, on the validation rows.
    validation_loss: float | None = None


def load_model(folder, **options):
    """Loads a classifier, which must have exactly the weights that transformers expects."""
    model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        folder, attn_implementation="eager", output_loading_info=True, **options
    )
    assert not any(loading.values()), loading
    return model


def make_optimizer(model, job):
    def decays(name):
        return "bias" not in name and "LayerNorm" not in name

    groups = [
        {
            "params": [p for name, p in model.named_parameters() if decays(name) == decayed],
            "weight_decay": job.get("weight_decay", 0) if decayed else 0,
        }
        for decayed in (True, False)
    ]
    betas = (job.get("adam_beta1", 0.9), job.get("adam_beta2", 0.999))
    optimizer = torch.optim.AdamW(
        groups, job["learning_rate"], betas, job.get("adam_epsilon", 1e-8)
    )
    steps = job["max_steps"]
    warmup = job.get("warmup_steps") or math.ceil(steps * job.get("warmup_ratio", 0))
    schedule = job.get("lr_scheduler_type", "linear")
    return optimizer, transformers.get_scheduler(schedule, optimizer, warmup, steps)


def run_pytorch(job_file, bf16_on=None, **config):
    """Trains an unshuffled job in fp32 on the CPU, or under autocast on the device `bf16_on`."""
    job = json.loads(job_file.read_text())
    assert job["shuffle"] is False
    if "dropout" in job:
        rates = ["hidden_dropout_prob", "attention_probs_dropout_prob", "classifier_dropout"]
        config |= dict.fromkeys(rates, job["dropout"])
    model = load_model(job["model"], **config).to(bf16_on or "cpu").train()
    optimizer, schedule = make_optimizer(model, job)
    table = Table(job, "train_file")
    indices, size = range(len(table.rows)), job["batch_size"]
    batches = itertools.cycle(indices[first : first + size] for first in indices[::size])

    run = Run()
    for step, rows in zip(range(1, job["max_steps"] + 1), batches, strict=False):
        with contextlib.ExitStack() as modes:
            if job.get("dropout") != 0:
                modes.enter_context(berths_masks(job.get("seed", 42), step, list(rows)))
            if bf16_on:
                modes.enter_context(torch.autocast(model.device.type, torch.bfloat16))
            loss = model(**table.batch(rows, model)).loss
        loss.backward()
        if step == 1:
            run.gradients = {name: p.grad.cpu().clone() for name, p in model.named_parameters()}
        limit = job.get("max_grad_norm", 1) or math.inf
        # PyTorch's own sum of squares loses a few digits over a real model's embeddings.
        norm = torch.stack([p.grad.double().norm() for p in model.parameters()]).norm()
        torch.nn.utils.clip_grads_with_norm_(model.parameters(), limit, norm.float())
        run.losses.append(loss.item())
        run.grad_norms.append(norm.item())
        run.learning_rates.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    output, _ = Table(job, "validation_file").evaluate(model)
    run.logits, run.validation_loss = output.logits.cpu(), output.loss.item()
    return run


def read_run(job_file, output):
    """What berth left in an output folder. The logits are PyTorch's, from berth's weights."""
    table = Table(json.loads(job_file.read_text()), "validation_file")
    return Run(
        losses=output.column("loss"),
        grad_norms=output.column("grad_norm"),
        learning_rates=output.column("learning_rate"),
        logits=table.evaluate(load_model(output.folder))[0].logits,
        validation_loss=output.report["validation"]["loss"],
    )


def run_probe(job_file, devices, fault=None, out="probed"):
    """Trains with berth's engine under the test tool, which also shows the first gradients."""
    folder = job_file.parent / out
    gradients = job_file.parent / f"{out}-gradients"
    faults = [fault] if fault else []
    run_program(BUILD / "berth_probe", job_file, devices, folder, gradients, *faults)
    run = read_run(job_file, Output(folder))
    run.gradients = safetensors.torch.load_file(gradients / "model.safetensors")
    return run


def relative_gap(actual, expected):
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def gaps(actual, expected):
    """The worst difference in each thing compared: absolute for losses, and otherwise relative."""

    def pairs(name):
        return zip(getattr(actual, name), getattr(expected, name), strict=True)

    found = {
        "loss": np.max([abs(a - b) for a, b in pairs("losses")]),
        "grad_norm": np.max([abs(a / b - 1) for a, b in pairs("grad_norms")]),
        "logits": relative_gap(actual.logits, expected.logits),
        "validation_loss": abs(actual.validation_loss - expected.validation_loss),
    }
    if actual.gradients and expected.gradients:
        assert actual.gradients.keys() == expected.gradients.keys()
        # A key's bias shifts all of a query's scores alike, so its true gradient is zero.
        names = [name for name in expected.gradients if not name.endswith("key.bias")]
        found["gradients"] = np.max(
            [relative_gap(actual.gradients[name], expected.gradients[name]) for name in names]
        )
    return {name: float(gap) for name, gap in found.items()}


def mismatches(actual, expected, scale=1):
    """The gaps that exceed their tolerances. Real-size models are allowed a `scale` of 10."""
    found = gaps(actual, expected)
    print(found)
    return {
        name: gap
        for name, gap in found.items()
        if not gap <= scale * (LOSS_TOLERANCE if name.endswith("loss") else RELATIVE_TOLERANCE)
    }


def really_falls(losses):
    return np.mean(losses[-4:]) < 0.8 * np.mean(losses[:4])

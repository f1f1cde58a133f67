"""What PyTorch and transformers make of a job, and what it means for berth to match that."""

import itertools
import json
import math
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
import transformers
from draws import example_keys
from harness import BUILD, Output, run_program
from partial_training import on_its_base, saved_name, trained_tensors
from peers import make_peer

# In fp32, PyTorch differs from itself by about 1e-7 in a tiny model's loss when a batch is split,
# while the wrong GELU moves it by 7e-5 and a forgotten weight decay by 3e-5.
LOSS_TOLERANCE = 1e-5
RELATIVE_TOLERANCE = 1e-4
# The ends of their names, each with that of its queries' bias.
KEY_BIASES = {"key.bias": "query.bias", "k_lin.bias": "q_lin.bias", "attn.k.bias": "attn.q.bias"}

# The test tool runs a card that is only named on the host shim.
SHIM = "A100-40GB@256MiB"
SHIM_FOR = {"bf16": SHIM, "fp16": "V100-16GB@256MiB"}
AUTOCAST_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
OLDEST_CAPABILITY = {"fp32": (0, 0), "fp16": (7, 0), "bf16": (8, 0)}


@dataclass
class Run:
    """What is compared between two runs of a job."""

    losses: list = field(default_factory=list)
    grad_norms: list = field(default_factory=list)
    learning_rates: list = field(default_factory=list)
    gradients: dict | None = None  # Of the first step, by name.
    logits: torch.Tensor | None = None  # Or embeddings. Of the final model, on the validation rows.
    validation_loss: float | None = None


def make_optimizer(model, job):
    """The optimizer and the schedule of transformers' Trainer."""
    decaying = transformers.Trainer.get_decay_parameter_names(None, model)
    groups = [
        {
            "params": [p for name, p in model.named_parameters() if (name in decaying) == decays],
            "weight_decay": job.get("weight_decay", 0) if decays else 0,
        }
        for decays in (True, False)
    ]
    rate = job["learning_rate"]
    if job.get("optim") == "adafactor":
        optimizer = transformers.Adafactor(groups, rate, scale_parameter=False, relative_step=False)
    else:
        betas = (job.get("adam_beta1", 0.9), job.get("adam_beta2", 0.999))
        optimizer = torch.optim.AdamW(groups, rate, betas, job.get("adam_epsilon", 1e-8))
    steps = job["max_steps"]
    warmup = job.get("warmup_steps") or math.ceil(steps * job.get("warmup_ratio", 0))
    schedule = job.get("lr_scheduler_type", "linear")
    cycles = {"num_cycles": job["num_cycles"]} if "num_cycles" in job else {}
    return optimizer, transformers.get_scheduler(schedule, optimizer, warmup, steps, cycles)


def key_biases_that_cancel(gradients, noise):
    """By name, the gradients of key biases that are under `noise` times those of the queries'.

    Where scores are plain q·k, a key's bias shifts all of a query's scores alike, and PyTorch finds
    only rounding noise. That is measured here and not assumed, as rotary positions make it untrue.
    """
    found = {}
    for name, gradient in gradients.items():
        queries = None
        if name.endswith("c_attn.bias"):
            queries, gradient, _ = gradient.view(3, -1)
        for end in filter(name.endswith, KEY_BIASES):
            queries = gradients[name.removesuffix(end) + KEY_BIASES[end]]
        if queries is not None and gradient.norm() <= noise * queries.norm():
            found[name] = gradient
    return found


def zero_biases_that_cancel(model, noise=1e-5):
    """Zeroes each bias's gradient that is under `noise` times its own weight's.

    Under a loss that only compares a row's outputs, one that shifts them all has nothing but
    rounding noise, which AdamW would make a real step of.
    """
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    for name, gradient in gradients.items():
        weight = gradients.get(name.removesuffix("bias") + "weight")
        if weight is not None and gradient.norm() < noise * weight.norm():
            gradient.zero_()


def unscale_gradients(model, scale):
    """Returns whether they are finite, and otherwise clears them."""
    finite = all(
        p.grad.div_(scale).isfinite().all() for p in model.parameters() if p.grad is not None
    )
    if not finite:
        model.zero_grad()
    return finite


def run_pytorch(job_file, autocast_on=None, **config):
    """Trains an unshuffled job in fp32 on the CPU, or in its own precision on `autocast_on`.

    GradScaler would skip a step that overflows fp16, and so train on other rows. This redoes it.
    """
    job = on_its_base(json.loads(job_file.read_text()))
    assert job["shuffle"] is False
    peer = make_peer(job, job["model"], **config)
    model = peer.trained.to(autocast_on or "cpu").train()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = job.get("dropout", module.p)
    optimizer, schedule = make_optimizer(model, job)
    rows = peer.read(job["train_file"])
    indices, size = range(len(rows)), job["batch_size"]
    batches = itertools.cycle(indices[first : first + size] for first in indices[::size])

    low = AUTOCAST_TYPES[job["precision"]] if autocast_on else None
    scale = 2**16 if low == torch.float16 else 1

    run = Run()
    for step, batch in zip(range(1, job["max_steps"] + 1), batches, strict=False):
        while True:
            with torch.autocast(peer.model.device.type, low, enabled=bool(low)):
                loss = peer.loss([rows[i] for i in batch], example_keys(peer.seed, step, batch))
            (loss.float() * scale).backward()
            if scale == 1 or unscale_gradients(model, scale):
                break
            scale //= 2
        if peer.ignores_shifts and not low:
            zero_biases_that_cancel(model)
        if job.get("optim") == "adafactor":
            # It would scale noise up to a full step, and count that in a stacked tensor's clipping.
            gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
            for noise in key_biases_that_cancel(gradients, 0.1 if low else 1e-3).values():
                noise.zero_()
        if step == 1:
            # A tied output layer goes by the name of the word embeddings.
            aliases = peer.model.all_tied_weights_keys
            named = [*peer.model.named_parameters(remove_duplicate=False), *peer.other_parameters()]
            used = [(n, p) for n, p in named if p.grad is not None and n not in aliases]
            run.gradients = {saved_name(name): p.grad.cpu().clone() for name, p in used}
        # PyTorch's own sum of squares loses a few digits over a real model's embeddings.
        norms = [p.grad.double().norm() for p in model.parameters() if p.grad is not None]
        norm = torch.stack(norms).norm()
        limit = job.get("max_grad_norm", 1) or math.inf
        torch.nn.utils.clip_grads_with_norm_(model.parameters(), limit, norm.float())
        run.losses.append(loss.item())
        run.grad_norms.append(norm.item())
        run.learning_rates.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()

    run.logits, run.validation_loss = peer.evaluate(job["validation_file"])
    return run


def read_run(job_file, output):
    """What berth left in an output folder. The logits are PyTorch's, from berth's weights."""
    job = json.loads(job_file.read_text())
    return Run(
        losses=output.column("loss"),
        grad_norms=output.column("grad_norm"),
        learning_rates=output.column("learning_rate"),
        logits=make_peer(job, output.folder).evaluate(job["validation_file"])[0],
        validation_loss=output.report["validation"]["loss"],
    )


def run_probe(job_file, devices, fault=None, out="probed"):
    """Trains with berth's engine under the test tool, which also shows the first gradients."""
    folder = job_file.parent / out
    gradients = job_file.parent / f"{out}-gradients"
    faults = [fault] if fault else []
    run_program(BUILD / "berth_probe", job_file, devices, folder, gradients, *faults)
    run = read_run(job_file, Output(folder))
    job = json.loads(job_file.read_text())
    saved = trained_tensors(job, gradients)
    # What is carried along untrained. An encoder that is saved with no head has a pooler.
    is_bare = job["task"] == "embedding"
    idle = ("contact_head.", ".inv_freq", *["pooler."] * is_bare)
    run.gradients = {name: each for name, each in saved.items() if not any(x in name for x in idle)}
    return run


def relative_gap(actual, expected):
    if not actual.any() and not expected.any():  # As a new adapter's A has, while its B is zero.
        return 0.0
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def gaps(actual, expected):
    """The worst difference in each thing compared: absolute for losses, and otherwise relative."""

    def pairs(name):
        return zip(getattr(actual, name), getattr(expected, name), strict=True)

    found = {
        "loss": np.max([abs(a - b) for a, b in pairs("losses")]),
        "grad_norm": np.max([0 if a == b else abs(a / b - 1) for a, b in pairs("grad_norms")]),
        "logits": relative_gap(actual.logits, expected.logits),
        "validation_loss": abs(actual.validation_loss - expected.validation_loss),
    }
    if actual.gradients and expected.gradients:
        assert actual.gradients.keys() == expected.gradients.keys()
        noise = key_biases_that_cancel(expected.gradients, 1e-3)
        names = [n for n in expected.gradients if n not in noise or n.endswith("c_attn.bias")]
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


def precisions_of(device):
    """The best comes last."""
    capability = (0, 0) if device == "cpu" else torch.cuda.get_device_capability(device)
    return [name for name, oldest in OLDEST_CAPABILITY.items() if capability >= oldest]


def require_precision(device, precision):
    if precision not in precisions_of(device):
        pytest.skip(f"{device} does not compute in {precision}")


def gaps_to_fp32(job_file, device, size, devices):
    """For a 16-bit job, each gap as (berth's, PyTorch's own).

    Where `device` is the CPU, berth runs on the host shim, unless it is given `devices`.
    """
    precision = json.loads(job_file.read_text())["precision"]
    if device != "cpu":
        require_precision(device, precision)
    exact = run_pytorch(job_file)
    assert len(exact.losses) < 8 or really_falls(exact.losses)
    theirs = gaps(run_pytorch(job_file, autocast_on=device), exact)
    devices = devices or (SHIM_FOR[precision] if device == "cpu" else f"{device}@{size}")
    ours = gaps(run_probe(job_file, devices), exact)
    both = {
        name: (ours[name], theirs[name]) for name in ("loss", "grad_norm", "gradients", "logits")
    }
    print(f"measured: in {precision}, berth's gaps to fp32 and PyTorch's are {both}")
    return both


def beyond_twice_pytorchs_gap(job_files, device, size="256MiB", devices=None):
    """The ratios of berth's gaps to PyTorch's that are zero or over 2, as geometric means.

    A run that oscillates magnifies each side's rounding by a factor that is a matter of luck, so
    such a job is given under several seeds.
    """
    runs = [gaps_to_fp32(job_file, device, size, devices) for job_file in job_files]
    ratios = {
        name: math.prod(run[name][0] / run[name][1] for run in runs) ** (1 / len(runs))
        for name in runs[0]
    }
    print(ratios)
    return {name: ratio for name, ratio in ratios.items() if not 0 < ratio <= 2}


def really_falls(losses):
    return np.mean(losses[-4:]) < 0.8 * np.mean(losses[:4])

"""Jobs on workers that a test can stop at a chosen point, to let a fault strike there."""

import array
import contextlib
import json
import math
import os
import random
import re
import signal
import time

import psutil
from disks import seen_by
from families import FAMILIES, write_tokenizer
from harness import Output
from processes import DEVICE, is_gone, wait_for

CORES = sorted(os.sched_getaffinity(0))


def on_one_core(index=0):
    """A rank then has one thread, however large the machine."""
    return ["taskset", "--cpu-list", str(CORES[index % len(CORES)])]


def write_bert(folder, padding_bytes=0):
    """A tiny random BERT with no head, made without the seconds that importing PyTorch takes.

    The padding is positions that no text reaches.
    """
    folder.mkdir()
    config = {"model_type": "bert"} | FAMILIES["bert"] | write_tokenizer(folder, "bert")
    width, inner = config["hidden_size"], config["intermediate_size"]
    config["max_position_embeddings"] += padding_bytes // (4 * width)
    (folder / "config.json").write_text(json.dumps(config))
    tables = {
        "word": config["vocab_size"],
        "position": config["max_position_embeddings"],
        "token_type": 2,
    }
    shapes = {f"embeddings.{name}_embeddings.weight": [n, width] for name, n in tables.items()}
    layers = {"embeddings.LayerNorm": [width], "pooler.dense": [width, width]}
    block = {f"attention.self.{name}": [width, width] for name in ("query", "key", "value")}
    block |= {"attention.output.dense": [width, width], "attention.output.LayerNorm": [width]}
    block |= {"intermediate.dense": [inner, width]}
    block |= {"output.dense": [width, inner], "output.LayerNorm": [width]}
    for index in range(config["num_hidden_layers"]):
        layers |= {f"encoder.layer.{index}.{name}": shape for name, shape in block.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    rng, values, header = random.Random(0), array.array("f"), {}
    for name, shape in shapes.items():
        start, mean = 4 * len(values), name.endswith("LayerNorm.weight")
        values.extend(rng.gauss(mean, 0.1) for _ in range(math.prod(shape)))
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, 4 * len(values)]}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + values)
    return folder


def flip_a_bit(path):
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        last = file.read(1)[0]
        file.seek(-1, os.SEEK_END)
        file.write(bytes([last ^ 1]))


class Worker:
    def __init__(self, cluster, name, *flags, devices=DEVICE, launcher=()):
        self.name, self.state = name, cluster.folder / name
        launcher = [*launcher, *on_one_core(ord(name))]
        self.command = cluster.start_worker(name, devices, *flags, launcher=launcher)
        self.process = self.command.process
        self.id = re.search(r"worker (\w+) has registered", self.log())[1]

    def log(self):
        return self.command.err.read_text()

    def folder(self):
        return seen_by(self.process.pid, self.state)


class HeldJob:
    """A submitted job. While it is held, one of its ranks is suspended and the rest wait for it."""

    def status(self):
        return self.cluster.status(self.id)

    def logs(self):
        return self.cluster.run("logs", self.id).stdout

    def release(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.held.resume()

    def creep_until(self, condition):
        """Trains in short bursts, so that the job cannot run away from a slow test."""

        def after_a_burst():
            if value := condition():
                return value
            self.release()
            time.sleep(0.01)
            with contextlib.suppress(psutil.NoSuchProcess):
                self.held.suspend()

        return wait_for(after_a_burst)

    def finish(self):
        """Waits for the result, and checks that nothing of the job is left on any worker."""
        self.release()
        self.events = self.cluster.events(self.id)
        assert [event["sequence"] for event in self.events] == [*range(1, len(self.events) + 1)]
        self.cluster.run("fetch", self.id, self.cluster.folder / self.id)
        wait_for(lambda: all(map(is_gone, self.ranks.values())) and not self.cluster.ranks())
        return Output(self.cluster.folder / self.id)

    def progress(self, kind):
        return [e["progress"][kind] for e in self.events if kind in e.get("progress", {})]

    def steps(self, kind):
        return [news["step"] for news in self.progress(kind)]

    def causes(self):
        changes = [event.get("state_change", {}) for event in self.events]
        return [change["failure"]["message"] for change in changes if "failure" in change]


class LoneJob(HeldJob):
    """A job of one rank."""

    def __init__(self, cluster, worker, job, *flags):
        """Holds the rank as it starts. No other worker may be free."""
        self.cluster, self.held = cluster, psutil.Process(worker.process.pid)
        self.held.suspend()
        self.id = cluster.submit(job, *flags)

        def rank_after_a_burst():
            os.killpg(worker.process.pid, signal.SIGCONT)
            time.sleep(0.01)
            os.killpg(worker.process.pid, signal.SIGSTOP)
            return worker.command.ranks()

        (rank,) = wait_for(rank_after_a_burst)
        self.release()
        self.held, self.ranks = rank, {worker: rank}

    def creep_to_a_checkpoint(self, after=0):
        """Returns the step of one that is stored."""
        return self.creep_until(lambda: (step := self.status()["checkpoint_step"]) > after and step)


class Gang(HeldJob):
    """A job across two workers."""

    def __init__(self, cluster, workers, job, *flags):
        """Holds the rank of the first of two workers, before it has met the other."""
        self.cluster = cluster
        early, late = workers
        self.held = psutil.Process(late.process.pid)
        self.held.suspend()
        self.id = cluster.submit(job, *flags)
        self.creep_until(lambda: self.status()["state"] == "RUNNING")
        self.ranks = {early: wait_for(early.command.ranks)[0]}
        self.hold(early)
        self.ranks[late] = wait_for(late.command.ranks)[0]
        # The workers of rank 0 and of rank 1.
        self.first, self.second = workers if self.kept(early).exists() else workers[::-1]

    def kept(self, worker):
        return worker.folder() / "berth.checkpoints" / self.id

    def saved_steps(self):
        """Of the checkpoints on the worker of rank 0, or none if it is in the middle of a save."""
        names = os.listdir(self.kept(self.first))
        if any(name.startswith(".") for name in names):
            return []
        return [int(name.split("-")[1]) for name in names]

    def hold(self, worker):
        self.ranks[worker].suspend()
        if self.held is not self.ranks[worker]:
            self.release()
        self.held = self.ranks[worker]

    def creep_to_a_checkpoint(self, after=0):
        """Stops between two saves, with the last one stored. Returns its step."""

        self.hold(self.first)

        def last_if_stored():
            steps = self.saved_steps()
            if len(steps) != 2:
                return None
            step = max(steps)
            # The rank may have been suspended before it could announce the checkpoint.
            stored = (self.status()["checkpoint_step"] for _ in range(20))
            return step > after and step in stored and step

        return self.creep_until(last_if_stored)

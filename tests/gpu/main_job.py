"""BERT-base through a server, a worker, `berth submit` and `berth fetch`, and then in PyTorch.

scripts/gpu-check runs this, and has the flags' meanings. berth goes first, so that its figures are
out whatever becomes of PyTorch.
"""

import argparse
import contextlib
import json
import math
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median, median_low

from harness import BERTH, BUILD, COMMAND_SECONDS, copy_berth_onto_shim, read_json_lines
from main_job_inputs import BERT_BASE, column_keys, make_up_model, make_up_rows, pull, read_rows
from memory_watch import MemoryWatch
from processes import Cluster

MIB = 1 << 20
# These steps are compared one by one, with PyTorch given berth's dropout masks.
MATCHED_STEPS = 12
failures = []


def judge(passed, claim):
    print(f"{'passed' if passed else 'failed'}: {claim}")
    if not passed:
        failures.append(claim)


def choose_inputs(arguments, folder):
    """The job's keys, and its model's folder."""
    data = arguments.data or make_up_rows(folder / "train.tsv")
    rows = read_rows(data)
    try:
        model_folder = pull(arguments.model or BERT_BASE)
        model = name = arguments.model or BERT_BASE
    except OSError as error:
        if arguments.model:
            raise SystemExit(error) from None
        print(error)
        model = model_folder = make_up_model(folder / "model", rows)
        name = f"random weights in the shapes of {BERT_BASE}, which cannot be had,"
    print(f"measured: the job is {name} on {arguments.data or 'made-up rows, for want of --data'}")
    job = {
        "model": str(model),
        "task": "classification",
        "train_file": str(data),
        "max_length": 128,
        "batch_size": 32,
        "learning_rate": 2e-5,
        "max_steps": arguments.steps or (3 if arguments.device == "cpu" else 345),
        "shuffle": False,
        "logging_steps": 1,
    }
    if arguments.validation:
        job["validation_file"] = arguments.validation
    return job | column_keys(rows, arguments.text_column, arguments.label_column), model_folder


def wait_until_ended(cluster, job_id):
    """However long the job is, it must keep moving, and on its first attempt."""
    last, moved = None, time.monotonic()
    while (status := cluster.status(job_id))["state"] in ("QUEUED", "RUNNING"):
        if status["step"] != last:
            last, moved = status["step"], time.monotonic()
        if status["attempt"] > 1 or time.monotonic() - moved > COMMAND_SECONDS:
            break
        time.sleep(0.5)
    if status["state"] != "SUCCEEDED" or status["attempt"] > 1:
        raise SystemExit(cluster.run("status", job_id).stdout)


def train_through_the_service(job, folder, device, watch=None, program=BERTH, environment=None):
    """The fetched result. `watch` is entered once the worker is idle, and left when it is again."""
    with contextlib.ExitStack() as stack:
        cluster = Cluster(folder, stack)
        cluster.env |= environment or {}
        cluster.start_server()
        cluster.start_worker("worker", device, program=program)
        (worker,) = cluster.listing("workers")
        has_bf16 = worker["worker"]["devices"][0]["compute_capability"] >= 80
        job_file = folder / "job.json"
        job_file.write_text(json.dumps(job | {"precision": "bf16" if has_bf16 else "auto"}))
        start = time.monotonic()
        with watch or contextlib.nullcontext():
            job_id = cluster.submit(job_file)
            wait_until_ended(cluster, job_id)
        output = cluster.result(job_id)
        seconds = time.monotonic() - start
    plan = output.report["plan"]
    card = plan["devices"][0]["device"]["card"] or "the CPU"
    judge(
        output.report["steps"] == job["max_steps"],
        f"{output.report['steps']} steps in {plan['precision']} on {card}, "
        f"{seconds:.1f} s from submit to fetch",
    )
    return output


def describe_speed(lines):
    """Medians, as steps pay now and then for loading a kernel or compiling one for a new shape."""
    timed = lines[1:] or lines
    rate = median(line["tokens"] / line["seconds"] for line in timed)
    seconds = median(line["seconds"] for line in timed)
    return f"{rate:,.0f} tokens/s and {1000 * seconds:,.1f} ms in the median step"


def judge_memory(output, real_bytes):
    (rank,) = output.report["plan"]["devices"]
    planned, reserve = rank["planned_bytes"], rank["device"]["reserve_bytes"]
    judge(
        output.report["peak_bytes"][0] <= planned <= real_bytes <= planned + reserve,
        f"memory: {real_bytes // MIB:,} MiB really used, of {planned // MIB:,} planned "
        f"and {reserve // MIB:,} in reserve",
    )


def gaps(lines, exact):
    """For each step, the difference in the loss and the relative one in the gradient's norm."""
    pairs = list(zip(lines, exact, strict=False))
    return {
        "loss": [abs(a["loss"] - b["loss"]) for a, b in pairs],
        "grad_norm": [abs(a["grad_norm"] / b["grad_norm"] - 1) for a, b in pairs],
    }


def judge_first_steps(ours, peer, precision):
    steps = min(MATCHED_STEPS, len(ours))
    _, exact = peer.train(steps, "fp32", with_berths_masks=True)
    for step in sorted({0, steps // 2, steps - 1}):
        print(
            f"measured: step {step + 1}'s loss is {ours[step]['loss']:.5f}, and PyTorch's "
            f"{exact[step]['loss']:.5f} in fp32 with the same dropout"
        )
    if precision == "fp32":
        for (name, found), allowed in zip(gaps(ours, exact).items(), (1e-4, 1e-3), strict=True):
            judge(max(found) <= allowed, f"{name} is within {max(found):.1e} over {steps} steps")
        return
    theirs = gaps(peer.train(steps, precision, with_berths_masks=True)[1], exact)
    for name, found in gaps(ours, exact).items():
        own, peers = (math.hypot(*each) / math.sqrt(steps) for each in (found, theirs[name]))
        judge(
            own <= 2 * peers,
            f"{name} is {own:.1e} from fp32's over {steps} steps, and PyTorch's {precision} "
            f"{peers:.1e}",
        )


def judge_whole_run(output, peer, precision):
    ours = output.metrics
    model, theirs = peer.train(len(ours), precision, with_berths_masks=False)
    print(f"measured: PyTorch with dynamic padding: {describe_speed(theirs)}")
    same = [line["tokens"] for line in ours] == [line["tokens"] for line in theirs]
    judge(same, "berth and PyTorch trained on the same tokens")
    own, peers = (fmean(line["loss"] for line in lines) for lines in (ours, theirs))
    # Other dropout makes another run, so this finds only a run that has gone astray.
    judge(
        abs(own - peers) <= 0.25 * peers + 0.02,
        f"the mean loss is {own:.4f}, and PyTorch's {peers:.4f} with its own dropout",
    )
    fetched = peer.load_result(output.folder)
    if "validation_file" in peer.job:
        reported, found = output.report["validation"]["accuracy"], peer.accuracy(fetched)
        # In 16 bits, a row on the boundary may fall on its other side.
        judge(
            abs(reported - found) <= (1e-6 if precision == "fp32" else 0.01),
            f"accuracy is {reported:.4f}, and {found:.4f} when transformers runs the fetched model",
        )
        print(f"measured: PyTorch's own model has an accuracy of {peer.accuracy(model):.4f}")


def compare_with_pytorch(job, model_folder, output, device):
    from main_job_peer import MainJobPeer

    plan = output.report["plan"]
    peer = MainJobPeer(job, plan["data"], model_folder, device)
    judge_first_steps(output.metrics, peer, plan["precision"])
    judge_whole_run(output, peer, plan["precision"])


def count_on_the_shim(job, folder):
    """The real CUDA host code on a stand-in for an H100, whose kernels do nothing."""
    program = copy_berth_onto_shim(folder / "shim")
    counts = folder / "counts.jsonl"
    libraries = f"{program.parent}:{BUILD.parent / 'lib'}"  # The second is the bundle's.
    environment = {"SHIM_COUNTS": str(counts), "LD_LIBRARY_PATH": libraries}
    output = train_through_the_service(job, folder, "cuda:0", None, program, environment)
    (rank,), (peak,) = output.report["plan"]["devices"], output.report["peak_bytes"]
    planned = rank["planned_bytes"]
    judge(peak <= planned, f"the arena held {peak // MIB:,} MiB of the {planned // MIB:,} planned")
    if not counts.exists():
        return print("skipped: so small a model is computed, and not counted")
    steps = read_json_lines(counts.read_text())
    names = [name for name in steps[0] if name != "step"]
    medians = (f"{median_low(step[name] for step in steps):,} {name}" for name in names)
    judge(len(steps) == job["max_steps"], f"counted in the median step: {', '.join(medians)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu", "shim"], required=True)
    for flag in ("--data", "--validation", "--label-column", "--model"):
        parser.add_argument(flag)
    parser.add_argument("--text-column", action="append")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job, model_folder = choose_inputs(arguments, folder)
        if arguments.device == "shim":
            count_on_the_shim(job, folder)
        else:
            device = arguments.device.replace("cuda", "cuda:0")
            watch = MemoryWatch(device)
            output = train_through_the_service(job, folder, device, watch)
            print(f"measured: berth: {describe_speed(output.metrics)}")
            judge_memory(output, watch.peak_bytes)
            compare_with_pytorch(job, model_folder, output, device)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

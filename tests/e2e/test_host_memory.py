"""Outputs pass through the host a few at a time, however many a batch has."""

import sys

from harness import BERTH, make_tiny_model, run_program
from predictions import predict
from tasks import write_task_rows

MIB = 1 << 20
TASK = "token-classification"
TAGS = ["O", *(f"B-t{i}" for i in range(1, 5000))]
# A child's peak starts from its parent's size, so a small parent stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def peak_bytes(*arguments):
    """Of the command's largest process."""
    return int(run_program(sys.executable, "-c", MEASURE, BERTH, *arguments).stdout)


def test_a_batch_of_logits_is_never_held_whole(tmp_path):
    model = make_tiny_model(tmp_path / "model", TAGS, task=TASK, num_hidden_layers=1)
    words = [[f"w{(row + i) % 70}" for i in range(50 + row % 10)] for row in range(128)]
    rows = [{"tokens": each, "tags": TAGS[: len(each)]} for each in words]
    logit_bytes = sum(map(len, words)) * len(TAGS) * 4
    assert logit_bytes > 128 * MIB
    file = write_task_rows(tmp_path / "rows", TASK, rows)
    one = ("--devices", "cpu@16MiB")
    two = ("--devices", "2xcpu@16MiB", "--data_parallel", 2)
    least = peak_bytes("evaluate", model, file, *one, "--batch_size", 1)
    for command, devices in ("evaluate", one), ("predict", two):
        peak = peak_bytes(command, model, file, *devices, "--batch_size", 128)
        print(f"measured: {command} peaks at {peak / MIB:.0f} MiB, against {least / MIB:.0f}")
        assert peak - least < (16 + 32) * MIB
    assert predict(
        model, file, "--batch_size", 128, "--data_parallel", 2, devices=two[1]
    ) == predict(model, file, "--batch_size", 1)

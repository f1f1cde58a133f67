"""Rows and outputs pass through the host a few at a time, however many there are."""

import contextlib
import re
import subprocess
import sys
import time

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from collections_of_text import Collection
from harness import BERTH, CLASSES, berth, make_tiny_model, run_program, write_json_lines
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


def test_memory_does_not_follow_the_corpus(tmp_path):
    model = make_tiny_model(tmp_path / "model", None, task="embedding", num_hidden_layers=1)
    folder = Collection(tmp_path).folder
    peaks = []
    for count in (20_000, 200_000):
        documents = [{"_id": f"d{i}", "text": f"w{i % 90} w{i // 90 % 90}"} for i in range(count)]
        write_json_lines(folder / "corpus.jsonl", documents)
        peaks.append(peak_bytes("evaluate", model, folder, "--devices", "cpu@16MiB"))
    print(f"measured: {peaks[0] / MIB:.1f} MiB, and {peaks[1] / MIB:.1f} for ten times the corpus")
    # The kernel may map a file 2 MiB at a time. Even a row's entry in the index would add 8 MiB.
    assert peaks[1] - peaks[0] < 4 * MIB


def anonymous_peak(*arguments):
    """Without the files that the command maps, which the kernel may drop at will."""
    peak = 0
    with psutil.Popen([BERTH, *arguments], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            with contextlib.suppress(psutil.Error):
                usage = [each.memory_info() for each in (command, *command.children(True))]
                peak = max(peak, sum(each.rss - each.shared for each in usage))
            time.sleep(0.005)
    assert command.returncode == 0
    return peak


def test_memory_does_not_follow_a_parquet_files_rows(tmp_path, tiny_model):
    peaks = []
    for count in (200_000, 1_000_000):
        texts = [
            f"w{i % 90} w{i // 90 % 90} w{i // 8100 % 90} w{i // 729000}" for i in range(count)
        ]
        table = pa.table({"text": texts, "label": CLASSES[:2] * (count // 2)})
        pq.write_table(table, tmp_path / "rows.parquet", row_group_size=count)
        flags = (
            "--train_file",
            tmp_path / "rows.parquet",
            "--validation_split",
            "0.1",
            "--stratify",
        )
        peaks.append(anonymous_peak("plan", "--model", tiny_model, "--devices", "T4", *flags))
    print(f"measured: {peaks[0] / MIB:.1f} MiB, and {peaks[1] / MIB:.1f} for five times the rows")
    # The texts alone would add 10 MiB.
    assert peaks[1] - peaks[0] < 4 * MIB


def test_a_batch_that_is_scored_whole_is_in_the_plan(tmp_path):
    sizes = {"hidden_size": 512, "num_hidden_layers": 1, "intermediate_size": 8}
    model = make_tiny_model(tmp_path / "model", None, task="embedding", **sizes)
    rows = [
        {"anchor": f"w{i % 90} w{i // 90}", "positive": f"w{i // 90} w{i % 90}"}
        for i in range(8000)
    ]
    command = ("evaluate", model, write_task_rows(tmp_path / "rows", "embedding", rows))
    least = peak_bytes(*command, "--devices", "cpu@32MiB")
    whole = (*command, "--batch_size", 8000, "--devices")
    refusal = berth(*whole, "cpu@32MiB", exit_code=3)
    smallest = re.search(r"cpu@(\d+)MiB", refusal.stdout + refusal.stderr)
    peak = peak_bytes(*whole, smallest[0])
    print(f"measured: {peak / MIB:.0f} MiB on {smallest[0]}, against {least / MIB:.0f} at batch 32")
    assert 64 * MIB < peak - least < int(smallest[1]) * MIB

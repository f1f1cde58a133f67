"""No value on a command line is dropped or passed over."""

import re

import pytest
from harness import berth, make_rows, plan, write_job
from processes import DEVICE


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_job(tmp_path, tiny_model, make_rows(9))


def refusal(*arguments):
    return berth(*arguments, exit_code=2, timeout=20).stderr


def test_no_option_of_any_command_takes_two_values(tmp_path):
    values = {"TIME": ("1s", "2s"), "N": (1, 2), "PERCENT": ("1%", "2%"), "SIZE": ("1GiB", "2GiB")}
    values |= {"HOST:PORT": ("127.0.0.1:1", "127.0.0.1:2"), "FORMAT": ("text", "json")}
    values |= {"X": (0.1, 0.2)}
    state = ("--state-dir", tmp_path / "a")
    needs = {"server": (*state, "--tls-cert=a", "--tls-key=a"), "worker": state}
    remote = ("--server", "127.0.0.1:1")
    needs |= {"sweep": ("--vary", "seed=1"), "compare": ("out",)}
    tried = 0
    for command in re.findall(r"^  ([a-z]+)  ", berth("--help").stdout, re.M):
        usage = berth(command, "--help").stdout
        operands = re.findall(r"^  ([A-Z]+) +\(required\)", usage, re.M)
        for flag, kind in re.findall(r"^  (--[a-z-]+) ([A-Z:]+)\b", usage, re.M):
            if kind in ("LIST", "KEY"):
                continue
            server = remote if flag in ("--tls-ca", "--token-file") else ()
            one, other = values.get(kind, ("a", "b"))
            said = refusal(
                command, *operands, *needs.get(command, ()), *server, flag, one, flag, other
            )
            assert f"{flag} takes one value" in said, (command, said)
            tried += 1
    assert tried > 50


def test_a_second_file_is_never_dropped(job):
    assert "b.json" in refusal("plan", job, "b.json")
    assert "absent.csv" in refusal(
        "plan", job, "--train_file", job.parent / "train.csv", "--train-file", "absent.csv"
    )
    assert "c.csv" in refusal("predict", job.parent / "model", job.parent / "train.csv", "c.csv")


def test_the_same_value_may_come_twice_and_lists_gather(job):
    twice = ("--json", "--max_steps", 5, "--max-steps=5.0", "--devices", DEVICE)
    assert plan(job, DEVICE, *twice, "--data_parallel", 2)["steps"] == 5


def test_a_value_may_start_with_a_dash(tmp_path, tiny_model):
    rows = make_rows(9)
    rows[-1]["label"] = "-1"
    job = write_job(tmp_path, tiny_model, rows, max_steps=1)
    result = berth("train", job, "--ignore_labels", "-1", "--devices", DEVICE, "--json")
    assert re.search(r'"ignore_labels": \[\s*"-1"', result.stdout)


def test_a_flag_that_its_command_would_pass_over_is_refused(job, tiny_model):
    file = job.parent / "train.csv"
    assert "--seed has no effect" in refusal("evaluate", tiny_model, file, "--seed", 1)
    assert "has no effect" in refusal("predict", tiny_model, file, "--ignore_labels", "NA")
    assert "berth fetch" in refusal("submit", job, "--output_dir", "out", "--server", "127.0.0.1:1")
    assert "--server" in refusal("plan", job, "--token-file", "token")
    assert "has no effect" in refusal("train", job, "--network-speed", "1Gb/s")


def test_a_warm_up_may_not_outlast_the_job(job):
    by_epochs = ("--max_steps", -1, "--num_train_epochs", 3)
    assert "ends at step 6" in refusal("plan", job, *by_epochs, "--warmup_steps", 7)
    assert plan(job, DEVICE, *by_epochs, "--warmup_steps", 6)["steps"] == 6


def test_a_job_whose_only_step_is_its_warm_up_is_refused(tmp_path, tiny_model):
    keys = {"max_steps": None, "num_train_epochs": 1, "warmup_ratio": 0.1}
    job = write_job(tmp_path, tiny_model, make_rows(8), **keys)
    assert "nothing would be learned" in berth("plan", job, exit_code=2).stderr
    berth("plan", job, "--num_train_epochs", 2)

"""The server, workers and clients as separate processes. test_faults.py has the faults."""

import hashlib
import json
import os
import resource
import shutil
import signal
import socket

import pytest
from harness import berth, make_rows, plan, train, write_job
from processes import DEVICE, ENDLESS, FakeMemory, assert_same_result, is_gone, wait_for
from tasks import make_task_model, write_task_job


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_job(tmp_path / "job", tiny_model, make_rows(64), make_rows(20, seed=1))


def test_a_cluster_gives_the_result_of_train_with_no_shared_files(cluster, tmp_path, tiny_model):
    model = shutil.copytree(tiny_model, tmp_path / "job/model")
    job = write_job(tmp_path / "job", model, make_rows(64), make_rows(20, seed=1))
    expected = train(job, DEVICE, out=tmp_path / "expected")
    data_hash = hashlib.sha256((job.parent / "train.csv").read_bytes()).hexdigest()

    cluster.start_server()
    ids = [cluster.submit(job, "--max_devices", 1) for _ in range(2)]
    shutil.rmtree(job.parent)
    status = cluster.status(ids[0])
    assert (status["state"], status["step"], status["attempt"]) == ("QUEUED", 0, 0)
    assert "no worker" in status["wait_reason"]
    cluster.run("fetch", ids[0], tmp_path / "early", exit_code=1)
    assert not (tmp_path / "early").exists()

    workers = [cluster.start_worker(name) for name in "ab"]
    for job_id in ids:
        result = cluster.result(job_id)
        assert_same_result(result, expected)
        assert result.report["validation"] == expected.report["validation"]
        assert result.report["job"]["inputs"]["train_file"] == data_hash
        status = cluster.status(job_id)
        assert (status["state"], status["step"], status["attempt"]) == ("SUCCEEDED", 20, 1)
    assert [entry["id"] for entry in cluster.listing("jobs")] == ids[::-1]
    assert cluster.run("workers").stdout.count("256") == 2
    assert not any(worker.children() for worker in workers)

    # The same result may be fetched again, and another replaces it only when told to.
    cluster.run("fetch", ids[0], tmp_path / ids[0])
    cluster.run("fetch", ids[0], expected.folder, exit_code=2)
    cluster.run("fetch", ids[0], expected.folder, "--overwrite")
    assert expected.report["job"]["max_devices"] == 1


@pytest.mark.parametrize("pin", ["data_parallel", "tensor_parallel"])
def test_a_job_spans_two_workers(cluster, job, pin):
    cluster.start_server()
    workers = [cluster.start_worker(name) for name in "ab"]
    shown = cluster.run("plan", job, "--server", cluster.address, f"--{pin}=2", "--json")
    first, second = (rank["device"]["node"] for rank in json.loads(shown.stdout)["devices"])
    assert first == second != ""

    result = cluster.result(cluster.submit(job, f"--{pin}", 2))
    assert all("starts 1 rank" in worker.err.read_text() for worker in workers)
    assert result.report["plan"][pin] == 2
    assert result.column("loss") == pytest.approx(train(job, DEVICE).column("loss"), abs=1e-5)


def test_a_killed_rank_ends_its_peer_and_the_job_is_tried_again_and_again(cluster, job):
    cluster.start_server()
    workers = [cluster.start_worker(name) for name in "ab"]
    job_id = cluster.submit(job, "--data_parallel", 2, *ENDLESS)
    for attempt in (1, 2, 3):
        cluster.wait_until_training(job_id, attempt)
        (victim,), (peer,) = (worker.children() for worker in workers)
        victim.kill()
        wait_for(lambda peer=peer: is_gone(peer))
    cluster.wait_until_training(job_id, 4)
    cluster.run("cancel", job_id)
    changes = [event.get("state_change", {}) for event in cluster.events(job_id, exit_code=1)]
    causes = [change["failure"]["message"] for change in changes if "failure" in change]
    assert len(causes) == 3 and all("signal 9" in cause for cause in causes)
    wait_for(lambda: not any(worker.children() for worker in workers))


def test_a_diverged_job_is_not_tried_again(cluster, job):
    cluster.start_server()
    cluster.start_worker("a")
    job_id = cluster.submit(job, "--learning_rate", "1e30")
    assert "diverged" in cluster.run("watch", job_id, exit_code=1).stderr.splitlines()[-1]
    status = cluster.status(job_id)
    assert (status["state"], status["attempt"]) == ("FAILED", 1)


def test_every_task_gives_the_result_of_train(cluster, tmp_path):
    cluster.start_server()
    cluster.start_worker("a")
    for task in ("multi-label", "token-classification", "masked-lm", "causal-lm", "embedding"):
        family = "gpt2" if task == "causal-lm" else "bert"
        model = make_task_model(tmp_path / task / "model", family, task)
        job = write_task_job(tmp_path / task, model, task, max_steps=2)
        result, expected = cluster.result(cluster.submit(job)), train(job, DEVICE)
        assert_same_result(result, expected)
        assert result.report["validation"] == expected.report["validation"]
        assert sorted(os.listdir(result.folder)) == sorted(os.listdir(expected.folder))


def test_a_fault_in_a_model_is_told_under_the_models_name(cluster, job, tmp_path, tiny_model):
    model = shutil.copytree(tiny_model, tmp_path / "model")
    (model / "tokenizer.json").write_text("{")
    cluster.start_server()
    message = cluster.run("submit", job, "--model", model, exit_code=2).stderr
    assert f"the tokenizer of {model}: " in message and "scratch" not in message


def test_memory_taken_from_a_worker_makes_a_new_plan_or_a_wait(cluster, tmp_path, tiny_model):
    rows = make_rows(256, words=(100, 120))
    job = write_job(tmp_path / "job", tiny_model, rows, batch_size=256, max_steps=2)
    whole = ("--micro_batch_tokens", 256 * 122, "--recompute=false")
    memory = FakeMemory(tmp_path)
    cluster.start_server()
    cluster.start_worker("a", launcher=memory.launcher)
    (roomy,) = plan(job, DEVICE)["devices"]
    left = roomy["planned_bytes"] * 3 // 4
    memory.set(roomy["device"]["reserve_bytes"] + left)

    job_id = cluster.submit(job)
    assert "The job is planned again" in cluster.run("watch", job_id).stderr
    report = cluster.result(job_id).report
    assert report["peak_bytes"][0] <= report["plan"]["devices"][0]["limit_bytes"] < left

    large = cluster.submit(job, *whole)
    wait_for(lambda: "other programs hold memory" in cluster.status(large)["wait_reason"])


def test_cancelling_and_stopping_leave_no_process(cluster, job):
    server = cluster.start_server()
    worker = cluster.start_worker("a")
    first, second = (cluster.submit(job, *ENDLESS) for _ in range(2))
    cluster.wait_until_training(first)
    (rank,) = worker.children()
    assert cluster.run("cancel", first).stdout == "CANCELLED\n"
    assert "cancelled" in cluster.run("watch", first, exit_code=1).stderr
    cluster.wait_until_training(second)
    assert is_gone(rank)

    (rank,) = worker.children()
    worker.process.send_signal(signal.SIGTERM)
    assert worker.wait() == 0 and is_gone(rank)
    assert cluster.status(second)["state"] == "QUEUED"
    assert not list((cluster.folder / "a/scratch").iterdir())
    server.process.send_signal(signal.SIGTERM)
    assert server.wait() == 0


def test_refusals_and_bad_input_keep_their_exit_codes_across_the_network(cluster, job):
    cluster.start_server("--lease", 2)
    accepted = cluster.submit(job)
    cluster.start_worker("a", "cpu@100000")
    refused = cluster.run("submit", job, "--json", exit_code=3)
    assert json.loads(refused.stdout)["fits"] is False
    assert "nope" in cluster.run("submit", job, "--label_column", "nope", exit_code=2).stderr
    assert "no job" in cluster.run("status", "nope", exit_code=2).stderr
    assert "What would fit" in cluster.run("watch", accepted, exit_code=3).stderr
    assert len(cluster.listing("jobs")) == 1


def test_files_are_read_in_a_limited_child_whose_death_spares_the_server(cluster, job):
    large = job.parent / "large.csv"
    large.write_text("text,label\n" + "w1 w2 w3 w4,bird\nw5 w6 w7 w8,fish\n" * 1_000_000)
    server = cluster.start_server()
    client = cluster.start("submit", job, "--train_file", large)
    (child,) = wait_for(server.children)
    wait_for(lambda: child.rlimit(resource.RLIMIT_DATA)[0] == 2 << 30)
    child.kill()
    assert client.wait() == 1 and "signal 9" in client.err.read_text()
    assert cluster.status(cluster.submit(job))["state"] == "QUEUED"
    assert not list((cluster.folder / "server/scratch").iterdir())


def test_a_server_shares_neither_its_port_nor_its_state(cluster, tmp_path):
    cluster.start_server()
    other = ("--state-dir", tmp_path / "other")
    taken = berth("server", "--listen", cluster.address, *other, exit_code=1, timeout=30)
    assert cluster.address in taken.stderr
    same = ("--state-dir", tmp_path / "server")
    assert (
        "in use" in berth("server", "--listen=127.0.0.1:0", *same, exit_code=2, timeout=30).stderr
    )


def test_listening_beyond_loopback_needs_a_flag(tmp_path):
    # The state folder cannot be made, so no port would open even if the guard were broken.
    (tmp_path / "file").touch()
    for address in ("0.0.0.0:0", ":0", "[::]:0"):
        result = berth("server", "--listen", address, "--state-dir", tmp_path / "file", exit_code=2)
        assert "--insecure" in result.stderr


def test_loopback_ignores_proxies_and_an_absent_server_is_named(cluster):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        cluster.env = {name: f"http://{address}" for name in ("http_proxy", "grpc_proxy")}
        cluster.env |= {"no_proxy": "", "no_grpc_proxy": ""}
        cluster.start_server()
        assert cluster.listing("workers") == []
        assert address in cluster.run("jobs", "--server", address, exit_code=1).stderr

"""Both clients on their way to a server: over a distance, and through proxies."""

import os
import random
import re
import sys
from pathlib import Path

import pytest
from harness import BERTH, run_program
from network import Network
from relay import DistantRelay, LimitingProxy
from rpc import Calls, digest, run_on_a_pretended_worker, sdk
from test_host_memory import peak_bytes

MIB = 1 << 20


def finish_with(cluster, job, weights):
    """Returns the id of a job whose result has these weights."""
    calls = Calls(cluster.address)
    job_id, report = run_on_a_pretended_worker(cluster, calls, job)
    outputs = []
    for name, data in (("model.safetensors", weights), ("report.json", b"{}")):
        outputs.append(calls.upload(data))
        outputs[-1].name = name
    report(success={"outputs": outputs})
    return job_id


def submit_table(cluster, job, address, mebibytes):
    """Submits the job with a table of that size, and requires that the server then has it."""
    table = job.parent / "large.csv"
    table.write_text("text,label,other\n" + f"w1,bird,{'x' * 1006}\nw2,fish,\n" * 1024 * mebibytes)
    cluster.run("submit", job, "--train_file", table, "--server", address)
    assert Calls(cluster.address).download(digest(table.read_bytes())) == table.read_bytes()


def test_transfers_fill_a_long_link_though_its_near_end_is_on_loopback(cluster, job):
    """With a fixed window, no more than one message of 256 KiB would ever be on its way."""
    cluster.start_server("--lease", 600)
    weights = random.Random(0).randbytes(8 * MIB)
    job_id = finish_with(cluster, job, weights)
    with DistantRelay(cluster.address, seconds=0.05) as down:
        cluster.run("fetch", job_id, cluster.folder / "out", "--server", down.address)
    assert (cluster.folder / "out/model.safetensors").read_bytes() == weights
    with DistantRelay(cluster.address, seconds=0.05) as up:
        submit_table(cluster, job, up.address, mebibytes=8)
    assert min(down.most_in_flight, up.most_in_flight) > MIB / 2


def test_a_transfers_memory_does_not_grow_with_the_file(cluster, job):
    status = Path(f"/proc/{cluster.start_server('--lease', 600).process.pid}/status")

    def servers_peak():
        return int(re.search(r"VmHWM:\s+(\d+) kB", status.read_text())[1]) << 10

    idle_server, idle_client = servers_peak(), peak_bytes("jobs", "--server", cluster.address)
    job_id = finish_with(cluster, job, bytes(256 * MIB))
    client = peak_bytes("fetch", job_id, cluster.folder / "out", "--server", cluster.address)
    growth = [(servers_peak() - idle_server) // MIB, (client - idle_client) // MIB]
    print(f"measured: moving 256 MiB takes the server and the client {growth} MiB")
    assert max(growth) < 96


def test_uploads_get_past_a_proxy_that_limits_a_requests_size(cluster, job):
    cluster.start_server()
    with LimitingProxy(cluster.address, limit=MIB) as proxy:
        submit_table(cluster, job, proxy.address, mebibytes=3)
    assert proxy.resets >= 2


def test_a_proxy_that_lets_no_call_through_is_named(cluster):
    cluster.start_server()
    with LimitingProxy(cluster.address, limit=0) as proxy:
        said = cluster.run("jobs", "--server", proxy.address, exit_code=1).stderr
        assert "a proxy at" in said and "client_max_body_size" in said
        with pytest.raises(sdk.ServerError, match="client_max_body_size"):
            sdk.Client(proxy.address).get("any")


# A server, what NO_PROXY says, and whether the proxy is then used.
EXEMPTIONS = [
    ("10.74.11.1", "", True),
    ("10.74.11.1", "other.test, 10.74.8.0/21", False),
    ("10.74.11.1", "10.74.12.0/22,10.74.11.10,11.1,10.0.0.0/33,10.0.0.0/x,::/0", True),
    ("10.74.11.1", "10.74.11.1:7411", False),
    ("10.74.11.1", "*", False),
    ("[fd00::1]", "fd00::/8", False),
    ("[fd00::1]", "[fd00:0::1]", False),
    ("[fd00::1]", "fd01::/16,0.0.0.0/0", True),
    ("Berth.example.test", ".EXAMPLE.test", False),
    ("berth.example.test", "*.example.test", False),
    ("berth.example.test", "ample.test,example", True),
    ("[::ffff:127.0.0.1]", "", False),
    ("0.0.0.0", "", False),
]


def test_a_client_leaves_the_proxy_aside_where_no_proxy_says(cluster, monkeypatch):
    """The command runs on a network that leads nowhere, and its error tells which way it took."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("https_proxy", "http://someone:secret@127.0.0.1:3128")
    launcher = Network(cluster.stack).launcher
    commands = []
    for host, exempt, _ in EXEMPTIONS:
        monkeypatch.setenv("NO_PROXY", exempt)
        commands.append(cluster.start("jobs", "--server", f"{host}:7411", launcher=launcher))
    for command, (_, exempt, is_proxied) in zip(commands, EXEMPTIONS, strict=True):
        assert command.wait() == 1
        said = command.err.read_text()
        assert ("the proxy that https_proxy names" in said) == is_proxied, exempt
        assert "secret" not in said


def test_a_server_that_no_proxy_lists_is_reached_past_a_dead_proxy(cluster):
    cluster.launcher = Network(cluster.stack).launcher
    cluster.address = f"{Network.ADDRESS}:7411"
    cluster.start_server("--insecure", launcher=cluster.launcher)
    cluster.env |= dict.fromkeys(["no_grpc_proxy", "no_proxy", "NO_PROXY"], "")
    cluster.env["grpc_proxy"] = "http://127.0.0.1:3128"
    cluster.env["PYTHONPATH"] = str(Path(sdk.__file__).parents[1])

    def failure_of(*words, exit_code=1, **variables):
        env = os.environ | cluster.env | variables
        return run_program(*cluster.launcher, *words, env=env, exit_code=exit_code).stderr

    python = (sys.executable, "-c", "import berth; berth.Client().get('absent')")
    for words, exit_code in (((BERTH, "status", "absent"), 2), (python, 1)):
        assert f"add {Network.ADDRESS} to no_proxy" in failure_of(*words)
        said = failure_of(*words, exit_code=exit_code, NO_PROXY="10.74.0.0/16")
        assert "absent" in said.splitlines()[-1] and "proxy" not in said

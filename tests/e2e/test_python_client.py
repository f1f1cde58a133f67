"""The Python client and grpcurl, as docs/python.md and docs/api.md show them."""

import json
import os
import pickle
import re
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from harness import PATH, Output, find_program, make_rows, run_program, write_rows
from processes import Cluster, assert_same_result
from rpc import api, copy_client_sources, digest, example, grpc, sdk
from safetensors.numpy import load_file

KEYS = {"model": "model", "train_file": "train.csv", "max_steps": 20, "learning_rate": 1e-4}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), stack)
        cluster.start_server()
        cluster.start_worker("a")
        yield cluster


def lay_out_inputs(folder, model):
    shutil.copytree(model, folder / "model")
    write_rows(folder / "train.csv", make_rows(32))
    return folder


@pytest.fixture(scope="module")
def expected(cluster, tiny_model):
    """What the command makes of the examples' job."""
    job = lay_out_inputs(cluster.folder, tiny_model) / "job.json"
    job.write_text(json.dumps(KEYS))
    return cluster.result(cluster.submit(job))


@pytest.fixture
def here(tmp_path, tiny_model, monkeypatch):
    monkeypatch.chdir(lay_out_inputs(tmp_path, tiny_model))
    return tmp_path


@pytest.fixture
def client(cluster):
    with sdk.Client(cluster.address) as client:
        yield client


def assert_example_trained(printed, folder, expected):
    assert_same_result(Output(folder / "out"), expected)
    assert "training at step 20" in (folder / "out/report.html").read_text()
    step, loss = printed.splitlines()[-1].split()
    assert (int(step), float(loss)) == (20, pytest.approx(expected.column("loss")[-1]))


def test_the_installed_package_runs_the_docs_example(cluster, here, expected):
    sources = copy_client_sources(here / "repository")
    options = ("--no-index", "--no-deps", "--no-build-isolation", "--target", here / "site")
    run_program(sys.executable, "-m", "pip", "install", "--no-compile", *options, sources)
    assert (here / "site/berth/py.typed").exists() and (here / "site/berth/v1/api_pb2.pyi").exists()
    (metadata,) = here.glob("site/*.dist-info/METADATA")
    assert re.search(
        "Requires-Dist: grpcio>=.*Requires-Dist: protobuf>=", metadata.read_text(), re.S
    )

    env = os.environ | cluster.env | {"PYTHONPATH": str(here / "site")}
    result = run_program(
        sys.executable, "-c", example("python.md", "The client", "python"), env=env
    )
    assert_example_trained(result.stdout, here, expected)
    assert Output(here / "out").report["job"]["inputs"] == expected.report["job"]["inputs"]


def test_grpcurl_runs_the_docs_example(cluster, here, expected):
    find_program("grpcurl")
    env = os.environ | cluster.env | {"PATH": PATH}
    (here / "model/onnx").mkdir()
    script = example("api.md", "grpcurl", "bash")
    result = run_program("bash", "-euo", "pipefail", "-c", script, env=env)
    assert_example_trained(result.stdout, here, expected)
    assert "SERVING" in run_program("sh", "-c", example("api.md", "grpcurl", "sh"), env=env).stdout


@pytest.mark.parametrize("offline", [True, False], ids=["offline", "out of reach"])
def test_a_sharded_hub_model_is_pinned_to_its_commit(client, here, expected, monkeypatch, offline):
    commit, cached = "c0" * 20, here / "cache/models--team--tiny"
    snapshot = shutil.copytree(here / "model", cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    shard = (snapshot / "model.safetensors").rename(snapshot / "part-1.safetensors")
    index = {"weight_map": dict.fromkeys(load_file(shard), shard.name)}
    (snapshot / "model.safetensors.index.json").write_text(json.dumps(index))
    monkeypatch.setenv("HF_HUB_CACHE", str(here / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", str(int(offline)))
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")

    job = client.wait(client.submit(sdk.JobSpec(**KEYS | {"model": "team/tiny"})).id)
    assert job.spec.model_revision == commit
    assert job.last_step.loss == pytest.approx(expected.column("loss")[-1])
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(sdk.BerthError, match="team/absent"):
        client.submit(sdk.JobSpec(**KEYS | {"model": "team/absent"}))


def test_each_way_to_fail_has_its_exception(cluster, client, here):
    def submit(**keys):
        return client.submit(sdk.JobSpec(**KEYS | keys))

    with pytest.raises(sdk.ServerError, match="INVALID_ARGUMENT.*nope") as turned_down:
        submit(label_column="nope")
    with pytest.raises(sdk.BerthError, match="absent.csv"):
        submit(train_file="absent.csv")
    cluster.start_worker("b", "cpu@100000", "--pool", "small")
    with pytest.raises(sdk.Refused) as refused:
        submit(pool="small")
    assert not refused.value.plan.fits

    job = submit(max_steps=10_000_000)
    with pytest.raises(sdk.BerthError, match="has not finished"):
        client.fetch(job.id, "out")
    assert client.cancel(job.id).state == sdk.JobState.JOB_STATE_CANCELLED
    with pytest.raises(sdk.JobFailed, match="was cancelled") as failed:
        client.wait(job.id)
    for error in (turned_down.value, refused.value, failed.value):
        copy = pickle.loads(pickle.dumps(error))
        assert (str(copy), vars(copy)) == (str(error), vars(error))
    with pytest.raises(sdk.BerthError, match="no certificate"):
        sdk.Client(cluster.address, tls_ca="train.csv").get("any")
    assert next(client.watch(job.id, after=1)).sequence == 2
    assert not (here / "out").exists()


def test_fetch_trusts_neither_names_nor_bytes_and_replaces_nothing(tmp_path):
    job = api.Job(id="j", state=api.JOB_STATE_SUCCEEDED, outputs=[{"name": "report.json"}, {}])
    for file in job.outputs:
        file.sha256, file.size_bytes = digest(b"good"), 4
    served = {"chunk": b"good"}
    get = grpc.unary_unary_rpc_method_handler(
        lambda *_: api.GetJobResponse(job=job).SerializeToString()
    )
    download = grpc.unary_stream_rpc_method_handler(
        lambda *_: iter([api.DownloadArtifactResponse(**served).SerializeToString()])
    )
    server = grpc.server(ThreadPoolExecutor(2))
    server.add_generic_rpc_handlers(
        [
            grpc.method_handlers_generic_handler("berth.v1.JobService", {"GetJob": get}),
            grpc.method_handlers_generic_handler(
                "berth.v1.ArtifactService", {"DownloadArtifact": download}
            ),
        ]
    )
    out = tmp_path / "deep/out"
    with (
        sdk.Client(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}") as client,
        ExitStack() as stack,
    ):
        server.start()
        stack.callback(server.stop, None)
        for name in ("../x", str(tmp_path / "x"), "a/../../x", "a/b/c/d", ".hidden", "x\n", ""):
            job.outputs[1].name = name
            with pytest.raises(sdk.BerthError, match="not a plain file name"):
                client.fetch("j", out)
        job.outputs[1].name = "1_Pooling/config.json"
        for served["chunk"] in (b"evil", b"goo", b"good!"):
            with pytest.raises(sdk.BerthError, match="damaged| 4 bytes"):
                client.fetch("j", out)
        assert not [path for path in tmp_path.rglob("*") if path.is_file()]

        served["chunk"] = b"good"
        (out / ".berth-killed").mkdir(parents=True)
        assert (client.fetch("j", out) / "1_Pooling/config.json").read_bytes() == b"good"
        (out / "report.json").write_text("mine")
        with pytest.raises(sdk.BerthError, match="report.json"):
            client.fetch("j", out)
        assert (out / "report.json").read_text() == "mine"

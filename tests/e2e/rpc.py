"""Calling a server directly, with the Python client's stubs, and finding the docs' examples."""

import atexit
import functools
import hashlib
import importlib
import itertools
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, berth, run_program
from processes import wait_for

# The tests start other programs, but never carry on in a fork.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["GRPC_VERBOSITY"] = "NONE"


def copy_client_sources(to):
    """Building writes beside the sources, and tests run side by side."""
    for folder in ("python", "proto"):
        shutil.copytree(ROOT / folder, to / folder, ignore=shutil.ignore_patterns("*_pb2*"))
    shutil.copy(ROOT / "CMakeLists.txt", to)
    return to / "python"


def import_client():
    folder = Path(tempfile.mkdtemp(prefix="berth-client-"))
    atexit.register(shutil.rmtree, folder)
    sources = copy_client_sources(folder)
    run_program(sys.executable, sources / "hatch_build.py")
    sys.path.insert(0, str(sources))
    return importlib.import_module("berth")


sdk = import_client()
# The package alone runs the command that is on the PATH.
os.environ["PATH"] = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
PYTHON_ENV = {"PYTHONPATH": str(Path(sdk.__file__).parents[1]), "PATH": os.environ["PATH"]}
grpc = importlib.import_module("grpc")
api = importlib.import_module("berth.v1.api_pb2")
worker_api = importlib.import_module("berth.v1.worker_pb2")
Code = grpc.StatusCode
METHODS = {
    method.name: method
    for file in (api.DESCRIPTOR, worker_api.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
}


def example(page, heading, language):
    """The first block of code in that language under a heading of docs/."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1]
    return re.search(f"^```{language}\n(.*?)^```$", section, re.S | re.M)[1]


def digest(data):
    return hashlib.sha256(data).hexdigest()


class Calls:
    """A server's calls by name, as in `calls.GetJob(job_id=...)`, with no repetition."""

    def __init__(self, address, token=None, certificate=None, worker_key=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        if certificate:
            trusted = grpc.ssl_channel_credentials(certificate.read_bytes())
            options.append(("grpc.ssl_target_name_override", "localhost"))
            self.channel = grpc.secure_channel(address, trusted, options)
        else:
            self.channel = grpc.insecure_channel(address, options)
        headers = {"authorization": token and f"Bearer {token}", "berth-worker-key": worker_key}
        self.options = {"timeout": 60, "metadata": [each for each in headers.items() if each[1]]}

    def stub(self, name):
        service = METHODS[name].containing_service
        module = importlib.import_module(service.file.name[:-6].replace("/", ".") + "_pb2_grpc")
        return getattr(getattr(module, f"{service.name}Stub")(self.channel), name)

    def __getattr__(self, name):
        request = getattr(api, f"{name}Request", None) or getattr(worker_api, f"{name}Request")
        return lambda **fields: self.stub(name)(request(**fields), **self.options)

    def upload(self, data, start=0, end=None, chunk_bytes=2 << 20, **header):
        """Sends data[start:end] as a part of `data`."""
        about = {"sha256": digest(data), "size_bytes": len(data)}
        part, size = data[start:end], chunk_bytes
        first = api.UploadArtifactRequest(**about | header, offset=start, chunk=part[:size])
        later = range(size, len(part), size)
        rest = (api.UploadArtifactRequest(chunk=part[at : at + size]) for at in later)
        self.stub("UploadArtifact")(itertools.chain([first], rest), **self.options)
        return api.Artifact(**about)

    def download(self, sha256, offset=0):
        return b"".join(
            piece.chunk for piece in self.DownloadArtifact(sha256=sha256, offset=offset)
        )

    def inputs(self, model, train_file):
        inputs = api.JobInputs(train_file=self.upload(train_file.read_bytes()))
        for path in sorted(model.iterdir()):
            inputs.model_files.append(self.upload(path.read_bytes()))
            inputs.model_files[-1].name = path.name
        return inputs


def refusal(code, call, *arguments, **fields):
    """Requires that the call ends with `code`, and returns its message."""
    with pytest.raises(grpc.RpcError) as raised:
        reply = call(*arguments, **fields)
        if isinstance(reply, grpc.Call):
            list(reply)
    assert raised.value.code() == code, raised.value.details()
    return raised.value.details()


def registration(worker_id, **fields):
    """A worker that exists only in the test."""
    device = {"name": "cpu", "kind": "cpu", "limit_bytes": 256 << 20, "threads": 1}
    version = berth_version()
    return api.Worker(**{"name": "box"} | fields, id=worker_id, version=version, devices=[device])


@functools.cache
def berth_version():
    return berth("--version").stdout.split()[-1]


def run_on_a_pretended_worker(cluster, calls, job, *flags):
    """Returns the job's id, and a function by which that worker reports on it."""
    calls.RegisterWorker(worker=registration("w"))
    job_id = cluster.submit(job, *flags)
    (assignment,) = wait_for(lambda: calls.Heartbeat(worker_id="w").assignments)
    return job_id, lambda **news: calls.ReportAttempt(
        attempt=assignment.attempt, worker_id="w", **news
    )

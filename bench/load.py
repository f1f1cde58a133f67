"""Loads a real `berth server` on loopback with simulated workers and a long queue.

The queue is filled, the workers register, and each then "trains" whatever it is given by reporting
steps and, later, success. A new job is submitted for each that starts, so the queue stays full.
Meanwhile another process asks for the status of random jobs, and a third scrapes the metrics every
second. At the end every job is accounted for. The server has tokens, so it keeps the user's shares.

Needs the client in python/ to be installed. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import http.client
import itertools
import multiprocessing
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from hashlib import sha256
from pathlib import Path

import grpc
import psutil
from berth.v1 import api_pb2 as api
from berth.v1 import worker_pb2 as protocol
from berth.v1.api_pb2_grpc import ArtifactServiceStub, JobServiceStub
from berth.v1.job_pb2 import JobSpec
from berth.v1.plan_pb2 import Device
from berth.v1.worker_pb2_grpc import WorkerServiceStub

ROOT = Path(__file__).resolve().parents[1]
STATUS_TARGET_MS = 100
# The server's memory in the last third of the run may exceed that in the second by this share.
MEMORY_TOLERANCE = 0.05
CHUNK_BYTES = 1 << 20
SUBMITTERS = 8
DISTINCT_JOBS = 16
REPORT_SECONDS = 5
SCRAPE_SECONDS = 1
USER_TOKEN = "u" * 32
WORKER_TOKEN = "w" * 32
AS_USER = (("authorization", f"Bearer {USER_TOKEN}"),)


def as_worker(name: str) -> tuple[tuple[str, str], ...]:
    return (("authorization", f"Bearer {WORKER_TOKEN}"), ("berth-worker-key", name))


def connect(address: str) -> grpc.aio.Channel:
    """A connection of its own, as a process elsewhere would have."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.aio.insecure_channel(address, options)


def upload(address: str, path: Path) -> api.Artifact:
    data = path.read_bytes()
    file = api.Artifact(name=path.name, sha256=sha256(data).hexdigest(), size_bytes=len(data))
    pieces = [api.UploadArtifactRequest(sha256=file.sha256, size_bytes=file.size_bytes)]
    for start in range(0, len(data), CHUNK_BYTES):
        pieces.append(api.UploadArtifactRequest(chunk=data[start : start + CHUNK_BYTES]))
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        ArtifactServiceStub(channel).UploadArtifact(iter(pieces), metadata=AS_USER)
    return file


def upload_inputs(address: str, arguments: argparse.Namespace) -> api.SubmitJobRequest:
    """Uploads the quickstart's files, and returns a request for a job of one device on them."""
    data = ROOT / "examples/quickstart/train.csv"
    spec = JobSpec(
        model=arguments.model, task="classification", train_file=data.name, max_devices=1
    )
    model = subprocess.check_output([arguments.berth, "pull", arguments.model], text=True).strip()
    files = [upload(address, each) for each in Path(model).iterdir() if each.is_file()]
    inputs = api.JobInputs(train_file=upload(address, data), model_files=files)
    return api.SubmitJobRequest(spec=spec, inputs=inputs)


def time_status(address: str, job_ids: list[str], seconds: float) -> list[float]:
    """The milliseconds that each of many calls took, 50 a second."""
    jobs = JobServiceStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
    taken = []
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        jobs.GetJob(api.GetJobRequest(job_id=random.choice(job_ids)), metadata=AS_USER)
        taken.append(1000 * (time.monotonic() - start))
        time.sleep(0.02)
    return taken


def time_scrapes(address: str, seconds: float) -> list[tuple[float, int]]:
    """The milliseconds that each scrape took, and its number of series."""
    scrapes = []
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        connection = http.client.HTTPConnection(address)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read()
        scrapes.append((1000 * (time.monotonic() - start), text.count(b"\nberth_")))
        time.sleep(SCRAPE_SECONDS)
    return scrapes


class Load:
    def __init__(self, address: str, request: api.SubmitJobRequest, job_seconds: float) -> None:
        self.address = address
        self.request = request
        self.job_seconds = job_seconds
        self.jobs = JobServiceStub(connect(address))
        self.submitted: list[str] = []
        self.starts: Counter[str] = Counter()
        self.finished: set[str] = set()
        self.seeds = itertools.cycle(range(DISTINCT_JOBS))
        self.submitters = asyncio.Semaphore(SUBMITTERS)
        self.winding_down = False

    async def submit(self) -> None:
        request = api.SubmitJobRequest()
        request.CopyFrom(self.request)
        request.spec.seed = next(self.seeds)
        request.idempotency_key = random.randbytes(16).hex()
        async with self.submitters:
            self.submitted.append((await self.jobs.SubmitJob(request, metadata=AS_USER)).job.id)

    async def work(self, name: str, version: str, group: asyncio.TaskGroup) -> None:
        """A worker with one card. If the server ever takes it for lost, the run fails."""
        server = WorkerServiceStub(connect(self.address))
        card = Device(name="cuda:0", kind="cuda", card="A10G", compute_capability=86, node=name)
        card.limit_bytes = 20 << 30
        worker = api.Worker(id=name, name=name, version=version, devices=[card])
        await server.RegisterWorker(
            protocol.RegisterWorkerRequest(worker=worker), metadata=as_worker(name)
        )
        held: list[protocol.AttemptId] = []
        while not self.winding_down:
            reply = await server.Heartbeat(
                protocol.HeartbeatRequest(worker_id=name, held=held), metadata=as_worker(name)
            )
            wanted = [assignment.attempt for assignment in reply.assignments]
            for attempt in wanted:
                if attempt not in held:
                    self.starts[attempt.job_id] += 1
                    group.create_task(self.train(server, name, attempt))
                    group.create_task(self.submit())
            held = wanted

    async def train(
        self, server: WorkerServiceStub, name: str, attempt: protocol.AttemptId
    ) -> None:
        report = protocol.ReportAttemptRequest(attempt=attempt, worker_id=name)
        end = time.monotonic() + random.uniform(0, 2 * self.job_seconds)
        while not self.winding_down:
            if time.monotonic() >= end:
                report.success.SetInParent()
                await server.ReportAttempt(report, metadata=as_worker(name))
                return self.finished.add(attempt.job_id)
            step = report.progress.number + 1
            report.progress.CopyFrom(protocol.ProgressBatch(number=step))
            report.progress.entries.add().step.step = step
            await server.ReportAttempt(report, metadata=as_worker(name))
            await asyncio.sleep(random.uniform(0, 2 * REPORT_SECONDS))

    async def states(self) -> dict[str, api.Job]:
        listed: dict[str, api.Job] = {}
        request = api.ListJobsRequest()
        while True:
            page = await self.jobs.ListJobs(request, metadata=AS_USER)
            listed |= {job.id: api.Job(state=job.state, attempt=job.attempt) for job in page.jobs}
            if not page.next_page_token:
                return listed
            request.page_token = page.next_page_token


async def measure(
    server: psutil.Process,
    address: str,
    metrics: str,
    arguments: argparse.Namespace,
) -> bool:
    load = Load(address, upload_inputs(address, arguments), arguments.job_seconds)
    began = time.monotonic()
    await asyncio.gather(*(load.submit() for _ in range(arguments.jobs)))
    print(f"submitted {len(load.submitted)} jobs in {time.monotonic() - began:.0f} s", flush=True)

    version = subprocess.check_output([arguments.berth, "--version"], text=True).split()[-1]
    memory = []
    with multiprocessing.get_context("spawn").Pool(2) as prober:
        timing = prober.apply_async(time_status, (address, load.submitted[:], arguments.seconds))
        scraping = prober.apply_async(time_scrapes, (metrics, arguments.seconds))
        async with asyncio.TaskGroup() as group:
            for index in range(arguments.workers):
                group.create_task(load.work(f"worker-{index}", version, group))
            while not timing.ready():
                await asyncio.sleep(1)
                memory.append(server.memory_info().rss / 2**20)
            load.winding_down = True
        taken, scrapes = timing.get(), scraping.get()

    listed = await load.states()
    lost = [job_id for job_id in load.submitted if job_id not in listed]
    wrong = [
        job_id
        for job_id, job in listed.items()
        if (job.state == api.JOB_STATE_SUCCEEDED) != (job_id in load.finished)
        or job.state in (api.JOB_STATE_FAILED, api.JOB_STATE_CANCELLED)
        or load.starts[job_id] > 1
    ]
    print(dict(Counter(api.JobState.Name(job.state) for job in listed.values())))
    print(f"{len(lost)} of {len(load.submitted)} jobs lost, {len(wrong)} in a wrong state or rerun")
    p99 = statistics.quantiles(taken, n=100)[-1]
    print(
        f"status, {len(taken)} calls: median {statistics.median(taken):.1f} ms, "
        f"99th percentile {p99:.1f} ms, longest {max(taken):.1f} ms"
    )
    times, series = zip(*scrapes, strict=True)
    print(f"scrapes of up to {max(series)} series: median {statistics.median(times):.0f} ms")
    third = len(memory) // 3
    means = [statistics.mean(memory[i * third : (i + 1) * third]) for i in range(3)]
    print("server memory by third of the run:", ", ".join(f"{mean:.0f} MiB" for mean in means))
    flat = means[2] <= means[1] * (1 + MEMORY_TOLERANCE)
    return bool(load.finished) and not lost and not wrong and p99 < STATUS_TARGET_MS and flat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", default=str(ROOT / "build/berth"))
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=10_000, help="queued, besides those running")
    parser.add_argument("--seconds", type=float, default=90, help="for how long workers work")
    parser.add_argument("--job-seconds", type=float, default=30, help="a job's mean length")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [arguments.berth, "server", "--listen=127.0.0.1:0", f"--state-dir={folder}/state"]
        tokens = Path(folder, "tokens")
        tokens.write_text(f"user user {USER_TOKEN}\nrack worker {WORKER_TOKEN}\n")
        command += ["--metrics-listen=127.0.0.1:0", f"--tokens-file={tokens}"]
        server = psutil.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        try:
            address = server.stdout.readline().split()[-1]
            (metrics,) = re.findall(r"http://(\S+)/metrics", Path(log.name).read_text())
            met = asyncio.run(measure(server, address, metrics, arguments))
        finally:
            server.terminate()
            server.wait()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()

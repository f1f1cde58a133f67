"""The API's calls, statuses and limits, and the commands that make those calls."""

import json
import queue
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import read_json_lines
from processes import DEVICE, ENDLESS, wait_for, with_own_mount
from relay import Relay, hang_up
from rpc import (
    Calls,
    Code,
    api,
    digest,
    refusal,
    registration,
    run_on_a_pretended_worker,
    sdk,
    worker_api,
)
from team import SPEC

DATA = random.Random(0).randbytes(300_000)


def serve(cluster, *flags, **options):
    cluster.start_server(*flags, **options)
    return Calls(cluster.address)


def test_health_is_known_for_the_server_and_each_service(cluster):
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    check = health_pb2_grpc.HealthStub(serve(cluster).channel).Check
    for name in ("", *(f"berth.v1.{kind}Service" for kind in ("Artifact", "Job", "Worker"))):
        reply = check(health_pb2.HealthCheckRequest(service=name))
        assert reply.status == health_pb2.HealthCheckResponse.SERVING
    refusal(Code.NOT_FOUND, check, health_pb2.HealthCheckRequest(service="other"))


def test_uploads_and_downloads_carry_on_from_an_offset(cluster):
    calls, sha256 = serve(cluster), digest(DATA)
    assert "ends after 1000 " in refusal(Code.INVALID_ARGUMENT, calls.upload, DATA, end=1000)
    assert calls.GetUpload(sha256=sha256).received_bytes == 1000
    assert calls.HasArtifacts(sha256=[sha256]).missing == [sha256]
    refusal(Code.NOT_FOUND, calls.download, sha256)
    assert "GetUpload" in refusal(Code.ABORTED, calls.upload, DATA, start=1001)
    calls.upload(DATA, start=900)
    for offset in (0, 1, 32 << 10, len(DATA)):
        assert calls.download(sha256, offset) == DATA[offset:]
    for offset in (-1, len(DATA) + 1):
        refusal(Code.INVALID_ARGUMENT, calls.download, sha256, offset)
    assert calls.download(calls.upload(b"").sha256) == b""
    assert not list((cluster.folder / "server/scratch").iterdir())


def test_a_damaged_file_is_reported_and_can_be_sent_again(cluster):
    calls = serve(cluster)
    sha256 = calls.upload(DATA).sha256
    (cluster.folder / "server/artifacts" / sha256).write_bytes(b"?" + DATA[1:])
    assert "damaged" in refusal(Code.NOT_FOUND, calls.download, sha256, 200_000)
    assert calls.HasArtifacts(sha256=[sha256]).missing == [sha256]
    assert calls.download(calls.upload(DATA).sha256) == DATA


@pytest.mark.parametrize("client", ["command", "python"])
def test_clients_move_large_files_over_connections_that_keep_breaking(cluster, job, client):
    calls = serve(cluster)
    large = random.Random(1).randbytes(3 << 20)
    job_id, report = run_on_a_pretended_worker(cluster, calls, job)
    outputs = [{"name": "model.safetensors"}, {"name": "report.json"}]
    for entry, data in zip(outputs, (large, b"{}"), strict=True):
        entry |= {"sha256": calls.upload(data).sha256, "size_bytes": len(data)}
    report(success={"outputs": outputs})
    table = job.parent / "large.csv"
    table.write_text("text,label,other\n" + f"w1,bird,{'x' * 1000}\nw2,fish,\n" * 3000)

    with Relay(cluster.address, cut_after=1 << 20) as relay:
        if client == "command":
            cluster.run("fetch", job_id, cluster.folder / "out", "--server", relay.address)
            cluster.submit(job, "--train_file", table, "--server", relay.address)
        else:
            spec = sdk.JobSpec(**json.loads(job.read_text()) | {"train_file": str(table)})
            with sdk.Client(relay.address) as python:
                python.fetch(job_id, cluster.folder / "out")
                python.submit(spec)
    assert len(relay.carried) >= 6
    assert (cluster.folder / "out/model.safetensors").read_bytes() == large
    assert calls.download(digest(table.read_bytes())) == table.read_bytes()


def test_watchers_notice_a_silent_partition_and_miss_nothing(cluster, job):
    calls = serve(cluster, "--lease", 600)
    job_id, report = run_on_a_pretended_worker(cluster, calls, job)
    with (
        Relay(cluster.address) as relay,
        ThreadPoolExecutor() as pool,
        sdk.Client(relay.address) as python,
    ):
        watcher = cluster.start("watch", job_id, "--json", "--server", relay.address)
        events = python.watch(job_id)
        first = next(events)
        rest = pool.submit(list, events)
        wait_for(lambda: "RUNNING" in watcher.out.read_text())
        relay.silence()
        report(progress={"number": 1, "entries": [{"note": "unheard"}]})
        cluster.run("cancel", job_id)
        wait_for(lambda: rest.done() and watcher.process.poll() is not None, seconds=16)
    whole = [event for batch in calls.WatchJob(job_id=job_id) for event in batch.events]
    assert [first, *rest.result()] == whole and len(relay.carried) == 4
    shown = [json.loads(line)["sequence"] for line in watcher.out.read_text().splitlines()]
    assert shown == list(range(1, len(whole) + 1))


def test_patience_starts_afresh_with_each_outage_though_a_job_has_no_news(cluster, job):
    calls = serve(cluster, "--lease", "2s")
    job_id = cluster.submit(job)
    with (
        ThreadPoolExecutor() as pool,
        Relay(cluster.address) as relay,
        sdk.Client(relay.address, patience=0.5) as python,
    ):
        events = python.watch(job_id)
        next(events)
        rest = pool.submit(list, events)
        for _ in range(2):
            hang_up(*relay.sockets[1:])
            time.sleep(1)
        calls.CancelJob(job_id=job_id)
        assert rest.result(30)[-1].state_change.state == api.JOB_STATE_CANCELLED
    assert len(relay.carried) == 3


def test_jobs_are_submitted_once_listed_in_pages_and_deleted(cluster, job, tiny_model):
    calls = serve(cluster, "--max-queued-jobs", 3)
    request = {"spec": SPEC, "inputs": calls.inputs(tiny_model, job.parent / "train.csv")}
    assert "no worker" in refusal(Code.FAILED_PRECONDITION, calls.PlanJob, **request)
    ids = [calls.SubmitJob(**request, idempotency_key=key).job.id for key in "abca"]
    assert ids.pop() == ids[0] and len(set(ids)) == 3
    assert "3 jobs" in refusal(Code.FAILED_PRECONDITION, calls.SubmitJob, **request)
    assert "queue is full" in cluster.run("submit", job, exit_code=1).stderr
    other = request | {"spec": SPEC | {"seed": 1}}
    refusal(Code.INVALID_ARGUMENT, calls.SubmitJob, **other, idempotency_key="a")

    page = calls.ListJobs(page_size=2)
    last = calls.ListJobs(page_size=2, page_token=page.next_page_token)
    assert [entry.id for entry in (*page.jobs, *last.jobs)] == ids[::-1]
    assert last.next_page_token == ""
    refusal(Code.INVALID_ARGUMENT, calls.ListJobs, page_token="x")

    refusal(Code.FAILED_PRECONDITION, calls.DeleteJob, job_id=ids[0])
    calls.CancelJob(job_id=ids[0])
    (batch,) = calls.WatchJob(job_id=ids[0])
    (resumed,) = calls.WatchJob(job_id=ids[0], after_sequence=1)
    assert list(resumed.events) == batch.events[1:]
    cluster.run("delete", ids[0])
    for name in ("GetJob", "WatchJob", "GetJobLogs", "CancelJob", "DeleteJob"):
        refusal(Code.NOT_FOUND, getattr(calls, name), job_id=ids[0])
    assert "no job" in cluster.run("delete", ids[0], exit_code=2).stderr


def test_messages_and_files_beyond_their_limits_are_refused(cluster):
    calls = serve(cluster, "--max-file-size", "5MiB", "--max-workers", 1)
    assert "4194304" in refusal(Code.RESOURCE_EXHAUSTED, calls.GetJob, job_id="x" * (4 << 20))
    whole = {"data": bytes(5 << 20), "chunk_bytes": 5 << 20}
    assert "4194304" in refusal(Code.RESOURCE_EXHAUSTED, calls.upload, **whole)
    assert "MiB" in refusal(Code.INVALID_ARGUMENT, calls.upload, b"", size_bytes=(5 << 20) + 1)
    refusal(Code.INVALID_ARGUMENT, calls.upload, b"", size_bytes=-1)
    assert "longer" in refusal(Code.INVALID_ARGUMENT, calls.upload, DATA, size_bytes=10)
    for request, limit in [
        ({"spec": {"model": "x" * (1 << 20)}}, "MiB"),
        ({"idempotency_key": "x" * 129}, "128"),
        ({"inputs": {"train_file": {}, "model_files": [{}] * 257}}, "256"),
    ]:
        assert limit in refusal(Code.INVALID_ARGUMENT, calls.SubmitJob, **request)
    wide = registration("wide")
    wide.devices.extend([wide.devices[0]] * 256)
    assert "256" in refusal(Code.INVALID_ARGUMENT, calls.RegisterWorker, worker=wide)
    calls.RegisterWorker(worker=registration("a"))
    said = refusal(Code.RESOURCE_EXHAUSTED, calls.RegisterWorker, worker=registration("b"))
    assert "limit of 1 worker" in said


def test_a_broken_upload_gives_up_its_disk_to_a_new_one(cluster):
    (cluster.folder / "server").mkdir()
    small_disk = with_own_mount("-t", "tmpfs", "-o", "size=4m", "tmpfs", cluster.folder / "server")
    calls = serve(cluster, launcher=small_disk)
    broken = bytes(3 << 20)
    refusal(Code.INVALID_ARGUMENT, calls.upload, broken, end=-1)
    assert "to spare" in refusal(Code.RESOURCE_EXHAUSTED, calls.upload, b"", size_bytes=5 << 20)
    assert calls.GetUpload(sha256=digest(broken)).received_bytes == len(broken) - 1
    calls.upload(b"x" * (2 << 20))
    assert calls.GetUpload(sha256=digest(broken)).received_bytes == 0


def test_watchers_and_transfers_are_counted_and_counted_off(cluster, job, monkeypatch):
    calls = serve(cluster, "--max-watchers", 1, "--max-transfers", 1, "--lease", 2)
    job_id = cluster.submit(job)
    watch = calls.WatchJob(job_id=job_id)
    next(watch)
    assert "limit of 1 watcher" in refusal(Code.RESOURCE_EXHAUSTED, calls.WatchJob, job_id=job_id)
    refusal(Code.RESOURCE_EXHAUSTED, calls.GetJobLogs, job_id=job_id, follow=True)
    assert "watch" in cluster.run("watch", job_id, exit_code=1).stderr
    watch.cancel()
    wait_for(lambda: calls.WatchJob(job_id="nope").code() == Code.NOT_FOUND)

    pieces = queue.Queue()
    upload = calls.stub("UploadArtifact").future(iter(pieces.get, None))
    pieces.put(api.UploadArtifactRequest(sha256=digest(b"ab"), size_bytes=2, chunk=b"a"))
    wait_for(lambda: calls.GetUpload(sha256=digest(b"ab")).received_bytes)
    assert "1 transfer" in refusal(Code.UNAVAILABLE, calls.upload, DATA)
    patient = cluster.start("submit", job)
    assert cluster.status(job_id)["state"] == "QUEUED"
    start = time.monotonic()
    with pytest.raises(sdk.ServerError, match="busy"):
        list(sdk.Client(cluster.address, patience=0.3).logs(job_id))
    assert time.monotonic() - start >= 0.3
    pieces.put(api.UploadArtifactRequest(chunk=b"b"))
    pieces.put(None)
    upload.result()
    assert patient.wait() == 0


def test_no_name_reaches_outside_the_state_folder(cluster, job, tiny_model):
    calls = serve(cluster)
    data = job.parent / "train.csv"
    inputs = calls.inputs(tiny_model, data)
    _, report = run_on_a_pretended_worker(cluster, calls, job)
    outside = cluster.folder / "outside"
    before = set(cluster.folder.iterdir())
    for name in (str(outside), "../../../outside", "a/../../../../outside", "..", "a\0b", ""):
        file = api.Artifact(name=name, sha256=calls.upload(b"x").sha256, size_bytes=1)
        named = {"model_files": [*inputs.model_files, file], "train_file": inputs.train_file}
        refusal(Code.INVALID_ARGUMENT, calls.SubmitJob, spec=SPEC, inputs=named)
        refusal(Code.INVALID_ARGUMENT, calls.PlanJob, spec=SPEC, inputs=named)
        refusal(Code.INVALID_ARGUMENT, report, success={"outputs": [file]})
        refusal(Code.INVALID_ARGUMENT, report, checkpoint={"step": 1, "files": [file]})
    for name in (str(data), "../../job/train.csv", "../../outside".rjust(64, "/")):
        refusal(Code.INVALID_ARGUMENT, calls.upload, b"x", sha256=name)
        refusal(Code.INVALID_ARGUMENT, calls.download, name)
        refusal(Code.INVALID_ARGUMENT, calls.GetUpload, sha256=name)
        refusal(Code.INVALID_ARGUMENT, calls.HasArtifacts, sha256=[name])

    # Paths in the settings are only words, even where the server could open them.
    paths = SPEC | {"model": str(tiny_model), "train_file": str(data), "output_dir": str(outside)}
    for lacking in ({"train_file": inputs.train_file}, {"model_files": inputs.model_files}):
        refusal(Code.INVALID_ARGUMENT, calls.SubmitJob, spec=paths, inputs=lacking)
    calls.SubmitJob(spec=paths, inputs=inputs)
    assert set(cluster.folder.iterdir()) == before


def test_logs_and_tables_show_users_text_as_text(cluster, job):
    calls = serve(cluster)
    hostile = "\x1b[2J\u202e{}%s\nforged"
    shown = r"\x1b[2J\u202e{}%s\nforged"
    job_id, report = run_on_a_pretended_worker(cluster, calls, job, "--priority", -7)
    calls.RegisterWorker(worker=registration("odd", name=hostile))
    follower = cluster.start("logs", job_id, "--follow")
    report(logs={"number": 1, "lines": [{"source": "rank 0", "text": hostile}]})
    wait_for(lambda: f"[attempt 1, rank 0] {shown}\n" in follower.out.read_text())
    lines = read_json_lines(cluster.run("logs", job_id, "--json").stdout)
    assert [line["sequence"] for line in lines] == list(range(1, len(lines) + 1))
    assert [line.text for line in sdk.Client(cluster.address).logs(job_id)] == [
        line["text"] for line in lines
    ]
    assert shown in cluster.run("workers").stdout

    file = calls.upload(b"state")
    file.name = "checkpoint-1/manifest.json"
    report(checkpoint={"step": 1, "files": [file]})
    status = dict(line.split(None, 1) for line in cluster.run("status", job_id).stdout.splitlines())
    assert (status["priority"], status["checkpoint"]) == ("-7", "1") and "owner" not in status
    assert cluster.run("jobs").stdout.splitlines()[0].split()[-3:] == [
        "name",
        "priority",
        "checkpoint",
    ]
    assert follower.process.poll() is None
    cluster.run("cancel", job_id)
    assert follower.wait() == 0
    assert follower.out.read_text() == cluster.run("logs", job_id).stdout


def test_draining_waits_for_a_checkpoint_and_can_be_undone(cluster, job):
    cluster.start_server()
    worker = cluster.start_worker("a", DEVICE, "--pool", "fast")
    job_id = cluster.submit(job, "--pool", "fast", *ENDLESS)
    cluster.wait_until_training(job_id)
    (listed,) = cluster.listing("workers")
    assert listed["job_ids"] == [job_id]

    table = cluster.run("drain", listed["worker"]["name"], "--wait").stdout
    assert table.split()[-2:] == ["fast", "draining"] and job_id not in table
    assert table == cluster.run("workers").stdout and not worker.ranks()
    status = cluster.status(job_id)
    assert status["state"] == "QUEUED" and status["checkpoint_step"] > 0

    assert "draining" not in cluster.run("drain", listed["worker"]["id"], "--undo").stdout
    cluster.wait_until_training(job_id, attempt=2)
    assert "nope" in cluster.run("drain", "nope", exit_code=2).stderr


def test_a_drain_outlasts_a_worker_that_restarts_while_the_server_is_away(cluster):
    server = cluster.start_server()
    worker = cluster.start_worker("a")
    (listed,) = cluster.listing("workers")
    cluster.run("drain", listed["worker"]["id"])
    server.kill()
    worker.kill()
    worker = cluster.start("worker", "--state_dir", cluster.folder / "a", "--devices", DEVICE)
    wait_for(lambda: "still trying" in worker.err.read_text())
    worker.kill()
    cluster.start_server()
    cluster.start_worker("a")
    assert "draining" in cluster.run("workers").stdout


def test_draining_waits_for_a_worker_that_a_restarted_server_has_yet_to_hear_from(cluster, job):
    server = cluster.start_server()
    calls = Calls(cluster.address)
    job_id, _ = run_on_a_pretended_worker(cluster, calls, job)
    drain = cluster.start("drain", "w", "--wait")
    wait_for(lambda: "Waiting" in drain.err.read_text())
    server.kill()
    cluster.start_server()
    time.sleep(1.5)
    assert cluster.status(job_id)["state"] == "RUNNING" and drain.process.poll() is None
    cluster.run("cancel", job_id)
    assert drain.wait() == 0


def test_status_stays_quick_while_a_thousand_heartbeats_wait(cluster, job):
    calls = serve(cluster, "--lease", 600)
    job_id = cluster.submit(job)
    calls.CancelJob(job_id=job_id)
    register, beat = calls.stub("RegisterWorker"), calls.stub("Heartbeat")
    ids = [f"w{number}" for number in range(1000)]
    for name in ids:
        register(worker_api.RegisterWorkerRequest(worker=registration(name)))
    requests = [worker_api.HeartbeatRequest(worker_id=name) for name in ids]

    probe, times = Calls(cluster.address), []
    for _ in range(5):  # A busy machine may spend a whole round on starting the threads.
        beats = [beat.future(request, timeout=60) for request in requests]
        while not any(pending.done() for pending in beats[::50]):
            start = time.monotonic()
            probe.GetJob(job_id=job_id)
            times.append(time.monotonic() - start)
            time.sleep(0.02)
        assert all(not pending.result().assignments for pending in beats)
        if len(times) >= 20:
            break
    # A server with too few threads would make each call wait for a heartbeat's 2 seconds.
    assert len(times) >= 5 and sorted(times)[len(times) // 2] < 0.1
    assert len(cluster.listing("workers")) == 1000

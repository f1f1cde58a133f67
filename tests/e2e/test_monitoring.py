"""Metrics, probes, logs, dashboards and alerts, against real processes and a real Prometheus."""

import json
import math
import os
import re
import signal
import string
from datetime import datetime
from pathlib import Path

import pytest
from dashboards import DASHBOARDS, queries_of, read_dashboard, schema_faults
from harness import ROOT, berth, find_program, make_rows, read_json_lines, run_program, write_job
from processes import DEVICE, ENDLESS, wait_for
from prometheus import (
    ALERTS,
    METRICS,
    Scrape,
    http_get,
    metrics_address,
    prometheus_scraping,
)
from rpc import Calls, Code, refusal, registration, run_on_a_pretended_worker
from tasks import TAGS, make_task_model, write_task_job
from team import PretendedWorker, Team

GIB = 1 << 30
ONLY_IN_TROUBLE = ("berth_worker_set_aside", "berth_job_lost_attempts")
OF_LEARNING = ("loss", "validation_loss", "grad_norm", "learning_rate")


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_job(tmp_path / "job", tiny_model, make_rows(64), make_rows(8))


def lint(scrape):
    run_program(find_program("promtool"), "check", "metrics", input=scrape.text)
    manual = (ROOT / "docs/monitoring.md").read_text()
    for name in re.findall(r"^# TYPE (\S+)", scrape.text, re.M):
        assert name.startswith("berth_") and f"`{name}`" in manual


def test_the_alerts_pass_their_unit_tests():
    tests = ROOT / "tests/monitoring/alerts_test.yml"
    run_program(find_program("promtool"), "test", "rules", tests)
    for alert in re.findall(r"alert: (\w+)", ALERTS.read_text()):
        assert alert in tests.read_text() and alert in (ROOT / "docs/monitoring.md").read_text()


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_follows_grafanas_schema(name):
    dashboard = read_dashboard(name)
    assert schema_faults(dashboard) == []
    places = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [
        (place["x"] + x, place["y"] + y)
        for place in places
        for x in range(place["w"])
        for y in range(place["h"])
    ]
    assert len(cells) == len(set(cells)) and max(cells)[0] < 24
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(places)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"legendFormat"', '"legend_format"'),
        ('"fillOpacity"', '"fillOpasity"'),
        ('"placement": "bottom"', '"placement": "below"'),
        ('"w": 12', '"w": "12"'),
        ('"type": "stat"', '"type": "statistic"'),
    ],
)
def test_the_schema_check_finds_a_planted_fault(right, wrong):
    text = json.dumps(read_dashboard("job"))
    assert len(schema_faults(json.loads(text.replace(right, wrong, 1)))) == 1


def test_prometheus_answers_every_query_of_the_dashboards(cluster, job, tmp_path):
    server = cluster.start_server(*METRICS, "--metrics-names", "--lease", 5)
    workers = [cluster.start_worker(name, DEVICE, *METRICS) for name in "ab"]
    with prometheus_scraping(tmp_path, [server, *workers]) as prometheus:
        cadence = ("--eval_steps", 20, "--save_steps", 100)
        job_id = cluster.submit(job, *ENDLESS, *cadence, "--data_parallel", 2)
        variables = {"job_id": job_id, "namespace": ".*", "__rate_interval": "4s", "__range": "1h"}
        dashboards = [read_dashboard(name) for name in DASHBOARDS]
        queries = [
            string.Template(q).substitute(variables) for d in dashboards for q in queries_of(d)
        ]
        of_nvml = [query for query in queries if "berth_gpu_" in query]

        def without_data():
            return [q for q in queries if not any(map(math.isfinite, prometheus.since_start(q)))]

        wait_for(
            lambda: prometheus.now(
                "count_over_time(berth_job_checkpoint_timestamp_seconds[1m]) > 3"
            )
        )
        assert without_data() == of_nvml
        print(f"{len(queries) - len(of_nvml)} queries have data, and {len(of_nvml)} need NVML")
        for dashboard, expected in zip(dashboards, ("test", job_id), strict=True):
            query = dashboard["templating"]["list"][1]["query"]
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", query).groups()
            assert prometheus.ask(f"label/{label}/values", **{"match[]": metric}) == [expected]
        for command in (server, *workers):
            lint(Scrape(command))
        exported = "".join(Scrape(command).text for command in (server, *workers))
        awaited = set(re.findall(r"berth_\w+", ALERTS.read_text())) - set(ONLY_IN_TROUBLE)
        assert all(name in exported for name in awaited)

        shares = prometheus.now("rate(berth_job_flops_total[1m]) / berth_job_peak_flops")
        assert len(shares) == 1 and 0 < shares[0] < 1
        assert prometheus.now('berth_job_step_seconds_total{phase="communication"} > 0')
        assert prometheus.now('ALERTS{alertname!~"BerthDisk.*"}') == []
        workers[1].kill()
        wait_for(lambda: prometheus.now('ALERTS{alertname="BerthWorkerLost", alertstate="firing"}'))
        assert Scrape(server).value("berth_jobs_retried_total", cause="lost") == 1
        cluster.run("cancel", job_id)
        wait_for(lambda: not prometheus.now(f'{{job_id="{job_id}"}}'))


def test_a_jobs_totals_agree_with_its_log_and_with_pytorchs_count_of_flops(cluster, tmp_path):
    import torch
    import transformers
    from torch.utils.flop_counter import FlopCounterMode

    model = make_task_model(tmp_path / "model", "bert", "token-classification")
    rows = [{"tokens": ["W0"] * 15, "tags": TAGS * 3}] * 32
    job = write_task_job(tmp_path, model, "token-classification", rows)
    cluster.start_server()
    cluster.start_worker("a", f"2x{DEVICE}")
    job_id = cluster.submit(job, "--tensor_parallel", 2, "--recompute", "true")
    result = cluster.result(job_id)
    totals = cluster.status(job_id)["last_step"]["totals"]
    assert (totals["steps"], totals["examples"]) == (20, 20 * 8)
    assert totals["tokens"] == sum(result.column("tokens"))
    phases = [totals[f"{phase}_seconds"] for phase in ("compute", "communication", "input")]
    assert min(phases) > 0 and sum(phases) == pytest.approx(result.report["seconds"])

    peer = transformers.AutoModelForTokenClassification.from_pretrained(
        model, attn_implementation="eager"
    )
    length = totals["tokens"] // totals["examples"]
    with FlopCounterMode(display=False) as counter:
        peer(torch.ones(1, length, dtype=torch.long)).logits.sum().backward()
    # berth keeps no attention scores, and computes them again on the way back.
    scores = 2 * length * length * peer.config.hidden_size * peer.config.num_hidden_layers
    assert totals["flops"] / totals["examples"] == pytest.approx(counter.get_total_flops() + scores)


def test_a_devices_memory_is_its_ranks_and_goes_with_it(cluster, job):
    cluster.start_server()
    worker = cluster.start_worker("a", f"cpu@1KiB,{DEVICE}", *METRICS)
    job_id = cluster.submit(job, *ENDLESS)
    cluster.wait_until_training(job_id)
    (planned,) = cluster.status(job_id)["plan"]["devices"]
    (rank,) = worker.ranks()
    rank.suspend()
    status = Path(f"/proc/{rank.pid}/status").read_text()
    held = 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))

    def memory(kind, **labels):
        return Scrape(worker).value(f"berth_device_memory_{kind}_bytes", **labels)

    def listed():
        return cluster.listing("workers")[0]["memory"]

    expected = {"planned_bytes": planned["planned_bytes"], "used_bytes": pytest.approx(held, 0.01)}
    expected["reserve_bytes"] = planned["device"]["reserve_bytes"]
    wait_for(lambda: listed() == [dict.fromkeys(expected, 0), expected], seconds=8)
    rank.resume()
    assert memory("used", slot="1", job_id=job_id) == pytest.approx(held, rel=0.05)
    assert memory("planned", slot="1") == planned["planned_bytes"]
    assert memory("total", slot="1") - memory("reserve", slot="1") == 256 << 20
    assert planned["planned_bytes"] < held < planned["planned_bytes"] + memory("reserve", slot="1")
    assert memory("used", slot="0", job_id="") == 0
    assert re.search(rf"\[#+=+\.+\] +{job_id}", cluster.run("workers").stdout)

    cluster.run("cancel", job_id)
    wait_for(lambda: job_id not in Scrape(worker).text)
    assert memory("used", slot="1") == memory("planned", slot="1") == 0


def test_the_bars_show_memory_beyond_the_plan(cluster, job):
    cluster.start_server()
    calls = Calls(cluster.address)
    job_id, _ = run_on_a_pretended_worker(cluster, calls, job)
    planned = cluster.status(job_id)["plan"]["devices"][0]["planned_bytes"]
    for used, bar in [
        ([], "="),
        ([-5, 7], "="),
        ([planned], "#"),
        ([planned + 1], "#!"),
        ([128 << 20], "#" + "!" * 9),
        ([1 << 62], "#" + "!" * 19),
    ]:
        calls.Heartbeat(worker_id="w", used_bytes=used)
        assert f"[{bar:.<20}]" in cluster.run("workers").stdout


def test_a_card_is_read_through_nvml(cluster, card, job, monkeypatch, tmp_path):
    monkeypatch.setenv("BERTH_PATHS_OFF", "all")
    cluster.start_server()
    worker = cluster.start_worker("a", "cuda@64MiB", *METRICS, program=card(changes=tmp_path))

    def wait_until(name, value, **labels):
        wait_for(lambda: Scrape(worker).value(name, **labels) == value, seconds=20)

    wait_until("berth_gpu_power_watts", 212.5, device="cuda:0")
    scrape = Scrape(worker)
    lint(scrape)
    assert scrape.value("berth_gpu_utilization_ratio") == 0.87
    assert scrape.value("berth_gpu_temperature_celsius") == 64
    assert scrape.value("berth_gpu_memory_total_bytes") == 16 * GIB
    assert scrape.value("berth_device_memory_used_bytes") == 0
    queries = "".join(query for name in DASHBOARDS for query in queries_of(read_dashboard(name)))
    assert all(scrape.series(name) for name in re.findall(r"berth_gpu_\w+", queries))

    # At first NVML does not list the rank's process, as in a container.
    job_id = cluster.submit(job, *ENDLESS)
    wait_until("berth_device_memory_used_bytes", 5 * GIB, job_id=job_id)
    (tmp_path / "SHIM_USER").write_text(str(worker.ranks()[0].pid))
    (tmp_path / "SHIM_SLICE").write_text("1")
    wait_until("berth_device_memory_used_bytes", 3 * GIB, job_id=job_id)
    wait_until("berth_gpu_utilization_ratio", None)


def test_the_cluster_is_counted_and_only_running_jobs_have_series(cluster, job):
    server = cluster.start_server(
        *METRICS, "--metrics-names", "--max-queued-jobs", 1, "--lease", 600
    )
    calls = Calls(cluster.address)
    name = 'a "name"} 1\nberth_forged{x="\\é' + "é" * 80
    running, report = run_on_a_pretended_worker(cluster, calls, job, "--run_name", name)
    small = registration("small", pool="small")
    small.devices[0].limit_bytes = 1
    calls.RegisterWorker(worker=small)
    cluster.run("submit", job, "--pool", "small", exit_code=3)
    queued = cluster.submit(job)
    cluster.run("submit", job, exit_code=1)
    refusal(Code.NOT_FOUND, calls.GetJob, job_id="nope")
    refusal(Code.UNIMPLEMENTED, calls.channel.unary_unary("/berth.v1.JobService/MadeUp"), b"")
    report(progress={"number": 1, "entries": [{"step": {"step": 7, "loss": math.nan}}]})

    wait_for(lambda: Scrape(server).value("berth_queue_longest_wait_seconds") > 0)
    scrape = Scrape(server)
    lint(scrape)
    (info,) = scrape.series("berth_job_info")
    assert info.labels["name"].startswith('a "name"} 1\\nberth_forged{x="\\é')
    assert len(info.labels["name"]) < 110
    assert scrape.value("berth_job_step", job_id=running) == 7
    assert queued not in scrape.text and "MadeUp" not in scrape.text
    assert [series.value for series in scrape.series("berth_jobs")] == [1, 1]
    assert [series.value for series in scrape.series("berth_jobs_refused_total")] == [1, 1]
    assert scrape.value("berth_jobs_submitted_total") == 2
    assert scrape.value("berth_queue_wait_seconds_count") == 1
    assert scrape.value("berth_devices", state="busy") == 1
    assert scrape.value("berth_rpcs_total", method="GetJob", code="NOT_FOUND") == 1
    assert scrape.value("berth_rpc_duration_seconds_count", method="SubmitJob") == 4

    cluster.run("cancel", queued)
    cluster.run("drain", "w")
    report(halted={})
    assert Scrape(server).value("berth_workers", state="draining") == 1
    calls.RegisterWorker(worker=registration("w2"), previous_id="w")
    calls.DeregisterWorker(worker_id="w2")
    scrape = Scrape(server)
    assert running not in scrape.text
    assert scrape.value("berth_workers_lost_total") == 1
    assert scrape.value("berth_jobs_retried_total", cause="halted") == 1
    assert scrape.value("berth_jobs_ended_total", state="cancelled") == 1


@pytest.mark.parametrize("flags", [(), ("--metrics-names",)], ids=["by default", "if asked"])
def test_metrics_tell_whose_job_it_is_and_how_it_learns_only_if_asked(cluster, job, flags):
    team = Team(cluster, *METRICS, *flags)
    worker = cluster.start_worker("a", f"2x{DEVICE}", *METRICS, *team.flags("rack"))
    settings = (*ENDLESS, "--eval_steps", 5, "--max_devices", 1)
    ids = [
        cluster.submit(job, *settings, *more) for more in (("--run_name=secret",), ("--shared",))
    ]
    wait_for(lambda: all("last_evaluation" in cluster.status(job_id) for job_id in ids))
    wait_for(lambda: all(job_id in Scrape(worker).text for job_id in ids))
    scrape = Scrape(team.server)
    lint(scrape)
    for word in ("alice", "secret", "tiny-model", *(f"berth_job_{name}" for name in OF_LEARNING)):
        assert (word in scrape.text) == bool(flags) and word not in Scrape(worker).text

    # The job's dashboard lacks nothing else.
    queries = "".join(queries_of(read_dashboard("job")))
    names = set(re.findall(r"berth_job_(\w+)", queries)) - {"checkpoint_timestamp_seconds"}
    absent = {name for name in names if not scrape.series(f"berth_job_{name}", job_id=ids[0])}
    assert absent == (set() if flags else set(OF_LEARNING))


def test_a_worker_that_is_set_aside_and_a_job_that_keeps_losing_are_shown(cluster, job):
    server = cluster.start_server(*METRICS, "--lease", 600)
    calls = Calls(cluster.address)
    bad = PretendedWorker(calls, "bad", pool="p")
    PretendedWorker(calls, "good")
    # A job's second loss would make it wait.
    for _ in range(3):
        job_id = cluster.submit(job, "--pool", "p")
        assert bad.take() == job_id
        bad.lose()
        assert Scrape(server).value("berth_job_lost_attempts", job_id=job_id) == 1
        if not Scrape(server).series("berth_worker_set_aside"):
            cluster.run("cancel", job_id)

    scrape = Scrape(server)
    lint(scrape)
    assert cluster.status(job_id)["state"] == "QUEUED"
    (worker,), (losing,) = map(scrape.series, ONLY_IN_TROUBLE)
    assert worker.labels == {"worker_id": "bad", "machine": "box"}
    assert losing.labels == {"job_id": job_id}
    assert scrape.value("berth_workers", state="set_aside") == 1
    assert scrape.value("berth_devices", state="free") == 0
    _, first, second, _, reason = cluster.run("workers").stdout.splitlines()
    assert re.match(r"bad +box \(1 of 2\) .* set aside$", first)
    assert re.match(r"good +box \(2 of 2\) ", second) and "set aside" not in second
    assert reason.startswith("Worker bad on box is set aside: it has lost 3 attempts in a row")

    assert "draining, set aside" in cluster.run("drain", "bad").stdout
    assert not Scrape(server).series("berth_worker_set_aside")
    assert "set aside" not in cluster.run("drain", "bad", "--undo").stdout
    assert bad.take() == job_id
    bad.checkpoint(1)
    assert not any(map(Scrape(server).series, ONLY_IN_TROUBLE))


def test_a_worker_is_ready_once_it_has_registered(cluster, tmp_path):
    server = cluster.start_server(*METRICS)
    pages = ("/healthz", "/readyz", "/metrics", "/", "/metrics/more")
    assert [http_get(metrics_address(server), page)[0] for page in pages] == [200] * 3 + [404] * 2
    taken = ("--state-dir", tmp_path / "other", "--metrics-listen", metrics_address(server))
    assert "cannot serve metrics on" in cluster.run("worker", *taken, exit_code=1).stderr
    server.process.send_signal(signal.SIGTERM)
    assert server.wait() == 0

    worker = cluster.start("worker", "--state-dir", tmp_path / "a", "--devices", DEVICE, *METRICS)
    wait_for(lambda: "still trying" in worker.err.read_text())
    address = metrics_address(worker)
    assert [http_get(address, page)[0] for page in pages[:3]] == [200, 503, 200]
    cluster.start_server()
    wait_for(lambda: http_get(address, "/readyz")[0] == 200)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (("--metrics-listen", "9411"), "HOST:PORT"),
        (("--metrics-listen", ""), "HOST:PORT"),
        (("--log-format", "xml"), "{text,json}"),
    ],
)
def test_a_bad_flag_is_explained(tmp_path, flags, advice):
    said = berth("server", "--listen=127.0.0.1:0", "--state-dir", tmp_path, *flags, exit_code=2)
    assert advice in said.stderr


def test_logs_as_json_name_the_job_the_attempt_and_the_worker(cluster, job):
    server = cluster.start_server("--log-format", "json")
    worker = cluster.start_worker("a", DEVICE, "--log-format", "json")
    job_id = cluster.submit(job, *ENDLESS)
    cluster.wait_until_training(job_id)
    os.kill(worker.ranks()[0].pid, signal.SIGKILL)
    cluster.wait_until_training(job_id, attempt=2)
    hostile = 'x"}\n{"level":"forged'
    Calls(cluster.address).RegisterWorker(worker=registration(hostile))

    def entries(command, **wanted):
        lines = read_json_lines(command.err.read_text())
        assert all(datetime.fromisoformat(line["time"]).tzinfo for line in lines)
        return [line for line in lines if wanted.items() <= line.items()]

    worker_id = entries(worker)[0]["worker_id"]
    assert entries(worker, worker_id=worker_id) == entries(worker)
    assert "has registered" in entries(server, worker_id=worker_id, level="info")[0]["message"]
    for command in (server, worker):
        (setback,) = entries(command, level="warning", job_id=job_id, attempt=1)
        assert "signal 9" in setback["message"]
    assert entries(server, worker_id=hostile.replace("\n", r"\n"), level="info")

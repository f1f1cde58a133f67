"""Every command says what it read, in the same words, and only the job's author sees a row."""

import json
import re
import shutil

import pytest
from harness import BERTH, berth, make_rows, run_program, write_job
from processes import DEVICE, MPIRUN
from rpc import sdk

PRIVATE = "w1 confidential w2"
SAMPLE = f'Sample: text in "text": "{PRIVATE}"'


@pytest.fixture
def job(tmp_path, tiny_model):
    rows = make_rows(12, words=(2, 5))
    rows[0]["text"], rows[4]["text"], rows[5]["text"] = PRIVATE, "", "w3 " * 30
    return write_job(tmp_path / "job", tiny_model, rows, max_steps=2, save_steps=1, max_length=12)


def summary(text):
    blocks = re.finditer(r"^(Data|Text|Sample|Labels|Tokens|Note):.*(\n {8}.*)*", text, re.M)
    return [block.group() for block in blocks]


def files_that_quote_the_row(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path for path in files if PRIVATE.encode() in path.read_bytes()]


def test_local_commands_agree_and_store_no_row(job):
    planned = summary(berth("plan", job, "--devices", DEVICE).stdout)
    for part in (SAMPLE, "1 row cut to max_length, 1 row left out", "(line 6)", "head"):
        assert part in "\n".join(planned)
    assert summary(berth("train", job, "--devices", DEVICE).stderr) == planned
    out = job.parent / "out"
    assert list(out.rglob("manifest.json")) and not files_that_quote_the_row(out)

    for command in ("predict", "evaluate"):
        result = berth(command, out, job.parent / "train.csv", "--devices", DEVICE)
        for part in (SAMPLE, "1 row cut to max_length, 1 row left out", "(line 6)", "Labels: bird"):
            assert part in result.stderr
        assert not summary(result.stdout)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_mpirun_says_it_once_and_stores_no_row(job):
    said = run_program(*MPIRUN, "-np", 2, BERTH, "train", job, "--devices", DEVICE).stderr
    assert said.count(SAMPLE) == 1
    assert not files_that_quote_the_row(job.parent / "out")


def test_a_server_tells_the_submitter_and_nobody_else(job, cluster, capsys):
    planned = summary(berth("plan", job, "--devices", DEVICE).stdout)
    server = cluster.start_server()
    worker = cluster.start_worker("a")
    assert SAMPLE in cluster.run("plan", job, "--server", cluster.address).stdout
    submitted = cluster.run("submit", job)
    assert summary(submitted.stderr) == planned
    job_id = submitted.stdout.strip()

    with sdk.Client(cluster.address) as client:
        spec = sdk.JobSpec(**json.loads(job.read_text()))
        client.cancel(client.submit(spec).id)
        assert summary(capsys.readouterr().err) == planned
        client.cancel(client.submit(spec, quiet=True).id)
        assert not capsys.readouterr().err
        spec.eval_steps = 1
        with pytest.raises(sdk.BerthError, match="eval_steps has no effect"):
            client.submit(spec)

    result = cluster.result(job_id)
    views = [cluster.run(command, job_id, "--json") for command in ("watch", "status", "logs")]
    views += [cluster.run("watch", job_id), cluster.run("jobs", "--json")]
    shown = "".join(view.stdout + view.stderr for view in views)
    assert "left out" in shown
    assert PRIVATE not in shown + server.err.read_text() + worker.err.read_text()
    # The state folders have the training file itself, under its digest.
    quoting = files_that_quote_the_row(
        result.folder, cluster.folder / "server", cluster.folder / "a"
    )
    assert {path.read_bytes() for path in quoting} == {(job.parent / "train.csv").read_bytes()}
    assert "reserve is for" in cluster.run("workers").stderr

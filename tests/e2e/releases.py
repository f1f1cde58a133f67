"""What each release stored, kept in releases/ so that every later one can be shown to open it.

To add a release's archive, run this file with BERTH_BUILD_DIR set to that release's build.

| In the archive | |
|---|---|
| `models/`, `jobs/NAME/` | The inputs |
| `jobs/NAME/out/` | What `berth train` left: a result for "finished", or checkpoints |
| `server/`, `worker/` | The state folders of a cluster that was killed in the middle of "running" |
| `contents.json` | Each submitted job's id, and the steps of the newest checkpoints of "running" |
"""

import json
import shutil
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from harness import berth, make_tiny_model
from processes import DEVICE, Cluster, is_gone, wait_for
from tasks import make_task_rows, write_task_job

ARCHIVES = Path(__file__).with_name("releases")
SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
BEST = {"eval_steps": 1, "load_best_model_at_end": True, "metric_for_best_model": "loss"}
# Each task has a token file and keys of its own, so each is among the jobs that wait in the queue.
QUEUED = {
    "regression": {"optim": "adafactor"},
    "multi-label": {},
    # With the loss as a score, the best model is the first, which only the checkpoint holds.
    "token-classification": BEST | {"greater_is_better": True},
    "masked-lm": {"mlm_probability": 0.3},
    "causal-lm": {"line_by_line": False, "max_length": 12},
    "embedding": {"loss": "softmax", "pooling": "cls"},
}
# Long enough to be caught between two checkpoints.
RUNNING = {"max_steps": 2000, "save_steps": 100, "logging_steps": 100, "learning_rate": 1e-4}
# Each run of `berth train` with this time limit makes one step.
ONE_STEP = ("--time-limit", "1ms")
STOPPED_AT = 2


def write_job(root, name, task, **keys):
    """Its paths are relative, so that it can be unpacked anywhere."""
    model = root / "models" / ("gpt2" if task == "causal-lm" else "bert")
    rows = make_task_rows(task, 20, words=(2, 5), loss=keys.get("loss"))
    keys = {"max_steps": 6, "batch_size": 4, "max_length": 16, "precision": "fp32"} | keys
    job = write_task_job(root / "jobs" / name, model, task, rows[:14], rows[14:], **keys)
    job.write_text(job.read_text().replace(str(root), "../.."))
    return job


def write_inputs(root):
    for family, task, inner in [
        ("bert", "masked-lm", "intermediate_size"),
        ("gpt2", "causal-lm", "n_inner"),
    ]:
        sizes = SIZES | {inner: 8, "max_position_embeddings": 16}
        make_tiny_model(root / "models" / family, None, family=family, task=task, **sizes)
    return {
        "finished": write_job(root, "finished", "classification"),
        "running": write_job(root, "running", "classification", **RUNNING),
    } | {task: write_job(root, task, task, **keys) for task, keys in QUEUED.items()}


def train_here(jobs):
    berth("train", jobs["finished"], "--devices", DEVICE)
    for name in ("token-classification", "embedding"):
        for _ in range(STOPPED_AT):
            berth("train", jobs[name], "--devices", DEVICE, *ONE_STEP, exit_code=75)


def creep_until(rank, condition):
    """Lets a suspended rank train in short bursts."""
    while not condition():
        rank.resume()
        time.sleep(0.002)
        rank.suspend()
        time.sleep(0.1)


def kill_a_busy_cluster(cluster, jobs):
    """The server dies first, so the worker is left with a newer checkpoint than the server's."""
    server = cluster.start_server()
    anonymous = ["unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname old && exec "$@"', ""]
    worker = cluster.start_worker("worker", DEVICE, "--rank-timeout", "10m", launcher=anonymous)
    ids = {"finished": cluster.submit(jobs["finished"])}
    cluster.run("watch", ids["finished"])
    wait_for(lambda: not worker.ranks())

    submitting = cluster.start("submit", jobs["running"])
    while not (ranks := worker.ranks()):
        assert submitting.seconds() < 60
    (rank,) = ranks
    rank.suspend()
    assert submitting.wait() == 0
    ids["running"] = submitting.out.read_text().strip()
    ids |= {task: cluster.submit(jobs[task]) for task in QUEUED}

    def on_server():
        return cluster.status(ids["running"])["checkpoint_step"]

    def on_worker():
        saved = cluster.folder.glob(f"worker/berth.checkpoints/{ids['running']}/checkpoint-*")
        return max(int(folder.name.split("-")[1]) for folder in saved)

    creep_until(rank, lambda: on_server() and on_server() == on_worker())
    steps = {"server": on_server()}
    server.kill()
    creep_until(rank, lambda: on_worker() > steps["server"])
    worker.kill()
    wait_for(lambda: is_gone(rank))
    return {"ids": ids, "checkpoint_steps": steps | {"worker": on_worker()}}


def pack(root, archive, names):
    def disown(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w:xz") as tar:
        for name in names:
            tar.add(root / name, name, filter=disown)


def unpack(archive, folder):
    shutil.unpack_archive(archive, folder)
    return json.loads((folder / "contents.json").read_text())


def main():
    version = berth("--version").stdout.split()[-1]
    with tempfile.TemporaryDirectory(prefix="berth-") as folder, ExitStack() as stack:
        root = Path(folder)
        jobs = write_inputs(root)
        train_here(jobs)
        contents = kill_a_busy_cluster(Cluster(root, stack), jobs)
        (root / "contents.json").write_text(json.dumps(contents))
        names = ["contents.json", "models", "jobs", "server", "worker"]
        pack(root, ARCHIVES / f"{version}.tar.xz", names)


if __name__ == "__main__":
    main()

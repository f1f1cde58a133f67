"""`berth backup` of a live server, and a new server on the copy."""

import hashlib
import shutil

from gangs import LoneJob, Worker
from harness import berth
from processes import Cluster, assert_same_result, snapshot


def back_up_while_training(cluster, lone, to):
    """Checkpoints are being stored and removed all the while."""
    backup = cluster.start("backup", cluster.folder / "server", to)
    lone.creep_until(lambda: backup.process.poll() is not None)
    assert backup.wait() == 0


def restore(cluster, backup, name):
    """On new machines, which have nothing but the copy."""
    shutil.copytree(backup, cluster.folder / name / "server")
    restored = Cluster(cluster.folder / name, cluster.stack)
    restored.start_server("--lease", 3)
    return restored


def states(cluster):
    return {job["id"]: job["state"] for job in cluster.listing("jobs")}


def contents(folder):
    return {path.name: content for path, content in snapshot(folder).items()}


def stored_files(state):
    files = (state / "artifacts").iterdir()
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def test_a_backup_of_a_busy_server_restores_every_job(cluster, quick_job, quick_result, tmp_path):
    cluster.start_server()
    worker = Worker(cluster, "a")
    finished, doomed = cluster.submit(quick_job), cluster.submit(quick_job, "--seed", 1)
    fetched = {job_id: cluster.result(job_id).folder for job_id in (finished, doomed)}
    lone = LoneJob(cluster, worker, quick_job, "--save_steps", 1)
    queued = cluster.submit(quick_job)
    steps = [lone.creep_to_a_checkpoint()]
    copy = tmp_path / "backup"
    back_up_while_training(cluster, lone, copy)
    first, first_files, first_states = (
        restore(cluster, copy, "1"),
        stored_files(copy),
        states(cluster),
    )
    assert states(first) == first_states and first_states[lone.id] == "RUNNING"

    cluster.run("delete", doomed)
    later = cluster.submit(quick_job)
    steps.append(lone.creep_to_a_checkpoint(after=lone.status()["checkpoint_step"]))
    back_up_while_training(cluster, lone, copy)
    second, second_files = restore(cluster, copy, "2"), stored_files(copy)
    assert states(second) == states(cluster) and later in states(second)
    kept = first_files.keys() & second_files.keys()
    assert kept and all(first_files[name] == second_files[name] for name in kept)
    weights = (fetched[doomed] / "model.safetensors").read_bytes()
    assert hashlib.sha256(weights).hexdigest() in first_files.keys() - kept
    assert_same_result(lone.finish(), quick_result)

    for restored in (first, second):
        Worker(restored, "a")
    for restored, step in zip((first, second), steps, strict=True):
        for job_id in states(restored):
            result = restored.result(job_id)
            if job_id in fetched:
                assert contents(result.folder) == contents(fetched[job_id])
            else:
                assert_same_result(result, quick_result)
        news = [event.get("progress", {}) for event in restored.events(lone.id)]
        assert next(each["resumed"]["step"] for each in news if "resumed" in each) >= step
        assert restored.status(queued)["attempt"] == 1


def test_a_backup_never_overwrites_what_is_not_one(cluster, quick_job, tmp_path):
    (tmp_path / "other").mkdir()
    other = Cluster(tmp_path / "other", cluster.stack)
    server = other.start_server()
    other.submit(quick_job)
    server.kill()
    (tmp_path / "papers/artifacts").mkdir(parents=True)
    (tmp_path / "papers/artifacts/thesis.txt").write_text("years of work")
    cluster.start_server()
    job_id = cluster.submit(quick_job)

    for folder in ("other/server", "papers", "server"):
        before = snapshot(tmp_path / folder / "artifacts")
        berth("backup", tmp_path / "server", tmp_path / folder, exit_code=2)
        assert snapshot(tmp_path / folder / "artifacts") == before != {}
    other.start_server()
    assert list(states(cluster)) == [job_id] and list(states(other)) not in ([], [job_id])

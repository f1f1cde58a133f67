"""The state folder of a server of 0.4.0 that had tokens, whose jobs have owners and run names.

To make the archive again, run this file with BERTH_BUILD_DIR set to 0.4.0's build. It has
`server/`, each user's inputs in `jobs/USER/`, and in `contents.json` their jobs' ids by run name.
"""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from harness import make_rows, make_tiny_model, write_rows
from processes import Cluster
from releases import ARCHIVES, SIZES, pack, write_job
from team import Team

ARCHIVE = ARCHIVES / "owned-jobs" / "0.4.0.tar.xz"


def run_jobs(cluster):
    server = Team(cluster).server
    worker = cluster.act_as("rack").start_worker("worker")
    ids = {}
    for seed, user in enumerate(["bob", "alice"]):
        job = write_job(cluster.folder, user, "classification")
        write_rows(job.parent / "train.csv", make_rows(14, seed, words=(2, 5)))
        ids[user] = {"finished": cluster.act_as(user).submit(job, "--run_name", "finished")}
        cluster.run("watch", ids[user]["finished"])
    worker.process.terminate()
    worker.wait()
    ids["alice"]["queued"] = cluster.submit(job, "--run_name", "queued")
    server.kill()
    return ids


def main():
    with tempfile.TemporaryDirectory(prefix="berth-") as folder, ExitStack() as stack:
        root = Path(folder)
        sizes = SIZES | {"intermediate_size": 8, "max_position_embeddings": 16}
        make_tiny_model(root / "models/bert", None, task="masked-lm", **sizes)
        (root / "contents.json").write_text(json.dumps(run_jobs(Cluster(root, stack))))
        pack(root, ARCHIVE, ["contents.json", "models", "jobs", "server"])


if __name__ == "__main__":
    main()

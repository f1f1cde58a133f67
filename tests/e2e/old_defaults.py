"""Runs that 0.4.0 began, each of which 0.5.0's defaults would refuse or read otherwise.

To make the archive again, run this file with BERTH_BUILD_DIR set to 0.4.0's build. For each run it
has `jobs/NAME/out/`, stopped after one step, and `jobs/NAME/unbroken.json`, which is how 0.4.0
itself finished that job. `jobs/markers/finished/` is a whole result.
"""

import json
import shutil
import tempfile
from pathlib import Path

from harness import CLASSES, berth, make_rows, make_tiny_model, train, write_job, write_rows
from processes import DEVICE
from releases import ARCHIVES, ONE_STEP, SIZES, pack
from tasks import make_task_rows, write_task_job

ARCHIVE = ARCHIVES / "old-defaults" / "0.4.0.tar.xz"
RUNS = ["markers", "split", "some-classes", "idle-keys", "column", "empty-cell", "prompts"]
RUNS += ["no-contrast", "end-token", "numbered", "parts-of-speech"]
SHORT = {"max_steps": 4, "batch_size": 4, "max_length": 16, "precision": "fp32"}


def relabelled(names):
    rows = make_rows(20, words=(2, 5))
    return [row | {"label": names[CLASSES.index(row["label"]) % len(names)]} for row in rows]


def write_models(root):
    sizes = SIZES | {"max_position_embeddings": 16}
    bert = make_tiny_model(root / "bert", intermediate_size=8, **sizes)
    gpt2 = make_tiny_model(root / "gpt2", None, family="gpt2", task="causal-lm", n_inner=8, **sizes)
    job = write_task_job(root / "first", bert, "embedding", **SHORT)
    prompted = shutil.move(train(job).folder, root / "prompted")
    shutil.rmtree(job.parent)
    for leftover in [*prompted.glob("report.*"), *prompted.glob("*.jsonl")]:
        leftover.unlink()
    prompts = {"prompts": {"query": "w1 w2 ", "document": "w3 "}}
    (prompted / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    return bert, gpt2, prompted


def write_jobs(root):
    bert, gpt2, prompted = write_models(root / "models")
    jobs = root / "jobs"
    rows = relabelled(["-1", "0", "1"])
    write_job(jobs / "markers", bert, rows[:14], rows[14:], **SHORT)
    keys = {"validation_split": 0.3, "seed": 7, "lr_scheduler_type": "cosine_with_restarts"}
    keys |= {"eval_steps": 1, "load_best_model_at_end": True, "metric_for_best_model": "f1"}
    write_job(jobs / "split", bert, relabelled(["fraud", "legit"])[:10] * 2, **SHORT | keys)
    write_job(jobs / "some-classes", bert, relabelled(CLASSES[1:]), **SHORT)
    unknown = [row | {"text": "zz yy xx " + row["text"][:3]} for row in relabelled(CLASSES)]
    keys = {"lr_scheduler_type": "constant", "warmup_steps": 9, "eval_steps": 2}
    write_job(jobs / "idle-keys", bert, unknown, **SHORT | keys)

    rows = make_task_rows("causal-lm", 20, words=(2, 5))
    column = str(jobs / "column/train.csv")
    keys = {"train_file": column, "line_by_line": None}
    write_task_job(jobs / "column", gpt2, "causal-lm", rows, **SHORT | keys)
    write_rows(Path(column), rows)
    rows = make_task_rows("multi-label", 20, words=(2, 5))
    rows[5]["label"] = ""
    write_task_job(jobs / "empty-cell", bert, "multi-label", rows, **SHORT)
    rows = make_task_rows("embedding", 20, words=(2, 5), loss="multiple-negatives")
    write_task_job(jobs / "prompts", prompted, "embedding", rows, **SHORT)
    write_task_job(jobs / "no-contrast", bert, "embedding", rows, **SHORT | {"batch_size": 1})
    rows = [row | {"text": row["text"] + "<|endoftext|>"} for row in relabelled(CLASSES)]
    write_job(jobs / "end-token", gpt2, rows, **SHORT)

    task = "token-classification"
    rows = [{"tokens": ["w1", f"w{i}"], "tags": ["NN", "VB"]} for i in range(2, 22)]
    keys = {"eval_steps": 1, "load_best_model_at_end": True, "metric_for_best_model": "f1"}
    write_task_job(jobs / "parts-of-speech", bert, task, rows, rows[:4], **SHORT | keys)
    write_task_job(jobs / "numbered", bert, task, rows, **SHORT)
    (jobs / "numbered/train.conll").write_text("0\tw1\tB-bird\n1\tw2\tO\n\n" * 20)


def main():
    with tempfile.TemporaryDirectory(prefix="berth-") as folder:
        root = Path(folder)
        write_jobs(root)
        for name in RUNS:
            job = root / "jobs" / name / "job.json"
            job.write_text(job.read_text().replace(str(root), "../.."))
            whole = train(job, out="finished")
            # Its entity scores of parts of speech meant nothing, and so nor did its best model.
            scores = None if name == "parts-of-speech" else whole.report.get("validation")
            summary = {"losses": whole.column("loss"), "validation": scores}
            job.with_name("unbroken.json").write_text(json.dumps(summary))
            if name != "markers":
                shutil.rmtree(whole.folder)
            berth("train", job, "--devices", DEVICE, *ONE_STEP, exit_code=75)
        pack(root, ARCHIVE, ["models", "jobs"])


if __name__ == "__main__":
    main()

"""The best model and early stopping, as a user meets them."""

import os

import pytest
from harness import CLASSES, Output, berth, make_rows, read_json_lines, write_job
from predictions import evaluate, totals
from processes import DEVICE


def test_a_job_that_overfits_stops_and_keeps_its_best_model_across_a_resume(tmp_path, tiny_model):
    rows = make_rows(60)
    # Learning the training rows well means being sure of these, and wrong.
    for row in rows[40::3]:
        row["label"] = CLASSES[CLASSES.index(row["label"]) - 1]
    keys = {"load_best_model_at_end": True, "early_stopping_patience": 3, "eval_steps": 2}
    job = write_job(tmp_path, tiny_model, rows[:40], rows[40:], max_steps=200, **keys)
    for _ in range(3):
        berth("train", job, "--devices", DEVICE, "--time-limit", "1ms", exit_code=75)
    said = berth("train", job, "--devices", f"2x{DEVICE}", "--tensor_parallel", 2).stderr

    out = tmp_path / "out"
    report = Output(out).report
    lines = read_json_lines((out / "evaluations.jsonl").read_text())
    best = min(lines, key=lambda line: line["loss"])
    assert report["stopped_early"] and report["steps"] == best["step"] + 6 == lines[-1]["step"]
    assert best.items() <= report["validation"].items() and report["best_step"] == best.pop("step")
    assert f"The model is that of step {report['best_step']}" in said
    assert totals(evaluate(out, tmp_path / "validation.csv")) == pytest.approx(
        totals(best), abs=1e-5
    )
    assert "best.safetensors" not in os.listdir(out)
    assert "already finished" in berth("train", job, "--devices", DEVICE).stderr

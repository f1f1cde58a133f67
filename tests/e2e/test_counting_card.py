"""The real command on the host shim's card, in its mode that only counts."""

from harness import make_rows, make_tiny_model, read_json_lines, run_program, write_job

STEPS = 4


def test_a_large_job_is_counted_step_by_step(card, tmp_path):
    # Its arena is too large to compute in. Every batch is the same, so graphs are replayed.
    model = make_tiny_model(
        tmp_path / "model", hidden_size=512, num_attention_heads=8, intermediate_size=4096
    )
    keys = {"max_steps": STEPS, "eval_steps": 3, "precision": "bf16"}
    job = write_job(tmp_path, model, make_rows(8), make_rows(9), **keys)
    counts = tmp_path / "counts.jsonl"
    result = run_program(card(counts=counts), "train", job, "--devices", "cuda:0")

    assert "from tabled rates" in result.stdout + result.stderr
    steps = read_json_lines(counts.read_text())
    # Neither the self-check, the rehearsal nor the evaluations leave a line or add to one.
    assert [step.pop("step") for step in steps] == list(range(1, STEPS + 1))
    assert steps[-2] == steps[-1]
    assert 0 < steps[-1]["launches_outside_graphs"] < steps[-1]["launches"]
    assert steps[-1]["drains"] == 1

"""A run that blows up fails, finite or not, and one that is only noisy does not."""

import pytest
from harness import CLASSES, berth, make_rows, train, write_job
from processes import DEVICE
from safetensors.torch import load_file, save_file
from tasks import make_task_model, write_task_job


def failure(job, *flags, devices=DEVICE):
    said = berth("train", job, "--devices", devices, *flags, exit_code=1).stderr.splitlines()[-1]
    assert "diverged at step" in said and not (job.parent / "out" / "model.safetensors").exists()
    return said


@pytest.mark.parametrize(
    ("task", "loss"),
    [
        ("classification", None),
        ("regression", None),
        ("masked-lm", None),
        ("embedding", "cosine"),
        ("embedding", "multiple-negatives"),
    ],
)
def test_a_blow_up_fails_the_run_even_in_its_last_step(tmp_path, tiny_model, task, loss):
    job = write_task_job(tmp_path, tiny_model, task, loss=loss, validation_file=None)
    for rate, steps in (1e30, 1), (1e6, 8), (100, 1):
        failure(job, "--learning_rate", rate, "--max_steps", steps)


@pytest.mark.parametrize(("task", "rate"), [("classification", 1), ("regression", 0.7)])
def test_so_does_one_that_is_far_from_overflowing(tmp_path, tiny_model, task, rate):
    job = write_task_job(tmp_path, tiny_model, task, learning_rate=rate, max_steps=2)
    assert "sample of the training rows has grown" in failure(job)


def test_every_layout_and_a_resumed_run_fail_alike(tmp_path, tiny_model):
    job = write_job(tmp_path, tiny_model, make_rows(40), learning_rate=1e4, max_steps=10_000)

    def step_of_failure(*flags, **options):
        return failure(job, *flags, **options).split("at step ")[1].split(":")[0]

    pins = ("--data_parallel", 2, "--tensor_parallel", 2)
    assert step_of_failure() == step_of_failure(*pins, devices=f"4x{DEVICE}") == "2"
    berth("train", job, "--devices", DEVICE, "--time-limit", "1ms", exit_code=75)
    assert step_of_failure() == "2"


def test_the_best_model_does_not_hide_a_blow_up(tmp_path, tiny_model):
    rows = make_rows(20)
    keys = {"learning_rate": 100, "warmup_steps": 1, "max_steps": 2, "eval_steps": 1}
    failure(write_job(tmp_path, tiny_model, rows, rows, load_best_model_at_end=True, **keys))


@pytest.mark.parametrize(
    "score",
    [lambda i: 1e6 * i, lambda i: 1e7 * (i == 101), lambda i: 1e-6 * i],
    ids=["large", "heavy-tailed", "small"],
)
def test_regression_row_by_row_raises_no_alarm(tmp_path, tiny_model, score):
    rows = [row | {"label": float(score(i))} for i, row in enumerate(make_rows(200, words=(1, 3)))]
    job = write_job(tmp_path, tiny_model, rows, batch_size=1, max_steps=200, shuffle=False)
    losses = train(job).column("loss")
    assert max(losses) > 1000 * min(losses)


def test_a_kept_head_that_is_sure_and_mostly_wrong_raises_no_alarm(tmp_path):
    model = make_task_model(tmp_path / "model", "bert", "classification")
    weights = load_file(model / "model.safetensors")
    weights["classifier.bias"][0] = 60
    save_file(weights, model / "model.safetensors")
    rows = make_rows(20)
    assert rows[0]["label"] == CLASSES[0]
    losses = train(write_job(tmp_path, model, rows, batch_size=1, shuffle=False)).column("loss")
    assert losses[0] < 1e-6 and max(losses) > 50

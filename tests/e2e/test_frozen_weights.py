"""What frozen weights cost, and what becomes of them in checkpoints and results."""

import json
import re
import shutil

import pytest
import safetensors.torch
import torch
from harness import berth, make_rows, plan, train, write_job
from model_folders import stored_tensors
from oracle import SHIM, mismatches, read_run, run_probe
from partial_cases import PARTIAL_CASES
from processes import DEVICE, Background, wait_for
from splitting import flags_of, pins

LORA = ("--lora_r", 4)
LOWEST = ("--freeze_embeddings", "--freeze_layers", 1)


@pytest.fixture
def job(tmp_path, tiny_model):
    """Its rows are all of the worst length, and its model is a copy."""
    rows = make_rows(16, words=(70, 70))
    model = shutil.copytree(tiny_model, tmp_path / "model")
    return write_job(tmp_path, model, rows, rows, max_length=64, max_steps=4)


def step_once(job, devices, *flags):
    berth("train", job, "--devices", devices, *flags, "--time-limit", "1ms", exit_code=75)


def test_a_frozen_weight_is_held_once_and_has_no_gradient_or_moments(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    job = tmp_path / "job.json"
    job.write_text(json.dumps({"model": str(tmp_path), "max_length": 128}))
    flags = ("--freeze_embeddings", "--freeze_layers", 11)
    for devices, frozen_bytes, trained_bytes in [("cpu@4GiB", 4, 4), ("A10G", 2, 6)]:
        made = plan(job, devices, *flags)
        frozen, part = made["frozen_parameters"], made["devices"][0]
        trained = made["parameters"] - frozen
        assert trained == 7_087_872 + 590_592 + 1_538  # A layer, the pooler and the classifier.
        expected = [frozen_bytes * frozen + trained_bytes * trained, 4 * trained, 8 * trained]
        held = [part[f"{name}_bytes"] for name in ("weight", "gradient", "optimizer")]
        assert held == pytest.approx(expected, rel=0.003)


def test_the_backward_pass_ends_where_nothing_below_trains(job):
    def cost(*flags):
        made = plan(job, "A10G", "--recompute=false", "--micro_batch_tokens", 512, *flags)
        return made["devices"][0]["activation_bytes"], made["predicted_step_seconds"]

    whole, through, above = cost(), cost("--freeze_layers", 1), cost(*LOWEST)
    assert above[0] < through[0] <= whole[0] and above[1] < through[1] < whole[1]


@pytest.mark.parametrize("flags", [LORA, LOWEST])
def test_the_worst_rows_reach_the_plan_exactly(job, flags):
    flags = (*flags, *flags_of(pins(tensor=2)))
    cap = plan(job, f"2x{DEVICE}", *flags)["devices"][0]["planned_bytes"]
    assert train(job, f"2xcpu@{cap}", *flags).report["peak_bytes"] == [cap, cap]


def test_the_result_has_every_bit_of_weights_that_the_card_held_in_16(job):
    keys = {"precision": "bf16", "lora_r": 4, "max_length": 8, "max_steps": 2}
    job.write_text(json.dumps(json.loads(job.read_text()) | keys))
    run_probe(job, SHIM)
    before, after = stored_tensors(job.parent / "model"), stored_tensors(job.parent / "probed")
    assert before.keys() == after.keys()
    for name, weight in before.items():
        if name.endswith(("query.weight", "value.weight")):
            assert torch.linalg.matrix_rank(after[name] - weight, rtol=1e-3) == 4
        else:
            assert torch.equal(after[name], weight) != name.startswith("classifier"), name


@pytest.mark.parametrize(
    "name", ["gpt2-lora-causal", "modernbert-lora", "modernbert-last-layer", "deberta-middle"]
)
def test_a_run_stops_and_carries_on_under_other_layouts(tmp_path, name):
    job = PARTIAL_CASES[name].write(tmp_path, max_steps=4)
    step_once(job, f"2x{DEVICE}", *flags_of(pins(tensor=2)))
    step_once(job, f"3x{DEVICE}", *flags_of(pins(data=3, shard=True)))
    (checkpoint,) = tmp_path.glob("out/*/checkpoint-2")
    counts = json.loads((checkpoint / "manifest.json").read_text())["plan"]
    trained = counts["parameters"] - counts["frozen_parameters"] + counts["adapter_parameters"]
    stem = "adapter_model" if "lora" in name else "trained"
    weights = safetensors.torch.load_file(checkpoint / f"{stem}.safetensors")
    assert sum(weight.numel() for weight in weights.values()) == trained
    resumed, unbroken = train(job, DEVICE), train(job, DEVICE, out="unbroken")
    assert not mismatches(read_run(job, resumed), read_run(job, unbroken))


@pytest.mark.parametrize("flags", [LORA, LOWEST])
def test_the_best_model_is_whole_after_a_stop(job, flags):
    flags = (*flags, "--eval_steps", 1, "--lr_scheduler_type", "constant", "--learning_rate", 3e-4)
    # The highest loss is taken for the best, so that it is an early step's.
    best = (*flags, "--load_best_model_at_end", "--greater_is_better")
    for _ in range(3):
        step_once(job, DEVICE, *best)
    output = train(job, DEVICE, *best)
    step = output.report["validation"]["step"]
    assert step < 4 and not (output.folder / "best.safetensors").exists()
    shorter = train(job, DEVICE, *flags, "--max_steps", step, out="shorter")
    torch.testing.assert_close(
        stored_tensors(output.folder), stored_tensors(shorter.folder), rtol=0, atol=0
    )


@pytest.mark.parametrize("how", ["replaced", "written over"])
def test_a_rank_that_is_started_again_never_takes_other_weights(job, how):
    flags = (*LORA, "--save_steps", 2, "--lr_scheduler_type", "constant", "--max_steps")
    file, other = job.parent / "model/model.safetensors", job.parent / "other.safetensors"
    doubled = {name: 2 * weight for name, weight in stored_tensors(file.parent).items()}
    safetensors.torch.save_file(doubled, other)
    with Background(job.parent / "train", "train", job, "--devices", DEVICE, *flags, 10**7) as run:
        wait_for(lambda: "checkpoint at step" in run.err.read_text())
        if how == "replaced":
            file.rename(job.parent / "original")
            other.rename(file)
        else:
            file.write_bytes(other.read_bytes())
        run.ranks()[0].kill()
        if how == "written over":
            assert run.wait() == 2 and "written over" in run.err.read_text()
            return
        again = r"(?s)Resuming.*?step (\d+)/\d+ +loss (\S+)"
        wait_for(lambda: re.search(again, run.err.read_text()))
        step, loss = re.search(again, run.err.read_text()).groups()
    (job.parent / "original").replace(file)
    unbroken = train(job, DEVICE, *flags, step, out="unbroken")
    assert unbroken.column("loss")[-1] == pytest.approx(float(loss), abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--freeze_layers", 3], "only 2 layers"),
        ([*LORA, "--freeze_layers", 2], "no layer would get an adapter"),
        ([*LORA, "--lora_target_modules", "query, valeu"], '"valeu", which matches none'),
        ([*LORA, "--lora_target_modules", "uery"], "attention.self.query, attention.self.key"),
        ([*LORA, "--lora_target_modules", "word_embeddings"], "matches none"),
        ([*LORA, "--lora_target_modules", "query|value"], "must match a whole name"),
        ([*LORA, "--lora_target_modules", ".*(query"], "missing closing parenthesis"),
        ([*LORA, "--lora_target_modules", r"(.*)*(.*)*(.*)*\d\d\d"], "match limit"),
        ([*LORA, "--lora_target_modules", "x" * 2000], "up to 1024 bytes"),
        (["--lora_alpha", 16], "without `lora_r`"),
    ],
)
def test_keys_that_cannot_be_followed_are_refused_by_name(job, flags, words):
    assert words in berth("plan", job, "--devices", DEVICE, *flags, exit_code=2).stderr


def test_a_plan_says_what_trains(job):
    shown = berth("plan", job, "--devices", DEVICE, *LORA, "--learning_rate", 5e-5).stdout
    # Two factors of 4 × 48 in each of four layers, and a classifier for three labels.
    assert "(1,683 train, 1,536 of them in LoRA adapters)" in shown
    assert (
        "4 layers get adapters of rank 4 and alpha 8: query, value. Adapters usually"
        in " ".join(shown.split())
    )


def test_a_plan_with_no_data_allows_for_a_pretrained_pooler(job):
    flags = ("--train_file", "", "--validation_file", "", "--lora_target_modules", "pooler.dense")
    assert plan(job, DEVICE, *LORA, *flags)["fits"]


def test_a_model_with_nothing_left_to_train_is_refused(tmp_path):
    job = PARTIAL_CASES["mpnet-tables"].write(tmp_path, freeze_layers=2)
    assert "nothing to train" in berth("train", job, "--devices", DEVICE, exit_code=2).stderr

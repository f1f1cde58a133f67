"""`precision: bf16` on CPUs that have the instructions, and on those that lack them."""

import shutil

import pytest
from cases import CASES
from harness import BERTH, Output, make_rows, needs_bf16, run_program, train, write_job
from oracle import beyond_twice_pytorchs_gap
from processes import DEVICE, MPIRUN, assert_same_result, one_rank_each
from splitting import pins

WITHOUT_BF16 = ["env", "ONEDNN_MAX_CPU_ISA=AVX2"]
NEEDS = "needs GPUs of compute capability 8.0 or more, or CPUs with AVX512-BF16 or AMX"


@pytest.fixture
def job(tmp_path, tiny_model):
    """Its rows are all of the worst length."""
    keys = {"precision": "bf16", "dropout": 0.1, "max_steps": 4, "max_length": 64}
    return write_job(tmp_path, tiny_model, make_rows(32, words=(70, 70)), **keys)


@needs_bf16
@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("roberta-pairs", pins()),
        ("gpt2-causal", pins(tensor=2, recompute=True)),
        ("roberta-masked", pins(data=2, shard=True)),
    ],
)
def test_each_layout_stays_within_twice_pytorchs_own_gap(tmp_path, name, layout):
    jobs = [
        CASES[name].write(tmp_path / str(seed), precision="bf16", seed=seed, **layout)
        for seed in (42, 43)
    ]
    assert not beyond_twice_pytorchs_gap(jobs, "cpu", devices=f"2x{DEVICE}")


@needs_bf16
def test_it_reaches_its_plan_exactly_and_resumes_bit_for_bit_in_bf16_alone(job):
    unbroken = train(job, DEVICE, out="unbroken")
    planned = unbroken.report["plan"]
    assert planned["precision"] == "bf16"
    assert unbroken.report["peak_bytes"] == [planned["devices"][0]["planned_bytes"]]
    assert planned["devices"][0]["device"]["rates"]["half_flops"] > 0
    by_default = train(job, DEVICE, "--precision", "auto", out="auto")
    assert by_default.report["plan"]["precision"] == "fp32"
    assert by_default.column("loss") != unbroken.column("loss")

    command = [BERTH, "train", job, "--devices", DEVICE]
    run_program(*command, "--time-limit", "1ms", exit_code=75)
    assert NEEDS in run_program(*WITHOUT_BF16, *command, exit_code=2).stderr
    assert_same_result(train(job, DEVICE), unbroken)


@needs_bf16
def test_a_checkpoint_that_auto_began_on_a_gpu_goes_on_in_bf16(card, job):
    flags = ["--precision", "auto", "--max_length", 8]
    on_card = [card(capability=80), "train", job, "--devices", "cuda:0@256MiB", *flags]
    run_program(*on_card, "--time-limit", "1ms", exit_code=75)
    resumed = train(job, DEVICE, *flags)
    assert resumed.report["plan"]["precision"] == "bf16"
    unbroken = train(job, DEVICE, "--max_length", 8, out="unbroken")
    assert resumed.column("loss")[0] != unbroken.column("loss")[0], "the card took that step"
    assert resumed.column("loss") == pytest.approx(unbroken.column("loss"), rel=2**-7)


def test_a_cpu_without_the_instructions_refuses(job):
    for command in ("plan", "train"):
        result = run_program(*WITHOUT_BF16, BERTH, command, job, "--devices", DEVICE, exit_code=2)
        assert f"precision: bf16 {NEEDS}; use fp32 or auto" in result.stderr


@needs_bf16
@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_under_mpi_only_processes_with_the_instructions_take_part(job):
    rank = [BERTH, "train", job, "--devices", DEVICE]
    lacking = [*WITHOUT_BF16, *rank]
    assert NEEDS in run_program(*MPIRUN, *one_rank_each(lacking, lacking), exit_code=2).stderr
    run_program(*MPIRUN, *one_rank_each(lacking, rank))
    (part,) = Output(job.parent / "out").report["plan"]["devices"]
    assert part["position"] == 1


@needs_bf16
def test_on_a_cluster_only_workers_with_the_instructions_take_it(cluster, job):
    cluster.start_server()
    old = cluster.start_worker("old", launcher=WITHOUT_BF16)
    new = cluster.start_worker("new")
    for job_id in [cluster.submit(job) for _ in range(2)]:
        (part,) = cluster.result(job_id).report["plan"]["devices"]
        assert part["device"]["has_bf16"]
        assert job_id in new.err.read_text()
        assert job_id not in old.err.read_text()

"""`berth doctor`, and a card's self-check as the real commands meet it, on the host shim."""

import json
import os
from pathlib import Path

import psutil
import pytest
from harness import BERTH, Output, find_program, make_rows, run_program, write_job
from processes import MPIRUN, is_gone, wait_for, with_own_mount


def doctor(*launcher, program=BERTH, exit_code=0):
    """The findings by their subject, such as "driver" or "cuda:0 memory"."""
    report = json.loads(
        run_program(*launcher, program, "doctor", "--json", exit_code=exit_code).stdout
    )
    assert report["healthy"] == (exit_code == 0)
    return {f"{each['device']} {each['check']}".strip(): each for each in report["findings"]}


def on_a_bus(folder, *devices):
    """A launcher under which the PCI bus has just these (vendor, class) pairs, and no driver."""
    if Path("/proc/driver/nvidia").exists():
        pytest.skip("this machine has NVIDIA's driver")
    (folder / "pci/devices").mkdir(parents=True)
    for slot, (vendor, kind) in enumerate(devices):
        device = folder / f"pci/devices/0000:0{slot}:00.0"
        device.mkdir()
        (device / "vendor").write_text(f"{vendor}\n")
        (device / "class").write_text(f"{kind}\n")
    return with_own_mount("--bind", folder, "/sys/bus")


def test_a_machine_with_no_gpu_is_healthy(tmp_path):
    findings = doctor(*on_a_bus(tmp_path, ("0x8086", "0x030000")))
    assert findings["driver"]["verdict"] == "skipped"
    assert findings["cpu self-check"]["verdict"] == findings["cpu collectives"]["verdict"] == "ok"


def test_a_card_with_no_driver_is_explained(tmp_path):
    launcher = on_a_bus(tmp_path, ("0x10de", "0x030200"), ("0x10de", "0x040300"))
    words = " ".join(run_program(*launcher, BERTH, "doctor", exit_code=1).stdout.split())
    assert "failed driver this machine has 1 NVIDIA GPU(s), but no driver" in words
    assert "To mend it: Install NVIDIA's driver" in words


def test_a_pods_small_dev_shm_is_named_with_its_fix(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    finding = doctor(*with_own_mount("-t", "tmpfs", "-o", "size=64m", "shm", "/dev/shm"))[
        "shared-memory"
    ]
    assert finding["verdict"] == "warning"
    assert "of 64.0 MiB" in finding["detail"]
    assert "emptyDir" in finding["remedy"]


@pytest.fixture
def job(tmp_path, tiny_model):
    return write_job(tmp_path, tiny_model, make_rows(4, words=(1, 5)), max_steps=1, batch_size=4)


def test_a_path_that_poisons_the_card_is_switched_off_and_the_job_runs(card, job, monkeypatch):
    monkeypatch.setenv("BERTH_PATHS_OFF", "warpgroup-attention,cudnn-attention,graphs")
    program = card(fault="poison", faulty_path="tensor-core-attention")
    said = run_program(program, "train", job).stderr
    assert "WARNING: cuda:0 failed its self-check with tensor-core-attention" in said
    assert "Attention: CUDA failed: an illegal memory access" in said
    assert "Paths off:   tensor-core-attention, warpgroup-attention, cudnn-attention" in said
    (part,) = Output(job.parent / "out").report["plan"]["devices"]
    assert len(part["device"]["paths_off"]) == 4


@pytest.mark.parametrize("command", ["train", "mpirun", "evaluate", "worker"])
def test_a_card_with_a_wrong_op_takes_no_job(card, job, tiny_model, tmp_path, command):
    if command == "mpirun":
        find_program("mpirun")
    program = card(fault="wrong")
    words = {
        "train": [program, "train", job],
        "mpirun": [*MPIRUN, "-np", 1, program, "train", job],
        "evaluate": [program, "evaluate", tiny_model, tmp_path / "train.csv"],
        "worker": [program, "worker", "--state-dir", tmp_path / "w", "--server", "127.0.0.1:1"],
    }
    said = run_program(*words[command], exit_code=1, timeout=60).stderr
    assert "cuda:0 failed its self-check, and takes no job" in said
    assert "in fp32, a classifier, Attention: element" in said
    assert not (tmp_path / "out").exists()


def test_a_librarys_log_stays_out_of_the_result_under_mpirun(card, job):
    find_program("mpirun")
    result = run_program(*MPIRUN, "-np", 1, card(fault="chatter"), "train", job, "--json")
    assert json.loads(result.stdout)["steps"] == 1
    assert "a library's log" in result.stderr


@pytest.mark.parametrize(("fault", "end"), [("crash", "on signal 9"), ("hang", "after 1 s")])
def test_a_card_that_crashes_or_hangs_leaves_no_process(card, job, monkeypatch, fault, end):
    monkeypatch.setenv("BERTH_PATHS_OFF", "all")
    monkeypatch.setenv("BERTH_SELF_CHECK_SECONDS", "1" if fault == "hang" else "60")
    program = card(fault=fault)
    assert f"ended {end}" in run_program(program, "train", job, exit_code=1).stderr
    assert str(program) not in [each.info["exe"] for each in psutil.process_iter(["exe"])]


def test_a_worker_stops_at_once_while_it_checks_its_cards(card, tmp_path):
    with psutil.Popen([card(fault="hang"), "worker", "--state-dir", tmp_path / "state"]) as worker:
        (trial,) = wait_for(worker.children)
        worker.terminate()
        assert worker.wait(timeout=10) == 0
    wait_for(lambda: is_gone(trial))


def test_a_pass_is_remembered_until_the_doctor_finds_a_fault(card, job):
    def warnings():
        notes = json.loads(run_program(card(), "plan", job, "--json").stdout)["notes"]
        return [note for note in notes if note.startswith("WARNING")]

    assert not warnings()
    card(fault="wrong")
    assert not warnings()
    assert doctor(program=card(), exit_code=1)["cuda:0 self-check"]["verdict"] == "failed"
    assert warnings()


def test_a_faulty_path_is_found_once_and_stays_off_until_the_doctor_clears_it(
    card, job, cluster, monkeypatch
):
    def paths_off():
        plan = json.loads(run_program(program, "plan", job, "--json").stdout)
        return set(plan["devices"][0]["device"]["paths_off"]) - set(by_hand), plan["notes"]

    by_hand = ["tensor-core-attention", "warpgroup-attention", "cudnn-attention"]
    monkeypatch.setenv("BERTH_PATHS_OFF", ",".join(by_hand))
    program = card(fault="crash", faulty_path="graphs")
    assert paths_off()[0] == {"graphs"}

    # Any further trial of the path would now outlast the test.
    card(fault="hang")
    monkeypatch.setenv("BERTH_SELF_CHECK_SECONDS", "86400")
    off, notes = paths_off()
    assert off == {"graphs"}
    assert any("with graphs, which is switched off (the check ended" in note for note in notes)
    cluster.start_server()
    worker = cluster.start_worker("worker", "cuda:0", program=program)
    assert "failed its self-check with graphs" in worker.err.read_text()

    doctor(program=card(fault=""))
    assert not paths_off()[0]


def test_the_doctor_names_an_old_card_and_who_holds_a_cards_memory(card):
    old = doctor(program=card(capability=37), exit_code=1)["cuda:0 device"]
    assert "compute capability 3.7" in old["detail"]
    full = doctor(program=card(capability=60, user=os.getpid(), fault="wrong"), exit_code=1)
    holder = f"process {os.getpid()} ({psutil.Process().name()}) with 3.00 GiB"
    assert holder in full["cuda:0 memory"]["detail"]

"""ESM-2 from FASTA, with nothing but the defaults."""

import random

import pytest
import torch
from harness import berth, plan, train
from model_folders import stored_tensors
from peer import load_model
from predictions import predict
from tasks import make_task_model, write_task_job

LENGTHS = (5, 60, 61, 100)


def write_fasta(path, sequences):
    lines = [[f">protein {i}", each[:60], each[60:]] for i, each in enumerate(sequences)]
    path.write_text("".join(f"{line}\n" for record in lines for line in record if line))
    return path


@pytest.fixture
def sequences():
    rng = random.Random(0)
    return ["".join(rng.choices("ACDEFGHIKLMNPQRSTVWY", k=length)) for length in LENGTHS]


def write_masking_job(folder, sequences, **keys):
    model = make_task_model(folder / "model", "esm", "masked-lm")
    fasta = write_fasta(folder / "proteins.fasta", sequences)
    keys |= {"train_file": str(fasta), "validation_file": str(fasta), "line_by_line": None}
    return write_task_job(folder, model, "masked-lm", max_steps=2, weight_decay=0.1, **keys)


def test_each_protein_is_a_row_and_the_contact_head_passes_through(tmp_path, sequences):
    job = write_masking_job(tmp_path, sequences)
    berth("train", job, "--devices", "cpu@256MiB", "--time-limit", "1ms", exit_code=75)
    (checkpoint,) = tmp_path.glob("out/*/checkpoint-1")
    early = stored_tensors(checkpoint)
    output = train(job)
    lengths = output.report["plan"]["data"]["train_lengths"]
    assert (lengths["rows"], lengths["tokens"]) == (4, sum(LENGTHS) + 2 * 4)

    name = "esm.contact_head.regression.weight"
    for kept in (early[name], load_model(output.folder, "masked-lm").get_parameter(name)):
        assert torch.equal(kept, stored_tensors(tmp_path / "model")[name])


def test_residues_in_lower_case_are_not_lost_unseen(tmp_path, sequences):
    sequences[2] = sequences[2][:20] + sequences[2][20:].lower()
    job = write_masking_job(tmp_path, sequences)
    assert sequences[2][20:60] in berth("plan", job, exit_code=2).stderr
    berth("plan", job, "--max_unknown_share", 1)


def test_a_final_stop_changes_nothing_and_any_other_stays(tmp_path, sequences):
    def tokens_and_embeddings(name, texts):
        job = write_masking_job(tmp_path / name, texts)
        files = (job.parent / "model", job.parent / "proteins.fasta")
        return plan(job, "cpu")["data"]["train_lengths"], predict(*files, "--task", "embedding")

    plain = tokens_and_embeddings("plain", sequences)
    assert tokens_and_embeddings("stopped", [each + "*" for each in sequences]) == plain
    lengths, _ = tokens_and_embeddings("inner", [each + "*A" for each in sequences])
    assert lengths["tokens"] == plain[0]["tokens"] + 2 * len(sequences)


def test_fasta_with_the_default_task_is_told_the_right_one(tmp_path, sequences):
    write_masking_job(tmp_path, sequences)
    files = ("--model", tmp_path / "model", "--train_file", tmp_path / "proteins.fasta")
    assert "task: masked-lm" in berth("plan", *files, exit_code=2).stderr

"""Weights as torch.save and save_pretrained write them, whole and damaged."""

import os
import pickle
import zipfile

import pytest
import torch
import transformers
from harness import berth
from model_folders import (
    assert_same_weights,
    load_and_save,
    save_pickled,
    stored_tensors,
    without_weights,
)
from tasks import make_task_model, write_task_job

TASK = "causal-lm"
BIN = "pytorch_model.bin"
FORMS = {"zip": {}, "older": {"_use_new_zipfile_serialization": False}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Its word embeddings take more than one of the pieces in which tensors are read."""
    return make_task_model(tmp_path_factory.mktemp("gpt2"), "gpt2", TASK, vocab_size=6001)


@pytest.fixture
def folder(tmp_path, original):
    return without_weights(tmp_path / "model", original)


def loaded(folder):
    result = load_and_save(folder.parent, folder, TASK)
    weights = {path.name for path in result.folder.iterdir() if "model" in path.name}
    assert weights == {"model.safetensors"}
    return stored_tensors(result.folder)


def refusal(folder):
    job = write_task_job(folder.parent, folder, TASK)
    message = berth("train", job, exit_code=2, timeout=10).stderr
    assert not (folder.parent / "out").exists()
    return message


@pytest.mark.parametrize(
    ("safe", "shard_size", "dtype"),
    [
        (True, "60KB", torch.bfloat16),
        (False, "60KB", torch.float16),
        (False, "1GB", torch.float32),
    ],
)
def test_what_save_pretrained_writes(folder, original, safe, shard_size, dtype):
    model = transformers.AutoModelForCausalLM.from_pretrained(original).to(dtype)
    if safe:
        model.save_pretrained(folder, max_shard_size=shard_size)
    else:
        model.config.save_pretrained(folder)
        save_pickled(model, folder, shard_size)
    assert any(folder.glob("*.index.json")) == (shard_size == "60KB")
    expected = {name: t.to(dtype).float() for name, t in stored_tensors(original).items()}
    assert_same_weights(loaded(folder), expected)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("protocol", "dtype"), [(2, torch.float32), (4, torch.bfloat16)])
def test_views_of_shared_storages(folder, original, form, protocol, dtype):
    tensors = {name: t.to(dtype) for name, t in stored_tensors(original).items()}
    flat = torch.cat([tensor.flatten() for tensor in tensors.values()])
    parts = flat.split([tensor.numel() for tensor in tensors.values()])
    views = {}
    for (name, tensor), part in zip(tensors.items(), parts, strict=True):
        if "wte" in name or "c_fc.weight" in name:
            views[name] = tensor.t().contiguous().t()
        elif "c_proj" in name:
            views[name] = torch.stack([-tensor, tensor, -tensor], dim=-1)[..., 1]
        elif "wpe" in name:
            views[name] = torch.nn.Parameter(torch.cat([-tensor, tensor], dim=1)[:, 48:])
        else:
            views[name] = part.view_as(tensor)
    views["transformer.ln_f.bias"] = flat[7].expand(48)
    expected = {name: view.float() for name, view in views.items()}
    views |= {
        "lm_head.weight": tensors["transformer.wte.weight"],
        "transformer.h.0.attn.bias": torch.ones(1, 1, 8, 8, dtype=torch.uint8),
        "transformer.h.0.attn.masked_bias": torch.tensor(-1e4),
    }
    torch.save(views, folder / BIN, pickle_protocol=protocol, **FORMS[form])
    assert_same_weights(loaded(folder), expected)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_tensors_that_lie_beyond_4_gib(folder, original, form):
    tensors = stored_tensors(original)
    ballast = {"unused": torch.empty(4100 << 20, dtype=torch.uint8)}
    torch.save(ballast | tensors, folder / BIN, **FORMS[form])
    try:
        assert_same_weights(loaded(folder), tensors)
    finally:
        (folder / BIN).unlink()


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("form", FORMS)
def test_anything_but_tensors_is_refused_and_never_run(folder, original, form):
    tensors = stored_tensors(original)
    for contents, cause in [
        (tensors | {"extra": MakesAFolder(folder / "ran")}, "mkdir"),
        ({"model": tensors, "epoch": 3}, '"model", which is not a tensor'),
        (tensors | {"epoch": 3}, '"epoch", which is not a tensor'),
        (list(tensors.values()), "not a dictionary"),
        (torch.nn.Linear(2, 2), "torch.nn.modules.linear.Linear"),
    ]:
        torch.save(contents, folder / BIN, **FORMS[form])
        message = refusal(folder)
        assert BIN in message and cause in message
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("form", [*FORMS, "safetensors"])
def test_a_file_of_the_wrong_size_is_named_at_once(folder, original, form):
    path = folder / (BIN if form in FORMS else "model.safetensors")
    if form in FORMS:
        torch.save(stored_tensors(original), path, **FORMS[form])
    else:
        path.write_bytes((original / path.name).read_bytes())
    whole = path.read_bytes()
    for size in (0, 100, len(whole) // 2, len(whole) - 1, len(whole) + 1, 60 << 30, 65 << 30):
        path.write_bytes(whole)
        os.truncate(path, size)
        assert path.name in refusal(folder), size
    path.unlink()


def test_a_flipped_bit_fails_its_crc(folder, original):
    tensors = stored_tensors(original)
    torch.save(tensors, folder / BIN)
    damaged = bytearray((folder / BIN).read_bytes())
    damaged[damaged.index(tensors["transformer.wte.weight"][-1].numpy().tobytes())] ^= 1
    (folder / BIN).write_bytes(damaged)
    message = refusal(folder)
    assert BIN in message and "CRC" in message


def test_an_archive_saved_without_crcs(folder, original):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(stored_tensors(original), folder / BIN)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same_weights(loaded(folder), stored_tensors(original))


def test_other_files_under_that_name(folder, original):
    (folder / BIN).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS" in refusal(folder)
    (folder / BIN).write_bytes(pickle.dumps({"a": 1}))
    assert "torch.save" in refusal(folder)

    torch.save(stored_tensors(original), folder / "whole.bin")
    with zipfile.ZipFile(folder / "whole.bin") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for compression, changes, cause in [
        (zipfile.ZIP_DEFLATED, {}, "compressed"),
        (zipfile.ZIP_STORED, {"whole/data/0": b"1234"}, "larger than what is stored"),
        (zipfile.ZIP_STORED, {"whole/byteorder": b"big"}, "big-endian"),
        (zipfile.ZIP_STORED, {"whole/data.pkl": b"]" * (1 << 20)}, "opcodes"),
        (zipfile.ZIP_STORED, {"whole/data.pkl": b"]" * (5 << 20)}, "limit"),
    ]:
        with zipfile.ZipFile(folder / BIN, "w", compression) as archive:
            for name, body in (members | changes).items():
                archive.writestr(name, body)
        assert cause in refusal(folder)


def test_a_damaged_or_missing_shard_is_named(folder, original):
    model = transformers.AutoModelForCausalLM.from_pretrained(original)
    model.save_pretrained(folder, max_shard_size="60KB")
    shard = sorted(folder.glob("model-*.safetensors"))[2]
    os.truncate(shard, shard.stat().st_size - 1)
    assert shard.name in refusal(folder)
    shard.unlink()
    assert shard.name in refusal(folder)

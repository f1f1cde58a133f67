"""Which files of a model a job needs. The lists are those of engine/hf/folder.h."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from berth.errors import BerthError
from berth.transfers import require_artifact_name

WEIGHTS_ENTRIES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
TOKENIZER_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "vocab.json",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
]
# The others count only beside the first.
SENTENCE_FILES = [
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
]


@dataclass(frozen=True)
class LocalModel:
    folder: Path
    files: list[str]
    commit: str | None = None


def locate_model(model: str, revision: str, embedding: bool) -> LocalModel:
    """Finds a folder, or else brings what is needed of a hub model into the hub's cache."""
    if Path(model).is_dir():
        if revision:
            raise BerthError(f"model_revision is for hub models, but {model} is a folder")
        return LocalModel(Path(model), needed_files(Path(model), embedding, lambda names: None))

    from huggingface_hub import constants, snapshot_download

    def download(names: list[str], at: str) -> Path:
        try:
            offline = constants.HF_HUB_OFFLINE
            return Path(
                snapshot_download(
                    model, revision=at, allow_patterns=names, local_files_only=offline
                )
            )
        # The errors of the library's HTTP client differ by version, and share no narrower base.
        except Exception as error:
            raise BerthError(
                f"{model!r} is no folder, nor to be had from the hub: {error}"
            ) from error

    folder = download(["config.json"], revision or "main")
    commit = folder.name

    def download_more(names: list[str]) -> None:
        try:
            download(names, commit)
        except BerthError:
            # If the hub is out of reach, the library uses its cache only for a branch or a tag.
            if download(names, revision or "main") != folder:
                raise

    return LocalModel(folder, needed_files(folder, embedding, download_more), commit)


def needed_files(
    folder: Path, embedding: bool, download: Callable[[list[str]], object]
) -> list[str]:
    def present(names: list[str]) -> list[str]:
        download(names)
        return [name for name in names if (folder / name).is_file()]

    if not (folder / "config.json").is_file():
        raise BerthError(f"{folder} is not a model folder: it has no config.json")
    entry = next((name for name in WEIGHTS_ENTRIES if present([name])), None)
    if entry is None:
        raise BerthError(f"{folder} has no weights: it needs one of {', '.join(WEIGHTS_ENTRIES)}")
    shards = shards_of(folder / entry) if entry.endswith(".index.json") else []
    if shards and (missing := set(shards) - set(present(shards))):
        raise BerthError(f"{folder} lacks {min(missing)}, which its {entry} lists")
    sentence = present(SENTENCE_FILES) if embedding and present(SENTENCE_FILES[:1]) else []
    return ["config.json", entry, *shards, *present(TOKENIZER_FILES), *sentence]


def shards_of(index: Path) -> list[str]:
    try:
        names = json.loads(index.read_bytes())["weight_map"].values()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BerthError(f"{index} is not JSON with a weight_map") from None
    return sorted({require_artifact_name(str(name)) for name in names})

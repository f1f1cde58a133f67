"""Which files of a model a job needs. The lists are those of engine/hf/folder.h."""

import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from berth.errors import BerthError
from berth.transfers import PLAIN_NAME, require_artifact_name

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
    "sentencepiece.bpe.model",
    "spm.model",
]
VOCABULARY_FILES = [
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "sentencepiece.bpe.model",
    "spm.model",
]
ADAPTER_FILE = "adapter_config.json"
ADAPTER_WEIGHTS_ENTRIES = ["adapter_model.safetensors", "adapter_model.bin"]
TRAINED_CONFIG_FILE = "trained_config.json"
ADAPTER_JOB_FILE = "adapter_job.json"
SIDE_FILES = ["generation_config.json", "chat_template.jinja"]
CHAT_TEMPLATE = rf"additional_chat_templates/{PLAIN_NAME}\.jinja"
# The second is beside the transformer, wherever the first puts that.
SENTENCE_FILES = [
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
]
DENSE_WEIGHTS_ENTRIES = ["model.safetensors", "pytorch_model.bin"]


@dataclass(frozen=True)
class LocalModel:
    folder: Path
    files: list[str]
    commit: str | None = None


def locate_model(model: str, revision: str, embedding: bool, pooling: str = "") -> LocalModel:
    """Finds a folder, or else brings what is needed of a hub model into the hub's cache."""
    if Path(model).is_dir():
        if revision:
            raise BerthError(f"model_revision is for hub models, but {model} is a folder")
        folder = Path(model)
        return LocalModel(folder, needed_files(model, files_in(folder), folder.joinpath))

    # The errors of the library's HTTP client differ by version, and share no narrower base.
    try:
        if found := download_model(model, revision or "main"):
            return found
        found = cached_model(model, revision or "main")
    except BerthError:
        raise
    except Exception as error:
        raise BerthError(f"{model!r} is no folder, nor to be had from the hub: {error}") from error
    if embedding:
        refuse_guessed_pooling(model, found, pooling)
    return found


def files_in(folder: Path) -> set[str]:
    """With any link that leads nowhere, which must not pass for a file that the model lacks."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return {path.relative_to(folder).as_posix() for path in paths if not path.is_dir()}


def download_model(model: str, revision: str) -> LocalModel | None:
    """None if the hub is out of reach. Its listing alone says which files the model has."""
    from huggingface_hub import HfApi, constants, hf_hub_download

    if constants.HF_HUB_OFFLINE:
        return None
    try:
        listing = HfApi().model_info(
            model, revision=revision, timeout=constants.HF_HUB_ETAG_TIMEOUT
        )
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise BerthError(
                f"{model!r} is no folder, nor a model that the hub will serve at {revision} (HTTP "
                f"{status}). Check the name and HF_TOKEN, or set HF_HUB_OFFLINE=1 to use the cache"
            ) from error
        logging.getLogger("berth").warning("Using the cache for %s, since: %s", model, error)
        return None

    def download(name: str) -> Path:
        return Path(hf_hub_download(model, name, revision=listing.sha))

    files = needed_files(model, {each.rfilename for each in listing.siblings or []}, download)
    paths = [download(name) for name in files]
    # The library notes which commit a branch is at only when it is asked for a file by that.
    hf_hub_download(model, files[0], revision=revision)
    return LocalModel(paths[0].parents[files[0].count("/")], files, listing.sha)


def cached_model(model: str, revision: str) -> LocalModel:
    from huggingface_hub import snapshot_download

    folder = Path(
        snapshot_download(
            model, revision=revision, allow_patterns=["config.json"], local_files_only=True
        )
    )
    return LocalModel(folder, needed_files(model, files_in(folder), folder.joinpath), folder.name)


def refuse_guessed_pooling(model: str, cached: LocalModel, pooling: str) -> None:
    """The cache must have each file that decides how a text is embedded, or mark it absent."""
    marks = cached.folder.parents[1] / ".no_exist" / cached.folder.name
    is_plain = "modules.json" not in cached.files
    if is_plain and pooling:
        return
    for name in SENTENCE_FILES[:1] if is_plain else sentence_files(Path(cached.files[0]).parent):
        if name in cached.files or (marks / name).exists():
            continue
        raise BerthError(
            f"the hub is out of reach, and the cache does not say whether {model} has a {name}, "
            f"which decides how it embeds a text. Run `berth pull {model}` with a network"
            + (", or set `pooling` to take it for a plain transformer" if is_plain else "")
        )


def sentence_files(transformer: Path) -> list[str]:
    modules, encoder, *others = SENTENCE_FILES
    return [modules, (transformer / encoder).as_posix(), *others]


def needed_files(model: str, available: set[str], fetch: Callable[[str], Path]) -> list[str]:
    """Of the names that a model has, those to upload, with its own configuration first."""
    modules = fetch("modules.json") if "modules.json" in available else None
    transformer = Path(*listed_paths(modules, ".Transformer")[:1])
    if (transformer / "config.json").as_posix() not in available:
        transformer = Path()

    def present(names: list[str], within: Path = transformer) -> list[str]:
        return [path for name in names if (path := (within / name).as_posix()) in available]

    config, entries = present(["config.json"]), present(WEIGHTS_ENTRIES)
    templates = sorted(name for name in available if re.fullmatch(CHAT_TEMPLATE, name))
    others = present([*sentence_files(transformer), *SIDE_FILES, *templates], within=Path())
    for dense in map(Path, listed_paths(modules, ".Dense")):
        others += present(["config.json"], dense) + present(DENSE_WEIGHTS_ENTRIES, dense)[:1]
    if ADAPTER_FILE in available:
        if entries:
            raise BerthError(
                f"{model} has a PEFT adapter beside its weights. If those are its base, give the "
                "adapter a folder of its own, and set `base_model` to theirs; if they have it "
                f"merged in, use a copy without {ADAPTER_FILE}"
            )
        if not (weights := present(ADAPTER_WEIGHTS_ENTRIES)):
            raise BerthError(
                f"{model} is a PEFT adapter with no weights: it needs one of "
                + ", ".join(ADAPTER_WEIGHTS_ENTRIES)
            )
        described = present([TRAINED_CONFIG_FILE, ADAPTER_JOB_FILE, *TOKENIZER_FILES])
        return [ADAPTER_FILE, weights[0], *config, *described, *others]
    if not config:
        raise BerthError(f"{model} is not a model folder: it has no config.json")
    if not entries:
        raise BerthError(f"{model} has no weights: it needs one of {', '.join(WEIGHTS_ENTRIES)}")
    shards = shards_of(fetch(entries[0])) if entries[0].endswith(".index.json") else []
    if missing := [shard for shard in shards if not present([shard])]:
        raise BerthError(f"{model} lacks {missing[0]}, which its {entries[0]} lists")
    return [*config, entries[0], *present([*shards, *TOKENIZER_FILES]), *others]


def listed_paths(modules: Path | None, kind: str) -> list[str]:
    """The subfolders of the modules of a kind. A damaged file is the server's to refuse."""
    try:
        listed = json.loads(modules.read_bytes()) if modules else []
        paths = [each["path"] for each in listed if each["type"].endswith(kind)]
        return [path for path in paths if re.fullmatch(PLAIN_NAME, path)]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return []


def shards_of(index: Path) -> list[str]:
    try:
        names = json.loads(index.read_bytes())["weight_map"].values()
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BerthError(f"{index} is not JSON with a weight_map") from None
    return sorted({require_artifact_name(str(name)) for name in names})

"""Which files a job's data is. The rules are those of engine/data/collection_files.h."""

from pathlib import Path

from berth.errors import BerthError

# The judgements that a folder in BEIR's layout stands for, in order of preference.
SPLITS = {"train": ["train"], "validation": ["dev", "test"]}


def file_named(stem: Path, extensions: list[str]) -> Path | None:
    paths = (Path(f"{stem}{end}{packing}") for end in extensions for packing in ("", ".gz"))
    return next((path for path in paths if path.is_file()), None)


def judgements_in(path: Path, role: str) -> Path:
    """The path itself, unless it is such a folder. `role` is train or validation."""
    if not (path / "qrels").is_dir():
        return path
    for split in SPLITS[role]:
        if found := file_named(path / "qrels" / split, [".tsv", ".jsonl"]):
            return found
    raise BerthError(
        f"{path} has no qrels/{SPLITS[role][0]}.tsv. To use other judgements, give their file in "
        f"{path}/qrels"
    )


def collection_files(file: Path, role: str) -> dict[str, Path]:
    """The corpus and the queries that go with a file of judgements, by their names in JobInputs."""
    qrels = file.absolute().parent
    if qrels.name != "qrels":
        return {}
    parts = {part: file_named(qrels.parent / part, [".jsonl"]) for part in ("corpus", "queries")}
    found = {f"{role}_{part}": path for part, path in parts.items() if path}
    if len(found) == 1:
        raise BerthError(
            f"{qrels.parent} needs both corpus.jsonl and queries.jsonl beside its qrels"
        )
    return found

"""Rows that are in memory, written to a file that the command reads."""

import datetime
import decimal
import json
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from berth.errors import BerthError
from berth.keys import is_list, plain

# Cells that JSON lacks, and whose str() is what their owner would call them.
TEXTUAL = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID, Path)


def is_a(value: object, module: str, *names: str) -> bool:
    """Imports nothing: a library that has not been imported has made no object."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, n) for n in names))


def index_of(rows: Any) -> Any:
    """pandas' names for the rows, or None."""
    return rows.index if is_a(rows, "pandas", "DataFrame", "Series") else None


def files_of(key: str, rows: Any, folder: Path, *, strings_are_texts: bool = False) -> list[str]:
    """The paths that `rows` is, or else that of a new file in `folder`, named for `key`."""
    if isinstance(rows, str | os.PathLike):
        return [os.fsdecode(rows)]
    if is_list(rows) and rows and all(isinstance(each, str | os.PathLike) for each in rows):
        if not strings_are_texts or not all(isinstance(each, str) for each in rows):
            return [os.fsdecode(each) for each in rows]
        if all(os.path.isfile(each) for each in rows):
            raise BerthError(
                f"{key} could be texts, or the names of files such as {rows[0]!r}. Give files as "
                "Path objects, and texts as {'text': ...}"
            )
    return [str(write_rows(key, rows, folder))]


def write_rows(key: str, rows: Any, folder: Path) -> Path:
    # Parquet keeps the columns' types, and the names and the order of a ClassLabel's classes.
    parquet = folder / f"{key}.parquet"
    if is_a(rows, "datasets", "DatasetDict", "IterableDatasetDict"):
        raise BerthError(f"{key} takes one split of a data set: choose among {', '.join(rows)}")
    if is_a(rows, "datasets", "Dataset", "IterableDataset"):
        rows.to_parquet(parquet)
    elif is_a(rows, "polars", "DataFrame"):
        rows.write_parquet(parquet)
    elif is_a(rows, "pyarrow", "Table"):
        from pyarrow.parquet import write_table

        write_table(rows, parquet)
    else:
        path = folder / f"{key}.jsonl"
        with path.open("w") as file:
            file.writelines(json_line(key, record) for record in records_of(key, rows))
        return path
    return parquet


def records_of(key: str, rows: Any) -> Iterator[Mapping[Any, Any]]:
    if is_a(rows, "pandas", "Series"):
        rows = rows.astype(object).where(rows.notna(), None)
    elif is_a(rows, "pandas", "DataFrame"):
        names = [str(name) for name in rows.columns]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise BerthError(f"{key} has two columns named {repeated!r}")
        cells = rows.astype(object).where(rows.notna(), None).itertuples(index=False, name=None)
        rows = (dict(zip(names, row, strict=True)) for row in cells)
    elif isinstance(rows, Mapping):
        columns = [plain(column) for column in rows.values()]
        if not all(is_list(each) and len(each) == len(columns[0]) for each in columns):
            raise BerthError(f"{key} is a dict, so its values must be lists of one length")
        names = list(rows)
        rows = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
    elif not isinstance(rows, Iterable) or isinstance(rows, bytes | set | frozenset):
        raise BerthError(
            f"{key} takes a path, a DataFrame, a Dataset or a list of rows, and not a value of the "
            f"type {type(rows).__name__}"
        )
    for number, row in enumerate(rows):
        if isinstance(row, Mapping):
            yield dict(row)
        elif row is None or isinstance(row, str):
            yield {"text": row}
        else:
            raise BerthError(
                f"row {number} of {key} is of the type {type(row).__name__}. A row is a text, or a "
                "dict that names its columns"
            )


def json_line(key: str, record: Mapping[Any, Any]) -> str:
    def cell(value: object) -> object:
        if isinstance(value, TEXTUAL):
            return str(value)
        if hasattr(value, "tolist"):
            return plain(value)
        raise TypeError(f"a cell is of the type {type(value).__name__}")

    try:
        return json.dumps(record, default=cell) + "\n"
    except TypeError as error:
        raise BerthError(f"{key} cannot be read, as {error}; leave that column out") from None

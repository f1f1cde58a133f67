"""Rows that are in memory, written to a file that the command reads."""

import datetime
import decimal
import json
import math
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
    if is_a(rows, "pandas", "DataFrame"):
        if levels := [each for each in rows.index.names if each is not None and each not in rows]:
            rows = rows.reset_index(levels)
        names = [str(name) for name in rows.columns]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise BerthError(f"{key} has two columns named {repeated!r}")
        cells = rows.astype(object).itertuples(index=False, name=None)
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
        elif isinstance(row, str) or is_missing(plain(row)):
            yield {"text": row}
        else:
            raise BerthError(
                f"row {number} of {key} is of the type {type(row).__name__}. A row is a text, or a "
                "dict that names its columns"
            )


def json_line(key: str, record: Mapping[Any, Any]) -> str:
    cells = {}
    for name, value in record.items():
        try:
            cells[str(name)] = json_value(value)
        except TypeError as error:
            raise BerthError(
                f"{key} cannot be read, as its column {name!r} has {error}; drop it"
            ) from None
    return json.dumps(cells) + "\n"


def is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return True
    return value is None or (isinstance(value, float) and math.isnan(value))


def json_value(value: Any) -> Any:
    """An infinity becomes the text that a CSV file would have."""
    if isinstance(value, str):
        return value
    value = plain(value)
    if is_missing(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, TEXTUAL) or is_a(value, "pandas", "Interval", "Period"):
        return str(value)
    if isinstance(value, Mapping):
        return {str(name): json_value(each) for name, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(json_value, value), key=str)
    if is_list(value):
        return [json_value(each) for each in value]
    raise TypeError(f"a value of the type {type(value).__name__}")

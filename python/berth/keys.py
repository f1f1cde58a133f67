"""Python's values as the text that a job's keys take. What that means is the command's affair."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from berth.errors import BerthError


def is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def plain(value: Any) -> Any:
    """NumPy's and pandas' numbers and arrays as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def text_of(key: str, value: object) -> str:
    value = plain(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | int | float):
        return str(value)
    raise BerthError(f"{key} cannot take a value of the type {type(value).__name__}")


def texts_of(key: str, value: Any) -> list[str]:
    """A text for each item of a list, and NAME=VALUE for each of a dict."""
    if isinstance(value, Mapping):
        return [f"{text_of(key, name)}={text_of(key, each)}" for name, each in value.items()]
    if hasattr(value, "to_dict") and hasattr(value, "tolist"):
        # Its index may name the values, in an order of its own, as that of value_counts() does.
        raise BerthError(f"{key} cannot take a Series: give its to_dict() or its tolist()")
    value = plain(value)
    return [text_of(key, each) for each in (value if is_list(value) else [value])]


def flags_of(**options: object) -> list[str]:
    """The command's own flags, but for those that are None or False."""
    return [
        f"--{name}" if value is True else f"--{name}={path_or_text(name, value)}"
        for name, value in options.items()
        if value is not None and value is not False
    ]


def path_or_text(key: str, value: object) -> str:
    """With `~` expanded, as a shell would have."""
    return os.path.expanduser(",".join(texts_of(key, value)))

"""What the functions return. Each prints as the command would show it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from berth.v1.job_pb2 import DataSummary

if TYPE_CHECKING:
    import pandas


def frame_of(records: Iterable[Mapping[str, Any]]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(list(records))


def values_of(classes: Sequence[str]) -> Mapping[str, int]:
    """What the classes' names were in a frame, if they are all whole numbers or truth values."""
    if {name.lower() for name in classes} == {"false", "true"}:
        return {name: name.lower() == "true" for name in classes}
    are_numbers = all(re.fullmatch("0|-?[1-9][0-9]*", name) for name in classes)
    return {name: int(name) for name in classes} if are_numbers else {}


@dataclass(frozen=True)
class ClassScores:
    """How one class, label or type of entity fared. A score over nothing is None."""

    label: str
    precision: float | None
    recall: float | None
    f1: float | None
    support: int
    predicted: int
    roc_auc: float | None = None
    average_precision: float | None = None
    best_threshold: float | None = None
    best_f1: float | None = None


class Scores(Mapping[str, Any]):
    """An evaluation, as in scores["f1"] or scores["confusion_matrix"]."""

    def __init__(self, values: dict[str, Any], description: str) -> None:
        self._values = values
        self._description = description

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            raise KeyError(f"{name!r} is not among {', '.join(self._values)}")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return self._description

    @property
    def classes(self) -> list[ClassScores]:
        """In the model's order. Empty for a task that has none."""
        return [ClassScores(**each) for each in self.get("classes", [])]

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each class."""
        return frame_of(self.get("classes", []))


@dataclass(frozen=True, repr=False)
class Trained:
    """A finished job. It serves as a path, and so as the next call's model."""

    output_dir: Path
    steps: int
    train_loss: float
    validation: Scores | None
    job_id: str | None  # On a server.
    report: dict[str, Any]  # The whole of report.json.

    def __fspath__(self) -> str:
        return str(self.output_dir)

    def __repr__(self) -> str:
        text = f"The model is in {self.output_dir}, after {self.steps:,} steps."
        return f"{text}\n\n{self.validation}" if self.validation else text

    def history(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl."""
        return list(Rows.read(self.output_dir / "metrics.jsonl"))


class Rows(list[dict[str, Any]]):
    """Predictions or mined queries: a dict for each, as the command prints it."""

    SHOWN = 10
    WIDTH = 160
    _index: Any = None
    _are_sentences = False
    _label_values: Mapping[str, int] = {}

    @classmethod
    def read(cls, path: Path, index: Any = None, data: DataSummary | None = None) -> "Rows":
        """`index` is pandas' for the rows that were given, which may be the words of sentences."""
        with path.open("rb") as lines:
            rows = cls(map(json.loads, lines))
        rows._index = index
        if data is not None:
            rows._are_sentences, rows._label_values = data.groups_words, values_of(data.labels)
        return rows

    def __repr__(self) -> str:
        lines = [repr(row) for row in self[: self.SHOWN]]
        lines = [line[: self.WIDTH] + "..." * (len(line) > self.WIDTH) for line in lines]
        if len(self) > self.SHOWN:
            lines.append(f"... {len(self):,} rows in all")
        return "[" + ",\n ".join(lines) + "]"

    def to_pandas(self) -> "pandas.DataFrame":
        """With the index of the DataFrame that was given, so that columns can be assigned to it."""
        frame = frame_of(self)
        if "row" not in frame:
            return frame
        if self._label_values and "label" in frame:
            frame["label"] = frame["label"].map(self._label_values)
        numbers = frame.pop("row")
        if self._are_sentences:  # Numbers would line up with the words' rows, and wrongly.
            return frame.set_axis([f"sentence {number}" for number in numbers])
        return frame.set_axis(numbers if self._index is None else self._index[numbers])


@dataclass(frozen=True)
class Setting:
    """The runs that differ only in their seeds. It has no rank unless each has a score."""

    rank: int | None
    settings: dict[str, Any]
    mean: float | None
    std: float | None
    min: float | None
    max: float | None
    runs: list[dict[str, Any]] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Ranking:
    """A sweep or a comparison, best first."""

    metric: str
    greater_is_better: bool
    ranking: list[Setting]
    runs: list[dict[str, Any]]
    notes: list[str]
    page: Path
    description: str

    @classmethod
    def of(cls, fields: dict[str, Any], description: str) -> "Ranking":
        runs = fields["runs"]
        ranking = [
            Setting(**each | {"runs": [runs[place] for place in each["runs"]]})
            for each in fields["ranking"]
        ]
        page = Path(fields["page"]).absolute()
        return cls(**fields | {"ranking": ranking, "page": page}, description=description)

    def __repr__(self) -> str:
        return "\n".join([self.description, *self.notes])

    def to_pandas(self) -> "pandas.DataFrame":
        """A row for each setting."""
        rows = [asdict(each) | {"runs": len(each.runs)} for each in self.ranking]
        return frame_of({"rank": row["rank"], **row.pop("settings"), **row} for row in rows)

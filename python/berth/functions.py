"""The commands as functions.

A job is a file's path or a dict, with any further keys as keywords. Each function runs on this
machine's `devices`, or else on `server`: its HOST:PORT, or a Client that has its credentials.
`quiet` hides the messages and the progress.
"""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from berth.client import Client
from berth.command import Command, JobLike, StrPath
from berth.errors import BerthError, JobFailed, Refused
from berth.keys import flags_of, is_list, plain, text_of, texts_of
from berth.messages import Job, Plan
from berth.results import Ranking, Rows, Scores, Trained
from berth.tables import files_of, index_of

Server = str | Client | None
# A folder, a hub id, what train() returned, or a finished job.
Model = StrPath | Job


def command_for(name: str, server: Server, quiet: bool, flags: Iterable[str]) -> Command:
    client = Client(server) if isinstance(server, str) else server
    command = (client.command if client else Command)(name, ["--json", *flags], quiet=quiet)
    command.is_a_job = True
    return command


def name_of(model: Model) -> str:
    return f"job:{model.id}" if isinstance(model, Job) else text_of("model", model)


def train(
    job: JobLike = None,
    /,
    *,
    devices: str | None = None,
    server: Server = None,
    time_limit: str | float | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Trained:
    """Runs the job, or carries it on, and writes its output_dir.

    After Ctrl-C, or once `time_limit` has raised Stopped, the same call carries on.
    """
    flags = flags_of(devices=devices, time_limit=duration_of(time_limit), overwrite=overwrite)
    with command_for("train", server, quiet, flags) as command:
        command.add_job(job, keys)
        command.run()
        report = command.read_json()
    scores = report.get("validation")
    return Trained(
        output_dir=command.output_dir.absolute(),
        steps=report["steps"],
        train_loss=report["train_loss"],
        validation=scores and Scores(scores, command.scores_text),
        job_id=command.job.id if command.job else None,
        report=report,
    )


def plan(
    job: JobLike = None,
    /,
    *,
    devices: str | None = None,
    server: Server = None,
    quiet: bool = False,
    **keys: Any,
) -> Plan:
    """Checks the data and sizes the job, which need not fit. `devices` may name cards: "4xA10G"."""
    with command_for("plan", server, quiet, flags_of(devices=devices)) as command:
        command.add_job(job, keys)
        try:
            command.run()
        except Refused as refusal:
            if refusal.plan is None:
                raise
            return Plan(refusal.plan.message, f"{refusal.plan}\n\n{refusal}")
    assert command.plan is not None
    return command.plan


def predict(
    model: Model,
    rows: Any = None,
    *,
    devices: str | None = None,
    server: Server = None,
    quiet: bool = False,
    **keys: Any,
) -> Rows:
    """A prediction for each row, in order. `rows` is as a job's train_file, or a list of texts."""
    if keys.get("output_format") is not None:
        raise BerthError("output_format has no effect here: use the result's to_pandas()")
    with command_for("predict", server, quiet, flags_of(devices=devices)) as command:
        run_model(command, model, rows, keys)
        return Rows.read(command.output, index_of(rows), command.data())


def evaluate(
    model: Model,
    rows: Any = None,
    *,
    devices: str | None = None,
    server: Server = None,
    quiet: bool = False,
    **keys: Any,
) -> Scores:
    """The model's loss and metrics on labelled rows, and each class's."""
    with command_for("evaluate", server, quiet, flags_of(devices=devices)) as command:
        run_model(command, model, rows, keys)
        return Scores(command.read_json(), command.scores_text)


def mine(
    model: Model,
    rows: Any = None,
    *,
    num_negatives: int | None = None,
    range_min: int | None = None,
    range_max: int | None = None,
    margin: float | None = None,
    relative_margin: float | None = None,
    devices: str | None = None,
    server: Server = None,
    quiet: bool = False,
    **keys: Any,
) -> Rows:
    """Each query with hard negatives, as train() takes them for a train_file."""
    flags = flags_of(num_negatives=num_negatives, range_min=range_min, range_max=range_max)
    flags += flags_of(margin=margin, relative_margin=relative_margin, devices=devices)
    with command_for("mine", server, quiet, flags) as command:
        run_model(command, model, rows, keys)
        return Rows.read(command.output)


def sweep(
    job: JobLike = None,
    /,
    *,
    vary: Mapping[str, Iterable[Any]],
    metric: str | None = None,
    devices: str | None = None,
    server: Server = None,
    time_limit: str | float | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Ranking:
    """Runs the job with each combination of the values in `vary`, and ranks them.

    If some runs fail it warns, and their settings have no rank. It raises if none has one.
    """
    flags = [f"--vary={key}={varied_values(key, values)}" for key, values in vary.items()]
    flags += flags_of(metric=metric, devices=devices, overwrite=overwrite)
    flags += flags_of(time_limit=duration_of(time_limit))
    with command_for("sweep", server, quiet, flags) as command:
        command.add_job(job, keys)
        try:
            command.run()
        except JobFailed as failure:
            fields = command.read_json() if command.output.stat().st_size else {"ranking": []}
            if not any(each["rank"] for each in fields["ranking"]):
                raise
            warnings.warn(str(failure), stacklevel=2)
        else:
            fields = command.read_json()
        return Ranking.of(fields, command.scores_text)


def compare(
    *runs: Model | list[Model],
    metric: str | None = None,
    output: StrPath | None = None,
    server: Server = None,
    quiet: bool = False,
) -> Ranking:
    """Ranks output folders, folders of those, or jobs, and writes a page of their curves."""
    with command_for("compare", server, quiet, flags_of(metric=metric, output=output)) as command:
        listed = [each for run in runs for each in (run if isinstance(run, list) else [run])]
        command.add_words(*map(name_of, listed))
        command.run()
        return Ranking.of(command.read_json(), command.scores_text)


def run_model(command: Command, model: Model, rows: Any, keys: Mapping[str, Any]) -> None:
    command.add_words(name_of(model))
    if rows is not None:
        command.add_words(*files_of("rows", rows, command.folder, strings_are_texts=True))
    command.add_job(None, keys)
    try:
        command.run()
    except BerthError as error:
        if isinstance(rows, str) and not os.path.exists(rows) and rows in str(error):
            error.add_note("A string is the path of a file. Put a text in a list.")
        raise


def duration_of(limit: str | float | None) -> str | None:
    """A number is of seconds."""
    return limit if limit is None or isinstance(limit, str) else f"{text_of('time_limit', limit)}s"


def varied_values(key: str, values: Any) -> str:
    """As --vary takes them: A,B or [A,B],[C]."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise BerthError(f"vary takes a list of values for {key}, and not {values!r:.80}")
    words = []
    for value in values:
        if value is None:
            raise BerthError(f"vary cannot take None for {key}: write the value that is meant")
        texts = texts_of(key, value)
        if any(set(text) & set(",[]") or text != text.strip() for text in texts):
            raise BerthError(
                f"vary cannot take {value!r:.80} for {key}: a value has no comma or bracket, and "
                "no space at its ends"
            )
        is_single = not is_list(plain(value)) and not isinstance(value, Mapping)
        words.append(texts[0] if is_single else f"[{','.join(texts)}]")
    return ",".join(words)

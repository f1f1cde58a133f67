"""A server's jobs."""

import os
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from berth.command import Command, JobLike, StrPath
from berth.errors import BerthError, JobFailed
from berth.keys import flags_of
from berth.messages import Job, State
from berth.v1 import api_pb2 as api
from berth.v1.caller_pb2 import CallerNews

# An id, 4 or more of its first digits, a run_name, or the job itself.
JobName = str | Job


class Client:
    """A berth server, as any thread may use it.

    The first three arguments default to BERTH_SERVER, BERTH_TLS_CA and BERTH_TOKEN_FILE. A token
    goes beyond loopback without TLS only if `insecure`. Once the server has answered, a call that
    is cut off carries on by itself, until the server has been away for `patience` seconds.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        tls_ca: StrPath | None = None,
        token_file: StrPath | None = None,
        insecure: bool = False,
        patience: float = 120,
    ) -> None:
        def setting(given: StrPath | None, variable: str) -> str | None:
            path = given or os.environ.get(variable)
            return os.path.abspath(os.path.expanduser(path)) if path else None

        self._flags = flags_of(
            server=server or os.environ.get("BERTH_SERVER") or "127.0.0.1:7411",
            tls_ca=setting(tls_ca, "BERTH_TLS_CA"),
            token_file=setting(token_file, "BERTH_TOKEN_FILE"),
            insecure=insecure,
        )
        self._patience = patience
        self._has_answered = False
        self._commands: weakref.WeakSet[Command] = weakref.WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the calls that are under way. Their jobs carry on."""
        for command in list(self._commands):
            command.stop()

    def submit(
        self,
        spec: JobLike = None,
        *,
        idempotency_key: str | None = None,
        quiet: bool = False,
        shared: bool = False,
        **keys: Any,
    ) -> Job:
        """Uploads what the server lacks of the model and the data, and queues the job.

        The job is given as to train(). Submitting it again with the same key gives the same job.
        `shared` is as share(). Raises Refused if it fits none of the server's devices.
        """
        flags = ["--json", *flags_of(idempotency_key=idempotency_key, shared=shared)]
        with self.command("submit", flags, quiet=quiet) as command:
            command.add_job(spec, keys)
            if "output_dir" not in keys:  # As a job file's, it is left for train().
                command.drop_key("output_dir")
            return self._job_from(command)

    def get(self, job_id: JobName) -> Job:
        return self._call("status", job_id)

    def jobs(
        self,
        *,
        states: Iterable[int | str] = (),
        owner: str | None = None,
        run_name: str | None = None,
    ) -> Iterator[Job]:
        """Yields the jobs that the caller may read and that pass each filter, newest first."""
        states = [states] if isinstance(states, str) else states
        names = [each if isinstance(each, str) else State(each).name for each in states]
        flags = flags_of(state=names or None, owner=owner, run_name=run_name)
        for news in self._news("jobs", flags):
            if news.HasField("job"):
                yield Job(news.job, news.description)

    def watch(self, job_id: JobName, *, after: int = 0) -> Iterator[api.JobEvent]:
        """Yields each event with a sequence above `after`, once and in order, to the job's end."""
        for news in self._news("watch", ["--json"], job_id):
            if news.HasField("job"):
                return
            if news.event.sequence > after:
                yield news.event

    def logs(self, job_id: JobName, *, follow: bool = False) -> Iterator[api.LogLine]:
        """Yields what the job's processes have written so far or, with `follow`, to its end."""
        for news in self._news("logs", flags_of(follow=follow), job_id):
            if news.HasField("log_line"):
                yield news.log_line

    def cancel(self, job_id: JobName) -> Job:
        """Stops the job, unless it has ended already. Its newest checkpoint is kept."""
        return self._call("cancel", job_id)

    def retry(self, job_id: JobName, *, idempotency_key: str | None = None) -> Job:
        """Queues a new job that carries on from the checkpoint of a failed or cancelled one.

        With no checkpoint it starts over. Retrying again with the same key gives the same job.
        """
        return self._call("retry", job_id, flags_of(idempotency_key=idempotency_key))

    def share(self, job_id: JobName, *, undo: bool = False) -> Job:
        """Lets every user read the job, its log and its model, though not its data."""
        return self._call("share", job_id, flags_of(undo=undo))

    def wait(self, job_id: JobName, *, quiet: bool = True) -> Job:
        """Returns the job once it has succeeded. Raises JobFailed if it ends in another way."""
        return self._call("watch", job_id, quiet=quiet)

    def fetch(self, job_id: JobName, folder: StrPath) -> Path:
        """Downloads a job's result, and replaces nothing. Raises JobFailed if it has none."""
        job = self.get(job_id)
        if job.state in (api.JOB_STATE_QUEUED, api.JOB_STATE_RUNNING):
            raise BerthError(f"job {job.id} has not finished; wait() or watch() waits for it")
        if job.state != api.JOB_STATE_SUCCEEDED:
            raise JobFailed.of(job)
        return self._download(job, folder)

    def fetch_checkpoint(self, job_id: JobName, folder: StrPath) -> Path:
        """Downloads the checkpoint of a failed or cancelled job, as a model.

        Returns where it is: `checkpoint-STEP` within the folder.
        """
        job = self.get(job_id)
        if not job.checkpoint_model:
            raise BerthError(
                f"job {job.id} has no checkpoint to fetch; only a failed or cancelled job may"
            )
        return self._download(job, folder) / f"checkpoint-{job.checkpoint_step}"

    def command(self, name: str, flags: Iterable[str] = (), *, quiet: bool = True) -> Command:
        """For this package's own use: a command that goes to this server."""
        command = Command(name, [*self._flags, *flags], quiet=quiet)
        command.request.patience_seconds = self._patience
        command.request.server_has_answered = self._has_answered
        self._commands.add(command)
        return command

    def _job_from(self, command: Command) -> Job:
        command.run()
        self._has_answered = True
        assert command.job is not None
        return command.job

    def _call(self, name: str, job: JobName, flags: Iterable[str] = (), quiet: bool = True) -> Job:
        with self.command(name, flags, quiet=quiet) as command:
            command.add_words(id_of(job))
            return self._job_from(command)

    def _news(self, name: str, flags: Iterable[str], *jobs: JobName) -> Iterator[CallerNews]:
        with self.command(name, flags) as command:
            command.add_words(*map(id_of, jobs))
            for news in command.news():
                self._has_answered |= not news.HasField("failure")
                yield news

    def _download(self, job: Job, folder: StrPath) -> Path:
        with self.command("fetch") as command:
            command.add_words(job.id, folder)
            command.run()
        return Path(folder).expanduser()


def id_of(job: JobName) -> str:
    return job.id if isinstance(job, Job) else job

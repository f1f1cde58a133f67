"""One run of the `berth` command. cli/caller.h is the other end."""

import contextlib
import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from berth.display import open_display
from berth.errors import BerthError, JobFailed, Refused, ServerError, Stopped
from berth.keys import texts_of
from berth.messages import Job, Plan
from berth.tables import files_of
from berth.v1.api_pb2 import JOB_STATE_CANCELLED, JOB_STATE_FAILED
from berth.v1.caller_pb2 import CallerNews, CallerRequest, CommandFailure
from berth.v1.job_pb2 import DataSummary, JobSpec

StrPath = str | os.PathLike[str]
# A job file, or its keys.
JobLike = StrPath | Mapping[str, Any] | JobSpec | None

FRAME_SIZE = struct.Struct("=I")
BAD_INPUT, DOES_NOT_FIT, STOPPED = 2, 3, 75


def find_program() -> str:
    """The wheel has its own. The package alone uses the one that is installed."""
    bundled = Path(__file__).parents[1] / "berth_command/berth"
    if found := shutil.which(bundled) or shutil.which("berth"):
        return str(found)
    raise BerthError("the command `berth` is not on the PATH: install the wheel berth-train")


def keys_of(job: JobLike) -> dict[str, Any]:
    if isinstance(job, JobSpec):
        return {field.name: value for field, value in job.ListFields()}
    if job is None or isinstance(job, Mapping):
        return dict(job or {})
    raise BerthError(f"a job is a file's path or a dict, and not of the type {type(job).__name__}")


class Command:
    """Add to its `request`, and then run it once, within `with`."""

    def __init__(self, name: str, flags: Iterable[str] = (), *, quiet: bool = False) -> None:
        self.request = CallerRequest(words=map(os.fsencode, [name, *flags, "--"]))
        # Whether it stands for a job's work, so that its own failure or refusal is the job's.
        self.is_a_job = False
        self._display = open_display(quiet)
        self._socket: socket.socket | None = None
        self._unread = bytearray()
        self._failure: CommandFailure | None = None
        # The last that the command has told of each.
        self.plan: Plan | None = None
        self.job: Job | None = None
        self.output_dir = Path()
        self.scores_text = ""

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="berth-"))
        self.request.scratch_folder = os.fsencode(self.folder)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder)

    def add_words(self, *words: StrPath) -> None:
        self.request.words.extend(os.fsencode(os.path.expanduser(word)) for word in words)

    def add_job(self, job: JobLike, keys: Mapping[str, Any]) -> None:
        """`keys` override the job's own. One that is None is not given."""
        if isinstance(job, str | os.PathLike):
            self.add_words(job)
            job = None
        given = {key: value for key, value in keys.items() if value is not None}
        for key, value in (keys_of(job) | given).items():
            if value is None:
                continue
            if isinstance(value, Job):
                value = f"job:{value.id}"
            holds_rows = key in ("train_file", "validation_file")
            texts = files_of(key, value, self.folder) if holds_rows else texts_of(key, value)
            for text in texts or [""]:
                self.request.keys.add(name=key, value=text.encode(errors="surrogatepass"))

    def drop_key(self, name: str) -> None:
        for key in [each for each in self.request.keys if each.name == name]:
            self.request.keys.remove(key)

    def data(self) -> DataSummary:
        """What it found in the rows, once it has run."""
        plan = self.job.plan if self.job else self.plan
        return plan.data if plan else DataSummary()

    def run(self) -> None:
        for _ in self.news():
            pass

    def news(self) -> Iterator[CallerNews]:
        """Runs it, shows its messages, and yields the rest. Raises if it fails.

        Ctrl-C lets it stop in good order, as with a checkpoint, and a second one kills it.
        """
        self.request.shows_bars = self._display.shows_bars
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs, self.output.open("wb") as out, (self.folder / "errors").open("wb") as errors:
            theirs.settimeout(None)
            # In its own session, it hears of Ctrl-C once, from us.
            process = subprocess.Popen(
                [find_program(), "__caller"],
                stdin=theirs.fileno(),
                stdout=out,
                stderr=errors,
                start_new_session=True,
            )
        try:
            request = self.request.SerializeToString()
            with contextlib.suppress(ConnectionError):
                self._socket.sendall(FRAME_SIZE.pack(len(request)) + request)
            yield from self._receive(self._socket)
        except BaseException:
            self.stop()
            try:
                for _ in self._receive(self._socket):
                    pass
            except BaseException:
                process.kill()
                raise
            if self._failure and process.wait() == STOPPED:
                self._display.say(self._failure.message)
            raise
        finally:
            self._socket.close()
            process.wait()
            self._display.close()
        if process.returncode != 0:
            raise self._error(process.returncode)

    def stop(self) -> None:
        """As SIGTERM would. Any thread may call it."""
        with contextlib.suppress(OSError):
            if self._socket:
                self._socket.shutdown(socket.SHUT_WR)

    @property
    def output(self) -> Path:
        """What it has written to standard output."""
        return self.folder / "output"

    def read_json(self) -> Any:
        return json.loads(self.output.read_bytes())

    def _receive(self, link: socket.socket) -> Iterator[CallerNews]:
        while (frame := self._next_frame(link)) is not None:
            news = CallerNews.FromString(frame)
            match news.WhichOneof("kind"):
                case "message":
                    self._display.say(self._without_folder(news.message))
                    continue
                case "bar":
                    self._display.draw(news.bar.fraction, news.bar.text)
                    continue
                case "failure":
                    self._failure = news.failure
                case "plan":
                    self.plan = Plan(news.plan, self._without_folder(news.description))
                case "job":
                    self.job = Job(news.job, news.description)
                case "output_dir":
                    self.output_dir = Path(os.fsdecode(news.output_dir))
                    self.scores_text = news.description
                case None:
                    self.scores_text = news.description
            yield news

    def _next_frame(self, link: socket.socket) -> bytes | None:
        while True:
            if len(self._unread) >= FRAME_SIZE.size:
                end = FRAME_SIZE.size + FRAME_SIZE.unpack_from(self._unread)[0]
                if len(self._unread) >= end:
                    frame = bytes(self._unread[FRAME_SIZE.size : end])
                    del self._unread[:end]
                    return frame
            try:
                received = link.recv(1 << 16)
            except ConnectionResetError:
                return None
            if not received:
                return None
            self._unread += received

    def _without_folder(self, text: str) -> str:
        """Rows that were in memory then go by their key."""
        return text.replace(f"{self.folder}/", "")

    def _error(self, exit_code: int) -> BerthError:
        failed, refused = (JobFailed, Refused) if self.is_a_job else (BerthError, BerthError)
        if self._failure is None:
            said = (self.folder / "errors").read_text(errors="replace").strip()
            end = f"on signal {-exit_code}" if exit_code < 0 else f"with code {exit_code}"
            return failed(f"{find_program()} ended {end}" + (said and f": {said}"))
        message = self._without_folder(self._failure.message)
        if self.plan and not self.plan.fits:
            return Refused(message, self.plan)
        if self._failure.HasField("status_code"):
            import grpc

            codes = {code.value[0]: code for code in grpc.StatusCode}
            return ServerError(message, codes[self._failure.status_code])
        if self.job and self.job.state in (JOB_STATE_FAILED, JOB_STATE_CANCELLED):
            return JobFailed.of(self.job)
        kinds = {BAD_INPUT: BerthError, DOES_NOT_FIT: refused, STOPPED: Stopped}
        return kinds.get(exit_code, failed)(message)

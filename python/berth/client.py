"""The client itself."""

import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from berth.connection import Connection, StrPath
from berth.errors import BerthError, JobFailed, Refused
from berth.model_files import locate_model
from berth.transfers import Transfers
from berth.v1 import api_pb2 as api
from berth.v1.api_pb2_grpc import JobServiceStub
from berth.v1.job_pb2 import JobSpec


class Client:
    """A connection to a berth server, which any thread may use.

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
        self._connection = Connection(server, tls_ca, token_file, insecure, patience)
        self._transfers = Transfers(self._connection)
        self._jobs = JobServiceStub(self._connection.channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.channel.close()

    def submit(
        self, spec: JobSpec, *, idempotency_key: str | None = None, quiet: bool = False
    ) -> api.Job:
        """Uploads what the server lacks of the model and the data, and queues the job.

        `spec.model` is a folder or a hub id. Submitting again with the same key gives the same job.
        Unless `quiet`, what the server found in the files is printed on standard error.
        Raises Refused if it fits none of the server's devices.
        """
        if not spec.model or not spec.train_file:
            raise BerthError("a job needs a model and a train_file")
        request = api.SubmitJobRequest(
            spec=spec, idempotency_key=idempotency_key or secrets.token_hex(16)
        )
        upload, inputs = self._transfers.upload, request.inputs
        inputs.train_file.CopyFrom(upload("train_file", Path(spec.train_file)))
        if spec.validation_file:
            inputs.validation_file.CopyFrom(upload("validation_file", Path(spec.validation_file)))
        embedding = spec.task.lower() == "embedding"  # The server ignores case too.
        model = locate_model(spec.model, spec.model_revision, embedding, spec.pooling)
        inputs.model_files.extend([upload(name, model.folder / name) for name in model.files])
        if model.commit:
            request.spec.model_revision = model.commit

        # The server reads all of the data before it answers.
        reply: api.SubmitJobResponse = self._connection.call(self._jobs.SubmitJob, request, None)
        if reply.summary and not quiet:
            print(reply.summary, file=sys.stderr)
        if reply.HasField("refusal"):
            raise Refused(reply.refusal)
        return reply.job

    def get(self, job_id: str) -> api.Job:
        return self._connection.call(self._jobs.GetJob, api.GetJobRequest(job_id=job_id)).job

    def watch(self, job_id: str, *, after: int = 0) -> Iterator[api.JobEvent]:
        """Yields each event with a sequence above `after`, once and in order, to the job's end."""
        request = api.WatchJobRequest(job_id=job_id, after_sequence=after)
        for batch in self._connection.follow(self._jobs.WatchJob, request):
            for event in batch.events:
                request.after_sequence = event.sequence
                yield event

    def logs(self, job_id: str, *, follow: bool = False) -> Iterator[api.LogLine]:
        """Yields what the job's processes have written so far or, with `follow`, to its end."""
        request = api.GetJobLogsRequest(job_id=job_id, follow=follow)
        for batch in self._connection.follow(self._jobs.GetJobLogs, request):
            for line in batch.lines:
                request.after_sequence = line.sequence
                yield line

    def cancel(self, job_id: str) -> api.Job:
        """Stops the job for good, unless it has ended already."""
        return self._connection.call(self._jobs.CancelJob, api.CancelJobRequest(job_id=job_id)).job

    def wait(self, job_id: str) -> api.Job:
        """Returns the job once it has succeeded. Raises JobFailed if it ends in another way."""
        for _ in self.watch(job_id):
            pass
        job = self.get(job_id)
        if job.state != api.JOB_STATE_SUCCEEDED:
            raise JobFailed(job)
        return job

    def fetch(self, job_id: str, folder: StrPath) -> Path:
        """Downloads a job's model into a folder that is new or empty, or holds it already."""
        job = self.get(job_id)
        if job.state in (api.JOB_STATE_QUEUED, api.JOB_STATE_RUNNING):
            raise BerthError(f"job {job.id} has not finished; wait() or watch() waits for it")
        if job.state != api.JOB_STATE_SUCCEEDED:
            raise JobFailed(job)
        self._transfers.download_all(job.outputs, Path(folder))
        return Path(folder)

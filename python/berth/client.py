"""The client itself."""

import secrets
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from berth.adapters import locate_job_model, remember_base
from berth.connection import Connection, StrPath
from berth.data_files import collection_files, judgements_in
from berth.errors import BerthError, JobFailed, Refused
from berth.transfers import Transfers
from berth.v1 import api_pb2 as api
from berth.v1.api_pb2_grpc import JobServiceStub
from berth.v1.job_pb2 import JobSpec


class Client:
    """A connection to a berth server, which any thread may use.

    The first three arguments default to BERTH_SERVER, BERTH_TLS_CA and BERTH_TOKEN_FILE. A token
    goes beyond loopback without TLS only if `insecure`. Once the server has answered, a call that
    is cut off carries on by itself, until the server has been away for `patience` seconds.

    Each `job_id` may also be the first 4 or more digits of an id, or a job's `run_name`.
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
        self,
        spec: JobSpec,
        *,
        idempotency_key: str | None = None,
        quiet: bool = False,
        shared: bool = False,
    ) -> api.Job:
        """Uploads what the server lacks of the model and the data, and queues the job.

        `spec.model` is a folder or a hub id, of a whole model or of a PEFT adapter.
        Submitting again with the same key gives the same job.
        Unless `quiet`, what the server found in the files is printed on standard error.
        `shared` is as share(). Raises Refused if it fits none of the server's devices.
        """
        if not spec.model or not spec.train_file:
            raise BerthError("a job needs a model and a train_file")
        request = api.SubmitJobRequest(
            spec=spec, idempotency_key=idempotency_key or secrets.token_hex(16), shared=shared
        )
        upload, inputs = self._transfers.upload, request.inputs
        for role in ("train", "validation"):
            key = f"{role}_file"
            if not getattr(spec, key):
                continue
            given = Path(getattr(spec, key))
            file = judgements_in(given, role)
            if file != given:
                setattr(request.spec, key, str(file))
            getattr(inputs, key).CopyFrom(upload(key, file))
            others = collection_files(file, role)
            inputs.companion_files.extend([upload(name, path) for name, path in others.items()])
        model = locate_job_model(spec)
        inputs.model_files.extend([upload(name, path) for name, path in model.files.items()])
        request.spec.MergeFrom(model.pins)

        # The server reads all of the data before it answers.
        reply: api.SubmitJobResponse = self._connection.call(self._jobs.SubmitJob, request, None)
        if reply.summary and not quiet:
            print(reply.summary, file=sys.stderr)
        if reply.HasField("refusal"):
            raise Refused(reply.refusal)
        if reply.job.spec.lora_r and model.local_base:
            remember_base(model.local_base, {each.name: each.sha256 for each in inputs.model_files})
        return reply.job

    def get(self, job_id: str) -> api.Job:
        return self._connection.call(self._jobs.GetJob, api.GetJobRequest(job_id=job_id)).job

    def jobs(
        self,
        *,
        states: Iterable[api.JobState] = (),
        owner: str | None = None,
        run_name: str | None = None,
    ) -> Iterator[api.Job]:
        """Yields the jobs that the caller may read and that pass each filter, newest first."""
        request = api.ListJobsRequest(states=states, owner=owner, run_name=run_name)
        while True:
            page: api.ListJobsResponse = self._connection.call(self._jobs.ListJobs, request)
            yield from page.jobs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def watch(self, job_id: str, *, after: int = 0) -> Iterator[api.JobEvent]:
        """Yields each event with a sequence above `after`, once and in order, to the job's end."""
        request = api.WatchJobRequest(job_id=self._id_of(job_id), after_sequence=after)
        for batch in self._connection.follow(self._jobs.WatchJob, request):
            for event in batch.events:
                request.after_sequence = event.sequence
                yield event

    def logs(self, job_id: str, *, follow: bool = False) -> Iterator[api.LogLine]:
        """Yields what the job's processes have written so far or, with `follow`, to its end."""
        request = api.GetJobLogsRequest(job_id=self._id_of(job_id), follow=follow)
        for batch in self._connection.follow(self._jobs.GetJobLogs, request):
            for line in batch.lines:
                request.after_sequence = line.sequence
                yield line

    def cancel(self, job_id: str) -> api.Job:
        """Stops the job, unless it has ended already. Its newest checkpoint is kept."""
        request = api.CancelJobRequest(job_id=self._id_of(job_id))
        return self._connection.call(self._jobs.CancelJob, request).job

    def retry(self, job_id: str, *, idempotency_key: str | None = None) -> api.Job:
        """Queues a new job that carries on from the checkpoint of a failed or cancelled one.

        With no checkpoint it starts over. Retrying again with the same key gives the same job.
        """
        request = api.RetryJobRequest(
            job_id=self._id_of(job_id), idempotency_key=idempotency_key or secrets.token_hex(16)
        )
        return self._connection.call(self._jobs.RetryJob, request).job

    def share(self, job_id: str, *, undo: bool = False) -> api.Job:
        """Lets every user read the job, its log and its model, though not its data."""
        request = api.ShareJobRequest(job_id=self._id_of(job_id), undo=undo)
        return self._connection.call(self._jobs.ShareJob, request).job

    def wait(self, job_id: str) -> api.Job:
        """Returns the job once it has succeeded. Raises JobFailed if it ends in another way."""
        job_id = self._id_of(job_id)
        for _ in self.watch(job_id):
            pass
        job = self.get(job_id)
        if job.state != api.JOB_STATE_SUCCEEDED:
            raise JobFailed(job)
        return job

    def fetch(self, job_id: str, folder: StrPath) -> Path:
        """Downloads a job's model into a folder that is new or empty, or holds it already.

        The folder may also have checkpoints in it. Raises JobFailed if the job has no result.
        """
        job = self.get(job_id)
        if job.state in (api.JOB_STATE_QUEUED, api.JOB_STATE_RUNNING):
            raise BerthError(f"job {job.id} has not finished; wait() or watch() waits for it")
        if job.state != api.JOB_STATE_SUCCEEDED:
            raise JobFailed(job)
        self._transfers.download_all(job.outputs, Path(folder))
        return Path(folder)

    def fetch_checkpoint(self, job_id: str, folder: StrPath) -> Path:
        """Downloads the checkpoint of a failed or cancelled job, as a model.

        Returns where it is: `checkpoint-STEP` within the folder. A LoRA job's is a PEFT adapter,
        with its base in the subfolder `base`.
        """
        job = self.get(job_id)
        if not job.checkpoint_model:
            raise BerthError(
                f"job {job.id} has no checkpoint to fetch; only a failed or cancelled job may"
            )
        path = Path(folder, f"checkpoint-{job.checkpoint_step}")
        self._transfers.download_all(job.checkpoint_model, path)
        return path

    def _id_of(self, job_id: str) -> str:
        """What a name stands for may change between the tries of a call, but an id does not."""
        return self.get(job_id).id

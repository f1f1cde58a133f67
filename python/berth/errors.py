"""What the client raises. Each can be pickled, as a pool of processes requires."""

import grpc

from berth.v1.api_pb2 import Job, JobState
from berth.v1.plan_pb2 import Plan


class BerthError(Exception):
    """The base of the others. By itself, a setting or a file that cannot be used."""


class ServerError(BerthError):
    """The server turned a call down, or could not be reached."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code

    def __str__(self) -> str:
        return f"{self.code.name}: {self.args[1]}"


class Refused(BerthError):
    """The job fits none of the server's devices, and was not queued."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.plan = plan

    def __str__(self) -> str:
        return " ".join([self.plan.refusal, *self.plan.suggestions])


class JobFailed(BerthError):
    """The job has failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        job = self.job
        text = f"job {job.id} has failed: {job.failure.message}"
        if job.state == JobState.JOB_STATE_CANCELLED:
            text = f"job {job.id} was cancelled"
        if job.checkpoint_model:
            step = job.checkpoint_step
            text += f"; retry() and fetch_checkpoint() take its checkpoint of step {step}"
        return text

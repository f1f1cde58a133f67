"""What berth raises. Each can be pickled, as a pool of processes requires."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import grpc

    from berth.messages import Job, Plan


class BerthError(Exception):
    """The base of the others. By itself, a setting or a file that cannot be used."""

    def __str__(self) -> str:
        return str(self.args[0])


class ServerError(BerthError):
    """The server turned a call down, or could not be reached."""

    def __init__(self, message: str, code: "grpc.StatusCode") -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return f"{self.code.name}: {self.args[0]}"


class Refused(BerthError):
    """The job does not fit. There is no `plan` if it is the disk that is too small."""

    def __init__(self, message: str, plan: "Plan | None" = None) -> None:
        super().__init__(message, plan)
        self.plan = plan


class JobFailed(BerthError):
    """The work has failed or was cancelled. There is a `job` only on a server."""

    def __init__(self, message: str, job: "Job | None" = None) -> None:
        super().__init__(message, job)
        self.job = job

    @classmethod
    def of(cls, job: "Job") -> "JobFailed":
        text = f"job {job.id} has failed: {job.failure.message}"
        if job.state.name == "CANCELLED":
            text = f"job {job.id} was cancelled"
        if job.checkpoint_model:
            step = job.checkpoint_step
            text += f"; retry() and fetch_checkpoint() take its checkpoint of step {step}"
        return cls(text, job)


class Stopped(BerthError):
    """The time limit has passed, or a signal came. The same call carries on."""

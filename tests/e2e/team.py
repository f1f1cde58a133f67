"""A server with tokens for a few people and machines, and workers that exist only in the test."""

from processes import wait_for
from rpc import Calls, api, registration

MEMBERS = {
    "alice": "user",
    "bob": "user",
    "carol": "user",
    "ops": "admin",
    "rack": "worker",
    "shelf": "worker",
}
SPEC = {"model": "model", "train_file": "train.csv", "max_steps": 2}


class Team:
    """Starts the cluster's server. Its commands are alice's, unless given `flags(name)`."""

    def __init__(self, cluster, *flags, grants=None, **options):
        self.cluster = cluster
        flag, tokens = cluster.issue_tokens(**MEMBERS)
        lines = tokens.read_text().splitlines()
        tokens.write_text("".join(f"{x} {(grants or {}).get(x.split()[0], '')}\n" for x in lines))
        self.server = cluster.start_server(flag, tokens, *flags, **options)
        cluster.act_as("alice")

    def token_file(self, name):
        return self.cluster.folder / f"{name}.token"

    def flags(self, name):
        return ("--token-file", self.token_file(name))

    def calls(self, name, worker_key=None):
        return Calls(self.cluster.address, self.token_file(name).read_text(), worker_key=worker_key)


class PretendedWorker:
    """Needs a server with a long --lease, as it sends a heartbeat only when asked for a job."""

    def __init__(self, calls, worker_id, **fields):
        self.calls, self.id, self.assignment = calls, worker_id, None
        self.registration = registration(worker_id, **fields)
        calls.RegisterWorker(worker=self.registration)

    def take(self):
        """Waits for an attempt, and returns its job's id."""
        (self.assignment,) = wait_for(lambda: self.calls.Heartbeat(worker_id=self.id).assignments)
        self.report(progress={"number": 1, "entries": [{"note": "loading"}]})
        return self.assignment.attempt.job_id

    def report(self, **news):
        return self.calls.ReportAttempt(attempt=self.assignment.attempt, worker_id=self.id, **news)

    def upload(self, name):
        """A file whose bytes no other has."""
        artifact = self.calls.upload(f"{name} of {self.assignment.attempt}".encode())
        artifact.name = name
        return artifact

    def checkpoint(self, step):
        """Returns its files, by their last names."""
        names = ("manifest.json", "model.safetensors", "optimizer.safetensors")
        files = [self.upload(f"checkpoint-{step}/{name}") for name in names]
        description = [self.upload("config.json")]
        self.report(checkpoint={"step": step, "files": files, "description": description})
        return {file.name.split("/")[-1]: file for file in (*files, *description)}

    def succeed(self):
        """Returns the weights."""
        outputs = [self.upload(name) for name in ("model.safetensors", "report.json")]
        self.report(success={"outputs": outputs})
        return outputs[0]

    def lose(self):
        self.report(failure={"kind": api.FAILURE_KIND_PEER_LOST, "message": "killed by signal 9"})

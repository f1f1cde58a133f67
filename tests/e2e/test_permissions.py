"""Every call, by everyone, on alice's jobs and files."""

import itertools
import re
import shutil
from typing import NamedTuple

import pytest
from gangs import flip_a_bit
from harness import make_rows, write_rows
from rpc import METHODS, Calls, Code, api, digest, grpc, refusal, registration
from team import SPEC, PretendedWorker, Team

# The columns of the table. The runner has an attempt of alice's. The busy worker has the same token
# and an attempt of bob's, and the idle one has another token and no attempt.
CALLERS = ("owner", "other", "admin", "runner", "busy", "idle", "nobody")
OUTCOMES = {
    Code.PERMISSION_DENIED: "D",
    Code.NOT_FOUND: "N",
    Code.INVALID_ARGUMENT: "I",
    Code.UNAUTHENTICATED: "U",
}
ANSWERED, ANSWERED_WITHOUT_IT = "+", "-"
HALF_SENT = b"the first half of this is on the server"


class Scene:
    """alice has a job that has succeeded, one that she has cancelled, and one that runs."""

    def __init__(self, cluster, model, shared):
        team = Team(cluster, "--lease", 600)
        self.shared = shared
        self.alice, self.bob, self.admin = map(team.calls, ("alice", "bob", "ops"))
        self.runner = PretendedWorker(team.calls("rack", "1" * 32), "runner", pool="a")
        self.busy = PretendedWorker(team.calls("rack", "2" * 32), "busy", pool="b")
        self.idle = PretendedWorker(team.calls("shelf", "3" * 32), "idle", pool="c")
        workers = (self.runner.calls, self.busy.calls, self.idle.calls)
        everyone = (self.alice, self.bob, self.admin, *workers, Calls(cluster.address))
        self.callers = dict(zip(CALLERS, everyone, strict=True))
        self.numbers = itertools.count(2)
        self.queued = self.ended = self.heir = None

        data = [write_rows(cluster.folder / f"{n}.csv", make_rows(16, seed=n)) for n in range(3)]
        self.inputs = self.alice.inputs(model, data[0])
        self.inputs.validation_file.CopyFrom(self.alice.upload(data[1].read_bytes()))
        bobs_model = shutil.copytree(model, cluster.folder / "bobs-model")
        flip_a_bit(bobs_model / "model.safetensors")
        self.bobs_inputs = self.bob.inputs(bobs_model, data[2])
        self.bob.SubmitJob(spec=SPEC | {"pool": "b"}, inputs=self.bobs_inputs)
        self.busy.take()

        self.succeeded = self.start("done")
        output = self.runner.succeed()
        self.cancelled = self.start("stopped")
        kept = self.runner.checkpoint(1)
        self.alice.CancelJob(job_id=self.cancelled)
        self.running = self.start("secret")
        live = self.runner.checkpoint(1)
        self.attempt = self.runner.assignment.attempt
        self.runner.calls.PutRendezvous(attempt=self.attempt, key="address", value=b"here")
        refusal(Code.INVALID_ARGUMENT, self.alice.upload, HALF_SENT, end=20)
        (weights,) = (file for file in self.inputs.model_files if file.name == "model.safetensors")
        self.files = {
            "the training data": self.inputs.train_file,
            "the validation data": self.inputs.validation_file,
            "the base model": weights,
            "a token file": self.runner.assignment.token_files[0],
            "the running job's checkpoint": live["model.safetensors"],
            "the cancelled job's weights": kept["model.safetensors"],
            "the cancelled job's config": kept["config.json"],
            "the cancelled job's optimizer": kept["optimizer.safetensors"],
            "the result": output,
            "a file of no job": self.alice.upload(b"unused"),
        }

    def submit(self, name="more"):
        spec = SPEC | {"pool": "a", "run_name": name, "validation_file": "validation.csv"}
        return self.alice.SubmitJob(spec=spec, inputs=self.inputs, shared=self.shared).job.id

    def start(self, name):
        job_id = self.submit(name)
        assert self.runner.take() == job_id
        return job_id

    def prepare(self):
        """Replaces the queued or the ended job if a call has used it up. Returns as_it_stands()."""
        before = self.as_it_stands()
        states = {job_id: (state, shared) for job_id, state, shared, *_ in before[0]}
        if states.get(self.queued) != (api.JOB_STATE_QUEUED, self.shared):
            self.queued = self.submit()
        elif self.ended not in states:
            self.ended = self.alice.CancelJob(job_id=self.submit()).job.id
        else:
            return before
        return self.prepare()

    def as_it_stands(self):
        jobs = [
            (job.id, job.state, job.shared, job.attempt, job.checkpoint_step)
            for job in self.admin.ListJobs().jobs
        ]
        workers = self.admin.ListWorkers().workers
        return jobs, [(each.worker.id, each.draining, *each.job_ids) for each in workers]

    def id_of(self, calls):
        """The worker that the caller is, or else the runner."""
        return next((w.id for w in (self.busy, self.idle) if w.calls is calls), "runner")

    def request_with(self, calls, what):
        """A job of files that the caller may use, but for this one of alice's."""
        inputs = api.JobInputs()
        inputs.CopyFrom(self.bobs_inputs if calls is self.bob else self.inputs)
        file = self.files[what]
        if what == "the training data":
            inputs.train_file.CopyFrom(file)
        else:
            (weights,) = (each for each in inputs.model_files if each.name == file.name)
            weights.CopyFrom(file)
        return {"spec": SPEC | {"pool": "a"}, "inputs": inputs}

    def checkpoint_of_the_data(self):
        step, file = next(self.numbers), api.Artifact()
        file.CopyFrom(self.inputs.train_file)
        file.name = f"checkpoint-{step}/model.safetensors"
        return {"step": step, "files": [file]}


class Row(NamedTuple):
    method: str
    about: str
    private: str  # An outcome for each of CALLERS.
    shared: str
    call: object  # Takes the scene and the caller's Calls. It returns False if the reply lacks it.


def file_rows(what, private, shared):
    def has(s, c):
        return not c.HasArtifacts(sha256=[s.files[what].sha256]).missing

    def download(s, c):
        return digest(c.download(s.files[what].sha256)) == s.files[what].sha256

    # This asks whether the caller's own jobs may use the file, which sharing does not allow.
    return [
        same("HasArtifacts", what, private.replace("N", "-"), has),
        Row("DownloadArtifact", what, private, shared, download),
    ]


def job_rows(method, job, private, shared, **fields):
    """A part of an id, or a name, finds only a job that the caller may read."""

    def by(name):
        def call(s, c):
            reply = getattr(c, method)(job_id=name(s), **fields)
            return next(reply) if isinstance(reply, grpc.Call) else reply

        return call

    unseen = private[0] + "N" + private[2:]
    return [
        Row(method, "by its id", private, shared, by(lambda s: getattr(s, job))),
        Row(method, "by a prefix", unseen, shared, by(lambda s: getattr(s, job)[:-1])),
    ]


def naming_rows(method):
    def naming(what):
        return lambda s, c: getattr(c, method)(**s.request_with(c, what))

    inputs = ("the training data", "the base model")
    return [Row(method, what, "+I+DDDU", "+I+DDDU", naming(what)) for what in inputs]


def listed(**filters):
    return lambda s, c: s.running in [job.id for job in c.ListJobs(**filters).jobs]


def same(method, about, outcomes, call):
    """Sharing makes no difference to it."""
    return Row(method, about, outcomes, outcomes, call)


def shows_only_the_id(s, c):
    text = str(c.ListWorkers())
    assert "alice" not in text and "secret" not in text
    return s.running in text


def replace_the_runner(s, c):
    heir = registration(f"heir-{next(s.numbers)}", pool="c")
    c.RegisterWorker(worker=heir, previous_id="runner")
    s.heir = heir.id
    return "runner" not in [each.worker.id for each in s.admin.ListWorkers().workers]


TABLE = [
    *file_rows("the training data", "+N+NNNU", "+N+NNNU"),
    *file_rows("the validation data", "+N+NNNU", "+N+NNNU"),
    *file_rows("the base model", "+N++NNU", "+N++NNU"),
    *file_rows("a token file", "+N++NNU", "+N++NNU"),
    *file_rows("the running job's checkpoint", "+N++NNU", "+N++NNU"),
    *file_rows("the cancelled job's weights", "+N+NNNU", "+++NNNU"),
    *file_rows("the cancelled job's config", "+N+NNNU", "+++NNNU"),
    *file_rows("the cancelled job's optimizer", "+N+NNNU", "+N+NNNU"),
    *file_rows("the result", "+N+NNNU", "+++NNNU"),
    *file_rows("a file of no job", "+N+NNNU", "+N+NNNU"),
    same("UploadArtifact", "a new file", "+++++NU", lambda s, c: c.upload(b"%d" % next(s.numbers))),
    same(
        "GetUpload",
        "a broken upload",
        "+-----U",
        lambda s, c: c.GetUpload(sha256=digest(HALF_SENT)).received_bytes > 0,
    ),
    *naming_rows("SubmitJob"),
    *naming_rows("PlanJob"),
    *job_rows("GetJob", "running", "+D+DDDU", "+++DDDU"),
    Row("GetJob", "by its name", "+N+DDDU", "+++DDDU", lambda s, c: c.GetJob(job_id="secret")),
    *job_rows("WatchJob", "succeeded", "+D+DDDU", "+++DDDU"),
    *job_rows("GetJobLogs", "succeeded", "+D+DDDU", "+++DDDU"),
    Row("ListJobs", "all", "+-+DDDU", "+++DDDU", listed()),
    Row("ListJobs", "by owner", "+-+DDDU", "+++DDDU", listed(owner="alice")),
    Row("ListJobs", "by name", "+-+DDDU", "+++DDDU", listed(run_name="secret")),
    *job_rows("CancelJob", "queued", "+D+DDDU", "+D+DDDU"),
    *job_rows("RetryJob", "cancelled", "+D+DDDU", "+D+DDDU"),
    *job_rows("DeleteJob", "ended", "+D+DDDU", "+D+DDDU"),
    same(
        "ShareJob",
        "to change it",
        "+D+DDDU",
        lambda s, c: c.ShareJob(job_id=s.queued, undo=s.shared),
    ),
    same("ListWorkers", "who has the devices", "+++DDDU", shows_only_the_id),
    same("DrainWorker", "the idle one", "DD+DDDU", lambda s, c: c.DrainWorker(worker="idle")),
    same(
        "RegisterWorker",
        "as the runner",
        "DDD+DDU",
        lambda s, c: c.RegisterWorker(worker=s.runner.registration),
    ),
    same("Heartbeat", "as the runner", "DDD+DDU", lambda s, c: c.Heartbeat(worker_id="runner")),
    same(
        "ReportAttempt",
        "as the runner",
        "DDD+DDU",
        lambda s, c: c.ReportAttempt(attempt=s.attempt, worker_id="runner", logs={"number": 1}),
    ),
    same(
        "ReportAttempt",
        "as itself",
        "DDD+DDU",
        lambda s, c: c.ReportAttempt(attempt=s.attempt, worker_id=s.id_of(c), logs={"number": 2}),
    ),
    same(
        "ReportAttempt",
        "the training data as a checkpoint of bob's",
        "DDDDIDU",
        lambda s, c: c.ReportAttempt(
            attempt=s.busy.assignment.attempt,
            worker_id=s.id_of(c),
            checkpoint=s.checkpoint_of_the_data(),
        ),
    ),
    same(
        "PutRendezvous",
        "of the attempt",
        "DDD+DDU",
        lambda s, c: c.PutRendezvous(attempt=s.attempt, key="address", value=b"here"),
    ),
    same(
        "GetRendezvous",
        "of the attempt",
        "DDD+DDU",
        lambda s, c: c.GetRendezvous(attempt=s.attempt, key="address").value == b"here",
    ),
    # These end the attempt, and so come last.
    same("RegisterWorker", "in the runner's place", "DDD+--U", replace_the_runner),
    same(
        "DeregisterWorker",
        "the runner's heir",
        "DDD+DDU",
        lambda s, c: c.DeregisterWorker(worker_id=s.heir),
    ),
]


def outcome(scene, row, caller):
    before = scene.prepare()
    try:
        found = row.call(scene, scene.callers[caller])
    except grpc.RpcError as error:
        assert scene.as_it_stands() == before, (row.method, row.about, caller)
        return OUTCOMES.get(error.code(), f"({error.code().name}: {error.details()})")
    return ANSWERED_WITHOUT_IT if found is False else ANSWERED


def test_the_table_has_every_call():
    assert {row.method for row in TABLE} == set(METHODS)


@pytest.mark.parametrize("shared", [False, True], ids=["private", "shared"])
def test_every_call_by_everyone(cluster, tiny_model, shared):
    scene = Scene(cluster, tiny_model, shared)
    wrong = []
    for row in TABLE:
        expected = dict(zip(CALLERS, row.shared if shared else row.private, strict=True))
        # Those who are to be refused go first, while there is still something to spoil.
        order = sorted(CALLERS, key=lambda caller: expected[caller] == ANSWERED)
        wrong += [
            f"{row.method}, {row.about}: {caller} gets {actual}, not {expected[caller]}"
            for caller in order
            if (actual := outcome(scene, row, caller)) != expected[caller]
        ]
    assert not wrong, "\n".join(wrong)


def test_only_a_files_bytes_give_access_and_nothing_tells_that_it_is_there(cluster):
    team = Team(cluster)
    alice, bob = team.calls("alice"), team.calls("bob")
    held, absent = b"alice's rows", b"nobody's row"
    alice.upload(held)

    def answers(data):
        sha256 = digest(data)
        messages = [
            refusal(Code.ABORTED, bob.upload, data, start=len(data)),
            refusal(Code.INVALID_ARGUMENT, bob.upload, b"", sha256=sha256),
            refusal(Code.INVALID_ARGUMENT, bob.upload, bytes(len(data)), sha256=sha256),
            refusal(Code.NOT_FOUND, bob.download, sha256),
            refusal(Code.NOT_FOUND, bob.download, sha256, offset=1000),
        ]
        return [re.sub("[0-9a-f]{12,}", "", message) for message in messages]

    assert answers(held) == answers(absent)
    assert bob.download(bob.upload(held).sha256) == held


def test_access_ends_with_the_sharing_and_with_the_attempt(cluster, tiny_model):
    scene = Scene(cluster, tiny_model, shared=True)
    result, tokens = (scene.files[what].sha256 for what in ("the result", "a token file"))
    assert scene.bob.download(result) and scene.runner.calls.download(tokens)
    scene.alice.ShareJob(job_id=scene.succeeded, undo=True)
    refusal(Code.NOT_FOUND, scene.bob.download, result)

    watch = scene.bob.WatchJob(job_id=scene.running)
    next(watch)
    scene.alice.ShareJob(job_id=scene.running, undo=True)
    scene.runner.report(progress={"number": 2, "entries": [{"note": "private"}]})
    scene.alice.CancelJob(job_id=scene.running)
    seen = []
    refusal(Code.PERMISSION_DENIED, seen.extend, watch)
    assert "private" not in str(seen)
    refusal(Code.NOT_FOUND, scene.runner.calls.download, tokens)

"""TLS, tokens and roles: who may call what, and where a token may never appear."""

import json
import os
import pwd
import shutil
import socket
import stat
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from harness import BERTH, berth, run_program
from processes import DEVICE, ENDLESS, Background, wait_for
from rpc import Calls, Code, digest, example, grpc, refusal, sdk

TOKEN = "0123456789abcdef-._~+/AZ=="
STRANGER = "f" * 64
# Loopback, in a spelling that berth takes for a place beyond it.
SEEMS_REMOTE = "[::ffff:127.0.0.1]"

PEOPLE = {"user", "admin"}
OPEN_SERVICES = ("grpc.health.", "grpc.reflection.")
ROLES = {
    **dict.fromkeys(
        ["HasArtifacts", "UploadArtifact", "GetUpload", "DownloadArtifact"], {"worker", *PEOPLE}
    ),
    **dict.fromkeys(["SubmitJob", "PlanJob", "GetJob", "ListJobs", "WatchJob"], PEOPLE),
    **dict.fromkeys(["GetJobLogs", "CancelJob", "DeleteJob", "ListWorkers"], PEOPLE),
    **dict.fromkeys(["RetryJob", "ShareJob"], PEOPLE),
    "DrainWorker": {"admin"},
    **dict.fromkeys(["RegisterWorker", "Heartbeat", "DeregisterWorker"], {"worker"}),
    **dict.fromkeys(["ReportAttempt", "PutRendezvous", "GetRendezvous"], {"worker"}),
}


def make_secrets(folder, host="localhost"):
    folder.mkdir(exist_ok=True)
    script = example("security.md", "Setting up", "sh")
    run_program("sh", "-ec", script, cwd=folder, env=os.environ | {"host": host})
    return folder


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    """What the docs' example makes, and a second user."""
    folder = make_secrets(tmp_path_factory.mktemp("secrets"))
    (folder / "bob.token").write_text(TOKEN)
    with (folder / "tokens.txt").open("a") as file:
        file.write(f"bob user {TOKEN}\n")
    return folder


def token_of(secrets, name):
    return (secrets / f"{name}.token").read_text().strip()


def tls_flags(secrets):
    return ("--tls-cert", secrets / "server.crt", "--tls-key", secrets / "server.key")


@pytest.fixture
def guarded(cluster, secrets):
    """The server of a cluster with TLS and tokens, whose commands are alice's."""
    server = cluster.start_server(*tls_flags(secrets), "--tokens-file", secrets / "tokens.txt")
    cluster.env = {
        "BERTH_SERVER": cluster.address.replace("127.0.0.1", "localhost"),
        "BERTH_TLS_CA": str(secrets / "server.crt"),
        "BERTH_TOKEN_FILE": str(secrets / "alice.token"),
    }
    return server


def served_methods(channel):
    """Every method that the running server has, by its own account."""
    from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
        ProtoReflectionDescriptorDatabase,
    )

    database = ProtoReflectionDescriptorDatabase(channel)
    pool = DescriptorPool(database)
    services = [pool.FindServiceByName(name) for name in database.get_services()]
    return [method for service in services for method in service.methods]


def try_method(channel, method, headers):
    """How a call with an empty request begins. On the wire, every kind of call is a stream."""
    call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
    metadata = [("authorization", value) for value in headers]
    replies = call(iter([b""]), metadata=metadata, timeout=30)
    try:
        next(replies, None)
    except grpc.RpcError as error:
        assert error.code() not in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.INTERNAL)
        return error.code()
    replies.cancel()
    return Code.OK


def test_every_call_checks_its_token_and_its_role(cluster, guarded, secrets):
    channel = Calls(cluster.address, certificate=secrets / "server.crt").channel
    holders = {"worker": "rack", "user": "alice", "admin": "ops"}
    tokens = {role: token_of(secrets, name) for role, name in holders.items()}
    admin = tokens["admin"]
    unknown = [STRANGER, admin[:-1], admin + "0", admin.upper(), ""]
    useless = [[], [admin], [f"Basic {admin}"], [f"Bearer {admin}", f"Bearer {STRANGER}"]]
    useless += [[f"Bearer {token}"] for token in unknown]

    methods = served_methods(channel)
    ours = [method for method in methods if not method.full_name.startswith(OPEN_SERVICES)]
    assert sorted(method.name for method in ours) == sorted(ROLES)
    for method in ours:
        for headers in useless:
            assert try_method(channel, method, headers) == Code.UNAUTHENTICATED, method.name
        for role, token in tokens.items():
            code = try_method(channel, method, [f"bearer {token}"])
            assert code not in (Code.UNAUTHENTICATED, Code.UNIMPLEMENTED), method.name
            assert (code != Code.PERMISSION_DENIED) == (role in ROLES[method.name]), method.name

    others = [method for method in methods if method not in ours]
    assert {method.name for method in others} >= {"Check", "Watch", "ServerReflectionInfo"}
    for method in others:
        for headers in ([], [f"Bearer {STRANGER}"], [f"Bearer {tokens['worker']}"]):
            code = try_method(channel, method, headers)
            assert code not in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED), method.name


def test_users_change_only_their_own_jobs(cluster, guarded, secrets, job):
    bob, admin = (("--token-file", secrets / f"{name}.token") for name in ("bob", "ops"))
    first, second = (cluster.submit(job, "--idempotency-key", key) for key in "ab")
    bobs = cluster.submit(job, "--idempotency-key", "a", *bob)
    everyones = json.loads(cluster.run("jobs", "--json", *admin).stdout)
    assert [entry["owner"] for entry in everyones] == ["bob", "alice", "alice"]
    cluster.run("share", first)
    assert "alice" in cluster.run("status", first, *bob).stdout
    assert cluster.run("jobs").stdout.count("alice") == 2

    cluster.run("cancel", first, *bob, exit_code=2)
    assert cluster.status(first)["state"] == "QUEUED"
    cluster.run("cancel", first)
    cluster.run("delete", first, *bob, exit_code=2)
    cluster.run("delete", first)
    cluster.run("cancel", second, *admin)
    cluster.run("delete", second, *admin)
    left = json.loads(cluster.run("jobs", "--json", *admin).stdout)
    assert [entry["id"] for entry in left] == [bobs]
    assert "needs the role admin" in cluster.run("drain", "box", exit_code=2).stderr


def test_nobody_can_spoil_anothers_upload(cluster, guarded, secrets):
    alice, bob = (
        Calls(cluster.address, token_of(secrets, name), secrets / "server.crt")
        for name in ("alice", "bob")
    )
    refusal(Code.INVALID_ARGUMENT, alice.upload, b"abcdef", end=3)
    sha256 = digest(b"abcdef")
    assert bob.GetUpload(sha256=sha256).received_bytes == 0
    refusal(Code.INVALID_ARGUMENT, bob.upload, b"xxxxxx", end=5, sha256=sha256)
    alice.upload(b"abcdef", start=3)
    assert alice.download(sha256) == b"abcdef"


def test_a_guarded_cluster_trains_and_no_token_gets_out(cluster, guarded, secrets, job, tmp_path):
    rack = ("--token-file", secrets / "rack.token")
    worker = cluster.start_worker("a", DEVICE, *rack)
    finished = cluster.submit(job, "--shared")
    assert cluster.result(finished).report["steps"] == 2
    settings = {"tls_ca": secrets / "server.crt", "token_file": secrets / "bob.token"}
    with sdk.Client(cluster.env["BERTH_SERVER"], **settings) as client:
        assert (client.fetch(finished, tmp_path / "python") / "report.json").exists()

    running = cluster.submit(job, *ENDLESS)
    cluster.wait_until_training(running)
    (rank,) = worker.ranks()
    seen = [repr((rank.cmdline(), rank.environ()))]
    assert not [file for file in rank.open_files() if Path(file.path).parent == secrets]
    cluster.run("cancel", running)

    (tmp_path / "stranger").write_text(STRANGER)
    state = ("--state-dir", tmp_path / "b", "--devices", DEVICE)
    for words, message in [
        (("jobs", "--token-file", tmp_path / "stranger"), "does not know this token"),
        (("jobs", *rack), "needs the role user or admin"),
        (("jobs", "--token-file", TOKEN), "the file that --token-file names"),
        (("jobs", "--token", TOKEN), "berth: a server's token is read from --token-file"),
        (("submit", f"--token={TOKEN}"), "read from --token-file"),
        (("jobs", "--token-file", secrets / "tokens.txt"), "holds one token"),
        (("jobs", "--tls-ca", secrets / "alice.token"), "no certificate"),
        (("worker", *state), "needs the role worker"),
    ]:
        seen.append(cluster.run(*words, exit_code=2).stderr)
        assert message in seen[-1]
    seen += [cluster.run("logs", name).stdout for name in (finished, running)]
    seen += [command.err.read_text() + command.out.read_text() for command in (guarded, worker)]
    cluster.run("drain", socket.gethostname(), "--wait", "--token-file", secrets / "ops.token")
    for folder in ("server", "a", finished):
        files = [path for path in (tmp_path / folder).rglob("*") if path.is_file()]
        seen += [path.read_text("latin-1") for path in files]
    for token in [STRANGER, *(path.read_text().strip() for path in secrets.glob("*.token"))]:
        assert not any(token[:12] in text for text in seen)


def test_a_worker_whose_token_is_withdrawn_exits(cluster, guarded, secrets, tmp_path):
    worker = cluster.start_worker("a", DEVICE, "--token-file", secrets / "rack.token")
    guarded.kill()
    (tmp_path / "tokens.txt").write_text(f"bob user {TOKEN}\n")
    cluster.start_server(*tls_flags(secrets), "--tokens-file", tmp_path / "tokens.txt")
    assert worker.wait() == 2 and "does not know this token" in worker.err.read_text()


def test_a_client_talks_only_to_the_server_that_it_trusts(cluster, guarded, secrets, tmp_path):
    other = make_secrets(tmp_path / "other")
    trials = [
        (("--tls-ca", other / "server.crt"), {}, "that --tls-ca vouches for"),
        (("--server", cluster.address), {}, "127.0.0.1 is not in peer certificate"),
        ((), {"BERTH_TLS_CA": ""}, "pass --tls-ca"),
    ]
    with ExitStack() as stack:
        clients = [
            stack.enter_context(
                Background(tmp_path / f"c{i}", "jobs", *flags, env=cluster.env | env)
            )
            for i, (flags, env, _) in enumerate(trials)
        ]
        settings = {"tls_ca": other / "server.crt", "token_file": secrets / "bob.token"}
        with pytest.raises(sdk.ServerError, match="UNAVAILABLE"):
            sdk.Client(cluster.env["BERTH_SERVER"], **settings).get("any")
        for client, (_, _, message) in zip(clients, trials, strict=True):
            assert client.wait() == 1 and message in client.err.read_text()


def test_beyond_loopback_both_ends_need_tls_and_tokens_or_a_flag(cluster, secrets, monkeypatch):
    for name in ("http_proxy", "https_proxy", "grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    tokens = ("--tokens-file", secrets / "tokens.txt")
    cluster.address = f"{SEEMS_REMOTE}:0"
    listen = ("server", "--listen", cluster.address, "--state-dir", cluster.folder / "server")
    for flags, lacking in [(tokens, "--tls-cert"), (tls_flags(secrets), "--tokens-file")]:
        message = berth(*listen, *flags, exit_code=2, timeout=30).stderr
        assert lacking in message and "--insecure" in message
    cluster.start_server(*tokens, *tls_flags(secrets)).kill()

    cluster.start_server(*tokens, "--insecure")
    alice = secrets / "alice.token"
    assert "in the clear" in cluster.run("jobs", "--token-file", alice, exit_code=2).stderr
    cluster.run("jobs", "--token-file", alice, "--insecure")
    with pytest.raises(sdk.BerthError, match="in the clear"):
        sdk.Client(cluster.address, token_file=alice).get("any")
    with pytest.raises(sdk.ServerError, match="NOT_FOUND"):
        sdk.Client(cluster.address, token_file=alice, insecure=True).get("any")


def test_unusable_certificates_and_keys_are_named(secrets, tmp_path):
    other = make_secrets(tmp_path / "other")
    certificate, key, locked = secrets / "server.crt", secrets / "server.key", tmp_path / "locked"
    run_program("openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked)
    for flags, message in [
        (("--tls-cert", certificate), "requires --tls-key"),
        (("--tls-cert", key, "--tls-key", certificate), "no certificate"),
        (("--tls-cert", certificate, "--tls-key", other / "server.key"), "is not the key"),
        (("--tls-cert", certificate, "--tls-key", locked), "passphrase"),
        (("--tokens-file", ""), "--tokens-file"),
    ]:
        server = ("server", "--listen=127.0.0.1:0", "--state-dir", tmp_path / "state")
        assert message in berth(*server, *flags, exit_code=2, timeout=30).stderr


@pytest.mark.parametrize(
    ("table", "single"),
    [
        ("ann user {}", "{}"),
        ("\ufeff# Who\r\n\r\nann\tUser\t{}  \r\n", "\ufeff{}\r\n"),
        ('Name,Role,Token\r"ann","user","{}"\r,,\r', '# Ann\'s\r"{}"\r'),
        ("name,role,token,priority\r\nann,user,{},5\r\n", "{}"),
        ("  ann; user; {}# since May\n\n\n", "\n  {} # since May\n\n"),
    ],
)
def test_files_of_tokens_as_people_save_them(cluster, tmp_path, table, single):
    (tmp_path / "tokens").write_bytes(table.format(TOKEN).encode())
    (tmp_path / "token").write_bytes(single.format(TOKEN).encode())
    cluster.start_server("--tokens-file", tmp_path / "tokens")
    assert Calls(cluster.address, TOKEN).ListJobs().jobs == []
    cluster.run("jobs", "--token-file", tmp_path / "token")
    with pytest.raises(sdk.ServerError, match="NOT_FOUND"):
        sdk.Client(cluster.address, token_file=tmp_path / "token").get("any")


def test_a_mistake_in_a_file_of_tokens_is_placed_but_not_quoted(tmp_path):
    for contents, message in [
        (b"# Nobody yet\n", "no token"),
        (f"\r\n\r\nann {TOKEN}".encode(), "line 3: a line has three"),
        (f"ann {TOKEN} user".encode(), "line 1: the second word is the role"),
        (f"ann user {TOKEN} high".encode(), "the highest priority allowed"),
        (f"ann user {TOKEN} -1".encode(), "the highest priority allowed"),
        (f"rack worker {TOKEN} 5".encode(), "Only a user's may have a fourth"),
        (f"{TOKEN} user ann".encode(), "from 16 to 512 characters"),
        (f"ann user {TOKEN}\u00a0".encode(), f"character {len(TOKEN) + 1} of the token"),
        (f"ann user {TOKEN}\nbob admin {TOKEN}".encode(), "line 2 repeats the token"),
        (f"a\x1bn user {TOKEN}".encode(), "printable"),
        (f"ann user {TOKEN}".encode("utf-16"), "UTF-16"),
        (b"#" * (2 << 20), "too large"),
    ]:
        (tmp_path / "tokens").write_bytes(contents)
        flags = ("--state-dir", tmp_path / "state", "--tokens-file", tmp_path / "tokens")
        said = berth("server", "--listen=127.0.0.1:0", *flags, exit_code=2, timeout=30).stderr
        assert message in said and TOKEN[:12] not in said


def test_with_no_tokens_only_the_servers_own_user_may_call(cluster, job):
    if os.geteuid() != 0:
        pytest.skip("only root can run a client as another user")
    server = cluster.start_server()
    job_id = cluster.submit(job)
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, nobody.pw_uid)
        program = shutil.copy(BERTH, folder)

        def as_nobody(*words, exit_code):
            identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            words = (program, *words, "--server", cluster.address)
            return run_program(*words, exit_code=exit_code, cwd=folder, timeout=60, **identity)

        for words in [
            ("jobs",),
            ("workers",),
            *((command, job_id) for command in ("status", "logs", "share", "cancel")),
            ("worker", "--state-dir", "state", "--devices", DEVICE),
        ]:
            assert "--tokens-file" in as_nobody(*words, exit_code=2).stderr
        assert cluster.status(job_id)["state"] == "QUEUED"
        server.kill()
        cluster.start_server("--insecure")
        assert job_id in as_nobody("jobs", exit_code=0).stdout


def test_state_in_a_folder_that_all_can_read_is_kept_from_them(cluster, job):
    def open_to_others(folder):
        return [path for path in folder.iterdir() if path.stat().st_mode & 0o077]

    lax = ("sh", "-c", 'umask 0 && exec "$@"', "sh")
    folders = [cluster.folder / name for name in ("server", "a")]
    for folder in folders:
        folder.mkdir()
        folder.chmod(0o755)
    commands = [cluster.start_server(launcher=lax), cluster.start_worker("a", launcher=lax)]
    cluster.result(cluster.submit(job))
    assert list(map(open_to_others, folders)) == [[], []]

    # As an earlier release left them.
    for command, folder in zip(commands, folders, strict=True):
        command.kill()
        run_program("chmod", "-R", "go+rX", folder)
    cluster.start_server()
    cluster.start_worker("a")
    assert list(map(open_to_others, folders)) == [[], []]


@pytest.mark.parametrize("name", ["tokens.txt", "server.key"])
def test_a_secret_that_all_can_read_is_warned_of(cluster, secrets, tmp_path, name):
    copy = shutil.copytree(secrets, tmp_path / "secrets")
    (copy / name).chmod(0o644)
    flags = (*tls_flags(copy), "--tokens-file", copy / "tokens.txt", "--log-format", "json")
    log = map(json.loads, cluster.start_server(*flags).err.read_text().splitlines())
    (warning,) = (line["message"] for line in log if line["level"] == "warning")
    assert name in warning


def test_train_listens_nowhere_and_keeps_its_files_private(job, tmp_path):
    shared = tmp_path / "tmp"
    shared.mkdir()
    shared.chmod(0o1777)
    words = ("train", job, "--devices", DEVICE, *ENDLESS)
    lax = ("sh", "-c", 'umask 0 && exec "$@"', "sh")
    with Background(tmp_path / "train", *words, env={"TMPDIR": str(shared)}, launcher=lax) as run:
        (rank,) = wait_for(run.ranks)
        for process in (psutil.Process(run.process.pid), rank):
            assert process.net_connections("inet") == []
            assert [each for each in process.net_connections("unix") if each.laddr] == []
        folders = list(shared.iterdir())
        assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}

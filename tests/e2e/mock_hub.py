"""A hub on loopback."""

import contextlib
import hashlib
import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import huggingface_hub
from harness import BUILD

MODEL = "owner/name"
FIRST, SECOND = "1" * 40, "2" * 40
CONFIG, TOKENIZER, WEIGHTS = "0", "1", "2"
TOKEN = "hf_made_up_for_this_test"
FILES = {
    "config.json": b'{"model_type": "bert"}',
    "tokenizer_config.json": b'{"do_lower_case": false}',
    "vocab.txt": b"[UNK]\n",
    "model.safetensors": bytes(range(256)) * 1000,
}


class Server(ThreadingHTTPServer):
    """Answers with `respond(method, path, authorization)`: a status, headers and a body.

    Each of `faults` spoils one answer: None leaves it, a number is how many bytes of its body are
    sent, and a status with headers and a body replaces it.
    """

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond = respond
        self.requests = []
        self.faults = []
        self.serves_ranges = True
        self.starts = []  # Of the range that each GET asked for.
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        request = (self.command, self.path, self.headers["Authorization"])
        self.server.requests.append(request)
        fault = self.server.faults.pop(0) if self.server.faults else None
        is_replaced = isinstance(fault, tuple)
        status, headers, body = fault if is_replaced else self.server.respond(*request)
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=")[:-1])
        if self.command == "GET":
            self.server.starts.append(start)
        if start and status == 200 and self.server.serves_ranges:
            headers = headers | {"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
            status, body = 206, body[start:]
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):  # The client may want only the start.
                self.wfile.write(body if is_replaced else body[:fault])

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


class MockHub:
    """Like the real one, it serves small files itself and redirects to storage for weights."""

    def __init__(self, home):
        self.home = home
        self.commits = {FIRST: dict(FILES)}
        self.refs = {"main": FIRST}
        self.private = False
        self.status = None  # Replaces every answer.
        self.headers = {}  # Laid over those of every file.
        self.stray = {}  # For some files, a bare status in place of the answer.
        self.gives_reasons = True  # For a 404, as the real one does and some mirrors do not.
        self.lists = True
        self.pauses = []  # The seconds that the latest `locate` would have waited before retries.
        self.stored = (200, {}, FILES["model.safetensors"])
        self.storage = Server(lambda *_: self.stored)
        self.server = Server(self.respond)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop()
        self.storage.stop()

    def set_environment(self, monkeypatch):
        monkeypatch.setenv("HF_HOME", str(self.home))
        monkeypatch.setenv("HF_ENDPOINT", self.server.url)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)

    def publish(self, folder):
        self.commits[FIRST] = files = contents({"dir": folder})
        self.stored = (200, {}, files.get("model.safetensors", b""))

    def listing(self, revision):
        commit = self.refs.get(revision, revision)
        if not self.lists or commit not in self.commits:
            return 404, {}, b""
        siblings = [{"rfilename": name} for name in self.commits[commit]]
        return 200, {}, json.dumps({"id": MODEL, "sha": commit, "siblings": siblings}).encode()

    def respond(self, method, path, authorization):
        if self.status:
            return self.status, {}, b"an error page"
        if path.startswith("/old-name/"):
            return 307, {"Location": path.replace("old-name", MODEL)}, b""
        if not path.removeprefix("/api/models").startswith(f"/{MODEL}/") or (
            self.private and authorization != f"Bearer {TOKEN}"
        ):
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if path.startswith("/api/"):
            return self.listing(unquote(path.split("/revision/")[1].split("?")[0]))
        revision, name = map(unquote, path.split("/resolve/")[1].split("/", 1))
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        headers = {"X-Repo-Commit": commit}
        body = self.commits[commit].get(name)
        if name in self.stray or (body is None and not self.gives_reasons):
            return self.stray.get(name, 404), {}, b""
        if body is None:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        if name == "model.safetensors":
            headers["X-Linked-Etag"] = f'"{hashlib.sha256(body).hexdigest()}"'
            headers["X-Linked-Size"] = len(body)
            return 302, headers | {"Location": self.storage.url + "/blob"} | self.headers, b""
        headers["ETag"] = f'W/"{hashlib.sha1(body).hexdigest()}"'
        return 200, headers | self.headers, body

    def locate(self, model=MODEL, revision="", parts=WEIGHTS, exit_code=0, **variables):
        """The tool's result, or its message if it is expected to fail."""
        environment = {"HF_HOME": self.home, "HF_ENDPOINT": self.server.url} | variables
        command = [BUILD / "input_tool", "locate", model, revision, parts]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == exit_code, result.stderr
        assert TOKEN not in result.stdout + result.stderr
        self.pauses = [int(each) for each in re.findall(r"^pause (\d+)", result.stderr, re.M)]
        return result.stderr if exit_code else json.loads(result.stdout)

    def python_download(self, name, **options):
        return huggingface_hub.hf_hub_download(
            MODEL,
            name,
            cache_dir=self.home / "hub",
            endpoint=self.server.url,
            token=False,
            **options,
        )


def contents(located):
    folder = Path(located["dir"])
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}

"""A hub of data sets on loopback, which `datasets` itself can load from."""

import hashlib
import json
import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from mock_hub import Server

PAGE = 3
ROUTE = re.compile(r"(/api)?/datasets/([^/]+/[^/]+)(?:/([a-z-]+)(?:/([^/]+)(?:/(.+))?)?)?$")


class DatasetHub:
    def __init__(self):
        self.commits = {}  # By data set and then by commit, its files.
        self.refs = {}
        self.server = Server(self.respond)

    def publish(self, name, files, branch="main"):
        """Returns the commit."""
        files = {
            path: each.encode() if isinstance(each, str) else each for path, each in files.items()
        }
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits.setdefault(name, {})[commit] = files
        self.refs[name, branch] = commit
        return commit

    def respond(self, _method, target, _authorization):
        url = urlsplit(target)
        route = ROUTE.match(url.path)
        if not route or route[2] not in self.commits:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        _, name, action, revision, path = (unquote(part or "") for part in route.groups())
        commit = self.refs.get((name, revision or "main"), revision)
        if commit not in self.commits[name]:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        files, headers = self.commits[name][commit], {"X-Repo-Commit": commit}
        if action == "tree":
            return self.page(files, path, url)
        if action in ("", "revision"):
            siblings = [{"rfilename": file} for file in files]
            return 200, {}, json.dumps({"id": name, "sha": commit, "siblings": siblings}).encode()
        if action != "resolve" or path not in files:
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        return 200, headers | {"ETag": f'"{hashlib.sha256(files[path]).hexdigest()}"'}, files[path]

    def page(self, files, folder, url):
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        prefix = f"{folder}/" if folder else ""
        entries = {}
        for file in (file for file in files if file.startswith(prefix)):
            parts = file.removeprefix(prefix).split("/")
            depths = len(parts) if query.get("recursive", "").lower() == "true" else 1
            for depth in range(1, depths + 1):
                path = prefix + "/".join(parts[:depth])
                kind = "file" if path == file else "directory"
                entries[path] = {"type": kind, "path": path, "oid": "0", "size": len(files[file])}
        if not entries:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        start, headers = int(query.get("cursor", 0)), {}
        if start + PAGE < len(entries):
            rest = "&".join(
                f"{k}={quote(str(v))}" for k, v in (query | {"cursor": start + PAGE}).items()
            )
            headers["Link"] = f'<{self.server.url}{url.path}?{rest}>; rel="next"'
        # The real one promises no order either.
        return 200, headers, json.dumps(list(entries.values())[::-1][start : start + PAGE]).encode()

"""A stand-in for the Hugging Face hub's datasets, as unreliable as a test asks it to be."""

import contextlib
import functools
import hashlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

COMMIT = "c0ffee" * 6 + "beef"
PAGE = 7  # entries of a listing
_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)(?:/(.*))?)?")
_FILE = re.compile(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")


@functools.cache
def entry(root, path):
    name = path.relative_to(root).as_posix()
    if path.is_dir():
        return {"type": "directory", "path": name, "oid": "0" * 40}
    data = path.read_bytes()
    oid = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    found = {"type": "file", "path": name, "size": len(data), "oid": oid}
    if path.suffix == ".parquet":
        sha256 = hashlib.sha256(data).hexdigest()
        found["lfs"] = {"oid": sha256, "size": len(data), "pointerSize": 130}
    return found


class Hub(ThreadingHTTPServer):
    """Serves each folder `root/owner/name` as a repository."""

    daemon_threads = True

    def __init__(self, root, is_flaky):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.is_flaky, self.url = root, is_flaky, f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # a repository's only commit, if it is not COMMIT
        self.main = {}  # the commit of a repository's main branch, if that has moved on
        self.seconds_limited = 0  # for so long, by the test's own clock, every request is refused
        self.asked = Counter()  # how often each address was
        self.downloads = []  # the name and the first byte of each request for a file
        self.corrupt = Counter()  # how many more times a file is sent with wrong bytes
        self.stalls_at, self.may_go_on = set(), threading.Event()  # these files stop halfway

    def handle_error(self, *arguments):
        pass  # a client that was killed

    def environment(self, cache):
        """What points a new process to this hub, and to no other host."""
        return {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(cache),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", size=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": size or len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_GET(self):
        hub, address = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        hub.asked[self.command, self.path] += 1
        self.attempt = hub.asked[self.command, self.path]
        api, file = (pattern.fullmatch(address.path) for pattern in (_API, _FILE))
        name, revision = (api[1], api[3]) if api else file.groups()[:2] if file else ("", "")
        root, commit = hub.root / name, hub.commits.get(name, COMMIT)
        if not name or not root.is_dir():
            return self.answer(404, X_Error_Code="RepoNotFound")
        if revision in (None, "main"):
            commit = hub.main.get(name, commit)
        elif revision != commit:
            return self.answer(404, X_Error_Code="RevisionNotFound")
        if hub.seconds_limited > 0:
            return self.answer(429, RateLimit=f'"api";r=0;t={hub.seconds_limited:.0f}')
        is_limited = (api and (not api[2] or "cursor=7" in self.path)) or self.path.endswith(
            "1.parquet"
        )
        if hub.is_flaky and is_limited and self.attempt == 1:
            return self.answer(429, Retry_After=1, RateLimit='"api";r=0;t=0')
        path = root / unquote((api[4] if api else file[3]) or "")
        if not path.exists():
            return self.answer(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        if file:
            return self.send_file(root, path, commit)
        if api[2] == "tree":
            return self.send_listing(root, path, parse_qs(address.query))
        found = {"id": name, "sha": commit}
        if api[2] == "paths-info":
            wanted = (root / one for one in parse_qs(body)["paths"])
            found = [entry(root, one) for one in wanted if one.exists()]
        self.answer(200, json.dumps(found).encode())

    do_HEAD = do_POST = do_GET

    def send_listing(self, root, folder, query):
        is_deep = query.get("recursive", [""])[0].lower() == "true"
        paths, first = (
            sorted(folder.glob("**/*" if is_deep else "*")),
            int(*query.get("cursor", [])),
        )
        following = f"{urlsplit(self.path).path}?recursive={is_deep}&cursor={first + PAGE}"
        link = (
            {"Link": f'<{self.server.url}{following}>; rel="next"'} if paths[first + PAGE :] else {}
        )
        page = [entry(root, path) for path in paths[first : first + PAGE]]
        self.answer(200, json.dumps(page).encode(), **link)

    def send_file(self, root, path, commit):
        hub, about = self.server, entry(root, path)
        headers = {"ETag": f'"{about.get("lfs", about)["oid"]}"', "X_Repo_Commit": commit}
        if self.command == "HEAD":
            return self.answer(200, size=about["size"], **headers)
        start, _, end = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        with path.open("rb") as file:
            file.seek(int(start))
            data = file.read(int(end) + 1 - int(start) if end else -1)
        hub.downloads.append((path.name, int(start)))
        if hub.corrupt[path.name]:
            hub.corrupt[path.name] -= 1
            data = data[::-1]
        if "Range" in self.headers:
            headers["Content_Range"] = f"bytes {start}-{int(start) + len(data) - 1}/{about['size']}"
        is_dropped = hub.is_flaky and path.stem.endswith(("2", "7")) and self.attempt == 1
        if is_dropped or (path.name in hub.stalls_at and not hub.may_go_on.is_set()):
            self.answer(200, data[: 2 * len(data) // 3], len(data), **headers)
            self.close_connection = is_dropped or hub.may_go_on.wait(600)
        else:
            self.answer(206 if "Range" in self.headers else 200, data, **headers)


@contextlib.contextmanager
def serving(root, is_flaky=False):
    """A flaky hub refuses some first requests as too many, and drops some files on the way."""
    with Hub(Path(root).absolute(), is_flaky) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.may_go_on.set()
            hub.shutdown()

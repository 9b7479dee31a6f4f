import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import MIXED, STORE, from_hub, jobs_of, needs, run_stages, write_study
from xopen import xopen

from l2tlab.core.downloads import catalogue_beside
from l2tlab.data.shards import training_texts
from l2tlab.project import PACKAGE
from l2tlab.study.graph import plan_at

BODY = b"".join(b'{"text": "Document %d."}\n' % n for n in range(200))
SHA256 = hashlib.sha256(BODY).hexdigest()


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.send_response(404 if "missing" in self.path else 200)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(
            {"/short.jsonl": BODY[:99], "/wrong.jsonl": BODY[::-1]}.get(self.path, BODY)
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as running:
        running.requests = []
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def study_of(server, name):
    url = f"http://127.0.0.1:{server.server_port}/{name}.jsonl"
    return write_study(corpus={"urls": [{"url": url, "sha256": SHA256}]})


def test_a_good_download_becomes_the_corpus(server):
    plan = run_stages(study_of(server, "good"), until="tokenizer")
    assert len(list(training_texts(STORE.folder(jobs_of(plan, "shards")[0].id)))) == 200


@pytest.mark.parametrize(
    ("name", "message"),
    [("short", "was cut short"), ("wrong", "has the wrong checksum"), ("missing", "404 Not Found")],
)
def test_a_bad_download_is_explained_and_leaves_nothing(server, l2tlab, name, message):
    study = study_of(server, name)
    error = l2tlab("fetch", study, fails=True)
    assert message in error and f"{name}.jsonl" in error
    (job,) = jobs_of(plan_at(study), "urls")
    assert not STORE.is_finished(job.id) and not list(STORE.folder(job.id).glob("files/*"))
    l2tlab("fetch", study_of(server, "good"))
    assert STORE.is_finished(job.id)


def test_fetch_fills_a_mirror_that_replaces_the_network(server, l2tlab, monkeypatch, tmp_path):
    monkeypatch.setenv("L2TLAB_MIRROR", str(tmp_path / "mirror"))
    l2tlab("fetch", study_of(server, "good"))
    assert (tmp_path / "mirror" / SHA256).read_bytes() == BODY
    Path("results").rename("elsewhere")
    l2tlab("fetch", study_of(server, "missing"))
    assert server.requests == ["/good.jsonl"]


HUB_MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("blimp", "blimp/data/*"),
        ("zorro", "zorro/*.txt*"),
        ("childrens_books", "childrens_books/*.txt*"),
    ],
)
def test_the_catalogue_pins_the_real_files(data, name, files):
    needs(*["minimal_pairs"] * (name != "childrens_books"))
    found = {}
    for path in data.glob(files):
        with xopen(path, "rb") as file:
            found[path.name.removesuffix(".gz")] = hashlib.sha256(file.read()).hexdigest()
    (catalogue,) = (p for p in PACKAGE.rglob("catalogue.yaml") if f"\n{name}:" in p.read_text())
    assert found == catalogue_beside(str(catalogue))[name].files


def test_after_fetch_a_study_with_hub_models_needs_no_network(l2tlab, monkeypatch):
    name = from_hub(HUB_MODELS[0])
    arms = {
        "own": MIXED | {"tokenizer": {"pretrained": name}},
        "hub": {"model": {"pretrained": name}},
    }
    pairs = {"grammar": {"dataset": "grammar", "limit": 1}}
    study = write_study(arms=arms, evaluate=pairs, train={"tokens": 256})
    l2tlab("fetch", study)
    attempts = []
    for function in ("socket.socket.connect", "socket.getaddrinfo"):
        monkeypatch.setattr(function, lambda *arguments, **_: attempts.append(arguments) or 1 / 0)
    plan = run_stages(study)
    assert not attempts and not plan.to_run(STORE)
    assert STORE.summary(jobs_of(plan, "tokenizer")[0].id)["size"] == 50257
    assert all(len(STORE.summary(job.id)["revision"]) == 40 for job in jobs_of(plan, "model"))

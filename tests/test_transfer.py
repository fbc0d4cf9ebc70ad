"""Downloads from a server on the loopback interface that misbehaves."""

import os
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from recbole_ext.conversion import transfer
from recbole_ext.errors import UserError

BODY = b"".join(b"u%d,i%d\n" % (n, n % 7) for n in range(30_000))
TARGET = Path("shop/log.csv")


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "RETRY", transfer.RETRY.new(backoff_factor=0))


@contextmanager
def serving(*answers, context=None):
    """Each answer is a request's departures from a correct one, and the last is repeated."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers[min(len(seen), len(answers) - 1)]
            seen.append(self.headers)
            body = answer.get("body", BODY)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * answer.get("ranges", True)
            self.send_response(answer.get("status", 206 if start else 200))
            self.send_header("ETag", str(hash(body)))
            if start:
                self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
            if length := answer.get("length", len(body) - start):
                self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body[start:][: answer.get("cut")])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True) if context else server.socket
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield f"http{'s' * bool(context)}://127.0.0.1:{server.server_port}/log.csv", seen
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    "answers",
    [
        [{"cut": 70_000}],
        [{"status": 503}, {"status": 429}, {}],
        [{"cut": 70_000, "ranges": False}, {"ranges": False}],
        [{"cut": 70_000, "body": BODY.upper()}, {}],  # the file changed in between
        [{"length": "many"}],
        [{"length": None, "cut": 70_001}, {}],
    ],
)
def test_the_whole_file_arrives(answers):
    with serving(*answers) as (address, seen):
        transfer.download(address, TARGET)
    assert TARGET.read_bytes() == BODY and os.listdir("shop") == ["log.csv"]
    assert all(headers["User-Agent"].startswith("recbole-ext/") for headers in seen)


def test_the_next_try_asks_only_for_the_rest():
    with serving({"cut": 70_000}, {"status": 403}, {}) as (address, seen):
        with pytest.raises(UserError, match="the server answered HTTP 403 Forbidden"):
            transfer.download(address, TARGET)
        assert not TARGET.exists()
        transfer.download(address, TARGET)
    assert TARGET.read_bytes() == BODY and 65_536 <= int(seen[2]["Range"][6:-1]) <= 70_000


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"cut": 70_000, "ranges": False}, "keeps breaking off"),
        ({"cut": 70_001, "ranges": False, "length": None}, "keeps breaking off"),
        ({"length": 10**15, "ranges": False}, "keeps breaking off"),
        ({"length": "5, 6"}, "answer is malformed"),
        ({"status": 503}, "HTTP 503"),
    ],
)
def test_a_file_that_never_arrives_whole_is_not_kept(answer, cause):
    with serving(answer) as (address, seen), pytest.raises(UserError, match=cause):
        transfer.download(address, TARGET)
    assert not TARGET.exists() and len(seen) <= 4


def test_what_is_no_address():
    with pytest.raises(UserError, match="not an address that starts with https://"):
        transfer.download("mirror/log.csv", TARGET)


@pytest.mark.skipif(not shutil.which("openssl"), reason="it makes the certificate")
def test_an_untrusted_certificate_is_explained_and_the_cure_works(monkeypatch):
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out own.pem -subj /CN=a"
    )
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("own.pem", "key.pem")
    with serving({}, context=context) as (address, _):
        with pytest.raises(UserError, match=r"cannot be trusted \(self.signed certificate\).*REQUESTS_CA_BUNDLE"):
            transfer.download(address, TARGET)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "own.pem")
        transfer.download(address, TARGET)
    assert TARGET.read_bytes() == BODY

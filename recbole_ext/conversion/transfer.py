"""Downloading one file. It takes its name only when it is whole, and a broken transfer goes on where it stopped."""

import hashlib
import re
import socket
import ssl
from collections.abc import Iterator
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import Retry, exceptions

from recbole_ext import __version__
from recbole_ext.errors import UserError

TIMEOUT = (4, 15)
"""Seconds to wait for a connection, and then for each block of data."""
RETRY = Retry(
    total=3,
    connect=1,
    read=2,
    other=0,
    backoff_factor=0.5,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    respect_retry_after_header=False,  # it may ask for hours
    raise_on_status=False,
)
"""For a request that gets no answer, or a passing refusal."""
STALLS = 3
"""Transfers in a row that may break without getting further."""
# Zenodo refuses the library's own agent, and a range of a body that was compressed on the way cannot be resumed.
HEADERS = {"User-Agent": f"recbole-ext/{__version__}", "Accept-Encoding": "identity"}
_BROKEN = (exceptions.ProtocolError, exceptions.ReadTimeoutError, exceptions.SSLError)


def download(address: str, target: Path) -> None:
    """After a failure, the part that has arrived stays beside `target`, hidden, for the next try."""
    partial, furthest, stalls = _Partial(target), 0, 0
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=RETRY))
            while not partial.extend(session, address):
                stalls, furthest = 0 if partial.size > furthest else stalls + 1, max(furthest, partial.size)
                if stalls == STALLS:
                    raise UserError(f"the transfer keeps breaking off, after {furthest:,} bytes")
        partial.finish()
    except (requests.RequestException, exceptions.HTTPError, UserError) as error:
        raise UserError(f"{address} could not be downloaded: {_in_words(error)}.") from None


def has_checksum(path: Path, checksum: str) -> bool:
    """`checksum` is the algorithm, a colon and the digits."""
    algorithm, _, digits = checksum.lower().partition(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest() == digits


class _Partial:
    """The beginning of a file, and a note of the version that it is the beginning of."""

    def __init__(self, target: Path) -> None:
        self.target, self.packed = target, target.suffix in (".gz", ".zip")
        self.path, self.note = (target.with_name(f".{target.name}.{end}") for end in ("partial", "version"))

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() and self.note.exists() else 0

    def extend(self, session: requests.Session, address: str) -> bool:
        """Ask for the rest. Returns whether the file is now whole."""
        start = self.size
        headers = HEADERS | ({"Range": f"bytes={start}-"} if start else {})
        with session.get(address, headers=headers, stream=True, timeout=TIMEOUT) as response:
            span = re.fullmatch(r"bytes (?:(\d+)-\d+|\*)/(\d+)", response.headers.get("Content-Range", ""))
            if start and response.status_code == 416:  # nothing lies beyond
                return bool(span and int(span[2]) == start) or self.discard()
            response.raise_for_status()
            total = int(span[2]) if span else response.raw.length_remaining
            version = f"{address} {total} {response.headers.get('ETag')} {response.headers.get('Last-Modified')}"
            if response.status_code != 206:
                self.discard()
                self.target.parent.mkdir(exist_ok=True)
                self.note.write_text(version, "utf-8")
            elif not (start and span and span[1] == str(start) and version == self.note.read_text("utf-8")):
                return self.discard()
            try:
                self._append(response, total)
            except _BROKEN:
                return False
            if span:
                return self.size == total
            # With no length, only a missing line end shows a cut. Packed files are checked as they are read.
            return total is not None or response.raw.chunked or self.packed or self._ends().endswith(b"\n")

    def _append(self, response: requests.Response, total: int | None) -> None:
        bar = tqdm(None, self.target.name, total, initial=self.size, unit="B", unit_scale=True, disable=None)
        with bar, self.path.open("ab") as file:
            for block in response.raw.stream(1 << 16, decode_content=self.target.suffix != ".gz"):
                bar.update(file.write(block))

    def _ends(self) -> bytes:
        """The first bytes, and the last."""
        with self.path.open("rb") as file:
            first = file.read(100)
            file.seek(max(0, self.size - 1))
            return first + file.read()

    def discard(self) -> bool:
        for path in (self.path, self.note):
            path.unlink(missing_ok=True)
        return False

    def finish(self) -> None:
        try:
            if re.match(rb"\s*<(!doctype|html|\?xml)", self._ends(), re.IGNORECASE):
                raise UserError("the server sent a web page in its place, perhaps to ask that you sign in")
            self.path.replace(self.target)
        finally:
            self.discard()


def _in_words(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered HTTP {error.response.status_code} {str(error.response.reason)[:60]}"
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"the server's certificate cannot be trusted ({cause.verify_message.rstrip('.')}). Check this "
                "machine's clock; behind a proxy with its own certificate, name that in REQUESTS_CA_BUNDLE"
            )
    explanations = (
        (exceptions.ProxyError, "the proxy cannot be reached; check HTTPS_PROXY"),
        (ssl.SSLError, "no secure connection could be agreed with the server"),
        (socket.gaierror, "the server's name was not found, so this machine may be offline"),
        (ConnectionRefusedError, "the server refused the connection"),
        (TimeoutError, "the server did not answer in time"),
        (requests.TooManyRedirects, "the server redirects without end"),
        ((exceptions.InvalidHeader, exceptions.DecodeError), "the server's answer is malformed"),
        (ValueError, "it is not an address that starts with https:// or http://"),
    )
    found = (words for kind, words in explanations if any(isinstance(cause, kind) for cause in causes))
    return next(found, "the connection failed")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__

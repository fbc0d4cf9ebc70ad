"""Writing files so that a reader sees the old content or the new, and so that users' text stays text."""

import csv
import errno
import glob
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import psutil
from filelock import FileLock

# A spreadsheet runs a cell that starts with = + - or @, unless the cell is a plain number.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*(\s*[=+\-@]|[\t\r])")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block ends without an error."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.part"):  # of a writer that was killed
        with suppress(OSError, ValueError, OverflowError):
            if not psutil.pid_exists(int(leftover.name[len(path.name) + 2 : -len(".part")])):
                leftover.unlink()
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(scratch)):  # name the file that the user knows
            raise type(error)(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = "recbole-ext-scratch-") -> Iterator[Path]:
    """A private folder for the block, by default among the system's temporary files.

    Its owner holds a lock beside it, so those that killed processes left are known, and are removed first.
    """
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    parent.mkdir(parents=True, exist_ok=True)
    for leftover in parent.glob(prefix + "[a-z0-9_]" * 8):
        with suppress(OSError), _removing(leftover):  # it is in use, or another user's
            pass
    with _removing(parent / f"{prefix}{secrets.token_hex(4)}") as folder:
        folder.mkdir(0o700)
        yield folder


@contextmanager
def _removing(folder: Path) -> Iterator[Path]:
    lock = FileLock(f"{folder}.lock", timeout=0)
    lock.acquire()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def in_words(error: OSError) -> str:
    """The system's refusal, with its file and the cure."""
    if not (error.strerror and error.filename):
        return error.strerror or str(error)
    cures = {
        (errno.ENOSPC, errno.EDQUOT): "Make room there, and try again.",
        (errno.EACCES, errno.EPERM, errno.EROFS): "Choose another place, or change its permissions.",
        (errno.EEXIST, errno.ENOTDIR): "A file is where a folder is needed; choose another path.",
        (errno.EISDIR,): "Name a file, not a folder.",
        (errno.ENOENT,): "Check the path, and that its folder exists.",
    }
    cure = next((cure for numbers, cure in cures.items() if error.errno in numbers), "Check that path.")
    return f"{error.strerror}: {str(error.filename)[:300]}. {cure}"


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_csv(target: Path | TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table to a stream, or atomically to a file. Pass users' text through `spreadsheet_text` first."""
    if isinstance(target, Path):
        with atomic_path(target) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, header, rows)
    else:
        rows = iter(rows)
        first = list(islice(rows, 1))  # so that an error in making the rows comes before any output
        csv.writer(target, lineterminator="\n").writerows(chain([header], first, rows))


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """Undo `spreadsheet_text`."""
    return text[1:] if text.startswith("'") and spreadsheet_text(text[1:]) == text else text


def safe_name(text: str) -> str:
    """Text as a part of a folder's name."""
    return re.sub(r"[^\w.-]", "_", text)[:80]

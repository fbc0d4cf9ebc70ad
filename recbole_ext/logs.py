"""Where the package's log goes while a command runs."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path


class _LogFile(logging.FileHandler):
    """On a full disk the log falls silent, and the write that matters gives the one message."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


def logging_to_file(path: Path) -> AbstractContextManager[None]:
    handler = _LogFile(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread)  # another thread's lines are not this run's
    return _handling(handler)


@contextmanager
def logging_to_terminal(level: str | None = None) -> Iterator[None]:
    """Show the log on standard error, unless the program that calls us has set up logging itself."""
    logger = logging.getLogger("recbole_ext")
    before = logger.level
    logger.setLevel(logging.INFO)
    handler = logging.NullHandler() if logger.hasHandlers() else logging.StreamHandler(sys.stderr)
    handler.setLevel(getattr(logging, (level or "INFO").upper(), logging.INFO))
    try:
        with _handling(handler):
            yield
    finally:
        logger.setLevel(before)


@contextmanager
def _handling(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("recbole_ext")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        handler.close()

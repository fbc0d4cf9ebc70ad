"""report.html, for a run and for a comparison."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def drawing_report() -> Iterator[None]:
    """A report is drawn once the results are safe, so a failure to import or draw it costs only a warning."""
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        log.warning("report.html could not be drawn (%s). The results are saved; --report=False skips it.", cause)

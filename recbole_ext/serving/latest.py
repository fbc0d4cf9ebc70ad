"""Following a link to the latest run, and the files that go with it."""

import asyncio
import gc
import logging
import os
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.serving.monitoring import Metrics
from recbole_ext.serving.served import Served
from recbole_ext.serving.server_options import ServerOptions
from recbole_ext.storage.saved import HISTORIES, MODEL

log = logging.getLogger(__name__)
INTERVAL = 0.5  # seconds between looks


class Latest:
    """`served` is the newest run that could be loaded. A batch keeps the one that it began with."""

    def __init__(self, options: ServerOptions) -> None:
        self.options, self.stale = options, False
        self._tried = self._seen = self._state()
        self.served = Served(self._tried[0], options)

    def _state(self) -> tuple[Any, ...]:
        options = self.options
        path = Path(os.path.realpath(options.run.expanduser()))
        model = path / MODEL if os.path.isdir(path) else path
        files = (model, model.with_name(HISTORIES), options.allow, options.exclude, options.new_items)
        return path, *map(_stamp, files)

    def look(self) -> bool | None:
        """Whether a change was taken up; None without one. A file that has just changed may be half written."""
        before, self._seen = self._seen, self._state()
        if self._seen != before or self._seen == self._tried:
            return None
        self._tried, path = self._seen, self._seen[0]
        try:
            self.served, self.stale = Served(path, self.options), False
            log.info("Now serving %s.", path)
        except Exception as error:
            cause = str(error) if isinstance(error, UserError | OSError) else type(error).__name__
            log.error("Still serving %s, because %s cannot be served: %s", self.served.name, path, cause)
            self.stale = True
        return not self.stale

    async def follow(self, metrics: Metrics) -> None:
        while True:
            await asyncio.sleep(INTERVAL)
            if (swapped := await asyncio.to_thread(self.look)) is not None:
                metrics.swaps.labels("done" if swapped else "failed").inc()
                await asyncio.sleep(INTERVAL)
                gc.collect()  # a model holds cycles, and is too large to wait for the collector's own turn


def _stamp(path: Path | None) -> tuple[int, ...] | None:
    try:
        status = path.expanduser().stat() if path else None
    except OSError:
        return None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)

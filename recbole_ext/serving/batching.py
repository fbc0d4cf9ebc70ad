"""Scoring concurrent requests together. None waits for company: a batch is what came during the one before."""

import asyncio
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from recbole_ext.serving.budget import Governor
from recbole_ext.serving.latest import Latest
from recbole_ext.serving.monitoring import Metrics
from recbole_ext.serving.queries import Query
from recbole_ext.serving.served import Outcome


class _Job(NamedTuple):
    query: Query
    arrived: float
    outcome: asyncio.Future[Outcome]


class Batcher:
    def __init__(self, latest: Latest, metrics: Metrics) -> None:
        self.latest, self.metrics, options = latest, metrics, latest.options
        self.governor, self._size = Governor(options.latency_target, options.max_queue), options.max_batch
        self._jobs, self._wanted = deque[_Job](), asyncio.Event()
        self._idle = True

    def submit(self, query: Query, arrived: float) -> asyncio.Future[Outcome]:
        self._jobs.append(job := _Job(query, arrived, asyncio.get_running_loop().create_future()))
        self._wanted.set()
        return job.outcome

    def refresh(self) -> None:
        """Let the budget recover for the time without requests, and bring the gauges up to date."""
        if self._idle:
            self.governor.observe(time.monotonic())
        self.metrics.share.set(self.governor.share)
        self.metrics.waiting.set(len(self._jobs))

    async def run(self) -> None:
        with ThreadPoolExecutor(1) as model_thread:
            while await self._wanted.wait():
                self.refresh()
                self._idle = False
                while self._jobs:
                    await self._serve(
                        [self._jobs.popleft() for _ in range(min(self._size, len(self._jobs)))], model_thread
                    )
                self._idle = True
                self._wanted.clear()

    async def _serve(self, batch: list[_Job], model_thread: ThreadPoolExecutor) -> None:
        outcomes = await asyncio.get_running_loop().run_in_executor(
            model_thread, self.latest.served.reply, [job.query for job in batch], self.governor.share
        )
        now = time.monotonic()
        for job, outcome in zip(batch, outcomes, strict=True):
            if not job.outcome.cancelled():
                job.outcome.set_result(outcome)
            self.metrics.latency.observe(now - job.arrived)
        self.governor.observe(now, now - batch[0].arrived, len(batch) + len(self._jobs))
        self.metrics.batch_size.observe(len(batch))
        lists = [each["items"] for each in outcomes if not isinstance(each, Exception)]
        self.metrics.count_lists([entries[0]["source"] for entries in lists if entries])
        self.refresh()

"""Timing that our probes and RecBole's share."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

WARM_UP, TIMED, MIN_BATCHES = 1.5, 6.0, 4


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return sorted(times)[len(times) // 2]


class Metered:
    """A loader's batches for a few seconds after a warm-up. `rate` then holds the real targets for each CPU second."""

    def __init__(self, loader: Iterable[Any], count: Callable[[Any], int]) -> None:
        self.loader, self.count, self.rate = loader, count, 0.0

    def __iter__(self) -> Iterator[Any]:
        began, warm, counts = time.process_time(), False, []
        while True:
            for batch in self.loader:
                yield batch
                counts.append(self.count(batch))
                elapsed = time.process_time() - began
                if not warm and elapsed > WARM_UP:
                    began, warm, counts = time.process_time(), True, []
                elif elapsed > TIMED and len(counts) >= MIN_BATCHES:
                    self.rate = sum(counts) / elapsed
                    return

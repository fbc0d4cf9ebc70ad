"""The budget as a live control: less of the slow system under load, and all of it again afterwards."""

import math

STEP, PAUSE = 0.25, 0.1  # under pressure the share falls by a step, at most once in this many seconds
EASY, RECOVERY = 0.5, 4.0  # below this pressure it rises, from 0 to 1 in this many seconds


class Governor:
    """`share` is how much of its budget a request gets. Pressure is 1 at the latency target, and at half the queue."""

    def __init__(self, target_ms: float | None, max_queue: int) -> None:
        self._target, self._crowd = (target_ms or math.inf) / 1000, max(2, max_queue / 2)
        self.share, self._observed, self._lowered = 1.0, -math.inf, -math.inf

    def observe(self, now: float, latency: float = 0.0, waiting: int = 0) -> None:
        """Take in the longest latency of a batch, in seconds, and the length of the queue."""
        pressure = max(latency / self._target, waiting / self._crowd)
        if pressure > 1 and now >= self._lowered + PAUSE:
            self.share, self._lowered = max(0.0, self.share - STEP), now
        elif pressure < EASY:
            self.share = min(1.0, self.share + (now - self._observed) / RECOVERY)
        self._observed = now

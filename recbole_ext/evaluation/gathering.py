"""Joining the rankings of many batches."""

import numpy as np

from recbole_ext.ranking.pipeline import OF_TARGETS, Ranking


class Gathering:
    """It copies each batch into arrays that are made once.

    Small arrays that outlive their batch would lie between the freed blocks of its scores. The allocator could then
    not use those again, and the memory would grow with every batch.
    """

    def __init__(self, n_requests: int, n_targets: int) -> None:
        self._sizes, self._parts = (n_requests, n_targets), dict[str, np.ndarray]()
        self._filled: dict[str, int] = {}

    def add(self, ranking: Ranking) -> None:
        for name, part in vars(ranking).items():
            if part is None:
                continue
            if name not in self._parts:
                self._parts[name] = np.empty((self._sizes[name in OF_TARGETS], *part.shape[1:]), part.dtype)
            start = self._filled.get(name, 0)
            self._filled[name] = start + len(part)
            self._parts[name][start : start + len(part)] = part

    @property
    def ranking(self) -> Ranking:
        return Ranking(**{name: part[: self._filled[name]] for name, part in self._parts.items()})

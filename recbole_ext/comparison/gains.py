"""The figures of a comparison, from its runs' users.csv and metrics.json. Nothing here imports torch."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recbole_ext.comparison.run_cases import Cell, RunCases
from recbole_ext.evaluation.significance import holm, paired_test
from recbole_ext.runs.folder import Run


@dataclass
class Row:
    """One line of results.csv, and the gain's confidence interval. A gain is relative: 0.05 is 5%."""

    dataset: str
    model: str
    recipe: str
    masked: bool
    group: str
    metric: str
    mean: float
    std: float | None
    seeds: int
    gain: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


class Seeds:
    """The finished runs of one label, and the cells that all of them have."""

    def __init__(self, dataset: str, label: str, runs: list[Run]) -> None:
        self.dataset, self.label, self.runs = dataset, label, [RunCases(run) for run in runs]
        self.cells = [
            cell for first in self.runs[:1] for cell in first.cells if all(cell in run.cells for run in self.runs)
        ]

    def measure(self, cell: Cell) -> tuple[Row, np.ndarray | None]:
        """The row without a gain, and each user's mean over the seeds."""
        means, by_user = zip(*(run.measure(cell) for run in self.runs), strict=True)
        deviation = float(np.std(means, ddof=1)) if len(means) > 1 else None
        recipe = self.runs[0].metrics["recipe"]
        row = Row(self.dataset, self.label, recipe, *cell, float(np.mean(means)), deviation, len(means))
        return row, None if by_user[0] is None else np.mean(by_user, 0)

    def against(self, reference: Seeds, cell: Cell) -> Row:
        row, users = self.measure(cell)
        if reference is not self and cell in reference.cells and row.metric != "slow_rate":
            base, base_users = reference.measure(cell)
            if base.mean or not row.mean:
                row.gain = (row.mean - base.mean) / abs(base.mean) if base.mean else 0.0
            if users is not None and base_users is not None:
                _set_test(row, users, base_users, self.runs[0].count_cases(row.group))
        return row


def score(dataset: str, runs: dict[str, list[Run]]) -> list[Row]:
    """The rows of one dataset, from each label's finished runs. The first label is the reference."""
    rows: list[Row] = []
    reference = None
    for label, finished in runs.items():
        seeds = Seeds(dataset, label, finished)
        reference = reference or seeds
        rows += [seeds.against(reference, cell) for cell in seeds.cells]
    return _corrected(rows)


def score_against(dataset: str, runs: dict[str, list[Run]], labels: list[str], rivals: dict[Cell, str]) -> list[Row]:
    """The rows of these labels, with the gain in each cell over the label that `rivals` gives for it."""
    references = {label: Seeds(dataset, label, runs[label]) for label in set(rivals.values())}
    every = (Seeds(dataset, label, runs[label]) for label in labels)
    return _corrected(
        seeds.against(references[rivals[cell]], cell) for seeds in every for cell in rivals if cell in seeds.cells
    )


def _corrected(rows: Iterable[Row]) -> list[Row]:
    listed, families = list(rows), defaultdict(list)
    for row in listed:
        if row.p_value is not None:
            families[row.masked, row.group, row.metric].append((row, row.p_value))
    for family in families.values():
        for (row, _), adjusted in zip(family, holm([p for _, p in family]), strict=True):
            row.p_holm = adjusted
    return listed


def _set_test(row: Row, users: np.ndarray, base_users: np.ndarray, n_cases: np.ndarray) -> None:
    """The interval is of the users' sums, so that it weighs cases as the gain does."""
    test, of_sums = paired_test(users, base_users), paired_test(users * n_cases, base_users * n_cases)
    if test and of_sums:
        row.p_value = test.p_value
        if scale := abs(float((base_users * n_cases).mean())):
            floor = -1.0 if users.min() >= 0 else -np.inf  # what is never negative cannot lose more than all
            row.gain_low, row.gain_high = max(floor, of_sums.low / scale), of_sums.high / scale

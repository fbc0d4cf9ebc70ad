"""One run's test results for each user, read back from its users.csv and metrics.json."""

import numpy as np
import pandas as pd

from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import Metric, registry
from recbole_ext.runs.folder import USERS, Run
from recbole_ext.runs.wording import groups_of

Cell = tuple[bool, str, str]  # masked, group, metric
_RANKS = ("rank", "rank_unmasked")


class RunCases:
    """`cells` holds every figure that the run has, with its mean if metrics.json records it."""

    def __init__(self, run: Run) -> None:
        self.metrics = metrics = run.metrics
        self.masked, self._table = metrics["protocol"]["mask_seen"], _read(run)
        self._layouts: dict[str, tuple[np.ndarray, ...]] = {}
        groups = {"all": metrics["test"]} | groups_of(metrics)
        recorded = {(self.masked, group): figures for group, figures in groups.items()}
        recorded |= {
            (False, group): metrics["test_unmasked"] if group == "all" else {} for group in groups if self.masked
        }
        self.cells: dict[Cell, float | None] = {
            (masked, group, metric): figures.get(metric)
            for (masked, group), figures in recorded.items()
            for metric in metrics["test"]
            if metric in figures or _of_ranks(metric)
        }

    def measure(self, cell: Cell) -> tuple[float, np.ndarray | None]:
        """The mean over cases and, where users.csv has the metric for each case, each user's mean."""
        masked, group, metric = cell
        (rows, firsts, n_targets, users), mean = self._layout(group), self.cells[cell]
        if known := _of_ranks(metric):
            k, ranks = int(metric.partition("@")[2]), self._table[_RANKS[masked != self.masked]].to_numpy()[rows]
            values = Lists(k, ranks, n_targets).measure([known], [k])[metric]
        elif masked == self.masked and metric in self._table:
            values = self._table[metric].to_numpy()[rows[firsts]]
        else:
            assert mean is not None
            return mean, None
        return float(values.mean()) if mean is None else mean, np.bincount(users, values) / np.bincount(users)

    def count_cases(self, group: str) -> np.ndarray:
        """Of each user, in the order of `measure`."""
        return np.bincount(self._layout(group)[-1])

    def _layout(self, group: str) -> tuple[np.ndarray, ...]:
        """The group's rows, which are targets; each case's first row and number of rows among them; and its user."""
        if group not in self._layouts:
            table, (view, _, kind) = self._table, group.partition("/")
            rows = np.flatnonzero(table[f"{view}_group"] == kind) if kind else np.arange(len(table))
            firsts, n_targets = np.unique(table["case_id"].to_numpy()[rows], return_index=True, return_counts=True)[1:]
            users = pd.factorize(table["user_id"].to_numpy()[rows[firsts]])[0]
            self._layouts[group] = tuple(each.astype(np.int32) for each in (rows, firsts, n_targets, users))
        return self._layouts[group]


def _of_ranks(key: str) -> Metric | None:
    known = registry().get(key.partition("@")[0])
    return known if known and known.ranks_only else None


def _read(run: Run) -> pd.DataFrame:
    metrics = run.metrics
    needed = {"case_id": int, "user_id": str} | dict.fromkeys(_RANKS, float)
    types = needed | {f"{view}_group": "category" for view in metrics["groups"]}
    try:
        table = pd.read_csv(
            run.path / USERS,
            usecols=lambda name: name in types or name in metrics["test"],
            dtype=dict.fromkeys(metrics["test"], float) | types,
            keep_default_na=False,
            na_values=dict.fromkeys(_RANKS, ("",)),
        )
    except FileNotFoundError, ValueError:
        table = pd.DataFrame()
    targets = sum(group.get("targets", 0) for group in metrics["groups"].get("item", {}).values())
    if (
        types.keys() - set(table)
        or table["case_id"].nunique() != metrics["protocol"]["test_cases"]
        or len(table) < targets
    ):
        raise run.damaged(USERS, "it is missing or cut short, or is not the run's table")
    return table.assign(
        user_id=pd.factorize(table["user_id"])[0], **{name: table[name].fillna(0).astype(int) for name in _RANKS}
    )

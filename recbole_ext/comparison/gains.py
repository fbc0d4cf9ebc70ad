"""The figures of a comparison, from its runs' users.csv and metrics.json. Nothing here imports torch."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recbole_ext.evaluation.significance import holm, paired_test
from recbole_ext.metrics.lists import Lists
from recbole_ext.metrics.registry import registry
from recbole_ext.runs.folder import USERS, Run

Cell = tuple[bool, str, str]  # masked, group, metric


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


def score(dataset: str, runs: dict[str, list[Run]]) -> list[Row]:
    """The rows of one dataset, from each label's finished runs. The first label is the reference."""
    rows: list[Row] = []
    reference: dict[Cell, tuple[float, np.ndarray | None]] = {}
    families: dict[Cell, dict[int, float]] = defaultdict(dict)
    for index, (label, seeds) in enumerate(runs.items()):
        measured = [_measure(run) for run in seeds]
        recipe = seeds[0].metrics["recipe"] if seeds else ""
        for cell in measured[0] if seeds else ():
            if not all(cell in each for each in measured):  # an older run has fewer groups
                continue
            means, by_user = zip(*(each[cell] for each in measured), strict=True)
            deviation = float(np.std(means, ddof=1)) if len(means) > 1 else None
            row = Row(dataset, label, recipe, *cell, float(np.mean(means)), deviation, len(means))
            users = None if by_user[0] is None else np.mean(by_user, 0)
            if index == 0:
                reference[cell] = row.mean, users
            elif cell in reference and row.metric != "slow_rate":
                _set_gain(row, users, *reference[cell])
            if row.p_value is not None:
                families[cell][len(rows)] = row.p_value
            rows.append(row)
    for family in families.values():
        for place, adjusted in zip(family, holm(list(family.values())), strict=True):
            rows[place].p_holm = adjusted
    return rows


def _set_gain(row: Row, users: np.ndarray | None, base: float, base_users: np.ndarray | None) -> None:
    if base or not row.mean:
        row.gain = row.mean / base - 1 if base else 0.0
    if users is not None and base_users is not None and (test := paired_test(users, base_users)):
        row.p_value = test.p_value
        if scale := float(base_users.mean()):
            row.gain_low, row.gain_high = test.low / scale, test.high / scale


def _measure(run: Run) -> dict[Cell, tuple[float, np.ndarray | None]]:
    """Each cell's mean over cases and, where users.csv has the metric for each case, each user's mean."""
    metrics = run.metrics
    ranks = dict.fromkeys(("rank", "rank_unmasked"), ("",))
    cases = pd.read_csv(run.path / USERS, dtype={"user_id": str}, keep_default_na=False, na_values=ranks)
    groups = {"all": (np.ones(len(cases), dtype=bool), metrics["test"])} | {
        f"{view}/{kind}": ((cases[f"{view}_group"] == kind).to_numpy(), recorded)
        for view, kinds in metrics["groups"].items()
        for kind, recorded in kinds.items()
        if recorded["cases"]
    }
    cells: dict[Cell, tuple[float, np.ndarray | None]] = {}
    for masked in dict.fromkeys((metrics["protocol"]["mask_seen"], False)):
        served = masked == metrics["protocol"]["mask_seen"]
        for group, (members, recorded) in groups.items():
            if not served:
                recorded = metrics["test_unmasked"] if group == "all" else {}
            targets = cases[members]  # a case of a basket has a row for each
            firsts, n_targets = np.unique(targets["case_id"], return_index=True, return_counts=True)[1:]
            users = pd.factorize(targets["user_id"].iloc[firsts])[0]
            ranks = targets["rank" if served else "rank_unmasked"].fillna(0).to_numpy(int)
            for metric in metrics["test"]:
                name, _, k = metric.partition("@")
                if (known := registry().get(name)) and known.ranks_only:
                    values = Lists(int(k), ranks, n_targets).measure([known], [int(k)])[metric]
                elif served and metric in targets:
                    values = targets[metric].to_numpy(float)[firsts]
                else:
                    cells |= {(masked, group, metric): (recorded[metric], None)} if metric in recorded else {}
                    continue
                by_user = np.bincount(users, values) / np.bincount(users)
                cells[masked, group, metric] = recorded.get(metric, float(values.mean())), by_user
    return cells

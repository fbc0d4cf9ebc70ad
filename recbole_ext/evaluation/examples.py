"""A few test cases by title, for the report. Every model on one split gets the same ones."""

from typing import Any

import numpy as np

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import Cases
from recbole_ext.ranking.pipeline import Ranking

N_CASES, N_ITEMS, MAX_TITLE = 3, 5, 60


def examples(dataset: EventDataset, cases: Cases, served: Ranking) -> list[dict[str, Any]]:
    def named(items: np.ndarray, targets: Any = ()) -> list[str]:
        titles = {item: dataset.catalogue.titles[item] or str(dataset.item_tokens[item]) for item in items}
        shortened = {item: text if len(text) <= MAX_TITLE else f"{text[:MAX_TITLE]}…" for item, text in titles.items()}
        return ["✓ " * (item in targets) + shortened[item] for item in items if item]

    def example(row: int) -> dict[str, Any]:
        assert served.items is not None
        begin, end, targets = cases.histories.begins[row], cases.histories.ends[row], cases[row : row + 1].targets
        return {
            "case_id": row,
            "length": int(end - begin),
            "history": named(cases.every_item[begin:end][-N_ITEMS:]),
            "targets": named(targets[:N_ITEMS]) + [f"and {len(targets) - N_ITEMS:,} more"] * (len(targets) > N_ITEMS),
            "list": named(served.items[row, :N_ITEMS], targets),
        }

    drawn = np.random.default_rng(0).choice(len(cases), min(N_CASES, len(cases)), replace=False)
    return [*map(example, sorted(drawn.tolist()))]

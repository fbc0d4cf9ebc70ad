"""Generated data of any size, shaped like amazon-beauty: short histories and a long tail of items."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd


def write_events(path: str, n_events: int, n_items: int, atomic: bool, n_users: int = 0) -> dict[str, float]:
    """An atomic .inter file with an .item file beside it, or else a CSV export.

    With `n_users`, that many users share the events, and each goes through the whole catalogue.
    """
    rng = np.random.default_rng(0)
    lengths = 4 + rng.geometric(0.2, n_events // 8)
    users = np.repeat(np.arange(len(lengths)), lengths)[:n_events]
    tastes = (n_items * rng.random(len(lengths)) ** 2).astype(np.int64)
    items = (tastes[users] + rng.geometric(0.02, n_events)) % n_items
    users = np.arange(n_events) * n_users // n_events if n_users else users
    items[rng.choice(n_events, n_items, replace=False)] = np.arange(n_items)
    times = 1_500_000_000 + 60 * np.arange(n_events) % 10**8
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    header = ("user_id:token", "item_id:token", "timestamp:float") if atomic else ("userId", "productId", "timestamp")
    events = pd.DataFrame(dict(zip(header, (users, items, times), strict=True)))
    duckdb.from_df(events).write_csv(path, sep="\t" if atomic else ",", header=True)
    if atomic:
        words = (n_items * rng.random((n_items, 8)) ** 4).astype(np.int64).astype(str)
        rows = (
            f"{item}\tc{item % 20} d{item % 300}\tb{item // 30} {' '.join(words[item])}\n" for item in range(n_items)
        )
        file.with_suffix(".item").write_text("item_id:token\tcategories:token_seq\ttitle:token\n" + "".join(rows))
    return {}

"""Things in the kept interactions that deserve a second look."""

import math
from datetime import datetime, timedelta

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.orders import Baskets, has_orders
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.text import guess_separator
from recbole_ext.errors import quoted

_MIN_OUTSIZED = 10
_DOUBTS = {
    "user": "If it is a placeholder, such as a guest id",
    "item": "A best seller may; if it is a charge, such as postage",
}


def review_ids(rows: Rows, noun: str) -> tuple[int, list[str]]:
    """The number of users or items, and notes on ids that hold an outsized share or look rounded."""
    distinct, total, largest, rounded = rows.first(
        rf"""SELECT count(*), sum(n), max((n, id), 3), min(id) FILTER (regexp_full_match(id, '\d[.,]\d+E\+\d\d'))
             FROM (SELECT {noun}_id AS id, count(*) AS n FROM {rows.table} GROUP BY id)"""
    )
    notes = []
    for count, name in largest:
        share, times_usual = count / total, count * (distinct - 1) / max(total - count, 1)
        if count >= _MIN_OUTSIZED and ((share >= 0.05 and times_usual >= 5) or (share >= 0.01 and times_usual >= 100)):
            notes.append(
                f"The {noun} {quoted(name)} holds {share:.0%} of the rows. {_DOUBTS[noun]}, "
                f"leave it out with --where={quoted(rows.account.columns[noun] + '!=' + name)}."
            )
    if (name := largest[0][1]).startswith('{"'):
        notes.append(f"The {noun} {name[:60]!r} is a whole JSON object, read as an id. Export the id as its own key.")
    if rounded:
        notes.append(
            f"The {noun} id {quoted(rounded)} looks rounded by a spreadsheet, which merges ids. Export ids as text."
        )
    return distinct, notes


def review_times(rows: Rows) -> list[str]:
    """The period covered, which shows a misread unit at a glance, and the number of repeated rows."""
    first, last, repeats = rows.first(
        f"""SELECT min(seconds), max(seconds), count(*) - count(DISTINCT hash(user_id, item_id, seconds, basket))
            FROM {rows.table}"""
    )
    notes = [f"Times run from {_spelt(first)} to {_spelt(last)}."]
    if repeats:
        notes.append(
            f"Kept {counted(repeats, 'row')} with the same user, item and time as another; see --drop_duplicates."
        )
    return notes


def review_baskets(rows: Rows, baskets: Baskets) -> str:
    """How many baskets there are, how they were found, and what training makes of them."""
    share = f"{math.floor(baskets.shared * 1000) / 10:g}% of the interactions share theirs with another item"
    if has_orders(rows):
        name = rows.account.columns.get("order")
        source = f"each user and {name}" if name else "each order that the lists hold"
    elif baskets.shared:
        source = "each user and time"
    else:
        return "There are no baskets: no order column, and no user has two items at one time."
    outcome = "whole baskets" if baskets.many else "single items"
    return f"Found {counted(baskets.number, 'basket')}, one for {source}; {share}, so training predicts {outcome}."


def review_cells(rows: Rows) -> list[str]:
    """A note on an item id that looks like a list of ids."""
    (cell,) = rows.first(
        f"SELECT min(item_id) FROM {rows.table} WHERE regexp_matches(item_id, '^[^ ]+([|;,] ?[^ ]+)+$')"
    )
    if not cell:
        return []
    separator = guess_separator([cell], "|;,")
    return [f"{cell[:60]!r} was read as one item. If it lists several, give --item_separator={separator!r}."]


def _spelt(seconds: float) -> str:
    if not 1e8 < seconds < 1e11:
        return f"{seconds:.15g}"
    return f"{datetime(1970, 1, 1) + timedelta(seconds=seconds):%Y-%m-%d %H:%M} UTC"

"""Things in the kept interactions that deserve a second look."""

from __future__ import annotations

from datetime import datetime, timedelta

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.rows import Rows

_MIN_OUTSIZED = 10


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
                f"The {noun} {name!r} holds {share:.0%} of the rows. If it is a placeholder, such as a guest id, "
                f"leave it out with --where={rows.account.columns[noun] + '!=' + name!r}."
            )
    if rounded:
        notes.append(f"The {noun} id {rounded!r} looks rounded by a spreadsheet, which merges ids. Export ids as text.")
    return distinct, notes


def review_times(rows: Rows) -> list[str]:
    """The period covered, which shows a misread unit at a glance, and the number of repeated rows."""
    first, last, repeats = rows.first(
        f"""SELECT min(seconds), max(seconds), count(*) - count(DISTINCT hash(user_id, item_id, seconds))
            FROM {rows.table}"""
    )
    notes = [f"Times run from {_spelt(first)} to {_spelt(last)}."]
    if repeats:
        notes.append(
            f"Kept {counted(repeats, 'row')} with the same user, item and time as another; see --drop_duplicates."
        )
    return notes


def _spelt(seconds: float) -> str:
    if not 1e8 < seconds < 1e11:
        return f"{seconds:.15g}"
    return f"{datetime(1970, 1, 1) + timedelta(seconds=seconds):%Y-%m-%d %H:%M} UTC"

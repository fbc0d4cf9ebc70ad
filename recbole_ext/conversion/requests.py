"""The files of histories that `recommend` reads."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from recbole_ext.conversion.columns import HISTORY, USER, ColumnKind, Header, is_off, name_key
from recbole_ext.conversion.event_columns import event_columns
from recbole_ext.conversion.events import Events, Request, read_events
from recbole_ext.conversion.options import parse_options
from recbole_ext.conversion.publishers import OWN_FILE
from recbole_ext.conversion.remembered import fitting, recall
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.sources import TableSource, checked_source, layouts, open_table
from recbole_ext.conversion.tables import SEPARATORS, Table
from recbole_ext.errors import UserError, quoted
from recbole_ext.files import scratch_folder

log = logging.getLogger(__name__)


def read_histories(
    path: TableSource,
    fields: Sequence[str] = (),
    history_column: str | None = None,
    *,
    read_as: Mapping[str, Any] | None = None,
    longest: float = math.inf,
    **options: Any,
) -> dict[str, list[Any]]:
    """Each user's items, oldest first, from a table of events, of orders or of whole histories.

    With `fields`, an entry is a dict of `item_id` and those fields: `time` in seconds, `basket`, or any other column as
    text or None. `time` and `basket` are left out where the file does not give them. `options` are `convert`'s, and
    `read_as` holds those of the training file, which apply where they fit and `options` do not replace them.
    """
    given = {key: value for key, value in options.items() if value is not None}
    one_row_each = "item_column" not in given
    if history_column:
        given["item_column"] = history_column
    remembered = {key: value for key, value in recall(read_as).items() if key not in given}
    others = {f"field{n}": name for n, name in enumerate(fields) if name not in ("item_id", "time", "basket")}
    with scratch_folder() as scratch, connect(scratch) as db:
        table = _open(db, checked_source(path), given, remembered, scratch)
        header = table.header
        if history_column:
            header.require(HISTORY, history_column)
        usual = fitting(remembered, header)
        if "item_column" not in usual and is_off(usual.get("item_separator")):
            del usual["item_separator"]  # the training file's cells say nothing about a column of histories
        request = Request(
            fields={key: ColumnKind(name, "", (name_key(name),)) for key, name in others.items()},
            listed=bool(history_column),
            one_row_each=one_row_each and "item_column" not in usual,
            time_format=usual.pop("time_format", None),
        )
        settings = parse_options(usual | given)
        carried = {key: at for key, name in others.items() if (at := header.named(name)) is not None}
        events = read_events(table, event_columns(header, settings) | carried, settings, OWN_FILE, request)
        for key, name in others.items():
            if not events.rows.has(key):
                raise header.lacks_field(name)
        log.info("%s", events.rows.account)
        counts = f"SELECT user_id, count(*) FROM {events.rows.table} GROUP BY 1 HAVING count(*) > ? ORDER BY 1 LIMIT 1"
        if too_long := events.rows.first(counts, longest):
            raise UserError(
                f"{header.file}: the user {quoted(too_long[0])} has {too_long[1]:,} events, and a history holds at "
                f"most {longest:,}. Give the latest ones."
            )
        return _collect(events, fields, others)


def _open(
    db: duckdb.DuckDBPyConnection,
    source: Path | pd.DataFrame,
    given: dict[str, Any],
    remembered: dict[str, Any],
    scratch: Path,
) -> Table:
    """The training file's separator is one more candidate, and its column names serve a file with no header."""
    settings = parse_options(remembered | given)
    layout = layouts(settings, OWN_FILE)[0]
    if "separator" in remembered:
        layout = replace(layout, separators=layout.separators + SEPARATORS)
    if "columns" in remembered:
        table = open_table(db, "histories", source, replace(layout, columns=None), scratch)
        if any(table.header.find(USER, name) is not None for name in (settings.user_column, None)):
            return table
    return open_table(db, "histories", source, layout, scratch)


def _collect(events: Events, fields: Sequence[str], others: dict[str, str]) -> dict[str, list[Any]]:
    optional = {"basket": "basket"} | ({"time": "seconds"} if events.timed else {})
    cells = {"item_id": "item_id"} | {name: key for name, key in optional.items() if name in fields}
    cells |= {name: key for key, name in others.items()}
    # A list in which only some entries have times keeps its own order.
    seconds = "CASE WHEN bool_and(seconds IS NOT NULL) OVER (PARTITION BY user_id) THEN seconds END"
    query = f"""SELECT user_id, {", ".join(cells.values())} FROM {events.rows.table}
                ORDER BY {seconds}, turn, {events.file_order}"""
    histories: dict[str, list[Any]] = {user: [] for user in events.users}
    for user, *values in events.rows.db.execute(query).fetchall():
        pairs = zip(cells, values, strict=True)
        histories[user].append(
            {name: value for name, value in pairs if value is not None or name not in optional} if fields else values[0]
        )
    return histories


def with_a_user(events: pd.DataFrame, read_as: Mapping[str, Any] | None) -> pd.DataFrame:
    """One user's events, with a user column if they have none."""
    header = Header("the DataFrame", [str(name) for name in (*events.index.names, *events.columns)])
    named = any(header.find(USER, name) is not None for name in (recall(read_as).get("user_column"), None))
    return events if named else events.assign(user_id="user")

"""The files that `recommend` reads: histories, and lists of item ids."""

from __future__ import annotations

import csv
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole_ext.conversion.api import layouts
from recbole_ext.conversion.columns import ITEM, LISTED_ITEM, ORDER, TIME, USER, Role, known_keys, name_key
from recbole_ext.conversion.events import event_columns, read_events, time_order
from recbole_ext.conversion.lists import unfold_lists
from recbole_ext.conversion.options import ConvertOptions, parse_options
from recbole_ext.conversion.publishers import find_publisher
from recbole_ext.conversion.rows import Rows, connect
from recbole_ext.conversion.tables import SEPARATORS, Table, open_table
from recbole_ext.conversion.text import BLANKS, HEAD, Line, find_header, read_lines, split_cells
from recbole_ext.conversion.times import read_times
from recbole_ext.errors import UserError

log = logging.getLogger(__name__)
HISTORY = Role("history", "history_column", ("history", "items", "itemids", "itemidlist", "itemlist", "sequence"))
_OPTIONAL = {"time": "seconds", "basket": "basket"}


def read_histories(
    path: Path, fields: Sequence[str] = (), history_column: str | None = None, **options: Any
) -> dict[str, list[Any]]:
    """Each user's items, oldest first, from a table of events or of whole histories. `options` are `convert`'s.

    With `fields`, an entry is a dict of `item_id` and those fields: `time` in seconds, `basket`, or any other column as
    text or None. `time` and `basket` are left out where the file does not give them.
    """
    settings, publisher = parse_options(options), find_publisher(None, path)
    layout = layouts(settings, publisher)[0]
    layout = replace(layout, known_names=layout.known_names | known_keys([HISTORY], [history_column]))
    others = {f"field{n}": name for n, name in enumerate(fields) if name not in ("item_id", "time", "basket")}
    roles = {"basket": ORDER} | {key: Role(name, "", (name_key(name),)) for key, name in others.items()}
    with TemporaryDirectory() as scratch, connect(Path(scratch)) as db:
        table = open_table(db, "histories", path, layout, Path(scratch))
        header, rows = table.header, table.rows
        wanted = {key: role for key, role in roles.items() if key in others or key in fields}
        carried = {key: at for key, role in wanted.items() if (at := header.find(role, None)) is not None}
        of_events = settings.item_column or header.find(ITEM, None) is not None
        if history_column or (not of_events and header.find(HISTORY, None) is not None):
            users = _whole_histories(table, settings, history_column, carried, {"time": TIME} | roles)
            order = "CASE WHEN bool_and(seconds IS NOT NULL) OVER (PARTITION BY user_id) THEN seconds END, step"
        else:
            _, newest_first = read_events(table, event_columns(header, settings) | carried, settings, publisher)
            users, order = _users(rows), time_order(newest_first)
        for key, name in others.items():
            if not rows.has(key):
                raise header.lacks_field(name)
        cells = {"item_id": "item_id"} | {name: key for key, name in others.items()}
        cells |= {name: key for name, key in _OPTIONAL.items() if name in fields and rows.has(name)}
        histories: dict[str, list[Any]] = {user: [] for user in users}
        query = f"SELECT user_id, {', '.join(cells.values())} FROM {rows.table} ORDER BY {order}"
        for user, *values in db.execute(query).fetchall():
            entry = {
                key: value
                for key, value in zip(cells, values, strict=True)
                if value is not None or key not in _OPTIONAL
            }
            histories[user].append(entry if fields else values[0])
        log.info("%s", rows.account)
    return histories


def _users(rows: Rows) -> list[str]:
    query = f"SELECT user_id FROM {rows.table} GROUP BY user_id ORDER BY min(line)"
    return [user for (user,) in rows.db.execute(query).fetchall()]


def _whole_histories(
    table: Table, settings: ConvertOptions, column: str | None, carried: dict[str, int], roles: dict[str, Role]
) -> list[str]:
    """Load one row for each event, and return the users, of whom some may have none."""
    header = table.header
    used = {"user_id": header.require(USER, settings.user_column), "item_id": header.require(HISTORY, column)}
    rows = table.load(used | carried)
    names = [header.names[at] for at in used.values()]
    rows.account.columns.update(zip(("user", "history"), names, strict=True))
    rows.drop_headers(*names)
    rows.drop("no user", "user_id IS NULL")
    rows.require_some()
    rows.restore_whole_ids("user_id")
    again = f"SELECT line, user_id FROM {rows.table} QUALIFY line > min(line) OVER (PARTITION BY user_id) ORDER BY line"
    if second := rows.first(f"{again} LIMIT 1"):
        raise UserError(
            f"{table.path}, {table.unit} {second[0]}: the user '{second[1]}' has a history already. Give each user one "
            f"row or, if each row is one event, say --item_column='{names[1]}'."
        )
    users = _users(rows)
    rows.drop("no item", "item_id IS NULL")
    rows.add("step", "INTEGER")
    unfold_lists(rows, roles)
    if rows.has("time"):
        read_times(rows, settings.time_format)
    rows.add("seconds", "DOUBLE")
    return users


def read_item_ids(path: Path, encoding: str = "utf-8") -> list[str]:
    """The ids in a file: the item column of a table with a header, or else one id on each line."""
    lines = list(read_lines(path, encoding, "encoding"))
    for index, line in enumerate(lines[:HEAD]):
        _, separator, names = find_header([line], SEPARATORS, set(), True)
        keys = [name_key(name) for name in names]
        name = next((name for name in LISTED_ITEM.names if name in keys), None)
        # Further down a plain list, or in one line of ids, such a word is an id.
        if name and (index == 0 if len(keys) == 1 else len(lines) > 1):
            return _column(path, lines[index + 1 :], separator, keys.index(name))
    ids = []
    for number, text in lines:
        cells = split_cells(text, find_header([(number, text)], SEPARATORS, set(), True).separator, True)
        if len(cells) > 1 and len(lines) > 1:
            raise UserError(f"{path}, line {number} has several columns. Head the one that holds the ids with item_id.")
        ids += cells
    return ids


def _column(path: Path, lines: list[Line], separator: str, at: int) -> list[str]:
    reader = csv.reader((line.strip(" ") for _, line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [item for cells in reader if cells[at:] and (item := cells[at].strip(BLANKS))]
    except csv.Error as error:
        raise UserError(f"{path}, line {lines[reader.line_num - 1][0]}: a quoted value is broken ({error}).") from None

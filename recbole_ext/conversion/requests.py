"""The files that `recommend` reads: histories, and lists of item ids."""

from __future__ import annotations

import csv
import logging
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from recbole_ext.conversion.api import layouts
from recbole_ext.conversion.columns import ITEM, LISTED_ITEM, USER, Role, known_keys, name_key
from recbole_ext.conversion.events import event_columns, read_events, time_order
from recbole_ext.conversion.items import as_list
from recbole_ext.conversion.options import ConvertOptions, parse_options
from recbole_ext.conversion.publishers import find_publisher
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.tables import SEPARATORS, Table, open_table
from recbole_ext.conversion.text import BLANKS, HEAD, Line, find_header, guess_separator, read_lines, split_cells
from recbole_ext.errors import UserError

log = logging.getLogger(__name__)
HISTORY = Role("history", "history_column", ("history", "items", "itemids", "itemidlist", "itemlist", "sequence"))


def read_histories(path: Path, history_column: str | None = None, **options: str) -> dict[str, list[str]]:
    """Each user's items, oldest first, from a table of events or of whole histories. `options` are `convert`'s."""
    settings, publisher = parse_options(options), find_publisher(None, path)
    layout = layouts(settings, publisher)[0]
    layout = replace(layout, known_names=layout.known_names | known_keys([HISTORY], [history_column]))
    with TemporaryDirectory() as scratch, connect(Path(scratch)) as db:
        table = open_table(db, "histories", path, layout, Path(scratch))
        of_events = settings.item_column or table.header.find(ITEM, None) is not None
        if history_column or (not of_events and table.header.find(HISTORY, None) is not None):
            histories = _whole_histories(table, settings, history_column)
        else:
            events, newest_first = read_events(table, event_columns(table.header, settings), settings, publisher)
            query = f"""SELECT user_id, list(item_id ORDER BY {time_order(newest_first)})
                        FROM {events.table} GROUP BY user_id ORDER BY min(line)"""
            histories = dict(db.execute(query).fetchall())
        log.info("%s", table.rows.account)
    return histories


def _whole_histories(table: Table, settings: ConvertOptions, column: str | None) -> dict[str, list[str]]:
    """A cell is a list in brackets, or ids parted by the first of | ; , that the column holds, or else by spaces."""
    header = table.header
    used = {"user_id": header.require(USER, settings.user_column), "item_id": header.require(HISTORY, column)}
    rows = table.load(used)
    names = [header.names[at] for at in used.values()]
    rows.account.columns.update(zip(("user", "history"), names, strict=True))
    rows.drop_headers(*names)
    rows.drop("no user", "user_id IS NULL")
    rows.require_some()
    rows.restore_whole_ids("user_id")
    cells = rows.db.execute(f"SELECT line, user_id, coalesce(item_id, '') FROM {rows.table} ORDER BY line").fetchall()
    texts = [cell for _, _, cell in cells if as_list(cell) is None]
    separator = guess_separator(texts, "|;, ")
    histories: dict[str, list[str]] = {}
    for line, user, cell in cells:
        if user in histories:
            raise UserError(
                f"{table.path}, {table.unit} {line}: the user '{user}' has a history already. Give each user one row "
                f"or, if each row is one event, say --item_column='{names[1]}'."
            )
        listed = as_list(cell)
        items = split_cells(cell.strip("[]"), separator, True) if listed is None else map(str, listed)
        histories[user] = [item for item in items if item]
    return histories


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
    for number, line in lines:
        cells = find_header([(number, line)], SEPARATORS, set(), True).names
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

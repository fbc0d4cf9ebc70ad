"""Cells that hold several items, unfolded to one row for each."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.columns import LISTED_ITEM, Role, name_key
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.text import guess_separator, split_cells
from recbole_ext.errors import UserError


def as_list(cell: str) -> list[Any] | None:
    """The list in a cell such as `["a", "b"]` or `['a', 'b']`."""
    if cell.startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return list(parse(cell))
    return None


def unfold_lists(rows: Rows, roles: Mapping[str, Role]) -> None:
    """Give each entry of the lists in `item_id` a row, with its place in the list as `step`.

    A cell is a list in brackets, or ids parted by the first of | ; , that the column holds, or else by spaces. An entry
    may be an object, whose keys fill the columns that `roles` names.
    """
    cells = rows.db.execute(f"SELECT line, item_id FROM {rows.table}").fetchall()
    # NumPy prints an array with no commas, and Python would read its ids as one.
    lists = [as_list(re.sub("' '", "', '", cell) if cell.startswith("['") else cell) for _, cell in cells]
    texts = [cell for (_, cell), listed in zip(cells, lists, strict=True) if listed is None]
    separator = guess_separator(texts, "|;, ")
    events = []
    for (line, cell), listed in zip(cells, lists, strict=True):
        entries = split_cells(cell.strip("[]"), separator, True) if listed is None else listed
        for step, entry in enumerate(entries):
            if entry not in (None, ""):
                events.append({"line": line, "step": step, **_cells_of(entry, roles, rows, line)})
    keys = ["item_id", *(key for key in roles if any(key in event for event in events))]
    rows.db.register("entries", pd.DataFrame(events, columns=["line", "step", *keys], dtype=object))
    for key in keys:
        rows.add(key, "VARCHAR")
    filled = (
        f"coalesce(tidy(entries.{key}::VARCHAR), {'NULL' if key == 'item_id' else 'own.' + key}) AS {key}"
        for key in keys
    )
    rows.rewrite(
        f"""SELECT own.* REPLACE (entries.step::INTEGER AS step, {", ".join(filled)})
            FROM {rows.table} AS own JOIN entries ON own.line = entries.line::BIGINT"""
    )
    rows.db.unregister("entries")
    rows.account.notes.append(f"The lists hold {counted(len(events), 'event')}, one row each from here on.")


def _cells_of(entry: Any, roles: Mapping[str, Role], rows: Rows, line: int) -> dict[str, str | None]:
    if not isinstance(entry, dict | list | tuple):
        return {"item_id": str(entry)}
    values = {name_key(str(key)): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    cells = {}
    for key, role in {"item_id": LISTED_ITEM, **roles}.items():
        if name := next((name for name in role.names if name in values), None):
            value = values[name]
            cells[key] = value if value is None or isinstance(value, str) else json.dumps(value, default=str)
    if "item_id" not in cells:
        raise UserError(
            f"{rows.account.file}, {rows.unit} {line}: the list holds {str(entry)[:100]}, which names no item. "
            'Write each entry as an id, or as an object such as {"item_id": "a"}.'
        )
    return cells

"""Cells that hold several items, unfolded to one row for each."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from recbole_ext.conversion.account import counted
from recbole_ext.conversion.columns import LISTED_ITEM, ColumnKind, name_key
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.text import guess_separator, split_cells
from recbole_ext.errors import UserError, quoted


def as_list(cell: str) -> list[Any] | None:
    """The list in a cell such as `["a", "b"]` or `['a', 'b']`."""
    if cell.startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return list(parse(cell))
    return None


def has_lists(rows: Rows) -> bool:
    """Whether the item column holds lists in brackets. Among plain ids, one such as `[1]` is an id too."""
    bracketed = "starts_with(item_id, '[') AND ends_with(item_id, ']')"
    cells = [
        cell for (cell,) in rows.db.execute(f"SELECT item_id FROM {rows.table} WHERE {bracketed} LIMIT 1000").fetchall()
    ]
    if rows.first(f"SELECT 1 FROM {rows.table} WHERE NOT ({bracketed}) LIMIT 1"):
        return any(as_list(cell) is not None and not cell[1:-1].isdigit() for cell in cells)
    return any(as_list(cell) is not None or re.search("[|;, ]", cell) for cell in cells)


def require_lists(rows: Rows) -> None:
    """Stop when a column that is named like a list holds none, because it may count the items instead."""
    if not rows.first(f"SELECT 1 FROM {rows.table} WHERE regexp_matches(item_id, '[|;, \\[]') LIMIT 1"):
        name = rows.account.columns["item"]
        raise UserError(
            f"{rows.account.file}: does '{name}' hold the items? No cell of it is a list. "
            f"Say --item_column='{name}' if it does, or name another column."
        )


def keep_longest_history(rows: Rows) -> None:
    """For a publisher that repeats a history in each row of its user, unfold the longest."""
    longest = f"SELECT arg_max(line, (length(item_id), -line)) FROM {rows.table} GROUP BY user_id"
    rows.drop("the user's history again", f"line NOT IN ({longest})")
    rows.rewrite(
        f"""SELECT * EXCLUDE (history) REPLACE (unnest(history) AS item_id, generate_subscripts(history, 1) AS step)
            FROM (SELECT *, string_split(item_id, ' ') AS history FROM {rows.table})"""
    )
    (count,) = rows.first(f"SELECT count(*) FROM {rows.table}")
    rows.account.notes.append(f"The histories hold {counted(count, 'event')}, one row each from here on.")


def unfold_lists(rows: Rows, roles: Mapping[str, ColumnKind], separator: str | None, parted: bool) -> None:
    """Give each entry of the lists in `item_id` a row, with its place in the list as `step`.

    A cell is a list in brackets. If `parted`, it may also be ids parted by `separator`, or by the first of | ; , that
    the column holds, or else by spaces. An entry may be an object, whose keys fill the columns that `roles` names.
    """
    cells = rows.db.execute(f"SELECT line, item_id FROM {rows.table}").fetchall()
    lists = [as_list(_as_python_list(cell)) for _, cell in cells]
    texts = [
        cell
        for (_, cell), listed in zip(cells, lists, strict=True)
        if listed is None and (parted or cell[0] + cell[-1] == "[]")
    ]
    separator = separator or guess_separator(texts, "|;, ")
    events = []
    for (line, cell), listed in zip(cells, lists, strict=True):
        if listed is None:
            inner = cell[1:-1] if cell[0] + cell[-1] in ("[]", "{}") else cell
            listed = split_cells(inner, separator, True) if parted or cell[0] + cell[-1] == "[]" else [cell]
        for step, entry in enumerate(listed):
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
    how = f", parted by {separator!r} (see --item_separator)," if any(separator in text for text in texts) else ""
    rows.account.notes.append(f"The lists{how} hold {counted(len(events), 'event')}, one row each from here on.")


def _as_python_list(cell: str) -> str:
    """pandas saves a tuple in parentheses, and an array with no commas, whose ids Python would read as one."""
    return "[" + cell[1:-1].replace("' '", "', '") + "]" if cell[:2] + cell[-1] in ("[']", "(')") else cell


def _cells_of(entry: Any, roles: Mapping[str, ColumnKind], rows: Rows, line: int) -> dict[str, str | None]:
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
            f"{rows.account.file}, {rows.unit} {line}: the list holds {quoted(entry)}, which names no item. "
            'Write each entry as an id, or as an object such as {"item_id": "a"}.'
        )
    return cells

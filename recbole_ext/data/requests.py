"""The files that `recommend` reads: histories, and lists of item ids."""

from __future__ import annotations

import csv
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from recbole_ext.data.convert.api import convert
from recbole_ext.data.convert.columns import LISTED_ITEM, name_key
from recbole_ext.data.convert.tables import SEPARATORS
from recbole_ext.data.convert.text import HEAD, read_lines, split_cells
from recbole_ext.errors import UserError

log = logging.getLogger(__name__)


def read_histories(path: Path, **options: str) -> dict[str, list[str]]:
    """Each user's items, oldest first, from a table of events. It is read as `convert` reads one, with its `options`."""
    histories: dict[str, list[str]] = {}
    with TemporaryDirectory() as scratch:
        summary = convert(
            path, name="histories", data_path=scratch, category_column="none", title_column="none", **options
        )
        log.info("%s", summary.events)
        with (summary.folder / "histories.inter").open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file, delimiter="\t"):
                histories.setdefault(row["user_id:token"], []).append(row["item_id:token"])
    return histories


def read_item_ids(path: Path, encoding: str = "utf-8") -> list[str]:
    """The ids in a file: the item column of a table with a header, or else one id on each line."""
    lines = list(read_lines(path, encoding, "encoding"))
    for index, (_, line) in enumerate(lines[:HEAD]):
        for separator in SEPARATORS:
            keys = [name_key(cell) for cell in split_cells(line, separator, True)]
            if name := next((name for name in LISTED_ITEM.names if name in keys), None):
                rows = (split_cells(row, separator, True)[keys.index(name) :] for _, row in lines[index + 1 :])
                return [cells[0] for cells in rows if cells and cells[0]]
    ids = []
    for number, line in lines:
        cells = min(
            (split_cells(line, separator, True) for separator in SEPARATORS),
            key=lambda cells: (-len(cells), len(cells[0]) if cells else 0),
        )
        if len(cells) > 1 and len(lines) > 1:
            raise UserError(f"{path}, line {number} has several columns. Head the one that holds the ids with item_id.")
        ids += cells
    return ids

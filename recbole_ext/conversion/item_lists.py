"""The lists of items that a request allows or excludes, for everyone or for each user."""

import csv
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_ext.conversion.columns import LISTED_ITEM, USER, ColumnKind, Header, known_keys, name_key
from recbole_ext.conversion.options import parse_options
from recbole_ext.conversion.publishers import OWN_FILE
from recbole_ext.conversion.remembered import recall
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.sources import KINDS, TableSource, checked_source, layouts, open_table
from recbole_ext.conversion.tables import SEPARATORS
from recbole_ext.conversion.text import BLANKS, HEAD, find_header, read_lines, split_cells
from recbole_ext.errors import UserError, listing, quoted
from recbole_ext.files import scratch_folder, unguarded

log = logging.getLogger(__name__)
_STOCKS = ("instock", "stock", "stocklevel", "stockstatus", "stockquantity", "stockqty", "inventory", "onhand")
STOCK = ColumnKind("stock", "", (*_STOCKS, "inventoryquantity", "available", "availability"))
_SOLD_OUT = {"false", "no", "n", "outofstock", "soldout", "unavailable"}
_EXPORTED = {"rank", "score", "title", "source", "reason"}  # beside the ids, in a file of our own lists


def read_item_list(
    source: TableSource, name: str = "allow", read_as: Mapping[str, Any] | None = None, encoding: str = "utf-8"
) -> dict[Any, list[Any]]:
    """Each user's items, and under "" those for everyone. `name` is allow or exclude.

    The user and item columns are those of the training file, as `read_as` names them, or have usual names.
    """
    source, usual = checked_source(source), recall(read_as)
    user_kind, item_kind = (
        replace(kind, names=(name_key(usual[key]), *kind.names)) if key in usual else kind
        for kind, key in ((USER, "user_column"), (LISTED_ITEM, "item_column"))
    )
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index([level for level in source.index.names if level and level not in source.columns])
    elif KINDS.keys() & {suffix.lower() for suffix in source.suffixes[-2:]}:
        frame = _table(source, encoding, known_keys((user_kind, item_kind), ()))
    else:
        frame = _text(source, encoding, item_kind)
    header = Header(f"the DataFrame of {name}" if isinstance(source, pd.DataFrame) else str(source), [*map(str, frame)])
    user, item, stock = (header.find(kind, None) for kind in (user_kind, item_kind, STOCK))
    if item is None:
        raise UserError(f"{header.file}: no item column was recognised. {header.listing()} Call it item_id.")
    if name == "allow" and stock is not None:
        cells = frame.iloc[:, stock].map(str)
        out = (pd.to_numeric(cells, errors="coerce") <= 0) | cells.map(name_key).isin(_SOLD_OUT)
        log.warning("%s: by its column '%s', %d rows are out of stock.", header.file, header.names[stock], out.sum())
        frame = frame[~out]
    used = (user, item, stock if name == "allow" else None)
    ignored = {own for at, own in enumerate(header.names) if own and at not in used}
    ours = "rank" in ignored and ignored <= _EXPORTED
    if ignored and not ours:
        names = listing(map(quoted, sorted(ignored)), 10)
        log.warning("%s: %s takes its rows whatever they hold in the columns %s.", header.file, name, names)
    guarded = ours and isinstance(source, Path) and source.suffix.lower() == ".csv"
    users = [""] * len(frame) if user is None else frame.iloc[:, user].astype(object).fillna("").tolist()
    listed: dict[Any, list[Any]] = {}
    for whose, cell in zip(users, frame.iloc[:, item].tolist(), strict=True):
        whose, cell = (unguarded(whose), unguarded(cell)) if guarded else (whose, cell)
        listed.setdefault(whose, []).extend(cell if pd.api.types.is_list_like(cell) else [cell] * (cell != ""))
    return listed


def _table(path: Path, encoding: str, known_names: set[str]) -> pd.DataFrame:
    layout = replace(layouts(parse_options({"encoding": encoding}), OWN_FILE)[0], known_names=known_names)
    with scratch_folder() as scratch, connect(scratch) as db:
        table = open_table(db, "listed", path, layout, scratch)
        columns = {f"cell{at}": at for at in range(len(table.header.names))}
        rows = db.execute(f"SELECT {', '.join(columns)} FROM {table.load(columns).table} ORDER BY line").fetchall()
    return pd.DataFrame(rows, columns=table.header.names, dtype=object).fillna("")


def _text(path: Path, encoding: str, item_kind: ColumnKind) -> pd.DataFrame:
    """A table under its header, or else one id on each line."""
    lines = list(read_lines(path, encoding, "encoding"))
    for index, line in enumerate(lines[:HEAD]):
        _, separator, names = find_header([line], SEPARATORS, set(), True)
        keys = set(map(name_key, names))
        # Further down a plain list, or in one line of ids, such a word is an id.
        table = index == 0 if len(names) == 1 else len(lines) > 1 or keys & set(USER.names + STOCK.names)
        if table and keys & set(item_kind.names):
            body = (text.strip(" ") for _, text in lines[index + 1 :])
            reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                rows = [[cell.strip(BLANKS) for cell in cells + [""] * len(names)][: len(names)] for cells in reader]
            except csv.Error as error:
                number = lines[index + reader.line_num][0]
                raise UserError(f"{path}, line {number}: a quoted value is broken ({error}).") from None
            return pd.DataFrame(rows, columns=names, dtype=object)
    ids = []
    for number, text in lines:
        cells = split_cells(text, find_header([(number, text)], SEPARATORS, set(), True).separator, True)
        if len(cells) > 1 and len(lines) > 1:
            raise UserError(f"{path}, line {number} has several columns. Head the one that holds the ids with item_id.")
        ids += cells
    return pd.DataFrame({"item_id": ids}, dtype=object)

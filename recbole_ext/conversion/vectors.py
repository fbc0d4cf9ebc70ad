"""A user's file of item vectors, from any embedding model."""

import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.conversion.columns import LISTED_ITEM, ColumnKind
from recbole_ext.conversion.options import parse_options
from recbole_ext.conversion.publishers import OWN_FILE
from recbole_ext.conversion.rows import connect
from recbole_ext.conversion.sources import checked_source, layouts, open_table
from recbole_ext.errors import UserError
from recbole_ext.files import scratch_folder

VECTOR = ColumnKind("vector", "", ("vector", "embedding", "vectors", "embeddings", "itemvector", "itemembedding"))
_FORMS = "Give a table with the columns item_id and vector, or an .npz file with the arrays ids and vectors."


def read_vectors(path: Path, tokens: Sequence[str]) -> np.ndarray:
    """[items, size] for the items with these ids; zeros for one that the file lacks."""
    checked_source(path := path.expanduser())
    numbers, table = {token: item for item, token in enumerate(tokens)}, None
    for token, cell in _arrays(path) if path.suffix.lower() in (".npz", ".npy") else _cells(path):
        if token in numbers:
            try:
                vector = np.asarray_chkfinite(cell, np.float32)
                table = np.zeros((len(tokens), len(vector)), np.float32) if table is None else table
                table[numbers[token]] = vector.reshape(table.shape[1])
            except ValueError, TypeError:
                raise UserError(
                    f"{path}: the vector of {token[:60]!r} should hold finite numbers, as many as each other. {_FORMS}"
                ) from None
    if table is None or not table.any():
        raise UserError(f"{path} has a vector for none of the dataset's items, such as {tokens[-1]!r}. {_FORMS}")
    return table


def _arrays(path: Path) -> Iterable[tuple[str, Any]]:
    try:
        with np.load(path) as arrays:
            return list(zip(arrays["ids"].astype(str).tolist(), arrays["vectors"], strict=True))
    except ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile:
        raise UserError(
            f"{path} does not hold one vector for each id. Save it as np.savez(path, ids=list(ids), vectors=vectors)."
        ) from None


def _cells(path: Path) -> Iterable[tuple[str, Any]]:
    """The numbers stand in one cell, or one in each column beside the id's."""
    with scratch_folder() as scratch, connect(scratch) as db:
        table = open_table(db, "vectors", path, layouts(parse_options({}), OWN_FILE)[1], scratch)
        item, vector = (table.header.find(kind, None) for kind in (LISTED_ITEM, VECTOR))
        places = [at for at, name in enumerate(table.header.names) if at != item and name and vector in (None, at)]
        if item is None or not places:
            raise UserError(f"{path} has no column of {'item ids' if item is None else 'vectors'}. {_FORMS}")
        columns = {f"part{at}": at for at in places}
        rows = table.load({"item_id": item} | columns)
        rows.restore_whole_ids("item_id")
        text = f"translate(concat_ws(' ', {', '.join(columns)}), '[],', '   ')"
        if len(places) > 1:  # so a comma is a decimal one
            text = f"replace(concat_ws(' ', {', '.join(columns)}), ',', '.')"
        result = db.execute(f"SELECT item_id, {text} FROM {rows.table}")
        while batch := result.fetchmany(1024):
            yield from ((token, cell.split()) for token, cell in batch)

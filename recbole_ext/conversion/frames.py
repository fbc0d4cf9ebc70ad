"""A pandas DataFrame, read as if it had been saved."""

import json
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from recbole_ext.conversion.tables import Layout, Table


class Frame(Table):
    """Named levels of the index count as columns. Rows are numbered from 1, and lists are read as JSON text."""

    unit = "row"

    def __init__(
        self, db: duckdb.DuckDBPyConnection, name: str, frame: pd.DataFrame, layout: Layout, scratch: Path
    ) -> None:
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        self.frame = frame.reset_index(levels) if levels else frame
        super().__init__(db, name, Path(f"the DataFrame of {'items' if name == 'listing' else name}"), layout, scratch)

    def _open(self) -> list[str]:
        given = self.layout.columns
        names = given.split(",")[: self.frame.shape[1]] if given else self.frame.columns
        return [str(name).strip() for name in names]

    def _load(self, columns: dict[str, int]) -> None:
        texts = pd.DataFrame({key: _texts(self.frame.iloc[:, at]) for key, at in columns.items()}, dtype=object)
        self.rows.db.register("frame", texts.assign(line=np.arange(1, len(texts) + 1)))
        self.rows.rewrite(f"SELECT line, {self._cells({key: f'{key}::VARCHAR' for key in columns})} FROM frame")
        self.rows.db.unregister("frame")
        self._count()


def _texts(column: pd.Series) -> np.ndarray:
    texts = column.map(_text) if column.dtype == object else column.astype(str)
    return texts.astype(object).where(column.notna().to_numpy(), None).to_numpy()


def _text(value: Any) -> str:
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps(list(value), default=str)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

"""Reading RecBole's atomic files: quickly, with ids as text, and with errors that name the line."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from recbole.utils import FeatureType

from recbole_ext.errors import UserError, did_you_mean

_TYPES = {kind.value: kind for kind in FeatureType}


@dataclass
class AtomicFile:
    """A file whose header gives each column as `name:type`."""

    path: Path
    separator: str
    encoding: str | None

    def __post_init__(self) -> None:
        self.types: dict[str, FeatureType] = {}
        cells = self._read(header=None, nrows=1, dtype=str).iloc[0].fillna("").tolist()
        while len(cells) > 1 and not cells[-1].strip():
            cells.pop()
        for cell in cells:
            name, _, kind = cell.strip().rpartition(":")
            if not name or kind not in _TYPES or name in self.types or re.search(":(token|float)", name):
                raise UserError(
                    f"{self.path}, line 1: {cell!r} should be a column of its own written name:type, with a type from "
                    f"{', '.join(_TYPES)}, and columns should be separated by {self.separator!r} (field_separator). "
                    "`recbole-ext convert` makes atomic files from other tables."
                )
            self.types[name] = _TYPES[kind]

    def require(self, column: str, setting: str) -> None:
        if column not in self.types:
            raise UserError(
                f"{self.path} has no column '{column}' ({setting}).{did_you_mean(column, self.types)} "
                f"Its columns are: {', '.join(self.types)}."
            )

    def read(self, columns: list[str]) -> pd.DataFrame:
        """These columns, indexed by line number. Tokens are categorical, sequences are text, and empty is NaN."""
        floats = [name for name in columns if self.types[name] == FeatureType.FLOAT]
        dtypes = {name: "float64" if name in floats else object for name in self.types}
        layout = {"header": 0, "names": list(self.types), "index_col": False}
        missing = {name: ["", "nan", "NaN", "NA", "None", "null"] if name in floats else [""] for name in self.types}
        try:
            frame = self._read(dtype=dtypes, na_values=missing, **layout)
        except UserError:
            raise
        except ValueError as error:
            raise self._not_a_number(self._read(dtype=str, na_values=missing, **layout)[floats], error) from None
        frame.index += 2
        for name in frame:  # an open quote hides the rows after it, also in a column that is not wanted
            if name not in floats and "\n" in "".join(frame[name].dropna().tolist()):
                line = frame.index[frame[name].str.contains("\n", na=False)][0]
                raise UserError(f"{self.path}, line {line}: a quote in column '{name}' is not closed on its line.")
        frame = frame[columns]
        for name in columns:
            if self.types[name] == FeatureType.TOKEN:  # asked for a category, pandas would make 007 a number
                codes, tokens = pd.factorize(frame[name].to_numpy())
                frame[name] = pd.Categorical.from_codes(codes, pd.Index(tokens, dtype=object))
        return frame.dropna(how="all")

    def _read(self, **options: Any) -> pd.DataFrame:
        engine = "c" if len(self.separator) == 1 else "python"
        options = {"sep": self.separator, "engine": engine, "keep_default_na": False, "na_values": [""]} | options
        options["skip_blank_lines"] = False  # so that a row's place is its line
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)
                return pd.read_csv(self.path, encoding=self.encoding or "utf-8", **options)
        except pd.errors.EmptyDataError:
            raise UserError(f"{self.path} is empty, or does not begin with its header.") from None
        except pd.errors.ParserWarning:
            raise UserError(f"{self.path}, line 2: the row has more fields than the header.") from None
        except pd.errors.ParserError as error:
            raise UserError(f"{self.path} is malformed: {str(error).rpartition('error: ')[2].strip()}.") from None
        except (UnicodeError, LookupError) as error:
            raise UserError(f"{self.path} cannot be read as text ({error}). Set `encoding`.") from None

    def _not_a_number(self, text: pd.DataFrame, error: ValueError) -> UserError:
        for name in text:
            bad = np.flatnonzero(pd.to_numeric(text[name], errors="coerce").isna() & text[name].notna())
            if len(bad):
                return UserError(
                    f"{self.path}, line {bad[0] + 2}: {text[name].iloc[bad[0]]!r} in '{name}' is not a number."
                )
        return UserError(f"{self.path} is malformed: {error}.")

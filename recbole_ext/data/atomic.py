"""Reading RecBole's atomic files: quickly, with ids as text, and with errors that name the line."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from recbole.utils import FeatureType

from recbole_ext.data.records import Records
from recbole_ext.errors import UserError, did_you_mean, listing, quoted

log = logging.getLogger(__name__)
MAX_COLUMNS, MAX_HEADER = 2000, 2**18
_TYPES = {kind.value: kind for kind in FeatureType}
_NO_NUMBER = ["", "nan", "-nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>", "None", "null", "NULL"]


@dataclass
class AtomicFile:
    """A file whose header gives each column as `name:type`."""

    path: Path
    separator: str
    encoding: str | None

    def __post_init__(self) -> None:
        self.types: dict[str, FeatureType] = {}
        with self._opened("") as file:
            header = file.readline(MAX_HEADER).removeprefix("\ufeff")
        self.newline = None if header.endswith("\r") else "\n"
        cells = [cell.strip().strip('"') for cell in header.split(self.separator)]
        while cells and not cells[-1]:
            cells.pop()
        if not cells:
            raise UserError(f"{self.path} is empty, or does not begin with its header. Make that its first line.")
        if len(cells) > MAX_COLUMNS:
            raise UserError(f"{self.path} has over {MAX_COLUMNS:,} columns, the limit. Join numbers in one float_seq.")
        for cell in cells:
            name, _, kind = cell.rpartition(":")
            if not name or kind not in _TYPES or name in self.types or re.search(":(token|float)", name):
                raise UserError(
                    f"{self.path}, line 1: {quoted(cell)} should be a column of its own written name:type, with a type "
                    f"from {', '.join(_TYPES)}, and columns should be separated by {quoted(self.separator)} "
                    "(field_separator). `recbole-ext convert` makes atomic files from other tables."
                )
            self.types[name] = _TYPES[kind]

    def require(self, column: str, setting: str) -> None:
        if column not in self.types:
            raise UserError(
                f"{self.path} has no column {quoted(column)} ({setting}).{did_you_mean(column, self.types)} "
                f"Name one of its columns: {listing(self.types)}."
            )

    def read(self, columns: list[str], time: str | None = None) -> pd.DataFrame:
        """These columns, indexed by line number. Tokens are categorical, sequences are text, and empty is NaN.

        The column `time` becomes floats, whatever its type, and times that differ in the file differ there too.
        """
        numbers = [name for name in columns if self.types[name] == FeatureType.FLOAT or name == time]
        as_text = time is not None and (self.types[time] != FeatureType.FLOAT or self._has_long_numbers(time))
        try:
            frame, surplus = self._read(columns, numbers, [name for name in numbers if name != time or not as_text])
        except UserError:
            raise
        except ValueError:
            frame, surplus = self._read(columns, numbers, [])
        if surplus:
            said = "%s, line %d: the fields beyond the header's %d are left out (rows like it: %d)."
            log.warning(said, self.path, surplus[0], len(self.types), len(surplus))
        for name in columns:
            if name in numbers and frame[name].dtype == object:
                frame[name] = self._numbers(frame[name], name == time)
            elif self.types[name] == FeatureType.TOKEN:  # asked for a category, pandas would make 007 a number
                codes, tokens = pd.factorize(frame[name].to_numpy())
                frame[name] = pd.Categorical.from_codes(codes, pd.Index(tokens, dtype=object))
        return frame.dropna(how="all")

    @contextmanager
    def _opened(self, newline: str | None) -> Iterator[TextIO]:
        encoding = self.encoding or "utf-8"
        try:
            with self.path.open(encoding=encoding, newline=newline) as file:
                yield file
        except UnicodeError:
            raise UserError(
                f"{self.path} is not {encoding} text. Set `encoding`, as in --encoding=latin-1, or save it as UTF-8."
            ) from None
        except LookupError:
            raise UserError(f"There is no encoding named {quoted(encoding)}. Set one such as utf-8.") from None

    def _read(self, columns: list[str], numbers: list[str], floats: list[str], rows: int | None = None) -> Any:
        """The table, with `floats` parsed, and the lines that have fields to spare."""
        with self._opened(self.newline) as file:
            file.readline()
            records = Records(file, self.separator, [kind == FeatureType.FLOAT for kind in self.types.values()])
            frame = pd.read_csv(
                records,
                sep=records.separator,
                lineterminator="\n",
                header=0,
                names=list(self.types),
                usecols=columns,
                nrows=rows,
                index_col=False,
                dtype={name: "float64" if name in floats else object for name in columns},
                keep_default_na=False,
                na_values={name: _NO_NUMBER if name in numbers else [""] for name in columns},
                skip_blank_lines=False,  # so that a row's place is its line
            )
        frame.index += 2
        return frame[columns], records.surplus

    def _has_long_numbers(self, name: str) -> bool:
        """Whether the first rows hold one with more digits than a float keeps."""
        cells = self._read([name], [name], [], 1000)[0][name].dropna()
        return any(re.fullmatch(r"\d{17,}(\.\d*)?|[\d.]{19,}", cell) for cell in cells)

    def _numbers(self, text: pd.Series, are_times: bool) -> np.ndarray:
        codes, cells = pd.factorize(text.str.strip().replace("", None).to_numpy(object))
        values = np.array(pd.to_numeric(cells, errors="coerce"), dtype=np.float64)
        if are_times and np.isnan(values).all():
            dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
            values = np.array((dates - pd.Timestamp(0, tz="UTC")).total_seconds())
        elif are_times and np.isfinite(values).all() and (values >= 0).all():
            values = _kept_apart([*map(Decimal, cells)])
        if len(bad := np.flatnonzero(np.isnan(values))):
            line, form = text.index[np.argmax(codes == bad[0])], " or, throughout, as 2014-01-31 12:00" * are_times
            raise UserError(
                f"{self.path}, line {line}: {quoted(cells[bad[0]])} in {quoted(text.name)} is not a number. "
                f"Write it as in 1234.5{form}."
            )
        return np.append(values, np.nan)[codes]


def _kept_apart(numbers: list[Decimal]) -> np.ndarray:
    """The nearest floats; where two numbers would share one, the greater takes the next float up."""
    distinct, places = np.unique(np.array(numbers, dtype=object), return_inverse=True)
    bits, steps = np.abs(distinct.astype(np.float64)).view(np.int64), np.arange(len(distinct))
    return (np.maximum.accumulate(bits - steps) + steps).view(np.float64)[places]

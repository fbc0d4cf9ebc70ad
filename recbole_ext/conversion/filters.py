"""The optional filters: conditions on rows, duplicates and the k-core."""

import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from recbole_ext.conversion.columns import RATING, Header, name_key
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.conversion.publishers import Publisher
from recbole_ext.conversion.rows import Rows
from recbole_ext.errors import UserError
from recbole_ext.k_core import core_rows

_CONDITION = re.compile(r"\s*([^<>=!]+?)\s*(<=|>=|!=|==|=|<|>)\s*(?![<>=])(.*?)\s*")
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Condition:
    """`column operator value`. The operator is one of six, and the rest is only ever data."""

    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Condition:
        """Read the value of a `--where`."""
        match = _CONDITION.fullmatch(unicodedata.normalize("NFC", text))
        if not match or re.search(r"\s(and|or)\s.*[<>=]", match[3], re.IGNORECASE):
            raise UserError(
                f"--where={text!r}: write one column, one of = != < <= > >=, and a value, such as 'event=buy|cart' or "
                "'price>=10'. Repeat --where for several conditions."
            )
        return cls(match[1].strip("'\""), match[2].replace("==", "="), match[3].strip("'\""))

    def __str__(self) -> str:
        return f"{self.column}{self.operator}{self.value}"

    def apply(self, rows: Rows, cell: str) -> None:
        """Keep the rows whose text in the table's column `cell` meets the condition."""
        if self.operator in ("=", "!="):
            self._apply_equality(rows, cell)
            return
        bound = _number(self.value.replace(",", "."))
        if bound is None:
            raise UserError(f"--where='{self}': {self.operator} needs a number or, on the time column, a date.")
        rows.drop(f"no {self.column}", f"{cell} IS NULL")
        rows.reject(f"{self.column} is not a plain number", f"as_number({cell}) IS NULL", cell, "Mend the value")
        rows.drop(f"not {self}", f"NOT as_number({cell}) {self.operator} ?", bound)

    def apply_to_time(self, rows: Rows) -> None:
        """Keep the rows whose time meets the condition. A date with no clock stands for its whole day."""
        seconds, bound = "seconds", _number(self.value)
        if bound is not None:
            seconds = "coalesce(as_number(time), seconds)"
        else:
            try:
                moment = datetime.fromisoformat(self.value)
            except ValueError:
                raise UserError(f"--where='{self}': write the time as 2024-01-31 or 2024-01-31 18:00.") from None
            bound = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if ":" not in self.value:
                seconds = f"floor(seconds / {_DAY_SECONDS}) * {_DAY_SECONDS}"
        rows.drop(f"not {self}", f"NOT {seconds} {self.operator} ?", bound)

    def _apply_equality(self, rows: Rows, cell: str) -> None:
        values = [value.strip() for value in self.value.split("|")]
        # Ids are compared exactly. Elsewhere Buy is buy, and 1.0 is 1.
        exact = cell in ("user_id", "item_id")
        numbers = [] if exact else [number for number in map(_number, values) if number is not None]
        matches = f"list_contains(?, coalesce({cell if exact else f'lower({cell})'}, ''))"
        matches += f" OR coalesce(list_contains(?::DOUBLE[], as_number({cell})), false)"
        texts = values if exact else [value.lower() for value in values]
        rows.drop(f"not {self}", f"{'NOT ' * (self.operator == '=')}({matches})", texts, numbers)


def find_conditions(header: Header, options: ConvertOptions, publisher: Publisher) -> list[tuple[Condition, int]]:
    """Each condition with its column. The user's condition on a column replaces the publisher's."""
    own = [Condition.parse(text) for text in options.where]
    preset = [Condition.parse(text) for text in publisher.options.get("where", ())]
    taken = {name_key(condition.column) for condition in own}
    conditions = []
    for condition in own + [condition for condition in preset if name_key(condition.column) not in taken]:
        if (at := header.named(condition.column)) is None:
            raise header.lacks(condition.column, "where")
        conditions.append((condition, at))
    if options.min_rating is not None:
        at = header.require(RATING, options.rating_column)
        conditions.append((Condition(header.names[at], ">=", f"{options.min_rating:.15g}"), at))
    return conditions


def note_items(rows: Rows) -> None:
    """Add the items that have events now to the table `unfiltered`, so that no filter makes one look new."""
    rows.db.execute("CREATE TABLE IF NOT EXISTS unfiltered (item_id VARCHAR)")
    rows.db.execute(
        rf"""INSERT INTO unfiltered SELECT regexp_replace(item_id, '^(\d+)\.0$', '\1')
             FROM (SELECT DISTINCT item_id FROM {rows.table}) WHERE item_id IS NOT NULL"""
    )


def drop_duplicates(rows: Rows, file_order: str) -> None:
    """Keep the earliest of the rows that share user, item, time and order."""
    place = f"row_number() OVER (PARTITION BY user_id, item_id, seconds, basket ORDER BY {file_order})"
    later = f"SELECT rowid FROM {rows.table} QUALIFY {place} > 1"
    rows.drop("the same user, item and time as another row", f"rowid IN ({later})")


def keep_core(rows: Rows, k: int) -> None:
    """Drop users and items with fewer than k rows, again and again until none is left, as RecBole does."""
    codes = ", ".join(f"dense_rank() OVER (ORDER BY hash({key})) AS {key}" for key in ("user_id", "item_id"))
    ids, *sides = rows.db.execute(f"SELECT rowid, {codes} FROM {rows.table}").fetchnumpy().values()
    kept = core_rows(len(ids), [(np.asarray(side), lambda counts: counts >= k) for side in sides])
    rows.db.register("core", pd.DataFrame({"id": ids[kept]}))
    rows.drop(f"outside the {k}-core", "rowid NOT IN (SELECT id FROM core)")


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None

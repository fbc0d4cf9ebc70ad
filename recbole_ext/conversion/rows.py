"""A file's rows in DuckDB. Rows leave only through `drop` and `reject`, which keep the account.

SQL text in this package is always the package's own. Names, paths and values from the user are bound as parameters.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from recbole_ext.conversion.account import Dropped, FileAccount, counted
from recbole_ext.errors import UserError, quoted

_MACROS = r"""
CREATE MACRO tidy(cell) AS nullif(nullif(
    CASE WHEN regexp_matches(cell, '[^!-~]')
         THEN trim(regexp_replace(nfc_normalize(cell), '[\p{Cc}\p{Z}\x{FEFF}]+', ' ', 'g')) ELSE cell END, ''), '\N');
CREATE MACRO unpadded(cell) AS regexp_replace(cell, '^[\s\p{Z}\x{FEFF}]+|[\s\p{Z}\x{FEFF}]+$', '', 'g');
-- A cell as it was written, where `tidy` changes what is inside it. U+2028 stands for a line break.
CREATE MACRO untidy(cell) AS CASE WHEN regexp_matches(cell, '[^!-~]') THEN
    CASE WHEN regexp_matches(unpadded(cell), '[^\P{Z} ]|[\p{Cc}\x{FEFF}]|  ') THEN unpadded(cell) END END;
CREATE MACRO finite(number) AS CASE WHEN isfinite(number) THEN number END;
-- 4,5 has a decimal comma and 1,234,567 has groups; 1,234 could be either, and stays unread.
CREATE MACRO as_number(cell) AS finite(coalesce(TRY_CAST(cell AS DOUBLE), TRY_CAST(
    CASE WHEN regexp_full_match(cell, '\d{1,3}([,. ]\d{3}){2,}') THEN translate(cell, ',. ', '')
         WHEN NOT regexp_full_match(cell, '-?[1-9]\d{0,2},\d{3}') THEN replace(cell, ',', '.') END AS DOUBLE)));
"""


@contextmanager
def connect(scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database that spills to `scratch` rather than outgrow its memory, and that never fetches extensions."""
    db = duckdb.connect(
        config={
            "memory_limit": "1GB",
            "threads": min(4, os.cpu_count() or 1),
            "temp_directory": str(scratch / "spill"),
            "autoinstall_known_extensions": False,
        }
    )
    with db:
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false;" + _MACROS)
        try:
            yield db
        except (duckdb.IOException, duckdb.OutOfMemoryException, OSError) as error:
            if re.search("No space left|not enough space|quota|offload", str(error), re.IGNORECASE):
                cure = "Free about twice the size of the unpacked input there"
                raise OSError(errno.ENOSPC, f"The disk of {scratch.parent} is full. {cure}.") from error
            if isinstance(error, duckdb.OutOfMemoryException):
                raise UserError(
                    "The table's cells are too large for the memory that reading may use. "
                    "Leave out the longest rows, or split long lists into a row for each item."
                ) from error
            raise


@dataclass(frozen=True)
class Rows:
    """The table `table`, whose column `line` is each row's place in its file."""

    db: duckdb.DuckDBPyConnection
    table: str
    account: FileAccount
    unit: str
    """What `line` counts: lines of a text file, or rows of any other table."""
    skip_bad_rows: bool

    def first(self, query: str, *values: Any) -> tuple[Any, ...]:
        """The one row of a query's result; empty when there is none."""
        return next(iter(self.db.execute(query, values).fetchall()), ())

    def rewrite(self, query: str, *values: Any) -> None:
        """Replace the table with the result of a query."""
        self.db.execute(f"CREATE OR REPLACE TABLE {self.table} AS {query}", values)

    def has(self, column: str) -> bool:
        """Whether the table has this column."""
        return column in self.db.table(self.table).columns

    def add(self, column: str, kind: str) -> None:
        """Add an empty column of an SQL type, unless it is there."""
        self.db.execute(f"ALTER TABLE {self.table} ADD COLUMN IF NOT EXISTS {column} {kind}")

    def drop(self, reason: str, condition: str, *values: Any) -> None:
        """Leave out the rows that meet a condition."""
        count, lines = self.first(f"SELECT count(*), min(line, 3) FROM {self.table} WHERE {condition}", *values)
        if count:
            where = f"{self.unit}{'s' * (count > 1)} {', '.join(map(str, lines))}{', ...' * (count > len(lines))}"
            self.account.dropped.append(Dropped(reason, count, where))
            self.db.execute(f"DELETE FROM {self.table} WHERE {condition}", values)

    def drop_headers(self, *nouns: str) -> None:
        """Leave out the rows whose ids are their columns' names, as where two exports were joined."""
        condition = " AND ".join(f"""trim({noun}_id, '"') = ?""" for noun in nouns)
        self.drop("the header again", condition, *(self.account.columns[noun] for noun in nouns))

    def reject(self, reason: str, condition: str, shown: str, cure: str) -> None:
        """Stop at unreadable rows and show the first one's column `shown`, unless told to leave them out."""
        if self.skip_bad_rows:
            self.drop(reason, condition)
            return
        count, line, value = self.first(
            f"SELECT count(*), min(line), arg_min({shown}, line) FROM {self.table} WHERE {condition}"
        )
        if count:
            others = f" ({counted(count, 'row')} in all)" if count > 1 else ""
            raise UserError(
                f"{self.account.file}, {self.unit} {line}: {reason}: {quoted(value)}{others}. "
                f"{cure}, or leave such rows out with --skip_bad_rows."
            )

    def review_spelling(self, noun: str) -> None:
        """Report the ids that differed only in what `tidy` made a space, and drop the column of their spellings."""
        column, written = f"{noun}_id", f"{noun}_id_written"
        found = self.db.execute(
            f"""SELECT min(line) FILTER ({written} IS NOT NULL) AS first, min({written}), {column} FROM {self.table}
                WHERE {column} IN (SELECT {column} FROM {self.table} WHERE {written} IS NOT NULL) GROUP BY {column}
                HAVING count(DISTINCT coalesce({written}, {column})) > 1 OR contains(min({written}), chr(8232))
                ORDER BY first"""
        ).fetchall()
        if found:
            line, spelling, name = found[0]
            shown = quoted(spelling.replace("\u2028", "\n"))
            self.account.notes.append(
                f"The {noun} id {shown} ({self.unit} {line}) was read as {quoted(name)}. Ids that differ only in "
                f"spaces or control characters count as one ({len(found):,} in all); rename any that are not."
            )
        self.db.execute(f"ALTER TABLE {self.table} DROP COLUMN {written}")

    def require_some(self) -> None:
        """Stop when no row is left."""
        if not self.first(f"SELECT 1 FROM {self.table} LIMIT 1"):
            raise UserError(
                f"No rows are left, so nothing was written. Check the columns and filters below.\n{self.account}"
            )

    def restore_whole_ids(self, column: str) -> None:
        """Undo what a pass through floating point does to a column of whole numbers: 12.0 is the id 12."""
        if not self.first(f"SELECT 1 FROM {self.table} WHERE NOT regexp_full_match({column}, '\\d+\\.0') LIMIT 1"):
            self.db.execute(f"UPDATE {self.table} SET {column} = {column}[:-3]")

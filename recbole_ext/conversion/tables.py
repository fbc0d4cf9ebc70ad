"""Delimited text, JSON Lines and Parquet, each read as text cells with the place of every row."""

import ast
import glob
import json
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import duckdb

from recbole_ext.conversion.account import FileAccount, counted
from recbole_ext.conversion.columns import MAX_COLUMNS, Header
from recbole_ext.conversion.rows import Rows
from recbole_ext.conversion.text import (
    BLANKS,
    HEAD,
    MAX_LINE,
    Line,
    find_header,
    open_bytes,
    read_lines,
    write_numbered,
)
from recbole_ext.errors import UserError

SEPARATORS = (",", ";", "\t", "|")
_IDS = {"user_id", "item_id"}
_MAX_MALFORMED = 100_000
_TOTALS = re.compile(r"[\W_]*((grand )?totals?|sum|summe|gesamt)[\s:\"]*[,;\t|]", re.IGNORECASE)
_CSV_SETTINGS = (
    "auto_detect = false, header = false, comment = '', new_line = '\\n', hive_partitioning = false, "
    f"max_line_size = {4 * MAX_LINE + 100}, buffer_size = {8 * MAX_LINE}"
)


@dataclass(frozen=True)
class Layout:
    """How a file is written."""

    encoding: str
    encoding_option: str
    separators: tuple[str, ...]
    quoted: bool
    known_names: set[str]
    columns: str | None
    """Comma-separated names, for a file with no header."""
    skip_bad_rows: bool
    sheet: str | None
    sheet_option: str
    literals: bool = False
    """Lines are Python literals, not JSON."""


class Table(ABC):
    """An open file. `header` lists its columns, and `load` reads the chosen ones into `rows`."""

    unit = "line"

    def __init__(self, db: duckdb.DuckDBPyConnection, name: str, path: Path, layout: Layout, scratch: Path) -> None:
        self.path, self.layout = path, layout
        self.rows = Rows(db, name, FileAccount(str(path)), self.unit, layout.skip_bad_rows)
        self.copy = scratch / name
        self.pattern = glob.escape(str(self.copy))  # DuckDB reads a path as a pattern
        self.header = Header(str(path), self._open())

    def load(self, columns: dict[str, int]) -> Rows:
        """Fill the table with `line` and, under each key of `columns`, the trimmed text at that position."""
        self._load(columns)
        for key in sorted(columns.keys() & _IDS):
            self.rows.review_spelling(key.removesuffix("_id"))
        self.copy.unlink(missing_ok=True)
        return self.rows

    @abstractmethod
    def _open(self) -> list[str]:
        """Write the working copy, and return the column names."""

    @abstractmethod
    def _load(self, columns: dict[str, int]) -> None: ...

    @staticmethod
    def _cells(texts: dict[str, str]) -> str:
        """The SQL that selects each key from the SQL of its text."""
        written = [f"untidy({text}) AS {key}_written" for key, text in texts.items() if key in _IDS]
        return ", ".join([*(f"tidy({text}) AS {key}" for key, text in texts.items()), *written])

    def _count(self) -> None:
        (self.rows.account.rows,) = self.rows.first(f"SELECT count(*) FROM {self.rows.table}")
        if not self.rows.account.rows:
            raise UserError(f"{self.path} has column names but no rows. Export it again, with its rows.")

    def _lines(self) -> tuple[list[Line], Iterator[Line]]:
        lines = read_lines(self.path, self.layout.encoding, self.layout.encoding_option)
        head = list(islice(lines, HEAD))
        if not head:
            raise UserError(f"{self.path} is empty. Export it again.")
        return head, lines


class Delimited(Table):
    """CSV, TSV and the like."""

    def _open(self) -> list[str]:
        head, rest = self._lines()
        layout = self.layout
        number, self.separator, names = find_header(head, layout.separators, layout.known_names, layout.quoted)
        if layout.columns:
            number, names = 0, [name.strip() for name in layout.columns.split(",")]
        if above := sum(line < number for line, _ in head):
            self.rows.account.notes.append(
                f"The header is {self.unit} {number}; skipped {counted(above, self.unit)} above it."
            )
        body = chain((line for line in head if line[0] > number), rest)
        self.line_count, self.last_line = write_numbered(body, self.copy, self.separator)
        with self.copy.open("a", newline="\n") as copy:
            copy.write("0\n")  # DuckDB lets an open quote run to the end unreported; this line 0 then goes missing
        return names

    def _load(self, columns: dict[str, int]) -> None:
        rows = self.rows
        # Inside a quoted value, a line break is followed by the next line's number and a separator.
        joined = "CASE WHEN contains(c{0}, chr(10)) THEN regexp_replace(c{0}, $4, chr(8232), 'g') ELSE c{0} END"
        cells = self._cells({key: joined.format(at) for key, at in columns.items()})
        rows.rewrite(
            f"""SELECT line, {cells}, NULL::VARCHAR AS malformed
                FROM read_csv($1, delim = $2, quote = $3, escape = $3, columns = $5, {_CSV_SETTINGS},
                              null_padding = true, parallel = false, store_rejects = true,
                              rejects_table = '{rows.table}_rejects', rejects_scan = '{rows.table}_scans',
                              rejects_limit = {_MAX_MALFORMED})""",
            self.pattern,
            self.separator,
            '"' if self.layout.quoted else "",
            rf"\n\d+.{{{len(self.separator)}}}",
            {"line": "BIGINT"} | {f"c{at}": "VARCHAR" for at in range(len(self.header.names))},
        )
        self._restore_rejects()
        self._count()
        if continued := self.line_count - rows.account.rows:
            rows.account.notes.append(
                f"Quoted values run on over {counted(continued, 'more line')}. "
                "If quotation marks are ordinary text in this file, give --literal_quotes."
            )
        if _TOTALS.match(self.last_line[1]):
            rows.drop("a line of totals", "line = ?", self.last_line[0])
        rows.reject(
            f"more fields than the {len(self.header.names)} columns",
            "malformed IS NOT NULL",
            "malformed",
            f"Put quotation marks around values that hold {self.separator!r}, check --separator",
        )

    def _restore_rejects(self) -> None:
        """Put back the rows that DuckDB set aside, so that they are accounted for like any other."""
        rows = self.rows
        rejects = f"""(SELECT regexp_extract(csv_line, '\\d+')::BIGINT AS line, error_type,
                              regexp_replace(csv_line, '^\\s*\\d+.{{{len(self.separator)}}}', '') AS malformed
                       FROM {rows.table}_rejects)"""
        count, first, unclosed = rows.first(
            f"SELECT count(*), min(line), min(line) FILTER (error_type != 'TOO MANY COLUMNS') FROM {rejects}"
        )
        if not rows.first(f"DELETE FROM {rows.table} WHERE line = 0")[0] and not unclosed:
            (unclosed,) = rows.first(f"SELECT max(line) FROM {rows.table}")
        if unclosed:  # never skipped: an open quote swallows the rows after it
            raise UserError(
                f"{self.path}, line {unclosed}: a quotation mark opens a value but does not end it. "
                "Mend the line, or read quotation marks as ordinary text with --literal_quotes."
            )
        if count >= _MAX_MALFORMED:
            raise UserError(
                f"{self.path}: from line {first} on, too many rows have more fields than the "
                f"{len(self.header.names)} columns. Check the header and --separator."
            )
        rows.db.execute(f"INSERT INTO {rows.table} BY NAME SELECT DISTINCT line, malformed FROM {rejects}")


class JsonLines(Table):
    """One JSON object a line. The columns are the keys of the first 100,000."""

    _RECORDS = f"""(SELECT line, ltrim(text, '{BLANKS}') AS record
                    FROM read_csv($1, delim = '\x1f', quote = '', escape = '', strict_mode = false, {_CSV_SETTINGS},
                                  columns = {{'line': 'BIGINT', 'text': 'VARCHAR'}}))"""
    _IS_OBJECT = "json_valid(record) AND starts_with(record, '{')"

    def _open(self) -> list[str]:
        head, rest = self._lines()
        lines: Iterator[Line] = chain(head, rest)
        if self.layout.literals:
            lines = ((number, _literal_as_json(line)) for number, line in lines)
        write_numbered(lines, self.copy, "\x1f")
        (keys,) = self.rows.first(
            f"""SELECT list(key ORDER BY key) FROM (
                    SELECT DISTINCT unnest(CASE WHEN {self._IS_OBJECT} THEN json_keys(record) END) AS key
                    FROM (FROM {self._RECORDS} LIMIT 100000) LIMIT {MAX_COLUMNS + 1})""",
            self.pattern,
        )
        if not keys or head[0][1].lstrip().startswith("["):
            raise UserError(
                f"{self.path}, line {head[0][0]}: not a JSON object: {head[0][1][:60]!r}. Save one object a line "
                "(JSON Lines), not one array. For a publisher's file, give its --format."
            )
        return list(keys)

    def _load(self, columns: dict[str, int]) -> None:
        pointers = ["/" + self.header.names[at].replace("~", "~0").replace("/", "~1") for at in columns.values()]
        cells = self._cells({key: f"cells[{place}]" for place, key in enumerate(columns, 1)})
        self.rows.rewrite(
            f"""SELECT line, {cells}, CASE WHEN cells IS NULL THEN record[:100] END AS malformed
                FROM (SELECT *, CASE WHEN {self._IS_OBJECT} THEN json_extract_string(record, $2) END AS cells
                      FROM {self._RECORDS})""",
            self.pattern,
            pointers,
        )
        self._count()
        self.rows.reject("not a JSON object", "malformed IS NOT NULL", "malformed", "Mend the line")


class Parquet(Table):
    """Parquet. Lists are read as JSON text."""

    unit = "row"

    def _open(self) -> list[str]:
        with open_bytes(self.path) as stream, self.copy.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        described = self._run("DESCRIBE FROM read_parquet(?, hive_partitioning = false)")
        self.is_list = [kind.endswith("]") for _, kind, *_ in described]
        return [name for name, *_ in described]

    def _load(self, columns: dict[str, int]) -> None:
        cells = self._cells({key: f"{'to_json' * self.is_list[at]}(c{at})::VARCHAR" for key, at in columns.items()})
        names = ", ".join(f"c{at}" for at in range(len(self.is_list)))
        self._run(
            f"""CREATE TABLE {self.rows.table} AS SELECT row_number() OVER () AS line, {cells}
                FROM read_parquet(?, hive_partitioning = false) AS source({names})"""
        )
        self._count()

    def _run(self, query: str) -> list[tuple]:
        try:
            return self.rows.db.execute(query, [self.pattern]).fetchall()
        except duckdb.OutOfMemoryException:
            raise
        except duckdb.Error as error:
            raise UserError(
                f"{self.path} cannot be read as Parquet: it is damaged, encrypted or of another kind. Export it again."
            ) from error


def _literal_as_json(line: str) -> str:
    """A line that is no literal stays as it is, to be reported with its number."""
    try:
        return json.dumps(ast.literal_eval(line))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return line

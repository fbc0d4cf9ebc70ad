"""Opening whatever a user hands over as a table."""

import os
from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd

from recbole_ext.conversion import columns
from recbole_ext.conversion.frames import Frame
from recbole_ext.conversion.options import ConvertOptions
from recbole_ext.conversion.publishers import Publisher
from recbole_ext.conversion.tables import SEPARATORS, Delimited, JsonLines, Layout, Parquet, Table
from recbole_ext.conversion.workbooks import Workbook
from recbole_ext.errors import UserError

type TableSource = str | Path | pd.DataFrame

KINDS: dict[str, type[Table]] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), JsonLines),
    **dict.fromkeys((".parquet", ".pq"), Parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), Workbook),
}


def checked_source(source: object) -> Path | pd.DataFrame:
    """A DataFrame, or the path of a file that exists."""
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, str | os.PathLike):
        kind = f"{type(source).__module__.partition('.')[0]}.{type(source).__name__}".removeprefix("builtins.")
        raise UserError(f"A {kind} cannot be read as a table. Give the path of a file, or a pandas DataFrame.")
    path = Path(source).expanduser()
    if path.is_dir() or not path.exists():
        raise UserError(
            f"{path} is a folder; name the file in it." if path.is_dir() else f"No such file: {path}. Check its path."
        )
    return path


def open_table(
    db: duckdb.DuckDBPyConnection, name: str, source: Path | pd.DataFrame, layout: Layout, scratch: Path
) -> Table:
    """Open a DataFrame, or a file as the kind that its extension names."""
    if isinstance(source, pd.DataFrame):
        return Frame(db, name, source, layout, scratch)
    extension = Path(source.name.lower().removesuffix(".gz")).suffix
    if extension in (".zip", ".tar", ".bz2", ".xz", ".zst"):
        raise UserError(f"{source}: {extension} files are not read. Unpack it, and name the file that was in it.")
    return KINDS.get(extension, Delimited)(db, name, source, layout, scratch)


def layouts(options: ConvertOptions, publisher: Publisher) -> tuple[Layout, Layout]:
    """How the file of events and the items file are written."""
    named = [value for key, value in options if key.endswith("_column")]
    events = Layout(
        encoding=options.encoding,
        encoding_option="encoding",
        separators=(options.separator,) if options.separator else SEPARATORS,
        quoted=not options.literal_quotes,
        known_names=columns.known_keys(
            (columns.USER, columns.ITEM, columns.HISTORY, columns.TIME, columns.ORDER), named
        ),
        columns=options.columns,
        skip_bad_rows=options.skip_bad_rows,
        sheet=options.sheet,
        sheet_option="sheet",
    )
    items = replace(
        events,
        encoding=options.items_encoding or options.encoding,
        encoding_option="items_encoding",
        separators=events.separators if publisher.items_columns else events.separators + SEPARATORS,
        known_names=columns.known_keys((columns.LISTED_ITEM, columns.LISTED_CATEGORY, columns.LISTED_TITLE), named),
        columns=publisher.items_columns,
        sheet=options.items_sheet,
        sheet_option="items_sheet",
        literals=publisher.items_are_literals,
    )
    return events, items

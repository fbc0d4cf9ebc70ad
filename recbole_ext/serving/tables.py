"""Writing rows as CSV, JSON Lines or Parquet. A file is replaced only once the new one is whole."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from recbole_ext.errors import UserError
from recbole_ext.files import atomic_path, scratch_folder, spreadsheet_text, write_csv

log = logging.getLogger(__name__)
CHUNK = 2**15  # rows
Batch = Sequence[Any]  # column after column
Schema = Mapping[str, str]  # each column's SQL type


def checked_output(target: str | Path) -> Path:
    path = Path(target).expanduser()
    if path.suffix.lower() not in (".csv", ".jsonl", ".parquet"):
        raise UserError(f"The output {target} should name a .csv, .parquet or .jsonl file.")
    return path


def rows_of(batches: Iterable[Batch]) -> Iterator[tuple[Any, ...]]:
    return (row for batch in batches for row in zip(*batch, strict=True))


def write_table(target: str | Path | TextIO, schema: Schema, batches: Iterable[Batch]) -> None:
    """In the format that the file's name asks for. A stream, and a file of any other name, gets CSV."""
    if not isinstance(target, str | Path):
        return _write_csv(target, schema, batches)
    path = Path(target).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    {".jsonl": _write_lines, ".parquet": _write_parquet}.get(path.suffix.lower(), _write_csv)(path, schema, batches)


def _write_csv(target: Path | TextIO, schema: Schema, batches: Iterable[Batch]) -> None:
    safe, guarded = lru_cache(2**17)(spreadsheet_text), set()

    def cells(name: str, column: Sequence[Any]) -> Sequence[Any]:
        if schema[name] != "VARCHAR":
            return column
        written = list(map(safe, column))
        if name != "title" and written != column:
            guarded.update(set(column) - set(written))
        return written

    write_csv(target, list(schema), rows_of([*map(cells, schema, batch, strict=True)] for batch in batches))
    if guarded:
        log.warning(
            "Ids that a spreadsheet would run as formulas, such as %r, have an apostrophe before them (%d in all). "
            "A .parquet or .jsonl output has the exact ids.",
            min(guarded)[:60],
            len(guarded),
        )


def _write_lines(path: Path, schema: Schema, batches: Iterable[Batch]) -> None:
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(dict(zip(schema, row, strict=True))) + "\n" for row in rows_of(batches))


def _write_parquet(path: Path, schema: Schema, batches: Iterable[Batch]) -> None:
    import duckdb

    from recbole_ext.conversion.rows import connect

    rows = rows_of(batches)
    with scratch_folder() as spill, connect(spill) as db, atomic_path(path) as scratch:
        db.execute(f"CREATE TABLE output ({', '.join(f'{name} {kind}' for name, kind in schema.items())})")
        while chunk := list(islice(rows, CHUNK)):
            db.append("output", pd.DataFrame(chunk, columns=list(schema), dtype=object))
        try:
            db.execute("COPY output TO ? (FORMAT parquet, USE_TMP_FILE false)", [str(scratch.absolute())])
        except duckdb.IOException as error:
            raise UserError(f"{path} could not be written: {str(error).rpartition(': ')[2]}") from None

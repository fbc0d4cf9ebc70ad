"""A table as text, which any format can show."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tabulate import tabulate


@dataclass(frozen=True)
class TextTable:
    """The first `names` columns hold names, and the others figures."""

    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    names: int = 1


def grid(table: TextTable, style: str, escape: Callable[[str], str]) -> str:
    header, *rows = ([escape(cell) for cell in row] for row in (table.header, *table.rows))
    alignment = ["left" if column < table.names else "right" for column in range(len(header))]
    return tabulate(rows, header, style, disable_numparse=True, colalign=alignment)


def for_terminal(table: TextTable) -> str:
    return f"{table.title}\n{table.caption}\n{grid(table, 'simple', str)}"

"""A comparison for the terminal, and as CSV, Markdown and LaTeX. Users' names stay text in each."""

from __future__ import annotations

import re
import textwrap
from dataclasses import astuple, fields
from pathlib import Path

from recbole_ext.comparison.dataset_results import METHOD, DatasetResults
from recbole_ext.comparison.gains import Row
from recbole_ext.files import spreadsheet_text, write_csv
from recbole_ext.report.text_table import for_terminal, grid

CSV_COLUMNS = [field.name for field in fields(Row) if field.name not in ("gain_low", "gain_high")]
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " "}
)
# Markup, and what GitHub would turn into a link. A bracket is harmless unless it closes a link's text.
_MARKDOWN = re.compile(r"[\\`*_|~$#]|\](?=[(\[:])|:(?=//)|(?<=www)\.|^[-+]\s|(?<=^\d)[.)](?=\s)")


def write_rows(path: Path, rows: list[Row]) -> None:
    cells = (astuple(row)[: len(CSV_COLUMNS)] for row in rows)
    write_csv(path, CSV_COLUMNS, ([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in cells))


def terminal(sections: list[DatasetResults]) -> str:
    blocks: list[str] = []
    for section in sections:
        blocks += map(for_terminal, section.tables())
        blocks.append("\n".join(textwrap.fill(note, 120, subsequent_indent="  ") for note in section.every_note))
    return "\n\n".join([*blocks, textwrap.fill(METHOD, 120)])


def markdown(title: str, sections: list[DatasetResults]) -> str:
    blocks = [f"# {_markdown(title)}", _markdown(METHOD)]
    for section in sections:
        blocks += [f"## {_markdown(section.dataset)}", "\n".join(f"- {_markdown(note)}" for note in section.every_note)]
        for table in section.tables():
            blocks += [f"### {_markdown(table.title)}", _markdown(table.caption), grid(table, "pipe", _markdown)]
    return "\n\n".join(blocks) + "\n"


def latex(sections: list[DatasetResults]) -> str:
    """Each table stands alone, so its caption holds every note."""
    blocks = []
    for section in sections:
        for table in section.tables():
            caption = _latex(" ".join([f"{table.title}.", table.caption, *section.every_note, METHOD]))
            body = grid(table, "latex_raw", _latex)
            blocks.append(f"\\begin{{table}}\n\\centering\\small\n\\caption{{{caption}}}\n{body}\n\\end{{table}}\n")
    return "\n".join(blocks)


def _markdown(text: str) -> str:
    plain = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN.sub(r"\\\g<0>", plain)


def _latex(text: str) -> str:
    return text.translate(_LATEX)

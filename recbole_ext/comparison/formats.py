"""A comparison for the terminal, and as CSV, Markdown and LaTeX. Users' names stay text in each."""

import re
from dataclasses import astuple, fields, replace
from pathlib import Path

from recbole_ext.comparison.dataset_results import METHOD, DatasetResults
from recbole_ext.comparison.gains import Row
from recbole_ext.comparison.paper_tables import efficiency, stacked_results, wide_results
from recbole_ext.files import spreadsheet_text, write_csv
from recbole_ext.report.latex import floats
from recbole_ext.report.text_table import TextTable, for_terminal, grid, marked

CSV_COLUMNS = [field.name for field in fields(Row) if field.name not in ("gain_low", "gain_high")]
MAX_WAITING_FLOATS = 12  # LaTeX holds only so many before it must place them
_PREAMBLE = "% Needs \\usepackage{booktabs}.\n\n"
# Markup, and what GitHub would turn into a link. A bracket is harmless unless it closes a link's text.
_MARKDOWN = re.compile(r"[\\`*_|~$#]|\](?=[(\[:])|:(?=//)|(?<=www)\.|^[-+]\s|(?<=^\d)[.)](?=\s)")


def write_rows(path: Path, rows: list[Row]) -> None:
    cells = (astuple(row)[: len(CSV_COLUMNS)] for row in rows)
    write_csv(path, CSV_COLUMNS, ([spreadsheet_text(c) if isinstance(c, str) else c for c in row] for row in cells))


def terminal(title: str, sections: list[DatasetResults]) -> str:
    table = stacked_results(title, sections, "The best figure is in [brackets], and the second in (parentheses).")
    rest = "results.md in the comparison's folder also has intervals, groups, unmasked figures, sizes and speeds."
    return for_terminal(replace(table, notes=[*table.notes, rest]))


def markdown(title: str, sections: list[DatasetResults]) -> str:
    tables = (stacked_results("Main results", sections), efficiency(sections))
    blocks = [f"# {_markdown(title)}", *(_markdown_table("##", table) for table in tables if table.rows)]
    for section in sections:
        blocks += [f"## {_markdown(section.dataset)}", _markdown(METHOD)]
        blocks += [_markdown_table("###", table) for table in section.tables()]
    return "\n\n".join(blocks) + "\n"


def latex(title: str, sections: list[DatasetResults]) -> str:
    """The tables for the body of a paper."""
    tables = {"main": wide_results(title, sections), "efficiency": efficiency(sections)}
    return _floats(title, tables)


def latex_details(title: str, sections: list[DatasetResults]) -> str:
    """The tables for its appendix."""
    tables = [replace(table, notes=[METHOD]) for section in sections for table in section.tables()]
    return _floats(title, {f"details{number}": table for number, table in enumerate(tables, 1)})


def _floats(title: str, tables: dict[str, TextTable]) -> str:
    prefix = "-".join(re.findall("[a-z0-9]+", title.lower())[:4]) or "results"
    every = [each for name, table in tables.items() if table.rows for each in floats(table, f"tab:{prefix}-{name}")]
    breaks = ("\\clearpage\n" * (number > 0 and number % MAX_WAITING_FLOATS == 0) for number in range(len(every)))
    return _PREAMBLE + "\n".join(map(str.__add__, breaks, every, strict=True))


def _markdown_table(level: str, table: TextTable) -> str:
    body = grid(table, "pipe", lambda cell: marked(cell, _markdown, "**%s**", "<ins>%s</ins>"), table.rows)
    notes = "\n".join(f"- {_markdown(note)}" for note in table.notes)
    return "\n\n".join(filter(None, [f"{level} {_markdown(table.title)}", _markdown(table.caption), body, notes]))


def _markdown(text: str) -> str:
    plain = " ".join(text.split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _MARKDOWN.sub(r"\\\g<0>", plain)

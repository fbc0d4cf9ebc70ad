"""One sheet of a workbook, read as if it had been saved as CSV."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from recbole_ext.conversion.columns import name_key
from recbole_ext.conversion.tables import Delimited
from recbole_ext.conversion.text import HEAD, Line, find_header, open_bytes
from recbole_ext.errors import UserError, did_you_mean


class Workbook(Delimited):
    """Excel and OpenDocument workbooks."""

    unit = "row"

    def _lines(self) -> tuple[list[Line], Iterator[Line]]:
        self.layout = replace(self.layout, separators=(",",), quoted=True)
        try:
            with open_bytes(self.path) as stream:
                book = CalamineWorkbook.from_filelike(stream)
            sheet = self._choose_sheet(book)
        except CalamineError as error:
            raise UserError(
                f"{self.path} cannot be read as a workbook ({error}). Save it again with no password, or as CSV."
            ) from None
        if len(book.sheet_names) > 1:
            self.rows.account.notes.append(f"Only the sheet {sheet.name!r} was read; see --{self.layout.sheet_option}.")
        lines = _csv_lines(sheet)
        head = list(islice(lines, HEAD))
        if not head:
            raise UserError(f"{self.path}: the sheet {sheet.name!r} is empty.")
        return head, lines

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        """The sheet that was asked for, or else the visible one whose header has the most known names."""
        wanted, option = self.layout.sheet, self.layout.sheet_option
        listing = f"Its sheets are: {', '.join(book.sheet_names)}."
        if wanted in book.sheet_names:
            return book.get_sheet_by_name(str(wanted))
        if wanted:
            hint = did_you_mean(wanted, book.sheet_names)
            raise UserError(f"{self.path} has no sheet '{wanted}' (--{option}).{hint} {listing}")
        sheets = [
            book.get_sheet_by_name(sheet.name)
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        merits = [self._known_names(sheet) for sheet in sheets]
        if max(merits, default=-1) < 0:
            raise UserError(f"{self.path} is empty.")
        if merits.count(max(merits)) > 1:
            raise UserError(f"{self.path}: which sheet is to be read? {listing} Name one with --{option}=NAME.")
        return sheets[merits.index(max(merits))]

    def _known_names(self, sheet: CalamineSheet) -> int:
        head, known = list(islice(_csv_lines(sheet), HEAD)), self.layout.known_names
        return len(known & set(map(name_key, find_header(head, (",",), known, True).names))) if head else -1


def _csv_lines(sheet: CalamineSheet) -> Iterator[Line]:
    for number, row in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        cells = [_text(value) for value in row]
        if any(cells):
            yield number, ",".join('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)


def _text(value: Any) -> str:
    """A workbook keeps every number as a float, of which 15 digits are true."""
    return f"{value:.15G}" if isinstance(value, float) else " ".join(str(value).splitlines()).strip()

"""One sheet of a workbook, read as if it had been saved as CSV."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from recbole_ext.conversion.columns import name_key
from recbole_ext.conversion.tables import Delimited
from recbole_ext.conversion.text import HEAD, MAX_LINE, Line, find_header, open_bytes
from recbole_ext.errors import UserError, did_you_mean, listing, quoted

MAX_BYTES = 4 * 10**9
"""Unpacked. A sheet with all its million rows and 50 columns takes half as much."""
_BREAK = "\u2028"  # a line break within a cell, which leaves the row on one line


class Workbook(Delimited):
    """Excel and OpenDocument workbooks."""

    unit = "row"

    def _lines(self) -> tuple[list[Line], Iterator[Line]]:
        self.layout = replace(self.layout, separators=(",",), quoted=True)
        try:
            with open_bytes(self.path) as stream:
                self._check_size(stream)
                book = CalamineWorkbook.from_filelike(stream)
            sheet = self._choose_sheet(book)
        except (CalamineError, zipfile.BadZipFile) as error:
            if "Cell limit" in str(error):
                raise UserError(
                    f"{self.path} has a sheet that spans more than 100,000,000 cells, perhaps through a stray value "
                    "far from the table. Delete the rows and columns beyond the table, or save it as CSV."
                ) from None
            raise UserError(
                f"{self.path} cannot be read as a workbook: it is damaged, has a password, or is not of the kind that "
                "its extension names. Save it again with no password, or as CSV."
            ) from error
        if len(book.sheet_names) > 1:
            self.rows.account.notes.append(f"Only the sheet {sheet.name!r} was read; see --{self.layout.sheet_option}.")
        lines = _csv_lines(sheet)
        head = list(islice(lines, HEAD))
        if not head:
            raise UserError(
                f"{self.path}: the sheet {sheet.name!r} is empty. Name another with --{self.layout.sheet_option}."
            )
        return list(map(self._checked, head)), map(self._checked, lines)

    def _checked(self, line: Line) -> Line:
        if len(line[1]) > MAX_LINE:
            raise UserError(f"{self.path}, row {line[0]} holds more than {MAX_LINE:,} characters. Shorten its cells.")
        return line

    def _open(self) -> list[str]:
        return [name.replace(_BREAK, " ") for name in super()._open()]

    def _check_size(self, stream: IO[bytes]) -> None:
        if (
            zipfile.is_zipfile(stream)
            and sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > MAX_BYTES
        ):
            raise UserError(f"{self.path} unpacks to more than {MAX_BYTES / 1e9:g} GB. Save the sheet as CSV.")
        stream.seek(0)

    def _choose_sheet(self, book: CalamineWorkbook) -> CalamineSheet:
        """The sheet that was asked for, or else the visible one whose header has the most known names."""
        wanted, option = self.layout.sheet, self.layout.sheet_option
        names = f"Its sheets are: {listing(book.sheet_names)}."
        if wanted in book.sheet_names:
            return book.get_sheet_by_name(str(wanted), load_merged_cells=False)
        if wanted:
            hint = did_you_mean(wanted, book.sheet_names)
            raise UserError(f"{self.path} has no sheet {quoted(wanted)} (--{option}).{hint} {names}")
        sheets = (
            book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        )
        best, most, tied = None, -1, False
        for sheet in sheets:  # one at a time, because each is held whole
            merit = self._known_names(sheet)
            best, most, tied = (sheet, merit, False) if merit > most else (best, most, tied or merit == most)
        if best is None:
            raise UserError(f"{self.path} is empty, or its sheets are hidden. {names} See --{option}.")
        if tied:
            raise UserError(f"{self.path}: which sheet is to be read? {names} Name one with --{option}=NAME.")
        return best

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
    return f"{value:.15G}" if isinstance(value, float) else _BREAK.join(str(value).splitlines()).strip()

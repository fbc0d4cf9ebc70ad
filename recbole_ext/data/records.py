"""An atomic file's lines, made regular for pandas: one record a line, and no more fields than the header has."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from recbole_ext.errors import UserError

BLOCK = 2**20  # characters
_SPARE_SEPARATOR = "\x1f"  # in place of one that pandas' quick parser does not take


class Records:
    """The text after the header. A record with line breaks in its cells is followed by as many empty lines."""

    def __init__(self, file: TextIO, separator: str, numeric: list[bool]) -> None:
        self.file, self.given, self.numeric, self.width = file, separator, numeric, len(numeric)
        self.separator = separator if len(separator.encode()) == 1 else _SPARE_SEPARATOR
        self.quoting = len(separator) == 1  # as in RecBole
        self.line = 1  # the last that was read
        self.surplus: list[int] = []  # the lines with fields to spare
        self.header = self.separator.join(map(str, range(self.width))) + "\n"
        self.others = bytes(set(range(256)) - set(f'{self.separator}\n"\0'.encode()))

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def read(self, size: int = -1) -> str:
        text = self._plain(self.file.read(BLOCK) + self.file.readline())
        marks = text.encode().translate(None, self.others)
        if b"\0" in marks:
            line = self.line + 1 + marks.count(b"\n", 0, marks.index(0))
            raise UserError(f"{self.file.name}, line {line} holds a NUL byte. Save the file as UTF-8 text.")
        if b'"' in marks or self.separator.encode() * self.width in marks:
            text = "".join(self._regular(iter(text.removesuffix("\n").split("\n"))))
        else:
            self.line += marks.count(b"\n")
        text, self.header = self.header + text, ""
        return text

    def _plain(self, text: str) -> str:
        if "\r" in text:  # one within a line is part of its cell
            text = re.sub(r"(?<!\r)\r+(\n|\Z)", "\n", text.replace("\r\n", "\n"))
        return text if self.separator == self.given else text.replace(self.given, self.separator)

    def _regular(self, lines: Iterator[str]) -> Iterator[str]:
        for text in lines:
            self.line = first = self.line + 1
            if '"' not in text and text.count(self.separator) < self.width:
                yield f"{text}\n"
                continue
            opens = self.quoting and (text.startswith('"') or f'{self.separator}"' in text)
            cells = self._quoted_cells(text, lines) if opens else text.split(self.separator)
            self.surplus += [first] * any(cell.strip() for cell in cells[self.width :])
            cells = [cell.replace('"', '""') for cell in cells[: self.width]]
            yield '"' + f'"{self.separator}"'.join(cells) + '"' + "\n" * (1 + self.line - first)

    def _quoted_cells(self, text: str, lines: Iterator[str]) -> list[str]:
        """A quoted cell may run over several lines, but not over one that is a row of its own."""
        cure = 'Close it, or put the whole cell in quotes and write each quote within it twice ("").'
        unclosed = (
            f"{self.file.name}, line {self.line}: a quote is not closed, and would hide the rows after it. {cure}"
        )

        def record() -> Iterator[str]:
            yield f"{text}\n"
            for more in chain(lines, (self._plain(each).removesuffix("\n") for each in iter(self.file.readline, ""))):
                if self._is_row(more):
                    break
                self.line += 1
                yield f"{more}\n"
            raise UserError(unclosed)

        limit = csv.field_size_limit(2**31 - 1)
        try:
            return next(csv.reader(record(), delimiter=self.separator))
        except csv.Error:
            raise UserError(
                f"{self.file.name}, line {self.line}: a cell holds a carriage return. Put that cell in quotes."
            ) from None
        finally:
            csv.field_size_limit(limit)

    def _is_row(self, text: str) -> bool:
        cells = text.split(self.separator)
        return (
            len(cells) == self.width
            and not cells[0].endswith('"')
            and all(
                re.fullmatch(r"[-+\d.eE]*", cell) for cell, numeric in zip(cells, self.numeric, strict=True) if numeric
            )
        )

"""Text files as numbered lines, and the header among them."""

import codecs
import csv
import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import TextIOWrapper
from operator import contains
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from recbole_ext.conversion.columns import MAX_COLUMNS, name_key
from recbole_ext.errors import UserError

MAX_LINE = 4_000_000
"""The longest line, in characters."""
HEAD = 100
"""The header is among this many lines at the top."""
_JUDGED = 20_000  # the characters of a line by which it is judged to be the header
BLANKS = " \t\n\xa0\ufeff"
"""What counts as space around a value. The last, of no width, is found where two exports were joined."""

Line = tuple[int, str]


class HeaderLine(NamedTuple):
    """Where the header is, and what it says."""

    number: int
    separator: str
    names: list[str]


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's content, unpacked if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise UserError(f"{path} is damaged, cut short or not gzip. Export or download it again.") from None


def read_lines(path: Path, encoding: str, encoding_option: str) -> Iterator[Line]:
    """The lines that hold anything but separators, with their numbers."""
    number, codec = 0, "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with open_bytes(path) as stream, TextIOWrapper(stream, codec) as text:
            while line := text.readline(MAX_LINE + 1):
                number += 1
                if len(line) > MAX_LINE:
                    raise UserError(
                        f"{path}, line {number} is longer than {MAX_LINE:,} characters. Save one record a line."
                    )
                if line.strip(BLANKS + ",;|"):
                    yield number, line.removesuffix("\n")
    except UnicodeError as error:
        number += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
        raise UserError(
            f"{path}, line {number + 1} is not {encoding} text. Name the file's encoding, such as "
            f"--{encoding_option}=cp1252 (Excel's CSV on Windows), --{encoding_option}=utf-16 (its Unicode Text) "
            f"or --{encoding_option}=utf-8."
        ) from None


def write_numbered(lines: Iterable[Line], target: Path, separator: str) -> tuple[int, Line]:
    """Write each line after its number, which DuckDB does not report. Returns their count and the last one."""
    count, number, line = 0, 0, ""
    with target.open("w", encoding="utf-8", newline="\n") as out:
        for number, line in lines:
            out.write(f"{number}{separator}{line}\n")
            count += 1
    return count, (number, line)


def guess_separator(
    texts: Sequence[Any], candidates: Sequence[str], merit: Callable[[Any, str], Any] = contains
) -> str:
    """The first of the candidates that do best in some text. Unless `merit` asks for more, it is enough to occur."""
    return max(candidates, key=lambda separator: max((merit(text, separator) for text in texts), default=0))


def find_header(head: Sequence[Line], separators: Sequence[str], known: set[str], quoted: bool) -> HeaderLine:
    """The first line with the most known names or, with fewer than two, the most fields, and its separator."""

    def merit(line: Line, separator: str) -> tuple[int, ...]:
        names = split_cells(line[1][:_JUDGED], separator, quoted)
        recognised = len(known & {name_key(name) for name in set(names) if known and 0 < len(name) < 100})
        return *((recognised, 0) if recognised > 1 else (0, len(names))), -line[0], -sum(map(len, names))

    separator = guess_separator(head, separators, merit)
    number, text = max(head, key=lambda line: merit(line, separator))
    return HeaderLine(number, separator, split_cells(text, separator, quoted)[: MAX_COLUMNS + 1])


def split_cells(line: str, separator: str, quoted: bool) -> list[str]:
    marked = line.replace(separator, "\x1f")  # the csv module takes no separator longer than one character
    cells = marked.split("\x1f")
    if quoted and '"' in line:
        with suppress(csv.Error):  # a quotation too long for a name or an id is ordinary text
            cells = next(csv.reader([marked], delimiter="\x1f", skipinitialspace=True))
    names = [cell.replace("\x1f", separator).strip(BLANKS) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names

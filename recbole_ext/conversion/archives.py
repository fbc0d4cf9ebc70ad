"""Taking named files out of a publisher's archive."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from recbole_ext.errors import UserError

TAR = (".tar", ".tgz", ".tar.gz")


def unpack(archive: Path, names: Collection[str], folder: Path) -> dict[str, Path]:
    """Write the first file of each name into `folder`, wherever it is in a zip, a tar, or a tar within a zip."""
    found: dict[str, Path] = {}
    try:
        with archive.open("rb") as file:
            for name, content in _in_tar(file) if archive.name.endswith(TAR) else _in_zip(file):
                if name in names and name not in found:
                    found[name] = folder / name
                    with found[name].open("wb") as copy:
                        shutil.copyfileobj(content, copy)
                if len(found) == len(names):
                    return found
    except zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError:
        raise UserError(f"{archive} is damaged or cut short.") from None
    except RuntimeError:
        raise UserError(f"{archive} has a password, or an unusual compression. Unpack it yourself.") from None
    raise UserError(f"{archive} holds no {min(set(names) - set(found))}.")


def _in_zip(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(file) as packed:
        for member in packed.namelist():
            name = PurePosixPath(member).name
            with packed.open(member) as content:
                nested = name.endswith(TAR) and not name.startswith("._")  # macOS adds such a twin to each file
                yield from _in_tar(content) if nested else [(name, content)]


def _in_tar(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=file, mode="r|*") as packed:
        for member in packed:
            if member.isfile() and (content := packed.extractfile(member)):
                yield PurePosixPath(member.name).name, content

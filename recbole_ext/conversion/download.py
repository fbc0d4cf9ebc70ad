"""Fetching a named dataset from its publisher."""

from __future__ import annotations

import os
import shlex
import sys
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import pooch
from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError

from recbole_ext.conversion.api import convert
from recbole_ext.conversion.output import dataset_files, scratch_beside
from recbole_ext.errors import DatasetUnavailable, UserError
from recbole_ext.validation import problem_in

TIMEOUT = (4, 15)
"""Seconds to wait for a connection, and then for each block of data."""


class Source(BaseModel):
    """The `source` of a dataset config."""

    model_config = ConfigDict(extra="forbid")

    format: str | None = None
    """The `--format` of `convert`."""
    events: str
    """The file of events: its address below `url`, or its name in `archive`."""
    items: str | None = None
    """The items file, likewise."""
    url: str | None = None
    """The publisher's base address; None when users download the files themselves."""
    archive: str | None = None
    """The zip file below `url` that holds both files."""
    page: str = "its publisher"
    """Where users get the files themselves."""
    options: dict[str, Any] = {}
    """Further options of `convert`."""

    def address(self, file: str) -> str:
        """Where a file is downloaded from."""
        return f"{str(self.url).rstrip('/')}/{file}"


def fetch_dataset(name: str, data_path: Path, source: dict, download_url: str | None = None) -> None:
    """Make `<data_path>/<name>/<name>.inter` from the publisher's files, downloading those that are not beside it.

    `download_url` replaces the publisher's base address.
    """
    try:
        origin = Source.model_validate(source)
    except ValidationError as error:
        place, reason, _ = problem_in(error, Source.model_fields)
        raise UserError(f"Dataset '{name}', {'.'.join(map(str, ('source', *place)))}: {reason}") from None
    origin.url = download_url or origin.url
    targets = dataset_files(data_path, name)
    folder = targets[-1].parent
    data_path.mkdir(parents=True, exist_ok=True)
    with FileLock(data_path / f".{name}.lock"):
        if targets[-1].exists():  # another process made it while this one waited
            return
        with scratch_beside(data_path) as scratch:
            downloads = scratch / ".downloads"
            try:
                events, items = (
                    _obtain(file, origin, folder, downloads) if file else None for file in (origin.events, origin.items)
                )
                print(f"Converting {name}", file=sys.stderr)
                options = {"format": origin.format, "items_file": items} | origin.options
                summary = convert(str(events), name=name, data_path=scratch, **options)
            except UserError as error:
                cause = str(error).replace(f"{downloads}{os.sep}", "the downloaded ")
                raise DatasetUnavailable(_instructions(name, data_path, origin, cause)) from None
            # Downloads are kept only once they have converted, so that a bad one cannot block the next try.
            folder.mkdir(exist_ok=True)
            for made in [*downloads.glob("*"), *dataset_files(scratch, name)]:
                if made.is_file() and not (folder / made.name).exists():
                    made.replace(folder / made.name)
    print(str(replace(summary, folder=folder)).replace(str(downloads), str(folder)), file=sys.stderr)


def _obtain(file: str, origin: Source, folder: Path, downloads: Path) -> Path:
    """One of the publisher's files: the user's copy, perhaps unpacked by a browser, or else a download."""
    name = PurePosixPath(file).name
    for path in (folder / name, folder / name.removesuffix(".gz"), downloads / name):
        if path.is_file():
            return path
    if origin.archive and file != origin.archive:
        return _extract(_obtain(origin.archive, origin, folder, downloads), name, downloads / "unpacked")
    if origin.url is None:
        raise UserError(f"{name} is missing, and its publisher asks that you download it yourself.")
    address = origin.address(file)
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16, timeout=TIMEOUT)
        return Path(pooch.retrieve(address, known_hash=None, fname=name, path=downloads, downloader=downloader))
    except OSError as error:  # the errors of `requests` are among these
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
        raise UserError(f"{address} could not be downloaded ({cause}).") from None


def _extract(archive: Path, name: str, folder: Path) -> Path:
    """Unpack the one file of this name, wherever in the archive it is."""
    try:
        with zipfile.ZipFile(archive) as packed:
            member = next((member for member in packed.namelist() if PurePosixPath(member).name == name), None)
            if member is None:
                raise UserError(f"{archive} holds no {name}.")
            return Path(packed.extract(member, folder))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{archive} is damaged or cut short ({error}).") from None


def _instructions(name: str, data_path: Path, origin: Source, cause: str) -> str:
    """Why the dataset is unavailable, and which file goes where."""
    folder = data_path / name
    files = [file for file in (origin.events, origin.items) if file]
    lines = [f"The dataset '{name}' is not in {data_path}: {cause}", "Put these files in place, then try again:"]
    for file in [origin.archive] if origin.archive else files:
        lines.append(
            f"  {folder / PurePosixPath(file).name}  from {origin.address(file) if origin.url else origin.page}"
        )
    events, *items = (PurePosixPath(file).name for file in files)
    options = {"name": name, "data_path": data_path, "format": origin.format, "items_file": next(iter(items), None)}
    flags = [
        f"--{key}={value}"
        for key, values in (options | origin.options).items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    lines += ["Or convert them from where they are:", f"  recbole-ext convert {shlex.join([events, *flags])}"]
    return "\n".join(lines)

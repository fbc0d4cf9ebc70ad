"""Fetching a named dataset from its publisher."""

import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from recbole_ext.conversion.api import convert
from recbole_ext.conversion.archives import TAR, unpack
from recbole_ext.conversion.output import dataset_files, scratch_beside
from recbole_ext.conversion.transfer import download, has_checksum
from recbole_ext.errors import DatasetUnavailable, UserError
from recbole_ext.validation import problem_in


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
    """The zip or tar file below `url` that holds both files."""
    checksums: dict[str, str] = {}
    """For a downloaded file's name, `sha256:` or `md5:` and the digits."""
    page: str = "its publisher"
    """Where users get the files themselves."""
    options: dict[str, Any] = {}
    """Further options of `convert`."""

    @field_validator("checksums")
    @classmethod
    def _known_algorithms(cls, checksums: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"(?i)sha256:[\da-f]{64}|md5:[\da-f]{32}", each) for each in checksums.values()):
            raise ValueError("write each as sha256: or md5: and its digits")
        return checksums

    @property
    def files(self) -> list[str]:
        return [file for file in (self.events, self.items) if file]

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
    mirrored, origin.url = download_url not in (None, origin.url), download_url or origin.url
    targets = dataset_files(data_path, name)
    folder = targets[-1].parent
    data_path.mkdir(parents=True, exist_ok=True)
    with FileLock(data_path / f".{name}.lock"):
        if targets[-1].exists():  # another process made it while this one waited
            return
        with scratch_beside(data_path) as scratch:
            supply = _Supply(origin, folder, scratch, mirrored)
            try:
                events, *items = supply.files()
                print(f"Converting {name}", file=sys.stderr)
                options = {"format": origin.format, "items_file": next(iter(items), None)} | origin.options
                summary = convert(events, name=name, data_path=scratch / "made", **options)
            except UserError as error:
                supply.drop_blamed(str(error))
                raise DatasetUnavailable(_instructions(name, data_path, origin, supply.plain(error))) from None
            for made, target in zip(dataset_files(scratch / "made", name), targets, strict=True):
                if made.is_file() and not target.exists():
                    made.replace(target)
    print(supply.plain(replace(summary, folder=folder)), file=sys.stderr)


class _Supply:
    """The publisher's files: those in the dataset's folder, perhaps unpacked by a browser, or else downloads."""

    def __init__(self, origin: Source, folder: Path, scratch: Path, mirrored: bool) -> None:
        self.origin, self.folder, self.scratch, self.mirrored = origin, folder, scratch, mirrored
        self.unchecked: list[Path] = []  # the downloads that no checksum vouches for

    def files(self) -> list[Path]:
        origin, names = self.origin, [PurePosixPath(file).name for file in self.origin.files]
        if not origin.archive:
            return [self._present(file) or self._downloaded(file) for file in origin.files]
        found = {name: path for name in names if (path := self._present(name))}
        if missing := set(names) - set(found):
            tars = (path for end in TAR for path in sorted(self.folder.glob(f"[!.]*{end}")))
            archive = self._present(origin.archive) or next(tars, None) or self._downloaded(origin.archive)
            found |= unpack(archive, missing, self.scratch)
        return [found[name] for name in names]

    def _present(self, file: str) -> Path | None:
        name = PurePosixPath(file).name
        path = next(filter(Path.is_file, (self.folder / name, self.folder / name.removesuffix(".gz"))), None)
        if path:
            self._check(path, strictly=False)
        return path

    def _downloaded(self, file: str) -> Path:
        path = self.folder / PurePosixPath(file).name
        if self.origin.url is None:
            raise UserError(f"{path.name} is missing, and its publisher asks that you download it yourself.")
        print(f"Downloading {self.origin.address(file)}", file=sys.stderr)
        download(self.origin.address(file), arrived := self.folder / f".{path.name}")
        try:
            self.unchecked += [] if self._check(arrived, strictly=not self.mirrored) else [path]
            return arrived.replace(path)
        finally:
            arrived.unlink(missing_ok=True)

    def _check(self, path: Path, strictly: bool) -> bool:
        """Whether the file has its known checksum. A copy or a mirror of the user's choosing may differ on purpose."""
        name = path.name.removeprefix(".")
        checksum = self.origin.checksums.get(name)
        if checksum is None or has_checksum(path, checksum):
            return checksum is not None
        if strictly:
            raise UserError(f"the downloaded {name} lacks the checksum {checksum}, so it is damaged or has changed.")
        print(f"Warning: {name} differs from the publisher's file, whose checksum is {checksum}.", file=sys.stderr)
        return False

    def drop_blamed(self, message: str) -> None:
        """Remove a download that cannot be read, so that it does not block the next try."""
        for path in self.unchecked:
            if str(path) in message or str(self.scratch) in message:
                path.unlink()

    def plain(self, text: object) -> str:
        """With unpacked files under their own names."""
        return str(text).replace(f"{self.scratch}{os.sep}", "")


def _instructions(name: str, data_path: Path, origin: Source, cause: str) -> str:
    """Why the dataset is unavailable, and which file goes where."""
    folder = data_path / name
    lines = [f"The dataset '{name}' is not in {data_path}: {cause}", "Put these files in place, then try again:"]
    for file in [origin.archive] if origin.archive else origin.files:
        lines.append(
            f"  {folder / PurePosixPath(file).name}  from {origin.address(file) if origin.url else origin.page}"
        )
    events, *items = (PurePosixPath(file).name for file in origin.files)
    options = {"name": name, "data_path": data_path, "format": origin.format, "items_file": next(iter(items), None)}
    flags = [
        f"--{key}={value}"
        for key, values in (options | origin.options).items()
        for value in (values if isinstance(values, list) else [values])
        if value is not None
    ]
    otherwise = f"Or {'unpack it, and convert its files' if origin.archive else 'convert them'} from where they are:"
    lines += [otherwise, f"  recbole-ext convert {shlex.join([events, *flags])}"]
    return "\n".join(lines)

"""A hash of all that decides a run's results: its settings, its data and a user's code. Nothing here imports torch."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import Settings
from recbole_ext.settings.roles import Role


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def identity(settings: Settings) -> dict[str, Any]:
    """It is the same on any machine, and wherever the files are."""
    ignored = keys_for(Role.MACHINE) | (set() if settings.model.packed else {"recipe"})
    values = {key: value for key, value in settings.saved_values.items() if key not in ignored}
    code = [each.version() for each in (settings.model.code, *(metric.code for metric in settings.metrics)) if each]
    names = {"model": settings.model.name, "metrics": [each.name for each in settings.metrics]}
    vectors = [path for path in [Path(values.get("item_vectors") or "none")] if path.is_absolute() and path.is_file()]
    return values | names | {"dataset's files": _hashes(data_files(settings) + vectors), "user's code": code}


def data_files(settings: Settings) -> list[Path]:
    """The atomic files that a run can read; none if the dataset has yet to be fetched."""
    values, name = settings.values, settings.values["dataset"]
    parts = [f"{part}.inter" for part in values["benchmark_filename"] or ()] or ["inter"]
    suffixes = [*parts, "user", "item", *(values["additional_feat_suffix"] or ())]
    files = [path for suffix in suffixes if (path := settings.dataset_folder / f"{name}.{suffix}").is_file()]
    return files if any(path.suffix == ".inter" for path in files) else []


def _hashes(paths: list[Path]) -> list[str]:
    return [_hash_file(path, path.stat().st_size, path.stat().st_ctime_ns) for path in paths]


@cache
def _hash_file(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Finding, before any training, the mistakes in an experiment that show only once the data is read."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from recbole_ext.comparison.plan import Entry, blaming
from recbole_ext.errors import UserError
from recbole_ext.settings.resolve import resolve


def preflight(entries: list[Entry]) -> None:
    """Try the entries on their data in another process. If that crashes, each run is left to meet its own fate."""
    request = json.dumps([[entry.label, entry.settings.saved_values] for entry in entries])
    with tempfile.TemporaryDirectory() as folder:
        verdict = Path(folder, "mistake.txt")
        subprocess.run([sys.executable, "-m", __name__, verdict], input=request.encode(), capture_output=True)
        if verdict.exists():
            raise UserError(verdict.read_text(encoding="utf-8"))


def _try(entries: list[tuple[str, dict[str, Any]]]) -> None:
    from recbole_ext.runs.execution import load_dataset, prepare

    splits: dict[str, tuple[str, str]] = {}
    for label, values in entries:
        with blaming(label):
            settings = resolve(values)
            # Only our models are built: some of RecBole's do all their fitting then.
            dataset = prepare(settings).dataset if settings.model.origin == "ours" else load_dataset(settings)
            first, split = splits.setdefault(values["dataset"], (label, dataset.fingerprint))
            if split != dataset.fingerprint:
                raise UserError(f"Its data or split differs from that of '{first}'. Give both the same data settings.")


if __name__ == "__main__":
    try:
        _try(json.load(sys.stdin))
    except UserError as error:
        Path(sys.argv[1]).write_text(str(error), encoding="utf-8")

"""Finding, before any training, the mistakes in an experiment that show only once the data is read."""

import subprocess
from functools import partial

from recbole_ext.comparison import worker
from recbole_ext.comparison.plan import Entry, blaming
from recbole_ext.errors import UserError
from recbole_ext.settings.resolve import Settings


def preflight(entries: list[Entry]) -> None:
    """Try the entries on their data in another process. If that crashes, each run is left to meet its own fate."""
    call = partial(_try, [(each.label, each.settings) for each in entries])
    with worker.start(call, stderr=subprocess.PIPE) as process:
        try:
            errors = process.communicate()[1]
        finally:
            process.kill()
    if process.returncode == worker.REFUSED:
        raise UserError(worker.message_in(errors))


def _try(entries: list[tuple[str, Settings]]) -> None:
    from recbole_ext.runs.execution import load_dataset, prepare

    splits: dict[str, tuple[str, str]] = {}
    for label, settings in entries:
        with blaming(label):
            # Only packed models are built: some of RecBole's do all their fitting then.
            dataset = prepare(settings).dataset if settings.model.packed else load_dataset(settings)
            first, split = splits.setdefault(settings.values["dataset"], (label, dataset.fingerprint))
            if split != dataset.fingerprint:
                raise UserError(f"Its data or split differs from that of '{first}'. Give both the same data settings.")

"""`update`: a new run that goes on from an earlier one, with the dataset's new events, users and items."""

import logging
import shutil
import time
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.files import write_json
from recbole_ext.runs.api import running
from recbole_ext.runs.folder import CURVES, METRICS, ROUTING, Run
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import Settings, refuse_other_keys, resolve_saved
from recbole_ext.settings.roles import Role

log = logging.getLogger(__name__)
WORN = 0.25  # the share of the events that updates may bring before training afresh is advised


def update(run: str | Path, **options: Any) -> Run:
    """The new run has trained on every event, so it is not tested. It keeps the figures of the last one that was."""
    refuse_other_keys(options, keys_for(Role.MACHINE) | {"output_dir", "metrics"}, "update")
    source = Run.existing(Path(run).expanduser().resolve())  # a link may move on meanwhile
    if not source.finished:
        raise UserError(f"{source.path} is not finished. Go on with `recbole-ext resume {source.path}`.")
    settings = resolve_saved(source.settings, options)
    target = Run.new(settings)
    with running(settings):
        _update(settings, source, target, options)
    return target


def _update(settings: Settings, source: Run, target: Run, changes: dict[str, Any]) -> None:
    from recbole_ext.runs.execution import fingerprint, load_dataset
    from recbole_ext.storage import saved
    from recbole_ext.training import continuing

    began, metrics = time.perf_counter(), source.metrics
    old = saved.load_model(source.path / saved.MODEL, changes).adapter
    continuing.require_continuable(old)
    split = load_dataset(settings)
    dataset = split.with_events(split.events.all_for_training())
    unseen = continuing.unseen_events(old.dataset, dataset)
    added = {
        "events": int(unseen.sum()),
        "users": len({*dataset.user_tokens} - {*old.dataset.user_tokens}),
        "items": len({*dataset.item_tokens} - {*old.dataset.item_tokens}),
    }
    with target.held():
        news = ", ".join(f"{count:,} {name}" for name, count in added.items())
        log.info("Updating %s with %s, into %s", source.path, news, target.path)
        model = continuing.continued(old, dataset, unseen).model
        updates = [
            *metrics.get("updates", []),
            added | {"of": source.path.name, "seconds": time.perf_counter() - began},
        ]
        target.start(split.config.settings, fingerprint(split))
        saved.save_model(target.path, dataset, None, refitted=model)
        for name in (CURVES, ROUTING):
            if (source.path / name).exists():
                shutil.copyfile(source.path / name, target.path / name)
        metrics |= {"updates": updates, "protocol": metrics["protocol"] | {"refit": True}}
        write_json(target.path / METRICS, metrics)
        if (share := 1 - metrics["data"]["interactions"] / len(dataset.events)) > WORN:
            log.warning("%.0f%% of the events have come since the last test. %s", 100 * share, continuing.AFRESH)

"""`update`: a new run that goes on from an earlier one, with the dataset's new events, users and items."""

from __future__ import annotations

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
    from recbole_ext.models.packed import PackedAdapter
    from recbole_ext.runs.execution import fingerprint, load_dataset
    from recbole_ext.storage import saved
    from recbole_ext.training.continuing import AFRESH, continued, places_in, unseen_events

    began, metrics = time.perf_counter(), source.metrics
    old = saved.load_model(source.path / saved.MODEL, changes).adapter
    if old.trains(old.config) and not isinstance(old, PackedAdapter):
        raise UserError(f"Only models on packed batches, such as ours, can go on from their weights. {AFRESH}")
    if not len(old.dataset.events):
        raise UserError(f"{source.path} has no {saved.HISTORIES}, which tells the new events from the old. {AFRESH}")
    split = load_dataset(settings)
    dataset = split.with_events(split.events.all_for_training())
    unseen = unseen_events(old.dataset, dataset)
    if not (places_in(old.dataset.item_tokens, dataset.item_tokens[1:]) >= 0).any():
        raise UserError(f"The dataset shares no item with {source.path}. Check --data_path.")
    added = {"events": int(unseen.sum())}
    for name in ("user", "item"):
        added[f"{name}s"] = int(
            (places_in(*(getattr(each, f"{name}_tokens") for each in (old.dataset, dataset))) < 0).sum()
        )
    with target.held():
        log.info(
            "Updating %s with %s, into %s",
            source.path,
            ", ".join(f"{n:,} {name}" for name, n in added.items()),
            target.path,
        )
        model = continued(old, dataset, unseen).model
        updates = [
            *metrics.get("updates", []),
            added | {"of": source.path.name, "seconds": time.perf_counter() - began},
        ]
        target.start(split.config.settings, fingerprint(split))
        saved.save_model(target.path, dataset, None, refitted=model)
        for name in (CURVES, ROUTING):
            if (source.path / name).exists():
                shutil.copyfile(source.path / name, target.path / name)
        write_json(
            target.path / METRICS, metrics | {"updates": updates, "protocol": metrics["protocol"] | {"refit": True}}
        )
        share = (len(dataset.events) - metrics["data"]["interactions"]) / len(dataset.events)
        if share > WORN:
            log.warning(
                "%.0f%% of the events have come since the model was last trained and tested. %s", 100 * share, AFRESH
            )

"""Opening a run for serving, with the items that were listed after it was trained."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional as F

from recbole_ext.host import borrowed
from recbole_ext.models.growing import with_new_items
from recbole_ext.serving.ids import Numbering, report_unknown
from recbole_ext.storage.saved import MODEL, SavedModel, load_model

log = logging.getLogger(__name__)


def load_run(run: str | Path, changes: dict[str, Any], new_items: Any = None, encoding: str = "utf-8") -> SavedModel:
    """`run` is a folder or its model file, and `new_items` a file or a DataFrame."""
    path = Path(run).expanduser()
    saved = load_model(path / MODEL if path.is_dir() else path, changes)
    if changes.get("threads"):
        torch.set_num_threads(saved.adapter.config["threads"])
    return saved if new_items is None else _grown(saved, new_items, encoding)


def _grown(saved: SavedModel, table: Any, encoding: str) -> SavedModel:
    from recbole_ext.conversion.new_items import read_new_items

    config, known = saved.adapter.config, Numbering(saved.adapter.dataset.item_tokens)
    listed = read_new_items(table, encoding, (config["read_as"] or {}).get("item_column"))
    new = [item for item in listed.items if not known[item] and item != "[PAD]"]
    ids = [item for item in new if item in listed.titles or item in listed.categories]
    report_unknown(sorted({*new} - {*ids}), "Skipped new items with no title and no category")
    log.info("New items: %s of the %s listed.", f"{len(ids):,}", f"{len(listed.items):,}")
    if not ids:
        return saved
    level = slice(config["category_level"] - 1, config["category_level"]) if config["category_level"] else slice(None)
    titles = [listed.titles.get(item, "") for item in ids]
    with borrowed():
        adapter = with_new_items(saved.adapter, ids, titles, [listed.categories.get(item, [])[level] for item in ids])
    return replace(saved, adapter=adapter, popularity=F.pad(saved.popularity, (0, len(ids))))

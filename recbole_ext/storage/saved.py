"""A fitted model on disk: model.pt, and beside it histories.pt, which a model can be shared without."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from recbole_ext.config import ExtConfig
from recbole_ext.data.dataset import EventDataset
from recbole_ext.errors import UserError
from recbole_ext.files import atomic_path
from recbole_ext.host import borrowed
from recbole_ext.models.adapter import Adapter
from recbole_ext.models.building import build_model
from recbole_ext.settings.resolve import Settings, resolve_saved
from recbole_ext.storage import checkpoints
from recbole_ext.storage.dataset_state import dataset_state, restore_dataset

MODEL, EVALUATED_MODEL, HISTORIES = "model.pt", "model-evaluated.pt", "histories.pt"


@dataclass
class SavedModel:
    adapter: Adapter
    refitted: bool
    popularity: Tensor


def save_model(folder: Path, dataset: EventDataset, model: Any, refitted: Any = None) -> None:
    """A refitted model becomes model.pt, and the one that the figures describe is kept for `evaluate`."""
    public, private = dataset_state(dataset)
    content = {"settings": dataset.config.settings.saved_values, "fingerprint": dataset.fingerprint}
    checkpoints.save(folder / HISTORIES, "histories", private | {"fingerprint": dataset.fingerprint})
    evaluated = content | {"dataset": public, "refitted": False} | checkpoints.snapshot(model)
    checkpoints.save(folder / (MODEL if refitted is None else EVALUATED_MODEL), "model", evaluated)
    if refitted is not None:
        public["popularity"] = torch.from_numpy(dataset.events.all_for_training().training_counts(dataset.item_num))
        checkpoints.save(folder / MODEL, "model", evaluated | {"refitted": True} | checkpoints.snapshot(refitted))


def copy_model(path: Path, folder: Path, settings: Settings, model: Any) -> None:
    """Give another run the same model and histories, to be served under its own settings."""
    content = checkpoints.load(path, "model") | checkpoints.snapshot(model) | {"settings": settings.saved_values}
    checkpoints.save(folder / MODEL, "model", content)
    if path.with_name(HISTORIES).exists():
        with atomic_path(folder / HISTORIES) as scratch:
            shutil.copyfile(path.with_name(HISTORIES), scratch)


@borrowed()
def load_model(path: Path, changes: dict[str, Any]) -> SavedModel:
    """Open a model file, with some settings changed. It needs no dataset, and none of the run's metrics."""
    content = checkpoints.load(path, "model")
    saved, changes = (
        {key: each[key] for key in each if key not in ("metrics", "valid_metric")}
        for each in (content["settings"], changes)
    )
    config = ExtConfig(resolve_saved(saved, changes))
    private = None
    if path.with_name(HISTORIES).exists():
        private = checkpoints.load(path.with_name(HISTORIES), "histories")
        if private["fingerprint"] != content["fingerprint"]:
            raise UserError(f"{path.with_name(HISTORIES)} belongs to other data than {path}.")
    elif not config.sequential and not config.settings.model.needs.any_history:
        raise UserError(f"{config['model']} serves known users only, and their {path.with_name(HISTORIES)} is missing.")
    dataset = restore_dataset(config, content["dataset"], private)
    if content["refitted"]:
        dataset = dataset.with_events(dataset.events.all_for_training())
    adapter = build_model(dataset)
    checkpoints.restore(adapter.model, content, config["device"])
    adapter.model.eval()
    return SavedModel(adapter, content["refitted"], content["dataset"]["popularity"])

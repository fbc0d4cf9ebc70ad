"""A fitted model on disk: model.pt, and beside it histories.pt, which a model can be shared without."""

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

MODEL, HISTORIES = "model.pt", "histories.pt"
# Where later training replaces them in model.pt, the models that the test and the validation figures describe.
EVALUATED_MODEL, VALIDATED_MODEL = "model-evaluated.pt", "model-validated.pt"


@dataclass
class SavedModel:
    adapter: Adapter
    refitted: bool
    popularity: Tensor


def save_model(folder: Path, dataset: EventDataset, chosen: Any, retrained: Any = None, refitted: Any = None) -> None:
    """The one that was trained on most events becomes model.pt. The others are kept for `evaluate`."""
    public, private = dataset_state(dataset)
    content = {"settings": dataset.config.settings.saved_values, "fingerprint": dataset.fingerprint}
    checkpoints.save(folder / HISTORIES, "histories", private | {"fingerprint": dataset.fingerprint})
    validated, tested = model_files(retrained is not None, refitted is not None)
    for name, model, marks in (
        (validated, chosen, {}),
        (tested, retrained, {"retrained": True}),
        (MODEL, refitted, {"refitted": True}),
    ):
        if model is not None:
            own = content | {"refitted": False} | marks
            counts = _as_trained(dataset, own).events.training_counts(dataset.item_num)
            own["dataset"] = public | {"popularity": torch.from_numpy(counts)}
            checkpoints.save(folder / name, "model", own | checkpoints.snapshot(model))


def model_files(retrained: bool, refitted: bool) -> tuple[str, str]:
    """Those of a run's validated model and of its tested one."""
    tested = EVALUATED_MODEL if refitted else MODEL
    return VALIDATED_MODEL if retrained else tested, tested


def copy_model(source: Path, target: Path, settings: Settings, model: Any) -> None:
    """Give another run the same model and histories, to be served under its own settings."""
    content = checkpoints.load(source, "model") | checkpoints.snapshot(model) | {"settings": settings.saved_values}
    checkpoints.save(target, "model", content)
    if source.with_name(HISTORIES).exists():
        with atomic_path(target.with_name(HISTORIES)) as scratch:
            shutil.copyfile(source.with_name(HISTORIES), scratch)


def _as_trained(dataset: EventDataset, content: dict[str, Any]) -> EventDataset:
    """The dataset whose training events are those that the model in a file was trained on."""
    if content["refitted"]:
        return dataset.with_events(dataset.events.all_for_training())
    return dataset.with_events(dataset.events.validation_for_training()) if content.get("retrained") else dataset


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
    adapter = build_model(_as_trained(restore_dataset(config, content["dataset"], private), content))
    checkpoints.restore(adapter.model, content, config["device"])
    adapter.model.eval()
    return SavedModel(adapter, content["refitted"], content["dataset"]["popularity"])

"""A fitted model on disk: model.pt, and beside it histories.pt, which a model can be shared without."""

from __future__ import annotations

import random
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.config import ExtConfig
from recbole_ext.data.dataset import EventDataset
from recbole_ext.errors import UserError
from recbole_ext.files import atomic_path
from recbole_ext.settings.resolve import Settings, resolve_saved
from recbole_ext.storage import checkpoints
from recbole_ext.storage.dataset_state import dataset_state, restore_dataset
from recbole_ext.training.stages import build_model

MODEL, EVALUATED_MODEL, HISTORIES = "model.pt", "model-evaluated.pt", "histories.pt"


@dataclass
class SavedModel:
    config: ExtConfig
    dataset: EventDataset
    model: Any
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


def copy_model(path: Path, folder: Path, settings: Settings) -> None:
    """Give another run the same model and histories, to be served under its own settings."""
    checkpoints.save(folder / MODEL, "model", checkpoints.load(path, "model") | {"settings": settings.saved_values})
    if path.with_name(HISTORIES).exists():
        with atomic_path(folder / HISTORIES) as scratch:
            shutil.copyfile(path.with_name(HISTORIES), scratch)


def load_model(path: Path, changes: dict[str, Any]) -> SavedModel:
    """Open a model file, with some settings changed. It needs no dataset, and leaves the random state as it was."""
    content = checkpoints.load(path, "model")
    config = ExtConfig(resolve_saved(content["settings"], changes))
    private = None
    if path.with_name(HISTORIES).exists():
        private = checkpoints.load(path.with_name(HISTORIES), "histories")
        if private["fingerprint"] != content["fingerprint"]:
            raise UserError(f"{path.with_name(HISTORIES)} belongs to other data than {path}.")
    elif not config.sequential and config["model"] != "Pop":
        raise UserError(f"{config['model']} serves known users only, and their {path.with_name(HISTORIES)} is missing.")
    dataset = restore_dataset(config, content["dataset"], private)
    if content["refitted"]:
        dataset = dataset.with_events(dataset.events.all_for_training())
    with _own_random_state(), redirect_stdout(sys.stderr):  # some of RecBole's models print as they are built
        model = build_model(config, dataset)
    checkpoints.restore(model, content, config["device"])
    return SavedModel(config, dataset, model.eval(), content["dataset"]["popularity"])


@contextmanager
def _own_random_state() -> Iterator[None]:
    """Building a model seeds the global generators, which belong to the program that loads it."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)

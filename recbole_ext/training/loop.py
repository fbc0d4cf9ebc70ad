"""The training loop of every model: weight averaging, early stopping and exact resumption."""

from __future__ import annotations

import logging
import math
import random
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from recbole.utils import WandbLogger
from torch import Tensor

from recbole_ext.errors import UserError
from recbole_ext.evaluation.evaluator import Evaluator, progress_bar
from recbole_ext.models.adapter import Adapter, Loader
from recbole_ext.nn.head import ItemTable
from recbole_ext.nn.processes import rank, world_size
from recbole_ext.storage import checkpoints
from recbole_ext.training.updates import RowAdamW, Updater

log = logging.getLogger(__name__)
SPARSE_FROM = 30_000  # items, from which `sparse_table: auto` takes row-sparse steps on a CPU
OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD", "adagrad": "Adagrad", "rmsprop": "RMSprop"}
EpochCallback = Callable[[int, float], None]


@dataclass
class Progress:
    """How far training has come. `curve` has an entry for each epoch."""

    curve: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_score: float | None = None
    stale: int = 0  # validations since the best
    finished: bool = False
    seconds: float = 0.0  # in all, validation included


def seed_all(*keys: int) -> None:
    """Python's and NumPy's draws are alike in every process; torch's, which drive dropout, are each one's own."""
    shared, *own = np.random.SeedSequence(keys).generate_state(1 + world_size()).tolist()
    random.seed(shared)
    np.random.seed(shared)
    torch.manual_seed(own[rank()])


class Training:
    """Trains on the dataset's training events. Each epoch is seeded afresh, so a checkpoint needs no random state."""

    def __init__(self, adapter: Adapter, checkpoint: Path | None = None) -> None:
        self.adapter, self.model, self.config = adapter, adapter.model, adapter.config
        self.device, self.settings = self.config["device"], adapter.training
        self.checkpoint, self.progress = checkpoint, Progress()
        self.best: dict[str, Any] | None = None
        self.updater = self._updater()
        self.wandb = WandbLogger(self.config)
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)

    @cached_property
    def loader(self) -> Loader:
        return self.adapter.loader()

    @cached_property
    def bfloat16(self) -> bool:
        if self.settings.precision != "auto":
            return self.settings.precision == "bfloat16"
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))

    def run(self, evaluator: Evaluator | None, on_epoch: EpochCallback | None = None) -> Progress:
        """Train until validation stops improving, or for `epochs`. The model ends with the best weights."""
        validating = evaluator and len(evaluator.valid) and self.config["eval_step"] > 0
        return self._train(self.config["epochs"], evaluator if validating else None, on_epoch)

    def repeat(self, earlier: Progress) -> Progress:
        """Train without validation, as long as an earlier training took to reach its best weights."""
        return self._train(earlier.best_epoch, None, None)

    def _train(self, epochs: int, evaluator: Evaluator | None, on_epoch: EpochCallback | None) -> Progress:
        state = self.progress
        while not state.finished and len(state.curve) < epochs:
            began, epoch = time.perf_counter(), len(state.curve) + 1
            state.curve.append(entry := self.train_epoch(epoch))
            last = epoch == epochs
            if evaluator and (epoch % self.config["eval_step"] == 0 or last):
                self._validate(evaluator, entry)
            elif last:
                with self.updater.averaged():
                    self.best, state.best_epoch = checkpoints.snapshot(self.model), epoch
            state.finished = last or state.stale > self.config["stopping_step"]
            state.seconds += time.perf_counter() - began
            self._save()
            self._report(entry)
            if on_epoch and "valid" in entry:
                on_epoch(epoch, entry["valid"])
        if self.best:
            checkpoints.restore(self.model, self.best, self.device)
        return state

    def train_epoch(self, epoch: int) -> dict[str, Any]:
        began, loader = time.perf_counter(), self.loader
        seed_all(self.config["seed"], epoch)
        loader.set_epoch(epoch)
        self.model.train()
        total = torch.zeros((), device=self.device)
        for batch in progress_bar(loader, f"Epoch {epoch}", self.config):
            total += self.train_step(batch, epoch)
            if not total.is_cuda:  # on a GPU, looking would stall every step
                self._check_finite(total, epoch)
        total = self.adapter.whole_loss(total)
        self._check_finite(total, epoch)
        seconds = time.perf_counter() - began
        return {"epoch": epoch, "loss": float(total) / len(loader), "targets": loader.n_targets, "seconds": seconds}

    def train_step(self, batch: Any, epoch: int) -> Tensor:
        total, losses = torch.zeros((), device=self.device), self.adapter.losses(batch, epoch)
        while True:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                loss = next(losses, None)
            if loss is None:
                break
            loss.backward()
            total += loss.detach()
        self.updater.step()
        return total

    def _updater(self) -> Updater:
        config, sparse = self.config, self.settings.sparse_table
        learner, options = config["learner"], {"lr": config["learning_rate"], "weight_decay": config["weight_decay"]}
        if sparse == "auto":
            sparse = self.model.n_items >= SPARSE_FROM and self.device.type == "cpu" and learner == "adamw"
        tables = [
            RowAdamW(part, *options.values()) for part in self.model.modules() if isinstance(part, ItemTable) and sparse
        ]
        stepped_by_row = {id(table.weight) for table in tables}
        weights = [weight for weight in self.model.parameters() if id(weight) not in stepped_by_row]
        if learner in ("adam", "adamw") and all(each.is_floating_point() and each.is_contiguous() for each in weights):
            options["fused"] = True
        if learner == "sparse_adam":
            optimizer = torch.optim.SparseAdam(weights, options["lr"])
        else:
            optimizer = getattr(torch.optim, OPTIMIZERS[learner])(weights, **options)
        return Updater(optimizer, tables, self.settings.weight_average, config["clip_grad_norm"])

    def _check_finite(self, total: Tensor, epoch: int) -> None:
        if not math.isfinite(total):
            raise UserError(
                f"The training loss became NaN or infinite in epoch {epoch}. Lower learning_rate (now "
                f'{self.config["learning_rate"]:g}), or set clip_grad_norm, as in --clip_grad_norm="{{max_norm: 5}}".'
            )

    def _validate(self, evaluator: Evaluator, entry: dict[str, Any]) -> None:
        state = self.progress
        with self.updater.averaged():
            entry["valid"] = score = evaluator.validate(during_training=True)[self.config["valid_metric"].lower()]
            sign = 1 if self.config["valid_metric_bigger"] else -1
            if state.best_score is None or sign * score > sign * state.best_score:
                self.best = checkpoints.snapshot(self.model)
                state.best_epoch, state.best_score, state.stale = entry["epoch"], score, 0
            else:
                state.stale += 1

    def _report(self, entry: dict[str, Any]) -> None:
        valid = f", valid {self.config['valid_metric'].lower()} {entry['valid']:.4f}" if "valid" in entry else ""
        best = " *" * (self.progress.best_epoch == entry["epoch"])
        log.info("Epoch %d: loss %.4f, %.1f s%s%s", entry["epoch"], entry["loss"], entry["seconds"], valid, best)
        self.wandb.log_metrics(entry | {"train_step": entry["epoch"]}, head="train")

    def _save(self) -> None:
        if self.checkpoint and rank() == 0:
            content = {"progress": asdict(self.progress), "best": self.best}
            if not self.progress.finished:
                content |= {"model": checkpoints.snapshot(self.model), "updater": self.updater.state_dict()}
            checkpoints.save(self.checkpoint, "checkpoint", content)

    def _resume(self, path: Path) -> None:
        saved = checkpoints.load(path, "checkpoint", self.device)
        self.progress, self.best = Progress(**saved["progress"]), saved["best"]
        if not self.progress.finished:
            checkpoints.restore(self.model, saved["model"], self.device)
            self.updater.load_state_dict(saved["updater"])
        log.info("Resuming after epoch %d.", len(self.progress.curve))

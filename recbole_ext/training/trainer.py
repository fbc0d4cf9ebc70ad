"""RecBole's Trainer, with packed batches, weight averaging, our evaluation, and exact resumption."""

from __future__ import annotations

import logging
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.trainer import trainer as recbole_trainer
from torch import Tensor

from recbole_ext.allocator import bound_kernel_caches, keep_freed_memory
from recbole_ext.data.batches import PackedLoader, recbole_loader
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TRAIN
from recbole_ext.errors import UserError
from recbole_ext.evaluation.evaluator import Evaluator, progress
from recbole_ext.models import stock
from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.head import ItemTable
from recbole_ext.nn.processes import pooled, rank, world_size
from recbole_ext.settings.networks import PackedTrainingSettings
from recbole_ext.storage import checkpoints
from recbole_ext.training.updates import RowAdamW, Updater

log = logging.getLogger(__name__)
SPARSE_FROM = 30_000  # items, from which `sparse_table: auto` takes row-sparse steps on a CPU
EpochCallback = Callable[[int, float], None]


@dataclass
class Progress:
    """How far training has come. `curve` has an entry for each epoch."""

    curve: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int = 0
    best_score: float | None = None
    stale: int = 0  # validations since the best
    finished: bool = False


def seed_all(*keys: int) -> None:
    """Python's and NumPy's draws are alike in every process; torch's, which drive dropout, are each one's own."""
    shared, *own = np.random.SeedSequence(keys).generate_state(1 + world_size()).tolist()
    random.seed(shared)
    np.random.seed(shared)
    torch.manual_seed(own[rank()])


class ExtTrainer(Trainer):
    """Trains on the dataset's training events. Each epoch is seeded afresh, so a checkpoint needs no random state."""

    def __init__(self, config: Any, dataset: EventDataset, model: Any, checkpoint: Path | None = None) -> None:
        keep_freed_memory()
        # Importing any of RecBole's sequential models turns on this debugging aid, which slows every step.
        torch.set_anomaly_enabled(False)
        self.packed = model.settings(PackedTrainingSettings) if isinstance(model, PackedRecommender) else None
        # RecBole's would make ./log_tensorboard and ./saved, and would collect whole matrices of scores.
        unwanted: dict[str, Any] = dict.fromkeys(
            ("get_tensorboard", "ensure_dir", "Collector", "Evaluator"), lambda *_: None
        )
        config["checkpoint_dir"] = ""
        with mock.patch.multiple(recbole_trainer, **unwanted):
            super().__init__(config, model)
        if self.packed and self.bfloat16:
            bound_kernel_caches()
        self.checkpoint, self.progress = checkpoint, Progress()
        self.best: dict[str, Any] | None = None
        self.updater = Updater(
            self.optimizer, self.tables, self.packed.weight_average if self.packed else 0, self.clip_grad_norm
        )
        self.train_data: Any = None
        if self.packed:
            self.train_data = PackedLoader(config, dataset.view(TRAIN), model.feed, self.packed.window_overlap)
        elif self.epochs:
            self.train_data = recbole_loader(config, dataset.view(TRAIN))
            self.train_data.model = model  # dynamic negative sampling scores with it

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        self.tables: list[RowAdamW] = []
        if self.packed:
            sparse = self.packed.sparse_table
            if sparse == "auto":
                sparse = self.model.n_items >= SPARSE_FROM and self.device.type == "cpu" and self.learner == "adamw"
            tables = [part for part in self.model.modules() if isinstance(part, ItemTable) and sparse]
            self.tables = [RowAdamW(table, self.learning_rate, self.weight_decay) for table in tables]
        stepped_by_row = {id(table.weight) for table in self.tables}
        weights = [weight for weight in self.model.parameters() if id(weight) not in stepped_by_row]
        fused = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner)
        if fused and all(weight.is_floating_point() and weight.is_contiguous() for weight in weights):
            return fused(weights, lr=self.learning_rate, weight_decay=self.weight_decay, fused=True)
        return super()._build_optimizer(params=weights)

    @property
    def bfloat16(self) -> bool:
        """Our models use it where the hardware has it; RecBole's do when `enable_amp` says so."""
        if not self.packed:
            return bool(self.enable_amp)
        if self.packed.precision != "auto":
            return self.packed.precision == "bfloat16"
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))

    def train(
        self, evaluator: Evaluator | None, epochs: int | None = None, on_epoch: EpochCallback | None = None
    ) -> Progress:
        """Train until validation stops improving, or for `epochs`. The model ends with the best weights."""
        epochs = self.epochs if epochs is None else epochs
        if self.checkpoint and self.checkpoint.exists():
            self._resume(self.checkpoint)
        state = self.progress
        while not state.finished and len(state.curve) < epochs:
            epoch = len(state.curve) + 1
            state.curve.append(entry := self.train_epoch(epoch))
            last = epoch == epochs
            if evaluator and len(evaluator.valid) and self.eval_step > 0 and (epoch % self.eval_step == 0 or last):
                self._validate(evaluator, entry)
            elif last:
                with self.updater.averaged():
                    self.best, state.best_epoch = checkpoints.snapshot(self.model), epoch
            state.finished = last or state.stale > self.stopping_step
            self._save()
            valid = f", valid {self.valid_metric} {entry['valid']:.4f}" if "valid" in entry else ""
            log.info(
                "Epoch %d: loss %.4f, %.1f s%s%s",
                epoch,
                entry["loss"],
                entry["seconds"],
                valid,
                " *" * (state.best_epoch == epoch),
            )
            self.wandblogger.log_metrics(entry | {"train_step": epoch}, head="train")
            if on_epoch and "valid" in entry:
                on_epoch(epoch, entry["valid"])
        if self.best:
            checkpoints.restore(self.model, self.best, self.device)
        return state

    def train_epoch(self, epoch: int) -> dict[str, Any]:
        began = time.perf_counter()
        seed_all(self.config["seed"], epoch)
        if self.packed:
            self.model.epoch = epoch
            self.train_data.set_epoch(epoch)
        else:
            self.train_data.generator.manual_seed(random.getrandbits(32))
        self.model.train()
        total = torch.zeros((), device=self.device)
        for batch in progress(self.train_data, f"Epoch {epoch}", self.config):
            total += self.train_step(batch)
            if not total.is_cuda:  # on a GPU, looking would stall every step
                self._check_finite(total, epoch)
        total = total if self.packed else pooled(total[None]).sum()
        self._check_finite(total, epoch)
        targets = self.train_data.n_targets if self.packed else self.train_data.sample_size
        return {
            "epoch": epoch,
            "loss": float(total) / len(self.train_data),
            "targets": targets,
            "seconds": time.perf_counter() - began,
        }

    def train_step(self, batch: Any) -> Tensor:
        total = torch.zeros((), device=self.device)
        for part, share in [(batch, 1.0)] if self.packed else self._parts(batch):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                losses = (
                    self.model.packed_loss(part) if self.packed else self.model.calculate_loss(part.to(self.device))
                )
            loss = share * sum(
                (term.sum() for term in (losses if isinstance(losses, tuple) else [losses])), total.new_zeros(())
            )
            loss.backward()
            total += loss.detach()
        self.updater.step()
        return total

    def _parts(self, batch: Interaction) -> Iterator[tuple[Interaction, float]]:
        """This process's rows of a RecBole batch, in parts, each with its share of the batch's mean loss."""
        rows = batch if world_size() == 1 else batch[np.arange(rank(), len(batch), world_size())]
        if not len(rows):
            yield batch, 0.0  # it still takes part in the step
        elif stock.padding_free(self.model) and self.device.type == "cpu":
            yield from ((part, len(part) / len(batch)) for part in stock.parts_by_length(self.model, rows))
        else:
            yield rows, len(rows) / len(batch)

    def _check_finite(self, total: Tensor, epoch: int) -> None:
        if not math.isfinite(total):
            raise UserError(
                f"The training loss became NaN or infinite in epoch {epoch}. Lower learning_rate (now "
                f'{self.learning_rate:g}), or set clip_grad_norm, as in --clip_grad_norm="{{max_norm: 5}}".'
            )

    def _validate(self, evaluator: Evaluator, entry: dict[str, Any]) -> None:
        state = self.progress
        with self.updater.averaged():
            entry["valid"] = score = evaluator.validate(during_training=True)[self.valid_metric]
            sign = 1 if self.valid_metric_bigger else -1
            if state.best_score is None or sign * score > sign * state.best_score:
                self.best = checkpoints.snapshot(self.model)
                state.best_epoch, state.best_score, state.stale = entry["epoch"], score, 0
            else:
                state.stale += 1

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

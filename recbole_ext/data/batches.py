"""Training batches: packed ones for our models, and RecBole's own for the rest."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from recbole.data.dataloader import TrainDataLoader, UserDataLoader
from recbole.data.interaction import Interaction
from recbole.sampler import RepeatableSampler, Sampler

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.windows import training_windows
from recbole_ext.errors import UserError
from recbole_ext.nn.packing import Feed, Packed, pack
from recbole_ext.nn.processes import rank, world_size

BATCH_SIZE, MIN_BATCHES, MIN_BATCH_SIZE = 2048, 32, 64  # of `train_batch_size: auto`


def negative_sampler(config: Any, train: EventDataset) -> Any:
    """RecBole's sampler, told of the training events only."""
    args = config["train_neg_sample_args"]
    if args["distribution"] == "none":
        return None
    kind = RepeatableSampler if config["repeatable"] else Sampler
    try:
        return kind("train", train, args["distribution"], args["alpha"]).set_phase("train")
    except ValueError as error:
        raise UserError(str(error)) from None


class RecBoleLoader:
    """RecBole's own loader, shuffled afresh from each epoch's seed."""

    def __init__(self, config: Any, train: EventDataset, model: Any) -> None:
        if config.settings.model.needs.trains_on_users:
            self.batches = UserDataLoader(config, train, None, shuffle=True)
        else:
            self.batches = TrainDataLoader(config, train, negative_sampler(config, train), shuffle=config["shuffle"])
        self.batches.model = model  # dynamic negative sampling scores with it
        self.n_targets = self.batches.sample_size

    def set_epoch(self, epoch: int) -> None:
        self.batches.generator.manual_seed(random.getrandbits(32))

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Interaction]:
        return iter(self.batches)


class PackedLoader:
    """Batches of about `train_batch_size` targets, from windows in random order. Each process takes a share of each."""

    def __init__(self, config: Any, train: EventDataset, feed: Feed, overlap: float) -> None:
        self.config, self.dataset, self.feed, self.overlap = config, train, feed, overlap
        self.every = train.events.histories(np.ones(1, dtype=np.int64), config["device"])  # it stays on the device
        self.sampler = negative_sampler(config, train)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        rng, width = np.random.default_rng([self.config["seed"], epoch]), self.dataset.max_item_list_len
        events, self.shuffled = self.dataset.events, self.every
        if events.heads is not None:  # no order within a basket means anything
            moved = torch.from_numpy(np.argsort(events.heads + rng.random(len(events)))).to(self.every.items.device)
            columns = {name: column[moved] for name, column in self.every.columns.items()}
            self.shuffled = replace(self.every, items=self.every.items[moved], columns=columns)
        self.windows = windows = training_windows(events, width, self.overlap, self.feed, rng)
        order = rng.permutation(len(windows.ends)) if self.config["shuffle"] else np.arange(len(windows.ends))
        supervised = np.cumsum((windows.queries + self.feed.cloze * (windows.ends - windows.begins))[order])
        self.n_targets = round(supervised[-1])
        size = self.config["train_batch_size"]
        if size == "auto":  # small data would stop early after a handful of steps
            size = min(BATCH_SIZE, max(MIN_BATCH_SIZE, self.n_targets / MIN_BATCHES))
        n_batches = max(1, round(self.n_targets / size))
        cuts = [0]
        for cut in np.searchsorted(supervised, np.arange(1, n_batches) * self.n_targets / n_batches, side="right"):
            if cuts[-1] + world_size() <= cut <= len(order) - world_size():  # every process needs a window
                cuts.append(int(cut))
        if len(order) < world_size():
            raise UserError(f"The data has fewer histories than the {world_size()} processes.")
        self.batches = np.split(order, cuts[1:])

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Packed]:
        for batch in self.batches:
            yield self._pack(batch[rank() :: world_size()])

    def _pack(self, chosen: np.ndarray) -> Packed:
        windows, events, items = self.windows, self.dataset.events, self.shuffled.items
        ends, queries, targets = windows.ends[chosen], windows.queries[chosen], windows.targets(chosen)
        sequences = replace(self.shuffled, begins=windows.begins[chosen], ends=ends, users=None)
        batch = pack(sequences, queries, self.feed.appended, np.repeat(ends, queries) - events.history_ends(targets))
        batch.targets = items[torch.from_numpy(targets).to(items.device, non_blocking=True)]
        if self.sampler is not None:
            count = self.config["train_neg_sample_args"]["sample_num"]
            negatives = self.sampler.sample_by_user_ids(events.users[targets], batch.targets.cpu().numpy(), count)
            batch.negatives = negatives.view(count, -1).to(items.device, non_blocking=True)
        return batch

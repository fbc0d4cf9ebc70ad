"""Training batches: packed ones for our models, and RecBole's own for the rest."""

from __future__ import annotations

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from recbole.data.dataloader import TrainDataLoader, UserDataLoader
from recbole.data.interaction import Interaction
from recbole.sampler import RepeatableSampler, Sampler

from recbole_ext.data.dataset import EventDataset
from recbole_ext.errors import UserError
from recbole_ext.nn.histories import count_within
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


@dataclass(frozen=True)
class Windows:
    """Window i has the inputs `begins[i]:ends[i]`; the last `queries[i]` of them each predict the event after."""

    begins: np.ndarray
    ends: np.ndarray
    queries: np.ndarray


def overlapping_windows(spans: tuple[np.ndarray, ...], width: int, overlap: float, rng: np.random.Generator) -> Windows:
    """Cover every target once. In a history longer than `width`, each later window begins with context only."""
    starts, firsts, stops = spans
    stride = max(1, round(width * (1 - overlap)))
    first_end = np.where(stops - 1 - starts > width, starts + width - rng.integers(stride, size=len(starts)), stops - 1)
    first_end = np.maximum(first_end, firsts)
    counts = 1 + -((first_end - (stops - 1)) // stride)
    sequence, step = np.repeat(np.arange(len(starts)), counts), count_within(counts)
    ends = np.minimum(first_end[sequence] + step * stride, stops[sequence] - 1)
    covered = np.where(step == 0, firsts[sequence] - 1, first_end[sequence] + (step - 1) * stride)
    return Windows(np.maximum(starts[sequence], ends - width), ends, ends - covered)


def prefix_windows(
    spans: tuple[np.ndarray, ...], width: int, passes: float | None, rng: np.random.Generator
) -> Windows:
    """One window for each target, or for a sample of them in which an event is read about `passes` times."""
    starts, firsts, stops = spans
    sequence = np.repeat(np.arange(len(starts)), stops - firsts)
    ends = firsts[sequence] + count_within(stops - firsts)
    begins = np.maximum(starts[sequence], ends - width)
    if passes is not None:
        mean_length = np.bincount(sequence, ends - begins) / (stops - firsts)
        drawn = rng.random(len(ends)) * mean_length[sequence] < passes
        drawn[rng.integers(len(ends))] = True  # no epoch is empty
        begins, ends = begins[drawn], ends[drawn]
    return Windows(begins, ends, np.ones_like(ends))


class PackedLoader:
    """Batches of about `train_batch_size` targets, from windows in random order. Each process takes a share of each."""

    def __init__(self, config: Any, train: EventDataset, feed: Feed, overlap: float) -> None:
        self.config, self.dataset, self.feed, self.overlap = config, train, feed, overlap
        self.spans = train.events.training_spans()
        self.every = train.events.histories(self.spans[2][:1], config["device"])  # its columns stay on the device
        self.items = self.every.items
        self.sampler = negative_sampler(config, train)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        rng, width = np.random.default_rng([self.config["seed"], epoch]), self.dataset.max_item_list_len
        if self.feed.shares_prefixes:
            self.windows = windows = overlapping_windows(self.spans, width, self.overlap, rng)
        else:
            self.windows = windows = prefix_windows(self.spans, width, self.feed.passes, rng)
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
        windows, events = self.windows, self.dataset.events
        ends, queries = windows.ends[chosen], windows.queries[chosen]
        batch = pack(
            replace(self.every, begins=windows.begins[chosen], ends=ends, users=None), queries, self.feed.appended
        )
        batch.targets = self.items[batch.origins[batch.slots - self.feed.appended] + 1]
        if self.sampler is not None:
            targets = np.repeat(ends - queries + 1, queries) + count_within(queries)
            count = self.config["train_neg_sample_args"]["sample_num"]
            negatives = self.sampler.sample_by_user_ids(events.users[targets], events.items[targets], count)
            batch.negatives = negatives.view(count, -1).to(self.items.device, non_blocking=True)
        return batch

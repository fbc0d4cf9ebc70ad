"""The one interface through which the runner trains and asks any model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from recbole_ext.data.dataset import EventDataset
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.histories import Histories
from recbole_ext.settings.networks import PackedTrainingSettings, RoutingSettings

INDEXED_EVENTS = 512  # a longer history is masked on its own, straight from the events


class Loader(Protocol):
    """One epoch's batches, which hold `n_targets` targets in all."""

    n_targets: int

    def set_epoch(self, epoch: int) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...


@dataclass
class Scored:
    """A batch of requests with the fast scores [B, N], which the later stages overwrite."""

    histories: Histories
    scores: Tensor
    encoding: Encoding | None = None
    seen: Histories | None = None  # the same items as `histories`, where that is quicker to mask

    # For each masking, what a routed model has worked out for the whole batch. Copies share it.
    worths: dict[bool, Tensor] = field(default_factory=dict)
    slow_scores: dict[bool, Tensor] = field(default_factory=dict)

    def copy(self) -> Scored:
        return replace(self, scores=self.scores.clone())

    def mask(self, mask_seen: bool, allowed: Tensor | None = None) -> Tensor:
        """Take out the padding item, the whole history if asked, and whatever `allowed` [B or 1, N] leaves out."""
        self.scores[:, 0] = -math.inf
        if mask_seen:
            self._mask_items(self.histories if self.seen is None else self.seen)
        return self.scores if allowed is None else self.scores.masked_fill_(~allowed, -math.inf)

    def _mask_items(self, seen: Histories) -> None:
        if (long := seen.lengths > INDEXED_EVENTS).any():
            for row in np.flatnonzero(long):
                self.scores[row].index_fill_(0, seen.items[seen.begins[row] : seen.ends[row]], -math.inf)
            seen = replace(seen, begins=np.where(long, seen.ends - 1, seen.begins))
        rows, items, _ = seen.entries
        self.scores[rows, items] = -math.inf


class Adapter(ABC):
    """A model with the dataset that it works on. A model's class names its kind as `_adapter`; RecBole's name none."""

    max_scores: int  # that a batch of requests may hold on a CPU
    routing: RoutingSettings | None = None  # for a model with a slow path

    def __init__(self, model: Any, dataset: EventDataset) -> None:
        self.model, self.dataset, self.config = model, dataset, dataset.config

    @classmethod
    def trains(cls, config: Any) -> bool:
        """False for a model that is fitted when it is built."""
        return True

    @classmethod
    def needs_negatives(cls, config: Any) -> bool | None:
        """Whether training batches need sampled negatives; None leaves it to the settings."""
        return False

    @classmethod
    def batch_shape(cls, config: Any, mean_length: int) -> tuple[int, int]:
        """At least how many slots a batch holds for each target, and how many slots attend to each other."""
        return 1, min(config["MAX_ITEM_LIST_LENGTH"], mean_length)

    @property
    def training(self) -> PackedTrainingSettings:
        return PackedTrainingSettings()

    @abstractmethod
    def loader(self) -> Loader:
        """Of the dataset's training events."""

    @abstractmethod
    def losses(self, batch: Any, epoch: int) -> Iterator[Tensor]:
        """This process's parts of a batch's loss. Each is formed only once the one before has its gradient."""

    def whole_loss(self, own: Tensor) -> Tensor:
        """The loss over all processes, from this one's, unless `batch_mean` has pooled it already."""
        return own

    @abstractmethod
    def score(self, histories: Histories, wanted: Tensor | None, serving: Mapping[str, Any]) -> Scored:
        """Only the `wanted` [B, N] need a score. `serving` holds the model's settings that a request changes."""

    def check(self) -> None:  # noqa: B027
        """Refuse a model that would train without an error and be wrong."""

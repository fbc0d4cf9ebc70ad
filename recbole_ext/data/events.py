"""A dataset's events, in order, each with its part in the split. Memory is linear in the events."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from recbole_ext.nn.histories import Histories, count_within

CONTEXT, TRAIN, VALID, TEST = -1, 0, 1, 2


@dataclass(frozen=True)
class Cases:
    """Events to predict, each from the whole history before it."""

    histories: Histories
    targets: np.ndarray

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | slice) -> Cases:
        return Cases(self.histories[rows], self.targets[rows])

    def sample(self, count: int, seed: int) -> Cases:
        """At most `count` of the cases, the same ones for the same seed."""
        if count >= len(self):
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False))]


@dataclass(frozen=True)
class Events:
    """Sequences end to end, oldest event first. A sequence is one user's events, or one row of a pre-split list file.

    Within a sequence the training events are consecutive, and come before those for validation and test.
    """

    users: np.ndarray
    items: np.ndarray
    starts: np.ndarray  # for each event, the first event of its sequence
    phases: np.ndarray
    times: np.ndarray | None = None
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # those that the model declares

    def __len__(self) -> int:
        return len(self.items)

    def targets(self, phase: int) -> np.ndarray:
        """The events of a phase that have a history."""
        events = np.flatnonzero(self.phases == phase)
        return events[events > self.starts[events]]

    def histories(self, ends: np.ndarray, device: torch.device | None = None) -> Histories:
        """The histories that end just before these places."""
        columns = {name: torch.from_numpy(column).to(device) for name, column in self.columns.items()}
        items = torch.from_numpy(self.items).to(device)
        return Histories(items, self.starts[ends - 1], ends, self.users[ends - 1], columns)

    def cases(self, phase: int, device: torch.device | None = None) -> Cases:
        targets = self.targets(phase)
        return Cases(self.histories(targets, device), self.items[targets])

    def training_spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each sequence with a training target: its start, its first such target, and the end of those."""
        targets = self.targets(TRAIN)
        starts = self.starts[targets]
        first = np.flatnonzero(np.diff(starts, prepend=-1))
        return starts[first], targets[first], targets[first] + np.diff(first, append=len(targets))

    def training_counts(self, n_items: int) -> np.ndarray:
        return np.bincount(self.items[self.phases == TRAIN], minlength=n_items)

    def all_for_training(self) -> Events:
        return replace(self, phases=np.minimum(self.phases, TRAIN))

    def hold_out(self, share: float) -> Events:
        """The training events alone, with the latest `share` of each user's targets, at least one, for validation."""
        targets = self.targets(TRAIN)
        targets = targets[np.argsort(self.users[targets], kind="stable")]
        counts = np.bincount(self.users[targets])
        held = count_within(counts) >= np.repeat(counts - np.maximum(1, (share * counts).astype(int)), counts)
        phases = np.where(self.phases == TRAIN, TRAIN, CONTEXT).astype(np.int8)
        phases[targets[held]] = VALID
        return replace(self, phases=phases)

    def repeat_share(self) -> float:
        """The share of training targets that occur earlier in their own history."""
        pairs = self.starts * (int(self.items.max()) + 1) + self.items
        known = pairs[self.phases <= TRAIN]
        context = np.sort(pairs[self.phases == CONTEXT])
        repeats = np.count_nonzero(np.diff(np.sort(known)) == 0) - np.count_nonzero(np.diff(context) == 0)
        return repeats / max(1, len(self.targets(TRAIN)))

    def tied_share(self, phase: int) -> float | None:
        """The share of a phase's targets that have the same time as the event before."""
        targets = self.targets(phase)
        if self.times is None or not len(targets):
            return None
        return float(np.mean(self.times[targets] == self.times[targets - 1]))

    def update_digest(self, digest: hashlib._Hash) -> None:
        for column in (self.users, self.items, self.starts, self.phases):
            digest.update(np.ascontiguousarray(column).data)

"""A dataset's events, in order, each with its part in the split. Memory is linear in the events."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from recbole_ext.nn.histories import Histories, count_within, spread

CONTEXT, TRAIN, VALID, TEST = -1, 0, 1, 2


@dataclass(frozen=True)
class Cases:
    """Each case is a whole history, and the `n_targets` events after it: one, or a basket."""

    histories: Histories
    n_targets: np.ndarray
    every_item: np.ndarray  # of the dataset's events

    def __len__(self) -> int:
        return len(self.n_targets)

    def __getitem__(self, rows: np.ndarray | slice) -> Cases:
        return Cases(self.histories[rows], self.n_targets[rows], self.every_item)

    @property
    def events(self) -> np.ndarray:
        """The targets' places among the events, case after case."""
        return spread(self.histories.ends, self.n_targets)

    @property
    def targets(self) -> np.ndarray:
        return self.every_item[self.events]

    @property
    def owners(self) -> np.ndarray:
        """Each target's case."""
        return np.repeat(np.arange(len(self)), self.n_targets)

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
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # those that histories carry
    heads: np.ndarray | None = None  # with baskets: for each event, the first event of its basket

    def __len__(self) -> int:
        return len(self.items)

    def history_ends(self, events: np.ndarray) -> np.ndarray:
        """Where the history of each ends: just before it, or before its basket."""
        return events if self.heads is None else self.heads[events]

    def targets(self, phase: int) -> np.ndarray:
        """The events of a phase that have a history."""
        events = np.flatnonzero(self.phases == phase)
        return events[self.history_ends(events) > self.starts[events]]

    def followers(self) -> np.ndarray:
        """The training events that follow another, in an earlier basket or in their own."""
        return replace(self, heads=None).targets(TRAIN)

    def ends_of(self, phase: int) -> np.ndarray:
        """For each sequence that has begun by the end of a phase, where it ends then."""
        known = np.flatnonzero(self.phases <= phase)
        return known[np.diff(self.starts[known], append=len(self)) > 0] + 1

    def repeats(self) -> np.ndarray:
        """Whether each event's item occurs earlier in its sequence."""
        again = np.ones(len(self), dtype=bool)
        again[np.unique(self.starts * (int(self.items.max()) + 1) + self.items, return_index=True)[1]] = False
        return again

    def histories(self, ends: np.ndarray, device: torch.device | None = None) -> Histories:
        """The histories that end just before these places."""
        columns = {name: torch.from_numpy(column).to(device) for name, column in self.columns.items()}
        items = torch.from_numpy(self.items).to(device)
        return Histories(items, self.starts[ends - 1], ends, self.users[ends - 1], columns)

    def cases(self, phase: int, device: torch.device | None = None) -> Cases:
        ends, counts = np.unique(self.history_ends(self.targets(phase)), return_counts=True)
        return Cases(self.histories(ends, device), counts, self.items)

    def count_cases(self, phase: int) -> int:
        return len(np.unique(self.history_ends(self.targets(phase))))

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

    def validation_for_training(self) -> Events:
        return replace(self, phases=np.where(self.phases == VALID, TRAIN, self.phases).astype(np.int8))

    def hold_out(self, share: float) -> Events:
        """The training events alone, with the latest `share` of each user's cases, at least one, for validation."""
        cases = self.cases(TRAIN)
        users = self.users[cases.histories.ends]
        cases, counts = cases[np.argsort(users, kind="stable")], np.bincount(users)
        held = count_within(counts) >= np.repeat(counts - np.maximum(1, (share * counts).astype(int)), counts)
        phases = np.where(self.phases == TRAIN, TRAIN, CONTEXT).astype(np.int8)
        phases[cases[held].events] = VALID
        return replace(self, phases=phases)

    def hold_out_latest(self, share: float) -> Events:
        """As `hold_out`, with the latest `share` of all training events."""
        assert self.times is not None
        training = self.phases == TRAIN
        late = self.times > np.quantile(self.times[training], 1 - share)
        return replace(self, phases=np.where(training, np.where(late, VALID, TRAIN), CONTEXT).astype(np.int8))

    def hiding(self, items: np.ndarray) -> Events:
        """The same events, where those of the `items` [N] are not for training."""
        hidden = items[self.items] & (self.phases == TRAIN)
        return replace(self, phases=np.where(hidden, CONTEXT, self.phases).astype(np.int8))

    def repeat_share(self) -> float:
        """The share of training targets that occur earlier in their own history."""
        repeats = np.count_nonzero(self.repeats() & (self.phases == TRAIN))
        return repeats / max(1, len(self.targets(TRAIN)))

    def tied_share(self, phase: int) -> float | None:
        """The share of a phase's targets that have the same time as the event before."""
        targets = self.targets(phase)
        if self.times is None or self.heads is not None or not len(targets):
            return None
        return float(np.mean(self.times[targets] == self.times[targets - 1]))

    def update_digest(self, digest: hashlib._Hash) -> None:
        for column in (self.users, self.items, self.starts, self.phases):
            digest.update(np.ascontiguousarray(column).data)

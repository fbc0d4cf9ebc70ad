"""Batches without padding: several sequences lie end to end in each row of a grid."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_ext.nn.histories import EventColumns, Histories, count_within, spread

MIN_WIDTH = 32  # narrower rows make attention's matrix products too small to be fast


@dataclass(frozen=True)
class Feed:
    """How a model wants its batches."""

    shares_prefixes: bool = True  # whether one pass over a history serves all its prefixes
    appended: int = 0  # empty slots after each history, the last of which predicts
    passes: float | None = None  # without sharing: how often an epoch reads each event; None takes every prefix
    cloze: float = 0.0  # further targets that the model makes from each item


@dataclass
class Packed(EventColumns):
    """R rows of W slots, T = R·W in all. P of the slots are queries, which predict the next item; a row has at most Q.

    The few slots left over at the end of a row hold item 0, and each is a sequence of its own.
    """

    items: Tensor  # [R, W]
    origins: Tensor  # [T] where each slot's item was taken from
    positions: Tensor  # [R, W] slots before this one in its sequence
    remaining: Tensor  # [R, W] slots after this one in its sequence
    slots: Tensor  # [P] the queries' places among the T slots, in the order of their sequences
    columns: Tensor  # [R, Q] the columns of each row's queries, filled up with 0
    cells: Tensor  # [P] the queries' places in `columns`, flattened
    n_items: int  # slots that hold an item
    events: dict[str, Tensor]  # the columns that the model declares, each [R, W]
    targets: Tensor | None = None  # [P]
    negatives: Tensor | None = None  # [N, P], for a pairwise loss

    @property
    def width(self) -> int:
        return self.items.shape[1]

    def distances(self, columns: Tensor | None = None) -> Tensor:
        """How far each slot of a row lies before each of `columns` [R, Q], or before each column: [R or 1, Q, W]."""
        every = torch.arange(self.width, device=self.items.device, dtype=torch.float32)
        return (every[None] if columns is None else columns.float())[..., None] - every

    def visible(self, columns: Tensor | None = None, causal: bool = True) -> Tensor:
        """1 where a slot belongs to the column's own sequence (and, if causal, is not later), else 0: [R, Q, W]."""
        before, after = (
            (counts if columns is None else counts.gather(1, columns)).float()[..., None]
            for counts in (self.positions, self.remaining)
        )
        distances = self.distances(columns)
        # Comparisons in place keep to floats: kernels that give booleans are several times slower on a CPU.
        return (before - distances).ge_(0).mul_((distances + (0 if causal else after)).ge_(0))

    def to_grid(self, values: Tensor) -> Tensor:
        """[P, d] -> [R, Q, d]"""
        grid = values.new_zeros(self.columns.numel(), values.shape[-1]).index_copy(0, self.cells, values)
        return grid.view(*self.columns.shape, -1)

    def from_grid(self, grid: Tensor) -> Tensor:
        """[R, Q, d] -> [P, d]"""
        return grid.flatten(0, 1).index_select(0, self.cells)

    def prefixes(self, queries: Tensor) -> Packed:
        """A batch of only these queries, each with its sequence up to itself; its `origins` are this batch's slots."""
        slots = self.slots[queries]
        begins = slots - self.positions.flatten()[slots]
        events = {name: column.flatten() for name, column in self.events.items()}
        return pack(Histories(self.items.flatten(), begins.cpu().numpy(), slots.cpu().numpy() + 1, columns=events))


def pack(
    sequences: Histories, queries: np.ndarray | None = None, appended: int = 0, back: np.ndarray | None = None
) -> Packed:
    """Pack sequences, each followed by `appended` slots of item 0. Each has `queries` queries, by default one.

    They are its last slots, unless `back` [P] says how far before its last slot each lies. Several may share a slot.
    """
    lengths = sequences.lengths + appended
    queries = np.ones_like(lengths) if queries is None else queries
    width = max(int(lengths.max()), min(int(lengths.sum()), MIN_WIDTH))
    starts, n_rows = _fill_rows(lengths, width)

    within = count_within(lengths)
    after = np.repeat(lengths, lengths) - 1 - within
    filled = after >= appended
    grid = np.zeros((4, n_rows * width), dtype=np.int64)
    origins = (np.repeat(sequences.begins, lengths) + within) * filled
    grid[:, np.repeat(starts, lengths) + within] = origins, within, after, filled

    slots = (
        spread(starts + lengths - queries, queries) if back is None else np.repeat(starts + lengths - 1, queries) - back
    )
    per_row = np.bincount(slots // width, minlength=n_rows)
    cells = slots // width * per_row.max()
    cells[np.argsort(slots)] += count_within(per_row)
    columns = np.zeros(n_rows * per_row.max(), dtype=np.int64)
    columns[cells] = slots % width

    parts = [*grid, slots, columns, cells]
    moved = torch.from_numpy(np.concatenate(parts)).to(sequences.items.device, non_blocking=True)
    origin, positions, remaining, used, slot, column, cell = moved.split([len(part) for part in parts])
    return Packed(
        items=(sequences.items[origin] * used).view(n_rows, width),
        origins=origin,
        positions=positions.view(n_rows, width),
        remaining=remaining.view(n_rows, width),
        slots=slot,
        columns=column.view(n_rows, -1),
        cells=cell,
        n_items=int(filled.sum()),
        events={name: (each[origin] * used).view(n_rows, width) for name, each in sequences.columns.items()},
    )


def _fill_rows(lengths: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Fill each row with the longest sequence that still fits. Returns each sequence's first slot, and the rows."""
    waiting = np.argsort(lengths, kind="stable").tolist()
    sizes = lengths[waiting].tolist()
    starts = [0] * len(sizes)
    n_rows = 0
    while sizes:
        n_rows += 1
        free = width
        while fitting := bisect_right(sizes, free):
            starts[waiting.pop(fitting - 1)] = n_rows * width - free
            free -= sizes.pop(fitting - 1)
    return np.array(starts), n_rows

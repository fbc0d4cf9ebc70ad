"""Encoders that take one history a row, on the packed path."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recbole_ext.errors import UserError
from recbole_ext.models.base import PackedRecommender
from recbole_ext.models.leaks import differ, shaken
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.histories import BASKET, TIME, EventColumns
from recbole_ext.nn.packing import Feed, Packed

PART_COST = 1000  # what one more forward and backward pass costs, in slots
MAX_SLOTS = 2**17  # in one pass


@dataclass(frozen=True)
class Rows(EventColumns):
    """B histories, oldest event first, filled up on the right with item 0."""

    items: Tensor  # [B, L]
    lengths: Tensor  # [B]
    events: dict[str, Tensor]  # the columns that the model declares, each [B, L]


def similar_lengths(lengths: Tensor) -> Iterator[Tensor]:
    """The rows in parts that save more padding than a pass costs, the longest first."""
    lengths, order = lengths.sort(stable=True)
    while len(order):
        saved = (lengths[-1] - lengths) * torch.arange(1, len(lengths) + 1, device=lengths.device)
        cut = int(saved.argmax()) + 1 if saved.max() > PART_COST else 0
        yield order[cut:]
        lengths, order = lengths[:cut], order[:cut]


def rows_ending_at(batch: Packed, ends: Tensor, trim: bool, window: int) -> Iterator[tuple[Rows, Tensor, Tensor]]:
    """For the sequences up to the slots `ends`, in parts: the rows, their places in `ends`, and their slots [B, L]."""
    lengths = batch.positions.flatten()[ends] + 1
    for part in similar_lengths(lengths) if trim else [torch.arange(len(ends), device=ends.device)]:
        width = int(lengths[part].max()) if trim else window
        for chosen in part.split(max(1, MAX_SLOTS // width)):
            steps = torch.arange(width, device=ends.device)
            used = steps < lengths[chosen, None]
            slots = ((ends - lengths + 1)[chosen, None] + steps) * used
            events = {name: column.flatten()[slots] * used for name, column in batch.events.items()}
            yield Rows(batch.items.flatten()[slots] * used, lengths[chosen], events), chosen, slots


class RowRecommender(PackedRecommender):
    """A subclass gives `encode_rows`. Whatever that reads in its own row, the result is right.

    An encoder that is found to read no later slot serves all prefixes in one pass. Any other gets a row for each
    prefix. Rows are as wide as the window, unless the encoder is found to give the same states without the padding.
    """

    def encode_rows(self, rows: Rows) -> Tensor:
        """The state after each event: [B, L, d]."""
        raise NotImplementedError

    @cached_property
    def feed(self) -> Feed:  # type: ignore[override]
        return Feed(shares_prefixes=self._habits[0])

    def encode(self, batch: Packed) -> Encoding:
        ends = ((batch.remaining == 0) & (batch.items > 0)).flatten().nonzero()[:, 0]
        places, states = [], []
        for rows, _, slots in rows_ending_at(batch, ends, self._habits[1], self.max_seq_length):
            used = (rows.items > 0).flatten().nonzero()[:, 0]
            places.append(slots.flatten()[used])
            states.append(self._encoded(rows).flatten(0, 1).index_select(0, used))
        hidden = states[0].new_zeros(batch.items.numel(), self.hidden_size)
        hidden = hidden.index_copy(0, torch.cat(places), torch.cat(states))
        return Encoding(batch, hidden.index_select(0, batch.slots), hidden)

    def _encoded(self, rows: Rows) -> Tensor:
        states, expected = self.encode_rows(rows), [*rows.items.shape, self.hidden_size]
        if list(getattr(states, "shape", ())) != expected:
            found = list(states.shape) if isinstance(states, Tensor) else f"a {type(states).__name__}"
            raise UserError(
                f"{type(self).__name__}.encode_rows gave {found}, not [rows, slots, hidden_size]: {expected}."
            )
        return states

    @cached_property
    def _habits(self) -> tuple[bool, bool]:
        """Whether a state is the same without the later events, and whether it is the same without the padding."""
        window, device = self.max_seq_length, self.item_embedding.weight.device

        def states(length: int, width: int) -> Tensor:
            steps = torch.arange(1, width + 1, device=device).repeat(2, 1)
            used = steps <= length
            made_up = {TIME: 1.6e9 + 1e4 * steps.double() ** 2, BASKET: (steps + 1) // 2}
            made_up |= {name: (steps % 2).to(kind) for name, kind in self.column_types.items()}
            events = {name: made_up[name] * used for name in self._inputs.of_events}
            torch.manual_seed(0)
            return self._encoded(Rows((steps * 7 % (self.n_items - 1) + 1) * used, used.sum(1), events))[:, :length]

        with shaken(self), torch.autocast(device.type, enabled=False):
            self.eval()
            whole, cuts = states(window, window), {1, min(3, window), (window + 1) // 2}
            causal = not any(differ(whole[:, :cut], states(cut, window)) for cut in cuts)
            try:
                return causal, not any(differ(states(cut, window), states(cut, cut)) for cut in cuts)
            except RuntimeError, ValueError, IndexError, AssertionError:  # it needs the whole width
                return causal, False

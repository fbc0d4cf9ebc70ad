"""A quick probe for a packed model whose states read what they must not."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.data.events import Events
from recbole_ext.errors import UserError
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.packing import Packed, pack

LENGTHS = (7, 5, 3, 2)  # of the made-up histories, which share one row
CURE = (
    "Several histories share a row of a packed batch, and every slot predicts the next. Subclass "
    "recbole_ext.models.rows.RowRecommender, which gives each history a row of its own, or let a slot read only "
    "what `batch.visible()` allows."
)


def differ(first: Tensor, second: Tensor) -> bool:
    """By more than rounding."""
    return first.shape != second.shape or bool((first - second).abs().max() > 1e-4 * first.abs().max())


@contextmanager
def shaken(model: nn.Module) -> Iterator[None]:
    """Within the block the weights are noisy, so that a path which starts at zero shows, and nothing is learned."""
    tables = {id(part.weight) for part in model.modules() if isinstance(part, nn.Embedding) and len(part.weight) > 5000}
    kept = [(each, each.detach().clone()) for each in (*model.parameters(), *model.buffers()) if id(each) not in tables]
    modes = {part: part.training for part in model.modules()}
    devices = [each.device for each, _ in kept[:1] if each.is_cuda]
    with torch.random.fork_rng(devices), torch.no_grad():
        try:
            torch.manual_seed(0)
            for weight, _ in kept:
                if isinstance(weight, nn.Parameter) and weight.requires_grad:
                    weight.add_(0.05 * torch.randn_like(weight))
            yield
        finally:
            for weight, before in kept:
                weight.copy_(before)
            for part, training in modes.items():
                part.training = training


def refuse_leaks(model: Any, events: Events) -> None:
    """Change one part of a batch at a time, and see which states move."""
    lengths = np.minimum(LENGTHS, model.max_seq_length)
    ends = np.cumsum(lengths)
    owners, places = np.repeat(np.arange(len(ends)), lengths), np.concatenate([np.arange(each) for each in lengths])
    queries = lengths if model.feed.shares_prefixes else np.ones_like(lengths)
    asked = np.flatnonzero(places >= (lengths - queries)[owners])
    real = events.histories(np.ones(1, dtype=np.int64), model.item_embedding.weight.device)
    rng = np.random.default_rng(0)
    first, second = np.sort(rng.integers(len(events), size=(2, len(owners))))

    def histories(changed: np.ndarray) -> Histories:
        index = torch.from_numpy(np.where(changed, second, first)).to(real.items.device)
        shift = torch.from_numpy(changed).to(index.device)
        items = (torch.arange(len(index), device=index.device) * 7 + 3 * shift) % (model.n_items - 1) + 1
        return Histories(
            items, ends - lengths, ends, columns={name: each[index] for name, each in real.columns.items()}
        )

    def states(batch: Packed, target: int = 1) -> Tensor:
        torch.manual_seed(0)
        if not model.training:
            return model.encode(batch).states
        return model.encode_for_training(replace(batch, targets=torch.full_like(batch.slots, target)))[0].states

    def moves(changed: np.ndarray, watched: np.ndarray, target: int = 1) -> bool:
        before, after = (
            states(pack(histories(each), queries, model.feed.appended), wanted)[watched[asked]]
            for each, wanted in ((owners < 0, 1), (changed, target))
        )
        return bool(len(before)) and differ(before, after)

    def refuse(source: str, cure: str = CURE) -> None:
        raise UserError(f"{type(model).__name__}'s state depends on {source}, so its figures would be wrong. {cure}")

    with shaken(model):
        for training in (False, True):
            model.train(training)
            for part in model.modules():  # a batch's statistics tell next to nothing of any one target
                part.training &= not isinstance(part, nn.modules.batchnorm._BatchNorm)
            if moves(owners % 2 == 0, owners % 2 == 1) or moves(owners % 2 == 1, owners % 2 == 0):
                refuse("another user's history")
            if model.feed.shares_prefixes and any(moves(places >= cut, places < cut) for cut in (1, 4)):
                refuse("a later slot, which holds its own target")
            if moves(owners < 0, owners >= 0, model.n_items - 1):
                refuse("`batch.targets`", "Read them only for the loss that `encode_for_training` returns.")
        model.eval()
        whole = histories(owners < 0)
        batch = pack(whole, queries, model.feed.appended)
        together = model.encode(batch).states
        if not differ(together, model.encode(batch).states):  # a model that draws noise cannot be compared with itself
            prefixes = replace(whole, begins=whole.begins[owners[asked]], ends=asked + 1)
            alone = [model.encode(model.pack(prefixes[row : row + 1])).states for row in range(len(asked))]
            if differ(together, torch.cat(alone)):
                refuse("its place in the row, or on the number of slots after it")

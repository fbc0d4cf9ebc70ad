"""RecBole's padded prefix rows, made when they are asked for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.nn.histories import Histories

if TYPE_CHECKING:
    from recbole_ext.data.dataset import EventDataset


def history_fields(dataset: EventDataset, histories: Histories) -> dict[str, Tensor]:
    """The `*_list` fields and the length of each history's window. A history from outside has only its items."""
    window = histories.latest(dataset.max_item_list_len)
    steps = np.arange(dataset.max_item_list_len)
    padding = torch.from_numpy(steps >= window.lengths[:, None])
    index = torch.from_numpy(np.minimum(window.begins[:, None] + steps, window.ends[:, None] - 1))
    columns = dataset.columns if histories.users is not None else {dataset.iid_field: histories.items.cpu()}
    fields = {dataset.item_list_length_field: torch.from_numpy(window.lengths)}
    for name, column in columns.items():
        if name != dataset.uid_field:
            rows = column[index]
            rows[padding] = 0
            fields[name + dataset.config["LIST_SUFFIX"]] = rows
    return fields


class PrefixRows(Interaction):
    """One row for each target event. Only the targets' places are stored."""

    def __init__(self, dataset: EventDataset, targets: np.ndarray) -> None:
        self.source = dataset
        self.targets = targets
        self.length = len(targets)

    def _rows(self, targets: np.ndarray) -> dict[str, Tensor]:
        source = self.source
        source.require_events()
        rows = {name: column[torch.from_numpy(targets)] for name, column in source.columns.items()}
        rows |= history_fields(source, source.events.histories(targets))
        if source.config["model"] == "DIEN":  # its auxiliary loss reads a negative beside each item of the history
            items = rows[source.item_id_list_field]
            others = (items - 1 + torch.randint_like(items, 1, source.item_num - 1)) % (source.item_num - 1) + 1
            rows[source.config["NEG_PREFIX"] + source.item_id_list_field] = others * (items > 0)
        return rows

    @cached_property
    def interaction(self) -> dict[str, Tensor]:
        """Every row at once, for a model that reads the whole table."""
        return self._rows(self.targets)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return Interaction(self._rows(np.atleast_1d(self.targets[index])))
        self.source.require_events()
        if index in self.source.columns:
            return self.source.columns[index][torch.from_numpy(self.targets)]
        return self.interaction[index]

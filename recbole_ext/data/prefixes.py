"""RecBole's padded prefix rows, made when they are asked for."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.inputs import Inputs
from recbole_ext.errors import UserError
from recbole_ext.nn.histories import BASKET, TIME, Histories

if TYPE_CHECKING:
    from recbole_ext.data.dataset import EventDataset


def field_of(config: Any, column: str) -> str:
    """The name that a declared column has in RecBole's batches."""
    return {TIME: config["TIME_FIELD"], BASKET: "basket_id"}.get(column, column)


def declared_lists(config: Any, rows: Any, inputs: Inputs) -> dict[str, Tensor]:
    """The declared columns [B, L] in RecBole's rows. Its own loader rounds times, and gives baskets only as ids."""
    columns = {}
    for name in inputs.of_events:
        fields = [field_of(config, each) + config["LIST_SUFFIX"] for each in (name, *[TIME] * (name == BASKET))]
        column = next((rows[field] for field in fields if field in rows), None)
        if column is None:
            raise UserError(f"{config['model']} reads '{field_of(config, name)}', so load_col must name it.")
        if name == BASKET:
            column = torch.nn.functional.pad((column[:, 1:] != column[:, :-1]).cumsum(1), (1, 0)) + 1
        columns[name] = column.double() if name == TIME else column
    return columns


def history_fields(dataset: EventDataset, histories: Histories) -> dict[str, Tensor]:
    """The `*_list` fields and the length of each history's window, and what stands in for the target's own columns.

    A history from outside has only its items and the columns that the model declares.
    """
    window = histories.latest(dataset.max_item_list_len)
    steps = np.arange(dataset.max_item_list_len)
    padding = torch.from_numpy(steps >= window.lengths[:, None])
    index = torch.from_numpy(np.minimum(window.begins[:, None] + steps, window.ends[:, None] - 1))
    columns = dataset.columns if histories.users is not None else {dataset.iid_field: histories.items.cpu()}
    fields = {dataset.item_list_length_field: torch.from_numpy(window.lengths)}
    declared = {
        field_of(dataset.config, name): histories.columns[name].cpu() for name in dataset.config.inputs.of_events
    }
    fields |= stand_ins(dataset, declared, histories)
    for name, column in (columns | declared).items():
        if name != dataset.uid_field:
            rows = column[index]
            rows[padding] = 0
            fields[name + dataset.config["LIST_SUFFIX"]] = rows
    return fields


def stand_ins(dataset: EventDataset, columns: dict[str, Tensor], histories: Histories) -> dict[str, Tensor]:
    """In place of the target's own columns: 0, but for the user and the time, which are the latest event's."""
    latest = {name: column[torch.from_numpy(histories.ends - 1)] for name, column in columns.items()}
    kept = (dataset.uid_field, dataset.time_field)
    return {name: values if name in kept else torch.zeros_like(values) for name, values in latest.items()}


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
        rows |= history_fields(source, source.events.histories(source.events.history_ends(targets)))
        if source.config.settings.model.needs.history_negatives:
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

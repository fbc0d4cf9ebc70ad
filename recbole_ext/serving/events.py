"""A request's history, as the model's numbers and the columns that it declares."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_ext.data.baskets import line_order, order_times
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.inputs import basket_keys, basket_numbers, column_type, in_seconds
from recbole_ext.errors import UserError
from recbole_ext.nn.histories import BASKET, TIME, Histories

Entries = Iterable[str | int | Mapping[str, Any]]  # item ids, or events with an "item_id"


@dataclass(frozen=True)
class History:
    items: list[int]
    unknown: list[str]  # the ids that were left out
    columns: dict[str, np.ndarray]


class HistoryReader:
    def __init__(self, dataset: EventDataset) -> None:
        self.dataset, self.inputs, self.model = dataset, dataset.config.inputs, dataset.config["model"]
        self.fields = tuple(dict.fromkeys(self.inputs.of_events + (TIME, BASKET) * dataset.has_baskets))
        self.item_ids = {token: item for item, token in enumerate(dataset.item_tokens) if item}

    def split_known(self, ids: Iterable[Any]) -> tuple[list[int], list[str]]:
        tokens = [str(each) for each in listed(ids)]
        known = [self.item_ids[token] for token in tokens if token in self.item_ids]
        return known, [token for token in tokens if token not in self.item_ids]

    def read(self, entries: Entries) -> History:
        """Events that all have a time are put in its order."""
        given = listed(entries)
        if not (self.fields or any(isinstance(each, Mapping) for each in given)):
            return History(*self.split_known(given), {})
        events = [each if isinstance(each, Mapping) else {"item_id": each} for each in given]
        unknown = self.split_known(self._values(events, "item_id"))[1]
        events = [each for each in events if str(each["item_id"]) in self.item_ids]
        items = np.array([self.item_ids[str(each["item_id"])] for each in events], dtype=np.int64)
        named = pd.factorize(np.array([each.get(BASKET) for each in events], dtype=object))[0] + 1
        alone, times = np.zeros(len(events), dtype=np.int64), np.full(len(events), np.nan)
        if self.inputs.times or all(each.get(TIME) is not None for each in events):
            times = in_seconds(np.array([self._seconds(each) for each in self._values(events, TIME)], dtype=np.float64))
            times = order_times(alone, named, times) if self.dataset.has_baskets else times
            order, keys = times.argsort(kind="stable"), basket_keys(None if self.dataset.has_baskets else named, times)
        else:  # an event without a basket is one, and a basket stands where it is first named
            keys = pd.factorize(basket_keys(named, np.arange(len(events))))[0]
            order = keys.argsort(kind="stable") if self.dataset.has_baskets else np.arange(len(events))
        columns = {name: self._column(name, self._values(events, name))[order] for name in self.inputs.columns}
        columns |= {TIME: times[order], BASKET: basket_numbers(keys[order], alone)}
        lines = line_order(items[order], columns[BASKET], alone) if self.dataset.has_baskets else slice(None)
        return History(items[order][lines].tolist(), unknown, {name: columns[name][lines] for name in self.fields})

    def _values(self, events: list[Mapping[str, Any]], name: str) -> list[Any]:
        for event in events:
            if name not in event:
                raise UserError(
                    f"{self.model} reads each event's {name}, and {dict(event)} has none. Give --histories a file with "
                    f"that column or, in Python, give each event as a dict with '{name}' and 'item_id'."
                )
        return [event[name] for event in events]

    def _seconds(self, time: Any) -> float:
        try:
            if isinstance(time, date | np.datetime64) or (isinstance(time, str) and "-" in time[1:]):
                if self.inputs.times and not self.dataset.dated:
                    raise UserError(
                        f"The times that {self.model} trained on are no dates, so give numbers, not {time}."
                    )
                return pd.to_datetime(time, format="ISO8601", utc=True).timestamp()
            return _finite(time)
        except UserError:
            raise
        except (ValueError, TypeError):
            raise UserError(f"The time {time!r} should be a number, or be written as 2024-01-31 18:00.") from None

    def _column(self, name: str, values: list[Any]) -> np.ndarray:
        kind, tokens = column_type(self.dataset, name), self.dataset.field2token_id.get(name)
        try:
            return np.array([_finite(each) if tokens is None else tokens.get(str(each), 0) for each in values], kind)
        except (ValueError, TypeError):
            raise UserError(f"Each event's {name} should be a number, but a history has {values[:10]}.") from None


def joined(histories: list[History], device: torch.device) -> Histories:
    columns = {
        name: torch.from_numpy(np.concatenate([each.columns[name] for each in histories])).to(device)
        for name in histories[0].columns
    }
    return replace(Histories.of([each.items for each in histories], device), columns=columns)


def listed(ids: Iterable[Any]) -> list[Any]:
    if isinstance(ids, str):
        raise UserError(f"Give ids as a list, not as the text {ids!r}.")
    return list(ids)


def _finite(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number

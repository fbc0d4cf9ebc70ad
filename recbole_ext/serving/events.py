"""A request's history, as the model's numbers and the columns that it declares."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch

from recbole_ext.data.baskets import line_order, order_times
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.inputs import basket_keys, basket_numbers, column_type, in_seconds, units_in_a_second
from recbole_ext.errors import UserError, quoted
from recbole_ext.nn.histories import BASKET, TIME, Histories
from recbole_ext.serving.ids import Numbering, as_id, is_missing, listed

MAX_HISTORY = 250_000  # events
Entries = Iterable[str | float | Mapping[str, Any]]  # item ids, or events with an "item_id"


@dataclass(frozen=True)
class History:
    items: list[int]
    unknown: list[str]  # the ids that were left out
    columns: dict[str, np.ndarray]


class HistoryReader:
    def __init__(self, dataset: EventDataset) -> None:
        self.dataset, self.inputs, self.model = dataset, dataset.config.inputs, dataset.config["model"]
        optional = (TIME,) * self.inputs.times_if_any + (TIME, BASKET) * dataset.has_baskets
        self.fields = tuple(dict.fromkeys(self.inputs.of_events + optional))
        self.items = Numbering(dataset.item_tokens)
        self.plain_times = self.inputs.times and not dataset.dated  # it trained on numbers that are no dates
        self._needs_events = self.inputs.times or bool(set(self.fields) - {TIME})

    def read(self, entries: Entries) -> History:
        """Events that all have a time are put in its order."""
        given = listed(entries, MAX_HISTORY + 1)
        if len(given) > MAX_HISTORY:
            raise UserError(f"A history holds at most {MAX_HISTORY:,} events. Give the latest ones.")
        if not (self._needs_events or any(issubclass(kind, Mapping) for kind in set(map(type, given)))):
            known, unknown = self.items.split(given)
            return History(known, unknown, {name: np.full(len(known), np.nan) for name in self.fields})
        events = [each if isinstance(each, Mapping) else {"item_id": each} for each in given]
        tokens = [as_id(each) for each in self._values(events, "item_id")]
        items = np.array([self.items[token] for token in tokens], dtype=np.int64)
        unknown = list(compress(tokens, items == 0))
        events, items = list(compress(events, items)), items[items > 0]
        numbers: dict[str, int] = {}
        baskets = (None if is_missing(each.get(BASKET)) else as_id(each[BASKET]) for each in events)
        named = np.array([0 if each is None else numbers.setdefault(each, len(numbers) + 1) for each in baskets], int)
        alone, times = np.zeros(len(events), dtype=np.int64), np.full(len(events), np.nan)
        if self.inputs.times or not any(is_missing(each.get(TIME)) for each in events):
            times = in_seconds(self._seconds(self._values(events, TIME)))
            times = order_times(alone, named, times) if self.dataset.has_baskets and numbers else times
            order, keys = times.argsort(kind="stable"), basket_keys(None if self.dataset.has_baskets else named, times)
        else:  # an event without a basket is one, and a basket stands where it is first named
            keys = pd.factorize(basket_keys(named, np.arange(len(events))))[0]
            order = keys.argsort(kind="stable") if self.dataset.has_baskets else np.arange(len(events))
        columns = {name: self._column(name, self._values(events, name))[order] for name in self.inputs.columns}
        usable = units_in_a_second(times) if self.dataset.dated else self.dataset.has_baskets
        if not (usable or self.inputs.times):  # such as positions, which a model that knows dates would misread
            times = np.full(len(events), np.nan)
        columns |= {TIME: times[order], BASKET: basket_numbers(keys[order], alone)}
        lines = line_order(items[order], columns[BASKET], alone) if self.dataset.has_baskets else slice(None)
        return History(items[order][lines].tolist(), unknown, {name: columns[name][lines] for name in self.fields})

    def _values(self, events: list[Mapping[str, Any]], name: str) -> list[Any]:
        for event in events:
            if name not in event:
                raise UserError(
                    f"{self.model} reads each event's {name}, and {quoted(dict(event))} has none. Give "
                    f"--histories a file with that column, or give each event as a dict with '{name}' and 'item_id'."
                )
        return [event[name] for event in events]

    def _seconds(self, times: list[Any]) -> np.ndarray:
        dated = np.array(
            [isinstance(each, date | np.datetime64) or (isinstance(each, str) and "-" in each[1:]) for each in times],
            dtype=bool,
        )
        seconds = np.array([_number(each) for each in times], dtype=np.float64)
        if dates := list(compress(times, dated)):
            if self.plain_times:
                raise UserError(
                    f"{self.model} trained on times that are no dates, so give numbers, not {quoted(str(dates[0]))}."
                )
            moments = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce").tz_localize(None)
            seconds[dated] = (moments.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        if (unread := ~np.isfinite(seconds)).any():
            time = quoted(times[unread.argmax()])
            raise UserError(f"The time {time} should be a number, or be written as 2024-01-31 18:00.")
        return seconds

    def _column(self, name: str, values: list[Any]) -> np.ndarray:
        kind, tokens = column_type(self.dataset, name), self.dataset.field2token_id.get(name)
        column = np.array([_number(each) if tokens is None else tokens.get(str(each), 0) for each in values])
        if (unread := ~(abs(column) <= np.finfo(np.float32).max)).any():
            raise UserError(
                f"Each event's {name} should be a number, but a history has {quoted(values[unread.argmax()])}."
            )
        return column.astype(kind)


def joined(histories: list[History], device: torch.device) -> Histories:
    columns = {
        name: torch.from_numpy(np.concatenate([each.columns[name] for each in histories])).to(device)
        for name in histories[0].columns
    }
    return replace(Histories.of([each.items for each in histories], device), columns=columns)


def _number(value: Any) -> float:
    try:
        return float(value)
    except ValueError, TypeError, OverflowError:
        return math.nan

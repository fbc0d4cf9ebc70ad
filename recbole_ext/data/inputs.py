"""What a model reads besides item ids. It gets the same in training, in evaluation and when it serves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recbole_ext.errors import UserError
from recbole_ext.nn.histories import BASKET, TIME

CALENDAR = (3e8, 5e9)  # 1979 to 2128, in seconds


@dataclass(frozen=True)
class Inputs:
    """A model's class attribute `inputs`."""

    times: bool = False  # each event's exact time, in seconds
    times_if_any: bool = False  # the same where the data has times; in a request without them they are NaN
    baskets: bool = False  # the number of each event's basket in its history, from 1
    columns: tuple[str, ...] = ()  # other token or float columns of the .inter file
    categories: bool = False
    titles: bool = False
    vectors: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", (self.columns,) if isinstance(self.columns, str) else tuple(self.columns))
        if {TIME, BASKET} & set(self.columns):
            raise UserError("Ask for times and baskets as Inputs(times=True, baskets=True), not among the columns.")

    @property
    def words(self) -> tuple[str, ...]:
        """What it surely reads, as tables name it."""
        return (*(name for name, read in vars(self).items() if read is True and name != "times_if_any"), *self.columns)

    @property
    def of_events(self) -> tuple[str, ...]:
        """The names of the columns that its histories carry."""
        return (TIME,) * self.times + (BASKET,) * self.baskets + self.columns


def inputs_of(model_class: type) -> Inputs:
    """All that a class and its bases ask for."""
    declared = [each for kind in model_class.__mro__ if isinstance(each := vars(kind).get("inputs"), Inputs)]
    switches = {name: True for each in declared for name, value in vars(each).items() if value is True}
    return Inputs(**switches, columns=tuple(dict.fromkeys(name for each in declared for name in each.columns)))


def units_in_a_second(times: np.ndarray) -> float | None:
    """1 for calendar times in seconds, 1,000 for milliseconds, and so on; None for times that are no dates."""
    middle = float(np.median(times)) if len(times) else 0.0
    return next((unit for unit in (1.0, 1e3, 1e6, 1e9) if CALENDAR[0] <= middle / unit <= CALENDAR[1]), None)


def in_seconds(times: np.ndarray) -> np.ndarray:
    return times / (units_in_a_second(times) or 1.0)


def basket_numbers(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """1, 1, 2, ... within each sequence: a new basket begins where the key changes."""
    changes = np.concatenate([[0], np.cumsum(keys[1:] != keys[:-1])])[: len(keys)]
    return changes - changes[starts] + 1


def basket_keys(baskets: np.ndarray | None, times: np.ndarray | None) -> np.ndarray:
    """What tells baskets apart: a basket's number from 1 or, for an event without one, its time."""
    by_time = np.zeros(1, dtype=np.int64) if times is None else -np.unique(times, return_inverse=True)[1]
    return by_time if baskets is None else np.where(baskets > 0, baskets, by_time)


def column_type(dataset: Any, name: str) -> str:
    """A token is its number, which is 0 for a missing or unknown one."""
    return "int64" if dataset.field2type[name].value == "token" else "float32"

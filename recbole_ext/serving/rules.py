"""Merchandising: which items a list may hold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.data.dataset import EventDataset
from recbole_ext.errors import UserError, did_you_mean, listing, quoted
from recbole_ext.serving.ids import Numbering, as_id, listed, respelt

EVERYONE = ""


@dataclass(frozen=True, eq=False)
class Rule:
    """The only items that a user may get, or those that a user may not. It binds only the users whom it names."""

    allows: bool
    items: Mapping[str, np.ndarray]  # by user; those of EVERYONE count for each user too
    unknown: Sequence[str] = ()

    @property
    def personal(self) -> bool:
        return len(self.items) > (EVERYONE in self.items)

    def apply(self, permitted: np.ndarray, user: str) -> None:
        if parts := [self.items[name] for name in {EVERYONE, respelt(user)} if name in self.items]:
            named = np.zeros_like(permitted)
            named[np.concatenate(parts)] = True
            permitted &= named == self.allows


Rules = tuple[Rule, ...]


class RuleReader:
    def __init__(self, dataset: EventDataset, items: Numbering) -> None:
        self.dataset, self.items = dataset, items

    def read(self, allow: Any = None, exclude: Any = None, categories: Any = None, encoding: str = "utf-8") -> Rules:
        """`allow` and `exclude` are ids, each user's ids in a dict, a DataFrame, or the Path of a file."""
        given = {"allow": allow, "exclude": exclude}
        rules = [self._of_items(name, each, encoding) for name, each in given.items() if each is not None]
        return tuple(rules if categories is None else [*rules, self._of_categories(categories)])

    def _of_items(self, name: str, given: Any, encoding: str) -> Rule:
        if isinstance(given, pd.DataFrame | PathLike):
            from recbole_ext.conversion.item_lists import read_item_list

            given = read_item_list(given, name, self.dataset.config["read_as"], encoding)
        given = by_user(given)
        numbers: dict[str, list[int]] = {}
        unknown = []
        for user, ids in given.items() if isinstance(given, Mapping) else [(EVERYONE, given)]:
            known, others = self.items.split(ids)
            numbers.setdefault(respelt(as_id(user)), []).extend(known)
            unknown += others
        if name == "allow" and not any(numbers.values()):
            raise UserError("The model knows none of the allowed items, so there is nothing to recommend.")
        return Rule(name == "allow", {user: np.array(each, np.int64) for user, each in numbers.items()}, unknown)

    def _of_categories(self, given: Any) -> Rule:
        catalogue = self.dataset.catalogue
        catalogue.require_categories("categories")
        wanted = np.zeros(catalogue.n_categories)
        for name in map(as_id, [given] if isinstance(given, str) else listed(given)):
            if _plain(name) not in self._categories:
                examples = f" The run's are: {listing(catalogue.category_names, 10)}."
                hint = did_you_mean(name, catalogue.category_names) or examples
                raise UserError(f"There is no category {quoted(name)}.{hint}")
            wanted[self._categories[_plain(name)]] = 1
        if not wanted.any():
            raise UserError("categories names no category. Name one, or leave the option out.")
        return Rule(True, {EVERYONE: np.flatnonzero(catalogue.category_weights @ wanted).astype(np.int32)})

    @cached_property
    def _categories(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(self.dataset.catalogue.category_names):
            numbers.setdefault(_plain(name), []).append(number)
        return numbers


def _plain(category: str) -> str:
    """`convert` writes a name's spaces as underscores."""
    return "_".join(category.casefold().split())


def by_user(given: Any) -> Any:
    """A Series of lists, as `groupby(user).agg(list)` gives, becomes a dict."""
    if not (isinstance(given, pd.Series) and any(map(pd.api.types.is_list_like, given))):
        return given
    if not given.index.is_unique:
        raise UserError("A Series of lists needs each user once in its index.")
    return given.to_dict()


def permitted(asked: Iterable[tuple[Rules, str]], n_items: int) -> np.ndarray | None:
    """[B, N] for each request's rules and user; [1, N] if all are alike, and None without any rule."""
    asked = list(asked)
    first = asked[0][0]
    if not any(rule.personal for rule in first) and all(rules == first for rules, _ in asked):
        if not first:
            return None
        asked = asked[:1]
    mask = np.ones((len(asked), n_items), dtype=bool)
    for row, (rules, user) in zip(mask, asked, strict=True):
        for rule in rules:
            rule.apply(row, user)
    return mask

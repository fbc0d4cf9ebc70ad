"""A saved model that answers requests in Python."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from recbole_ext.errors import UserError
from recbole_ext.serving.events import MAX_HISTORY, Entries
from recbole_ext.serving.ids import Ids, as_id, listed, report_unknown, respelt
from recbole_ext.serving.lists import POPULAR, Lister, Request, checked_k
from recbole_ext.serving.loading import load_run
from recbole_ext.serving.rules import Rules, by_user
from recbole_ext.serving.tables import Batch, Schema, rows_of, write_table
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import refuse_other_keys
from recbole_ext.settings.roles import Role
from recbole_ext.storage.saved import SavedModel

log = logging.getLogger(__name__)
SCHEMA = {"user_id": "VARCHAR", "rank": "INTEGER", "item_id": "VARCHAR", "score": "DOUBLE"}
SCHEMA |= {"title": "VARCHAR", "source": "VARCHAR"}
RULES = ("allow", "exclude", "categories", "encoding")


@dataclass(frozen=True)
class SimilarTo:
    """As the `requests` of `rows`, `frame` or `export`: the items that are most like this one."""

    item: str | int


type Requests = Mapping[str, Entries] | Ids | pd.DataFrame | SimilarTo | None


class Recommendation(NamedTuple):
    rank: int
    item_id: str
    score: float
    title: str
    source: str  # fast, slow, similar, or popular where nothing in the request is known
    reason: str = ""  # with `reasons=True`, the item of the history that did most for it


class Recommendations(list[Recommendation]):
    """One list, best first. `unknown` holds the items of the request that the model does not know."""

    def __init__(self, entries: Iterable[Recommendation], unknown: list[str]) -> None:
        super().__init__(entries)
        self.unknown = unknown

    @property
    def items(self) -> list[str]:
        return [entry.item_id for entry in self]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self, columns=Recommendation._fields)


class Recommender:
    """Every method takes `k`, `allow`, `exclude`, `categories`, `reasons`, and serving settings such as `budget`."""

    def __init__(self, saved: SavedModel) -> None:
        self.lister = Lister(saved)

    @classmethod
    def load(cls, run: str | Path, new_items: Any = None, encoding: str = "utf-8", **options: Any) -> Recommender:
        """Open a run's folder, or its model.pt. A model of your own needs `model="file.py:Class"` again.

        `new_items` is a file or DataFrame of ids, titles and categories, whose items can then be recommended too.
        """
        refuse_other_keys(options, keys_for(Role.MACHINE) | {"new_items"}, "Recommender.load")
        return cls(load_run(run, options, new_items, encoding))

    def read_histories(self, file: Any, **options: Any) -> dict[str, list[Any]]:
        """A file or DataFrame of histories, read as the training file was, with the columns that the model reads."""
        from recbole_ext.conversion.requests import read_histories

        reader, config = self.lister.reader, self.lister.config
        numbers = {"time_format": "s"} if reader.plain_times else {}  # so that they stay as they are
        return read_histories(file, reader.fields, read_as=config["read_as"], longest=MAX_HISTORY, **numbers | options)

    @property
    def users(self) -> list[str]:
        """The users whose histories the run holds."""
        return self.lister.users

    def recommend(self, items: Entries | pd.DataFrame, k: int = 10, **options: Any) -> Recommendations:
        """The list for a history, oldest first: item ids, or events such as `{"item_id": "a", "time": 1704067200}`."""
        if not isinstance(items, pd.DataFrame):
            return self._one({"": items}, k, options)
        from recbole_ext.conversion.requests import with_a_user

        histories = self.read_histories(with_a_user(items, self.lister.config["read_as"])) if len(items) else {"": []}
        if len(histories) > 1:
            raise UserError(f"The DataFrame holds {len(histories):,} users. `recommend` takes one; `frame` takes many.")
        return self._one(histories, k, options)

    def recommend_for_user(self, user: str | int, k: int = 10, **options: Any) -> Recommendations:
        """The list for a user, from the whole history."""
        return self._one([as_id(user)], k, options)

    def similar_to(self, item: str | int, k: int = 10, **options: Any) -> Recommendations:
        """The items whose vectors have the highest cosine with this item's."""
        return self._one(SimilarTo(item), k, options)

    def rows(self, requests: Requests = None, k: int = 10, **options: Any) -> Iterator[tuple[Any, ...]]:
        """Rows of `SCHEMA`, computed in batches: for named histories, for users, or for all users."""
        return rows_of(self._table(requests, k, options)[1])

    def frame(self, requests: Requests = None, k: int = 10, **options: Any) -> pd.DataFrame:
        """`rows` as a DataFrame."""
        schema, batches, _ = self._table(requests, k, options)
        return pd.DataFrame(rows_of(batches), columns=list(schema))

    def export(self, target: str | Path | TextIO, requests: Requests = None, k: int = 10, **options: Any) -> None:
        """Write `rows` as a .csv, .parquet or .jsonl file, or as CSV to a stream."""
        write_table(target, *self._table(requests, k, options)[:2])

    def _one(self, given: Requests, k: int, options: dict[str, Any]) -> Recommendations:
        _, batches, (request,) = self._table(given, k, options)
        return Recommendations((Recommendation(*row[1:]) for row in rows_of(batches)), list(request.unknown))

    def _table(self, given: Requests, k: int, options: dict[str, Any]) -> tuple[Schema, Iterator[Batch], list[Request]]:
        refuse_other_keys(options, keys_for(Role.SERVING) | {"k", "reasons", *RULES}, "recommend")
        k = checked_k(k)
        settings = self.lister.options(**{key: value for key, value in options.items() if key not in RULES})
        rules = self.lister.rules(**{key: value for key, value in options.items() if key in RULES})
        report_rules(rules)
        requests = self._requests(by_user(given), rules)
        users = np.array([each.user for each in requests], dtype=object)
        for rule in rules:
            if rule.personal and not any(respelt(user) in rule.items for user in users if user):
                log.warning("%s names users, and none of them is asked for.", "allow" if rule.allows else "exclude")
        schema = SCHEMA | ({"reason": "VARCHAR"} if settings.reasons else {})
        batches = (
            [users[each.request].tolist(), *self.lister.columns(each).values()][: len(schema)]
            for each in self.lister.answer(requests, settings, k)
        )
        return schema, batches, requests

    def _requests(self, given: Any, rules: Rules) -> list[Request]:
        lister = self.lister
        if isinstance(given, SimilarTo):
            request = lister.for_item(given.item, rules)
            report_unknown(list(request.unknown), "The most popular items were listed for an unknown item")
            return [request]
        if isinstance(given, pd.DataFrame):
            given = self.read_histories(given)
        if not isinstance(given, Mapping):
            requests = [lister.for_user(user, rules) for user in (lister.users if given is None else listed(given))]
            strangers = [each.user for each in requests if each.kind == POPULAR]
            report_unknown(strangers, "The most popular items were listed for unknown users")
            return requests
        requests = [lister.for_history(entries, rules, user) for user, entries in given.items()]
        unknown = [item for each in requests for item in each.unknown]
        report_unknown(unknown, f"Skipped unknown items of the {'history' if len(requests) == 1 else 'histories'}")
        if n_empty := sum(each.kind == POPULAR for each in requests):
            who = "A history has" if n_empty == 1 else f"{n_empty:,} histories have"
            log.warning("%s no known item, and got the most popular items.", who)
        return requests


def report_rules(rules: Rules) -> None:
    for rule in rules:
        report_unknown(list(rule.unknown), f"Skipped unknown items in {'allow' if rule.allows else 'exclude'}")

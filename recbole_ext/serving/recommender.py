"""A saved model that answers requests, through the pipeline that evaluation uses."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import torch
from torch import Tensor

from recbole_ext.errors import UserError
from recbole_ext.evaluation.evaluator import Evaluator
from recbole_ext.evaluation.routing import choose_budget
from recbole_ext.files import spreadsheet_text, write_csv
from recbole_ext.models.adapter import Scored
from recbole_ext.nn.histories import Histories
from recbole_ext.ranking.pipeline import Policy, Ranker, Ranking
from recbole_ext.serving.events import Entries, History, HistoryReader, joined, listed
from recbole_ext.settings.keys import NETWORK, keys_for
from recbole_ext.settings.networks import RoutingSettings
from recbole_ext.settings.resolve import refuse_other_keys, refuse_unused, with_budget_in_force
from recbole_ext.settings.roles import Role
from recbole_ext.settings.values import typed
from recbole_ext.storage.saved import HISTORIES, MODEL, SavedModel, load_model

log = logging.getLogger(__name__)
COLUMNS = ("user_id", "rank", "item_id", "score", "title", "source")
Ids = Iterable[str | int]


class Recommendation(NamedTuple):
    rank: int
    item_id: str
    score: float
    title: str
    source: str  # fast, slow, or popular for a history without a known item


class Recommendations(list[Recommendation]):
    """One list, best first. `unknown` holds the items of the history that the model does not know."""

    def __init__(self, entries: Iterable[Recommendation], unknown: list[str]) -> None:
        super().__init__(entries)
        self.unknown = unknown

    @property
    def items(self) -> list[str]:
        return [entry.item_id for entry in self]


@dataclass(frozen=True)
class _Request:
    policy: Policy
    k: int
    allowed: Tensor | None
    scoring: dict[str, Any]  # the model's own serving settings


class Recommender:
    """Every method takes `k`, `allow` and `exclude` (item ids), and the serving settings, such as `budget`."""

    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._adapter, self._config = saved, saved.adapter, saved.adapter.config
        self._dataset, self._device = saved.adapter.dataset, self._config["device"]
        self._ranker, self._reader = Ranker(saved.adapter), HistoryReader(self._dataset)
        self._values = {
            key: self._config[key] for key in keys_for(Role.SERVING) if key in self._config.settings.defaults
        }
        if self._values.get("routing") == "oracle":  # it was for the run's evaluation only
            self._values["routing"] = "learned"

    @classmethod
    def load(cls, run: str | Path, **options: Any) -> Recommender:
        """Open a run's folder, or its model.pt. A model of your own needs `model="file.py:Class"` again."""
        refuse_other_keys(options, keys_for(Role.MACHINE), "Recommender.load")
        path = Path(run).expanduser()
        saved = load_model(path / MODEL if path.is_dir() else path, options)
        if options.get("threads"):
            torch.set_num_threads(saved.adapter.config["threads"])
        return cls(saved)

    def read_histories(self, file: Any, **options: Any) -> dict[str, list[Any]]:
        """A file or DataFrame of histories, read as the training file was, with the columns that the model reads."""
        from recbole_ext.conversion.requests import read_histories

        numbers = (
            {"time_format": "s"} if self._config.inputs.times and not self._dataset.dated else {}
        )  # stay as they are
        return read_histories(file, self._reader.fields, read_as=self._config["read_as"], **numbers | options)

    @property
    def users(self) -> list[str]:
        """The users whose histories the run holds."""
        return self._dataset.user_tokens[self._history_ends.nonzero()[0]].tolist()

    def recommend(self, items: Entries, k: int = 10, **options: Any) -> Recommendations:
        """The list for a history, oldest first: item ids, or events such as `{"item_id": "a", "time": 1704067200}`."""
        request, history = self._request(k, **options), self._reader.read(items)
        _report(history.unknown, "of the history", int(not history.items))
        return self._entries(*next(self._serve_histories([history], request)), history.unknown)

    def recommend_for_user(self, user: str | int, k: int = 10, **options: Any) -> Recommendations:
        """The list for a known user, from the whole history."""
        return self._entries(*next(self._serve_users([user], self._request(k, **options))), [])

    def rows(
        self, requests: Mapping[str, Entries] | Ids | None = None, k: int = 10, **options: Any
    ) -> Iterator[tuple[Any, ...]]:
        """Rows of `COLUMNS`, computed in batches: for named histories, for known users, or for all users."""
        return self._rows(requests, self._request(k, **options), str)

    def export(
        self,
        target: str | Path | TextIO,
        requests: Mapping[str, Entries] | Ids | None = None,
        k: int = 10,
        **options: Any,
    ) -> None:
        """Write `rows` as CSV. A file is replaced only once the new one is whole."""
        rows = self._rows(requests, self._request(k, **options), spreadsheet_text)
        if isinstance(target, str | Path):
            target = Path(target).expanduser()
            target.parent.mkdir(parents=True, exist_ok=True)
        write_csv(target, COLUMNS, rows)

    def _rows(self, requests: Any, request: _Request, cell: Any) -> Iterator[tuple[Any, ...]]:
        if isinstance(requests, Mapping):
            names, histories = list(requests), [self._reader.read(entries) for entries in requests.values()]
            unknown = [item for history in histories for item in history.unknown]
            _report(unknown, "of the histories", sum(not history.items for history in histories))
            batches = self._serve_histories(histories, request)
        else:
            names = self.users if requests is None else listed(requests)
            batches = self._serve_users(names, request)
        texts = (map(str, names), self._dataset.item_tokens, self._dataset.catalogue.titles)
        users, items, titles = (np.array([*map(cell, each)], dtype=object) for each in texts)
        for ranking, sources in batches:
            row, rank, item, score = ranking.listed()
            scores = score.astype(np.float64).round(7).tolist()
            yield from zip(users[row], rank.tolist(), items[item], scores, titles[item], sources[row], strict=True)
            users = users[len(sources) :]

    def _request(self, k: int, allow: Ids | None = None, exclude: Ids | None = None, **options: Any) -> _Request:
        refuse_other_keys(options, keys_for(Role.SERVING) | {"k", "allow", "exclude"}, "recommend")
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise UserError(f"k={k!r} should be a whole number of at least 1.")
        given = {key: typed(key, value) for key, value in options.items() if value is not None}
        refuse_unused(self._config["model"], {key: given[key] for key in given.keys() - self._values.keys()})
        allowed = None
        if allow is not None or exclude is not None:
            allowed = torch.full((1, self._dataset.item_num), allow is None, device=self._device)
            for ids, verdict, name in ((allow, True, "allow"), (exclude, False, "exclude")):
                known, unknown = self._reader.split_known(() if ids is None else ids)
                _report(unknown, f"in {name}")
                if ids is not None and verdict and not known:
                    raise UserError("The model knows none of the allowed items, so there is nothing to recommend.")
                allowed[0, known] = verdict
        policy = Policy.of(with_budget_in_force(self._values | given, given), self._adapter)
        if policy.routing and math.isnan(self._adapter.model.budget_of(policy.routing)):
            self._choose_budget()
        scoring = {key: given[key] for key in given.keys() & NETWORK.keys() - RoutingSettings.model_fields.keys()}
        return _Request(policy, min(int(k), self._dataset.item_num), allowed, scoring)

    def _choose_budget(self) -> None:
        """A run of format 1 holds what `budget=auto` stands for only if it was trained with that."""
        if self._saved.refitted or not len(self._dataset.events):
            raise UserError("This model has no automatic budget. `recbole-ext evaluate RUN --budget=auto` finds it.")
        choose_budget(Evaluator(self._adapter))

    @cached_property
    def _history_ends(self) -> np.ndarray:
        """For each user, the place after the latest event."""
        events = self._dataset.events
        if not len(events):
            raise UserError(f"The run has no {HISTORIES}, so it knows no users. Give a history of items instead.")
        ends = np.zeros(self._dataset.user_num, dtype=np.int64)
        np.maximum.at(ends, events.users, np.arange(1, len(events) + 1))
        return ends

    @cached_property
    def _every_event(self) -> Histories:
        return self._dataset.events.histories(np.ones(1, dtype=np.int64), self._device)

    def _serve_users(self, users: list[Any], request: _Request) -> Iterator[tuple[Ranking, np.ndarray]]:
        known, ends = self._dataset.field2token_id[self._dataset.uid_field], self._history_ends
        ids = np.array([known.get(str(user), 0) for user in users], dtype=np.int64)
        if not ends[ids].all():
            unknown = users[ends[ids].argmin()]
            raise UserError(f"The run does not know the user '{unknown}'. For a new user, give the history's items.")
        histories = replace(
            self._every_event, begins=self._dataset.events.starts[ends[ids] - 1], ends=ends[ids], users=ids
        )
        for start in range(0, len(histories), self._ranker.batch_size):
            yield self._rank(histories[start : start + self._ranker.batch_size], request)

    def _serve_histories(self, histories: list[History], request: _Request) -> Iterator[tuple[Ranking, np.ndarray]]:
        for start in range(0, len(histories), self._ranker.batch_size):
            batch = histories[start : start + self._ranker.batch_size]
            filled = np.array([bool(history.items) for history in batch])
            parts = (
                [self._rank(joined([each for each in batch if each.items], self._device), request)]
                if filled.any()
                else []
            )
            parts += [] if filled.all() else [self._popular(request)]
            places = np.where(filled, filled.cumsum() - 1, filled.sum())
            yield (
                Ranking.concatenate([ranking for ranking, _ in parts])[places],
                np.concatenate([each for _, each in parts])[places],
            )

    @torch.no_grad()
    def _rank(self, histories: Histories, request: _Request) -> tuple[Ranking, np.ndarray]:
        scored = self._ranker.score(histories, **request.scoring)
        ranking = self._ranker.rank(scored, request.policy, request.k, allowed=request.allowed)
        return ranking, np.array(["fast", "slow"], dtype=object)[ranking.slow.astype(int)]

    def _popular(self, request: _Request) -> tuple[Ranking, np.ndarray]:
        scored = Scored(Histories.of([[0]], self._device), self._saved.popularity[None].float().to(self._device))
        ranking = self._ranker.rank(scored, replace(request.policy, routing=None), request.k, allowed=request.allowed)
        return ranking, np.array(["popular"], dtype=object)

    def _entries(self, ranking: Ranking, sources: np.ndarray, unknown: list[str]) -> Recommendations:
        tokens, titles = self._dataset.item_tokens, self._dataset.catalogue.titles
        entries = zip(*(part.tolist() for part in ranking.listed()[1:]), strict=True)
        return Recommendations(
            (Recommendation(rank, tokens[item], score, titles[item], sources[0]) for rank, item, score in entries),
            unknown,
        )


def _report(unknown: list[str], where: str, n_empty: int = 0) -> None:
    if distinct := list(dict.fromkeys(unknown)):
        more = f" and {len(distinct) - 10:,} more" if len(distinct) > 10 else ""
        log.warning("Skipped unknown items %s: %s%s.", where, ", ".join(map(repr, distinct[:10])), more)
    if n_empty:
        log.warning(
            "%s no known item, and got the most popular items.",
            "A history has" if n_empty == 1 else f"{n_empty:,} histories have",
        )

"""Lists for a batch of requests of any kind, through the pipeline that evaluation uses."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recbole_ext.errors import UserError, quoted
from recbole_ext.evaluation.evaluator import Evaluator
from recbole_ext.evaluation.routing import choose_budget
from recbole_ext.models.adapter import Scored
from recbole_ext.nn.head import unit
from recbole_ext.nn.histories import Histories
from recbole_ext.ranking.pipeline import Policy, Ranker
from recbole_ext.serving.events import Entries, HistoryReader, joined
from recbole_ext.serving.ids import Numbering, as_id
from recbole_ext.serving.reasons import reasons
from recbole_ext.serving.rules import RuleReader, Rules, permitted
from recbole_ext.serving.vectors import item_vectors
from recbole_ext.settings.keys import NETWORK, keys_for
from recbole_ext.settings.networks import RoutingSettings
from recbole_ext.settings.resolve import refuse_unused, with_budget_in_force
from recbole_ext.settings.roles import Role
from recbole_ext.settings.values import typed
from recbole_ext.storage.saved import HISTORIES, SavedModel

USER, HISTORY, SIMILAR, POPULAR = "user", "history", "similar", "popular"


class Request(NamedTuple):
    kind: str
    subject: Any  # the number of a user or an item, or a History; None for POPULAR
    rules: Rules
    user: str = ""
    unknown: Sequence[str] = ()  # the items that were left out


@dataclass(frozen=True)
class Options:
    """What the requests of a batch share."""

    policy: Policy
    scoring: dict[str, Any]  # the model's own serving settings
    reasons: bool


class Answers(NamedTuple):
    """For each entry of each list, in their order."""

    request: np.ndarray  # its place in the batch
    rank: np.ndarray
    item: np.ndarray
    score: np.ndarray
    source: np.ndarray
    reason: np.ndarray  # an item of the history, or 0


def checked_k(k: Any) -> int:
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise UserError(f"k={quoted(k)} should be a whole number of at least 1.")
    return int(k)


class Lister:
    """It logs nothing of a request, and serves one thread at a time."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.adapter, self.dataset = saved, saved.adapter, saved.adapter.dataset
        self.config, self.ranker = saved.adapter.config, Ranker(saved.adapter)
        self.reader = HistoryReader(self.dataset)
        self.rules = RuleReader(self.dataset, self.reader.items).read
        self._values = {key: self.config[key] for key in keys_for(Role.SERVING) if key in self.config.settings.defaults}
        if self._values.get("routing") == "oracle":  # it was for the run's evaluation only
            self._values["routing"] = "learned"

    def options(self, reasons: bool = False, **settings: Any) -> Options:
        if reasons and not self.config.sequential:
            raise UserError(f"{self.config['model']} reads no history, so it has no reasons. Leave the option out.")
        given = {key: typed(key, value) for key, value in settings.items() if value is not None}
        refuse_unused(self.config["model"], {key: given[key] for key in given.keys() - self._values.keys()})
        policy = Policy.of(with_budget_in_force(self._values | given, given), self.adapter)
        if policy.routing and math.isnan(self.adapter.model.budget_of(policy.routing)):
            self._choose_budget()
        scoring = given.keys() & NETWORK.keys() - RoutingSettings.model_fields.keys()
        return Options(policy, {key: given[key] for key in scoring}, bool(reasons))

    def _choose_budget(self) -> None:
        """A run of format 1 holds what `budget=auto` stands for only if it was trained with that."""
        if self.saved.refitted or not len(self.dataset.events):
            raise UserError("This model has no automatic budget. `recbole-ext evaluate RUN --budget=auto` finds it.")
        choose_budget(Evaluator(self.adapter))

    def for_user(self, user: Any, rules: Rules = ()) -> Request:
        name = as_id(user)
        if not self.history_ends[number := self._users[name]]:
            return Request(POPULAR, None, rules, name)
        return Request(USER, number, rules, self.dataset.user_tokens[number])

    def for_history(self, entries: Entries, rules: Rules = (), user: Any = "") -> Request:
        history = self.reader.read(entries)
        return Request(HISTORY if history.items else POPULAR, history, rules, as_id(user), history.unknown)

    def for_item(self, item: Any, rules: Rules = ()) -> Request:
        number = self.reader.items[token := as_id(item)]
        return Request(SIMILAR, number, rules) if number else Request(POPULAR, None, rules, unknown=[token])

    def for_trial(self) -> Request:
        """One that any sound run can serve."""
        if len(self.dataset.events):
            return Request(USER, self.dataset.events.users[0], ())
        return self.for_history([dict.fromkeys(self.reader.fields, 0) | {"item_id": self.dataset.item_tokens[1]}])

    @property
    def users(self) -> list[str]:
        return self.dataset.user_tokens[self.history_ends.nonzero()[0]].tolist()

    @cached_property
    def history_ends(self) -> np.ndarray:
        """For each user, the place after the latest event."""
        events = self.dataset.events
        if not len(events):
            raise UserError(f"The run has no {HISTORIES}, so it knows no users. Give a history of items instead.")
        ends = np.zeros(self.dataset.user_num, dtype=np.int64)
        np.maximum.at(ends, events.users, np.arange(1, len(events) + 1))
        return ends

    def histories_of(self, users: np.ndarray) -> Histories:
        """The whole histories of known users."""
        ends = self.history_ends[users]
        return replace(self._every_event, begins=self.dataset.events.starts[ends - 1], ends=ends, users=users)

    def histories(self, requests: list[Request]) -> Histories:
        """Of requests that are all for users, or all for histories."""
        subjects = [each.subject for each in requests]
        return (
            self.histories_of(np.array(subjects))
            if requests[0].kind == USER
            else joined(subjects, self.config["device"])
        )

    def answer(self, requests: Sequence[Request], options: Options, k: int) -> Iterator[Answers]:
        """Batch after batch. A list does not depend on the other requests, and a longer one begins with a shorter."""
        size, k = self.ranker.batch_size, min(k, self.dataset.item_num)
        for start in range(0, len(requests), size):
            batch = requests[start : start + size]
            parts = []
            for kind in {each.kind for each in batch}:
                places = [at for at, each in enumerate(batch) if each.kind == kind]
                part = self._rank([batch[at] for at in places], options, k)
                parts.append(part._replace(request=start + np.array(places)[part.request]))
            if len(parts) > 1:
                order = np.concatenate([part.request for part in parts]).argsort(kind="stable")
                parts = [Answers(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))]
            yield parts[0]

    @torch.inference_mode()
    def _rank(self, requests: list[Request], options: Options, k: int) -> Answers:
        """For requests of one kind."""
        kind, subjects, device = requests[0].kind, [each.subject for each in requests], self.config["device"]
        policy, sources = replace(options.policy, routing=None, mask_seen=True), [kind, kind]
        if kind == POPULAR:
            scores = self.saved.popularity.float().to(device).repeat(len(requests), 1)
            scored = Scored(Histories.of([[0]] * len(requests), device), scores)
        elif kind == SIMILAR:
            scored = Scored(Histories.of([[item] for item in subjects], device), self._units[subjects] @ self._units.T)
        else:
            scored = self.ranker.score(self.histories(requests), **options.scoring)
            policy, sources = options.policy, ["fast", "slow"]
        mask = permitted(((each.rules, each.user) for each in requests), self.dataset.item_num)
        allowed = None if mask is None else torch.from_numpy(mask).to(device)
        ranking = self.ranker.rank(scored, policy, k, allowed=allowed)
        assert ranking.items is not None
        causes = np.zeros_like(ranking.items)
        if options.reasons and kind == SIMILAR:
            causes[:] = np.array(subjects)[:, None]
        elif options.reasons and kind != POPULAR:
            rescore = partial(self._rescore, options, scored.scores.isfinite(), torch.from_numpy(ranking.slow))
            causes = reasons(scored.histories, scored.scores, ranking.items, rescore, self.ranker.batch_size)
        row, rank, item, score = ranking.listed()
        source = np.array(sources, dtype=object)[ranking.slow[row].astype(int)]
        return Answers(row, rank, item, score.astype(np.float64).round(7), source, causes[row, rank - 1])

    def _rescore(self, options: Options, allowed: Tensor, slow: Tensor, others: Histories, rows: np.ndarray) -> Tensor:
        """The scores of other histories, among the same items and on the same route as those requests."""
        try:
            scored = self.ranker.score(others, **options.scoring)
        except UserError:
            raise UserError(f"{self.config['model']} reads more than a history, so it has no reasons.") from None
        self.ranker.rank(scored, options.policy, 0, allowed=allowed[rows], route=slow[rows].to(allowed.device))
        return scored.scores

    def columns(self, answers: Answers) -> dict[str, list[Any]]:
        """The entries in the user's own ids."""
        tokens = self.dataset.item_tokens
        columns = {"rank": answers.rank, "item_id": tokens[answers.item], "score": answers.score}
        columns |= {"title": self._titles[answers.item], "source": answers.source}
        columns["reason"] = np.where(answers.reason, tokens[answers.reason], "")
        return {name: column.tolist() for name, column in columns.items()}

    @cached_property
    def _titles(self) -> np.ndarray:
        return np.array(self.dataset.catalogue.titles, dtype=object)

    @cached_property
    def _users(self) -> Numbering:
        return Numbering(self.dataset.user_tokens)

    @cached_property
    def _every_event(self) -> Histories:
        return self.dataset.events.histories(np.ones(1, dtype=np.int64), self.config["device"])

    @cached_property
    def _units(self) -> Tensor:
        return unit(item_vectors(self.adapter))

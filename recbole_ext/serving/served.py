"""One run as the server holds it: with the server's options, answering batches of queries."""

import logging
import traceback
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.serving.lists import Lister, Options, Request
from recbole_ext.serving.loading import load_run
from recbole_ext.serving.queries import Query, Reply
from recbole_ext.serving.recommender import report_rules
from recbole_ext.serving.server_options import ServerOptions

log = logging.getLogger(__name__)
Outcome = Reply | Exception


class Served:
    def __init__(self, path: Path, options: ServerOptions) -> None:
        """It fails unless the run can make a list."""
        self.name, self.defaults = (path if path.is_dir() else path.parent).name, options
        self.lister = lister = Lister(
            load_run(path, {"threads": 1} | options.settings, options.new_items, options.encoding)
        )
        self.rules = lister.rules(options.allow, options.exclude, options.categories, options.encoding)
        report_rules(self.rules)
        self._options = lru_cache(256)(lambda given: lister.options(**{"reasons": options.reasons} | dict(given)))
        asked = lister.options(options.reasons, routing=options.settings.get("routing"))
        for each in (asked, replace(asked, policy=asked.policy.routed("slow"))):
            self._lists([(lister.for_trial(), 1)], each)

    def reply(self, queries: list[Query], share: float = 1.0) -> list[Outcome]:
        """Each query gets `share` of its budget. One that fails does not fail another."""
        outcomes: dict[int, Outcome] = {}
        groups: dict[Any, dict[int, tuple[Request, int]]] = {}
        for at, query in enumerate(queries):
            try:
                request = self._request(query)
                groups.setdefault(query.settings, {})[at] = request, query.k or self.defaults.k
            except Exception as error:
                outcomes[at] = _reported(error)
        for settings, group in groups.items():
            outcomes.update(zip(group, self._outcomes(list(group.values()), settings, share), strict=True))
        return [outcomes[at] for at in range(len(queries))]

    def _request(self, query: Query) -> Request:
        lister = self.lister
        rules = self.rules + lister.rules(query.allow, query.exclude, query.categories)
        if query.items is not None:
            return lister.for_history(query.items, rules)
        return lister.for_item(query.similar_to, rules) if query.user is None else lister.for_user(query.user, rules)

    def _outcomes(self, asked: list[tuple[Request, int]], settings: Any, share: float) -> list[Outcome]:
        try:
            return [*self._lists(asked, self._lowered(self._options(settings), share))]
        except Exception as error:
            if len(asked) == 1:
                return [_reported(error)]
        return [outcome for each in asked for outcome in self._outcomes([each], settings, share)]

    def _lowered(self, options: Options, share: float) -> Options:
        routing = options.policy.routing
        if share == 1 or routing is None or routing.routing == "oracle":
            return options
        budget = share * self.lister.adapter.model.budget_of(routing)
        policy = options.policy.routed("random" if routing.routing == "random" else "learned", budget)
        return replace(options, policy=policy)

    def _lists(self, asked: list[tuple[Request, int]], options: Options) -> list[Reply]:
        requests, lengths = zip(*asked, strict=True)
        replies = [Reply(items=[], unknown=list(request.unknown)) for request in requests]
        for answers in self.lister.answer(requests, options, max(lengths)):
            columns = self.lister.columns(answers)
            rows = zip(answers.request.tolist(), *columns.values(), strict=True)
            for at, rank, item, score, title, source, reason in rows:
                if rank <= lengths[at]:
                    replies[at]["items"].append({"item_id": item, "score": score, "title": title, "source": source})
                    if options.reasons:
                        replies[at]["items"][-1]["reason"] = reason
        return replies


def _reported(error: Exception) -> Exception:
    """The log gets a failure's kind and place. Its message might quote a history."""
    if not isinstance(error, UserError):
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("A request failed with %s, at:\n%s", type(error).__name__, frames)
    return error.with_traceback(None)

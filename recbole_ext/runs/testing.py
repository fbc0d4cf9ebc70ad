"""Testing a fitted model, and the files that hold its results."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from recbole_ext.data.events import TEST, TRAIN, VALID, Cases, Events
from recbole_ext.evaluation import routing
from recbole_ext.evaluation.baselines import best_baseline
from recbole_ext.evaluation.evaluator import Evaluator, Query
from recbole_ext.evaluation.examples import examples
from recbole_ext.evaluation.groups import TARGET_KINDS, Groups, group_cases, group_targets, unseen_shares
from recbole_ext.evaluation.measuring import MetricSet
from recbole_ext.evaluation.profile import count_parameters, inputs_read, request_latency
from recbole_ext.files import spreadsheet_text, write_csv, write_json
from recbole_ext.metrics.registry import find_metric
from recbole_ext.ranking.pipeline import Ranking
from recbole_ext.runs import folder

DIAL = (0.0, 0.1, 0.3, 0.6, 1.0)  # the strengths on the report's curve of accuracy against diversity
DIAL_SCORES = 6 * 10**7  # that curve is drawn from a sample of the cases that needs about this many scores
BLOCK = 2**17  # rows of a table that are formatted at once


@dataclass
class Results:
    """The content of metrics.json, curves.json and routing.json, and what users.csv and lists.csv are made from."""

    evaluator: Evaluator
    cases: Cases
    metrics: dict[str, Any]
    curves: dict[str, Any] = field(default_factory=dict)
    routing: dict[str, Any] | None = None
    tested: tuple[Ranking, Ranking, Groups, dict[str, np.ndarray]] | None = None  # served, unmasked, and the groups

    def write_details(self, path: Path) -> None:
        write_json(path / folder.CURVES, self.curves)
        if self.routing:
            write_json(path / folder.ROUTING, self.routing)
        if self.tested:
            self._write_cases(path, *self.tested)

    def _write_cases(
        self, path: Path, served: Ranking, unmasked: Ranking, groups: Groups, kinds: dict[str, np.ndarray]
    ) -> None:
        dataset, histories = self.evaluator.dataset, self.cases.histories
        users, items = (
            np.array([*map(spreadsheet_text, tokens)], dtype=object)
            for tokens in (dataset.user_tokens[histories.users], dataset.item_tokens)
        )
        assert served.ranks is not None and unmasked.ranks is not None
        columns = {
            "case_id": np.arange(len(users)),
            "user_id": users,
            "target": items[self.cases.targets],
            "history_length": histories.lengths,
            "rank": np.where(served.ranks > 0, served.ranks.astype(object), ""),
            "rank_unmasked": np.where(unmasked.ranks > 0, unmasked.ranks.astype(object), ""),
            "route": np.where(served.slow, "slow", "fast"),
            "length_group": groups.labels["length"],
            "popularity_group": groups.labels["popularity"],
        }
        metrics = self.evaluator.metrics
        values = metrics.values(served, [each for each in metrics.metrics if not each.ranks_only])
        columns |= {name: each for name, each in values.items() if each.ndim}
        of_targets = {"target", "rank", "rank_unmasked"}  # a case has a row for each
        columns = {name: each if name in of_targets else each[self.cases.owners] for name, each in columns.items()}
        columns |= {f"{view}_group": labels for view, labels in reversed(kinds.items())}
        blocks = (
            zip(*(column[start : start + BLOCK].tolist() for column in columns.values()), strict=True)
            for start in range(0, len(served.ranks), BLOCK)
        )
        write_csv(path / folder.USERS, list(columns), chain.from_iterable(blocks))

        def rows() -> Iterator[tuple[Any, ...]]:
            step = max(1, BLOCK // max(metrics.topk))
            for start in range(0, len(users), step):
                case, rank, item, score = served[start : start + step].listed()
                yield from zip(
                    (case + start).tolist(),
                    users[case + start],
                    rank.tolist(),
                    items[item],
                    map("{:.7g}".format, score.tolist()),
                    strict=True,
                )

        write_csv(path / folder.LISTS, ["case_id", "user_id", "rank", "item_id", "score"], rows())


def measure(evaluator: Evaluator, retrained: Evaluator | None = None) -> Results:
    """Validate the evaluator's model. Test it, or else the one that was `retrained` with the validation events."""
    config, dataset, tested = evaluator.config, evaluator.dataset, retrained or evaluator
    cases = tested.dataset.events.cases(TEST, config["device"])
    metrics = {
        "model": config["model"],
        "dataset": config["dataset"],
        "seed": config["seed"],
        "recipe": config.settings.recipe,
        "inputs": inputs_read(tested.adapter),
        "parameters": count_parameters(tested.adapter),
        "data": {
            "users": dataset.user_num - 1,
            "items": dataset.item_num - 1,
            "interactions": int((dataset.events.phases >= TRAIN).sum()),
            "categories": dataset.catalogue.n_categories,
            "category_column": dataset.catalogue.category_column,
            "hash": dataset.fingerprint,
        },
        "protocol": _protocol(evaluator, tested, cases),
        "valid": evaluator.validate() if len(evaluator.valid) else {},
        "test": {},
        "test_unmasked": {},
        "groups": {},
        "timing": {},
    }
    results = Results(tested, cases, metrics)
    if len(cases):
        _test(results, dataset.events)
        metrics["timing"]["latency_ms"] = request_latency(tested, cases)
        if config["baselines"]:
            metrics["baseline"] = best_baseline(evaluator, cases, tested.dataset)
        if config["report"] and dataset.catalogue.n_categories:
            results.curves["diversity"] = _dial_curve(tested, cases)
    return results


def _protocol(evaluator: Evaluator, tested: Evaluator, cases: Cases) -> dict[str, Any]:
    config, events, policy = evaluator.config, evaluator.dataset.events, tested.policy
    protocol = {
        "baskets": evaluator.dataset.has_baskets,
        "mask_seen": policy.mask_seen,
        "repeat_share": evaluator.dataset.repeat_share,
        "split": "files" if config["benchmark_filename"] else config["eval_args"]["split"],
        "order": config["eval_args"]["order"],
        "mode": config["eval_args"]["mode"]["test"],
        "tie_order": config["tie_order"],
        "tied_share": events.tied_share(TEST),
        "valid_metric": config["valid_metric"].lower(),
        "valid_cases": len(evaluator.valid),
        "valid_is_sample": evaluator.valid_is_sample,
        "test_cases": len(cases),
        "test_users": len(np.unique(np.asarray(cases.histories.users))),
        "events_without_history": int((events.phases >= VALID).sum()) - len(cases.targets) - len(events.targets(VALID)),
        "diversity": policy.diversity,
        "category_level": config["category_level"],
        "category_counting": config["category_counting"],
        "refit": config["refit"],
        "retrain_with_valid": tested is not evaluator,
    }
    if policy.routing:
        protocol |= policy.routing.model_dump() | {"budget": tested.model.budget_of(policy.routing)}
        protocol["fitted_on_validation"] = tested.model.fitted_on_validation
    return protocol


def _test(results: Results, split: Events) -> None:
    """User groups follow the `split`, and kinds of target follow the events that the tested model was trained on."""
    evaluator, cases, metrics = results.evaluator, results.cases, results.metrics
    config, policy, chosen = evaluator.config, evaluator.policy, evaluator.metrics
    began, k = time.perf_counter(), max(config["topk"])
    policies = [policy, replace(policy, mask_seen=False)] if policy.mask_seen else [policy]
    queries = [Query(each, k, chosen.details) for each in policies]
    paths = None
    if policy.routing and policy.routing.routing == "oracle":  # its routes come from a pass of their own
        both = evaluator.run(cases, [query for each in policies for query in routing.path_queries(each, k)])
        every = [routing.Paths(*both[start : start + 2]) for start in range(0, len(both), 2)]
        paths, budget = every[0], evaluator.model.budget_of(policy.routing)
        rankings = evaluator.run(
            cases, [replace(query, route=each.oracle(budget)) for query, each in zip(queries, every, strict=True)]
        )
    else:
        first = routing.path_queries(policy, k) if policy.routing else []  # so that the served lists reuse their work
        rankings = evaluator.run(cases, first + queries)
        paths, rankings = routing.Paths(*rankings[:2]) if first else None, rankings[len(first) :]
    served, unmasked = rankings[0], rankings[len(queries) - 1]

    events = evaluator.dataset.events
    groups = group_cases(split, cases, config["length_threshold"], config["popularity_share"])
    members = groups.members()
    measured = chosen.measure(served, members)
    metrics["test"] = measured["all"] | evaluator.slow_rate(served)
    metrics["test_unmasked"] = chosen.measure(unmasked)["all"] | evaluator.slow_rate(unmasked)
    for name, rows in members.items():
        view, kind = name.split("/")
        sizes = {"users": len(np.unique(np.asarray(cases.histories.users)[rows])), "cases": int(rows.sum())}
        metrics["groups"].setdefault(view, {})[kind] = sizes | measured[name] | evaluator.slow_rate(served[rows])
    kinds = group_targets(events, cases)
    for view, labels in kinds.items():
        metrics["groups"][view] = {
            kind: _of_targets(evaluator, cases, served, labels == kind) for kind in TARGET_KINDS[view]
        }
    metrics["protocol"] |= {"length_threshold": groups.length_threshold} | unseen_shares(events, cases)
    metrics["timing"]["test_seconds"] = time.perf_counter() - began
    results.tested = served, unmasked, groups, kinds
    results.curves["length_ccdf"] = {"lengths": groups.lengths.tolist(), "shares": groups.ccdf.tolist()}
    results.curves["examples"] = examples(evaluator.dataset, cases, served)
    if paths:
        results.routing = routing.analyse(evaluator, cases, paths, served.slow, members)


def _of_targets(evaluator: Evaluator, cases: Cases, served: Ranking, chosen: np.ndarray) -> dict[str, float]:
    """The results as if only the `chosen` targets were there, over the cases that have one."""
    part, users = served.of_targets(chosen), np.asarray(cases.histories.users)[cases.owners[chosen]]
    sizes = {"users": len(np.unique(users)), "cases": len(part.slow), "targets": int(chosen.sum())}
    return sizes | (evaluator.metrics.measure(part)["all"] | evaluator.slow_rate(part) if chosen.any() else {})


def _dial_curve(evaluator: Evaluator, cases: Cases) -> dict[str, Any]:
    k = routing.headline_k(evaluator.config["topk"])
    metrics = MetricSet(evaluator.dataset, map(find_metric, ("NDCG", "CategoryEntropy", "CategoryCoverage")), [k])
    cases = cases.sample(max(500, DIAL_SCORES // evaluator.dataset.item_num), 0)
    rankings = evaluator.run(
        cases, [Query(replace(evaluator.servable_policy, diversity=strength), k) for strength in DIAL]
    )
    points = [
        {"diversity": strength} | metrics.measure(each)["all"] for strength, each in zip(DIAL, rankings, strict=True)
    ]
    return {"k": k, "cases": len(cases), "points": points}

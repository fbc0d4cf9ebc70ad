"""This package, through its Python API."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.timing import Metered, seconds
from recbole_ext.evaluation.evaluator import Evaluator, Query
from recbole_ext.evaluation.groups import group_cases
from recbole_ext.host import borrowed, own_process
from recbole_ext.models.building import build_model
from recbole_ext.nn.packing import Packed
from recbole_ext.runs.execution import load_dataset
from recbole_ext.serving.recommender import Recommender
from recbole_ext.settings.resolve import resolve
from recbole_ext.training.loop import Training


@borrowed()
def train(validate: bool = False, command: bool = True, **options: Any) -> dict[str, float]:
    if command:
        own_process()
    began = time.perf_counter()
    dataset = load_dataset(resolve({"precision": "float32"} | options))
    loaded = time.perf_counter() - began
    adapter = build_model(dataset)
    training = Training(adapter)

    def count(batch: Any) -> int:
        packed = isinstance(batch, Packed)
        return len(batch.slots) + round(adapter.model.feed.cloze * batch.n_items) if packed else len(batch)

    batches = Metered(training.loader, count)
    with training.updater.adding_rows(training.tables):
        for batch in batches:
            training.train_step(batch, 10)  # an epoch in which every loss is on
    results = {"load": loaded, "rate": batches.rate}
    if validate:
        evaluator = Evaluator(adapter)
        repeats = 1 if evaluator.valid_is_sample else 3
        results["validate"] = seconds(lambda: _validate_with_groups(evaluator, 0.0), repeats)
        results["validate_with_dial"] = seconds(lambda: _validate_with_groups(evaluator, 0.3), repeats)
    return results


def _validate_with_groups(evaluator: Evaluator, diversity: float) -> None:
    query = Query(replace(evaluator.policy, diversity=diversity), max(evaluator.config["topk"]))
    (ranking,) = evaluator.run(evaluator.valid, [query])
    evaluator.metrics.measure(ranking, group_cases(evaluator.dataset.events, evaluator.valid, None, 0.2).members())


def serve(run: str, budget: float) -> dict[str, float]:
    recommender = Recommender.load(run)
    users = recommender.users
    requests = iter(
        [recommender.recommend_for_user(user, k=8).items for user in np.random.default_rng(0).choice(users, 300)]
    )
    return {
        "request": seconds(lambda: recommender.recommend(next(requests), budget=budget), 300),
        "export": len(users) / seconds(lambda: recommender.export("lists.csv", budget=budget)),
    }

"""This package, through its Python API."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.timing import Metered, seconds
from recbole_ext.data.events import TEST
from recbole_ext.evaluation.evaluator import Evaluator, Query
from recbole_ext.evaluation.groups import group_cases
from recbole_ext.host import borrowed, keep_freed_memory
from recbole_ext.models.building import build_model
from recbole_ext.nn.packing import Packed
from recbole_ext.runs.execution import load_dataset, prepare
from recbole_ext.serving.recommender import Recommender
from recbole_ext.settings.resolve import resolve
from recbole_ext.storage import checkpoints
from recbole_ext.training.loop import Training


@borrowed()
def train(validate: bool = False, command: bool = True, **options: Any) -> dict[str, float]:
    if command:
        keep_freed_memory()
    began = time.perf_counter()
    dataset = load_dataset(resolve(options))
    loaded = time.perf_counter() - began
    adapter = build_model(dataset)
    training = Training(adapter)

    def count(batch: Any) -> int:
        packed = isinstance(batch, Packed)
        return len(batch.slots) + round(adapter.model.feed.cloze * batch.n_items) if packed else len(batch)

    batches = Metered(training.loader, count)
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


def sprint(limit: float, **options: Any) -> dict[str, float]:
    """Load, train and validate as usual for at most `limit` seconds, then test the best weights once, unmasked."""
    began = time.perf_counter()
    evaluator = prepare(resolve(options))
    trainer = Training(evaluator.adapter)
    marks = [time.perf_counter()]

    def stop_in_time(epoch: int, score: float) -> None:
        marks.append(time.perf_counter())
        if marks[-1] + (marks[-1] - marks[-2]) > began + limit:
            raise TimeoutError

    with suppress(TimeoutError):
        trainer.run(evaluator, on_epoch=stop_in_time)
    assert trainer.best is not None
    checkpoints.restore(evaluator.model, trainer.best, trainer.device)
    elapsed = time.perf_counter() - began
    (ranking,) = evaluator.run(
        evaluator.dataset.events.cases(TEST), [Query(replace(evaluator.policy, mask_seen=False), 20)]
    )
    return {"seconds": elapsed, "ndcg": evaluator.metrics.measure(ranking)["all"]["ndcg@10"]}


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

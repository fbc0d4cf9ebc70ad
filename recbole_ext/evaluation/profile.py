"""What a model needs, to set beside its accuracy: its inputs, its size and its time for a request."""

import time

import numpy as np
import torch

from recbole_ext.data.events import Cases
from recbole_ext.evaluation.evaluator import Evaluator
from recbole_ext.models.adapter import Adapter

TIMED_REQUESTS, TIMED_SCORES = 24, 2**20  # at most so many requests, and over a large catalogue fewer


def inputs_read(adapter: Adapter) -> list[str]:
    """What the model says that it read, or else what it and its settings ask for."""
    if (own := getattr(adapter.model, "inputs_read", None)) is not None:
        return list(own)
    config, inputs = adapter.config, adapter.config.inputs
    asked = {
        "times": inputs.times_if_any and adapter.dataset.events.times is not None,
        "ratings": config.settings.model.needs.ratings,
    }
    features = config["selected_features"] if "selected_features" in config.settings.defaults else None
    return [*dict.fromkeys(["ids", *inputs.words, *filter(asked.get, asked), *(features or ())])]


def count_parameters(adapter: Adapter) -> int | None:
    """None for a model that is not trained by gradients."""
    return sum(each.numel() for each in adapter.model.parameters()) if adapter.trains(adapter.config) else None


@torch.no_grad()
def request_latency(evaluator: Evaluator, cases: Cases) -> float:
    """The mean milliseconds from one history to its list of ten, as served. The slowest is left out as a warm-up."""
    ranker, policy = evaluator.ranker, evaluator.servable_policy
    histories = cases.sample(int(np.clip(TIMED_SCORES // evaluator.dataset.item_num, 3, TIMED_REQUESTS)), 0).histories
    seconds = []
    for row in np.arange(max(2, len(histories))) % len(histories):
        began = time.perf_counter()
        ranker.rank(ranker.score(histories[row : row + 1]), policy, 10)
        seconds.append(time.perf_counter() - began)
    return 1000 * float(np.mean(sorted(seconds)[:-1]))

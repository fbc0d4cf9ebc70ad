"""DSFramePlus's second stage: fitting the re-scorer and the selector, by default on training data alone.

The model and its tables memorise the training targets, so those cannot show what the evidence is worth. Both networks
learn from how a model ranks each user's latest training events before it has seen them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.events import Cases
from recbole_ext.nn.rescorer import Regressor, corrected, expected_gain

MAX_CANDIDATES = 5_000_000  # cases times the shortlist's length, held at once
OTHER_MASKING = 8  # one batch in this many is masked the other way, so that both can be served
BATCH, LEARNING_RATE, WEIGHT_DECAY = 128, 5e-3, 0.05
MIN_STEPS = MAX_PASSES = 200
BASKET_BATCH, MIN_BASKET_STEPS = 32, 1500  # a basket brings many labels, and a log has few of them


@dataclass
class Examples:
    features: Tensor  # [cases, C, F]
    log_p: Tensor  # [cases, C + 1]
    labels: Tensor  # [cases, C + 1] the weight of each place as a target; the last is that of the targets outside
    signals: Tensor  # [cases, S]


def fit_slow_system(rescorer: Regressor, selector: Regressor, fitting: Any, unseen: Cases) -> None:
    examples = collect_examples(fitting, unseen)
    fitting.seed()
    fit_rescorer(rescorer, selector, examples, fitting.model.rescorer_settings.rescorer_epochs, fitting)


@torch.no_grad()
def collect_examples(fitting: Any, cases: Cases) -> Examples:
    """What the model makes of cases that it has not trained on."""
    model = fitting.model.eval()
    count = MAX_CANDIDATES // model.rescorer_settings.rescore_candidates
    cases = cases[np.random.default_rng(0).permutation(len(cases))[:count]]
    size = max(1, min(fitting.batch_size, len(cases) // OTHER_MASKING))
    parts = []
    for index, start in enumerate(fitting.progress(range(0, len(cases), size), "Gather examples"), 1):
        batch = cases[start : start + size]
        scores = fitting.scores(batch.histories, fitting.mask_seen != (index % OTHER_MASKING == 0))
        shortlist = model.shortlist(batch.histories, scores, fixed_size=True)
        wanted = torch.zeros_like(scores)
        wanted[torch.from_numpy(batch.owners), torch.from_numpy(batch.targets)] = 1
        found, sizes = wanted.gather(1, shortlist.items) * shortlist.scores.isfinite(), wanted.sum(1, keepdim=True)
        labels = torch.cat([found, sizes - found.sum(1, keepdim=True)], 1) / sizes.sqrt()  # as a hit counts in NDCG
        parts.append((shortlist.features.half(), shortlist.log_p, labels, model.signals(batch.histories, scores)))
    return Examples(*(torch.cat(column) for column in zip(*parts, strict=True)))


def fit_rescorer(rescorer: Regressor, selector: Regressor, examples: Examples, epochs: int, fitting: Any) -> None:
    """The selector learns the gain that the re-scorer expects, which is far less noisy than the gain on one target."""

    def log_p(rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, torch.bfloat16, enabled=fitting.bfloat16):
            return corrected(examples.log_p[rows], rescorer(examples.features[rows]))

    sizes = (BATCH, MIN_STEPS) if fitting.dataset.events.heads is None else (BASKET_BATCH, MIN_BASKET_STEPS)
    _fit(
        rescorer,
        examples.features,
        lambda rows: -(log_p(rows) * examples.labels[rows]).sum(1).mean(),
        (epochs, *sizes),
        partial(fitting.progress, label="Fit the re-scorer"),
    )
    with torch.no_grad():
        every = torch.arange(len(examples.labels), device=examples.labels.device)
        gains = torch.cat([expected_gain(log_p(rows)) for rows in every.split(BATCH)])
        gains /= gains.std(correction=0) + 1e-9
    _fit(
        selector,
        examples.signals,
        lambda rows: (selector(examples.signals[rows]) - gains[rows]).square().mean(),
        (epochs, BATCH, MIN_STEPS),
        partial(fitting.progress, label="Fit the selector"),
    )


def _fit(
    network: Regressor, inputs: Tensor, loss: Callable[[Tensor], Tensor], plan: tuple[int, int, int], progress: Any
) -> None:
    epochs, batch, min_steps = plan
    network.standardise(inputs[:4096])
    network.requires_grad_(True)
    n_batches = -(len(inputs) // -batch)
    epochs = max(epochs, min(min_steps // n_batches, MAX_PASSES))
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, epochs * n_batches)
    for _ in progress(range(epochs)):
        for rows in torch.randperm(len(inputs), device=inputs.device).split(batch):
            loss(rows).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    network.requires_grad_(False)

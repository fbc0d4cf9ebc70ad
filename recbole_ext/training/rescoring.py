"""DSFramePlus's second stage: fitting the re-scorer and the selector, by default on training data alone.

The model and its tables have memorised the training targets, so those cannot show what the evidence is worth. A
stand-in is trained as the model was, but without each user's latest training events, and both networks learn from
how it ranks those. They then serve the real model. `fit_slow_on=validation` learns from the validation cases instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.events import Cases
from recbole_ext.nn.rescorer import Regressor, corrected, expected_gain
from recbole_ext.ranking.pipeline import Ranker

MAX_CANDIDATES = 5_000_000  # cases times the shortlist's length, held at once
OTHER_MASKING = 8  # one batch in this many is masked the other way, so that both can be served
BATCH, LEARNING_RATE, WEIGHT_DECAY = 128, 5e-3, 0.05
MIN_STEPS = 200


@dataclass
class Examples:
    features: Tensor  # [cases, C, F]
    log_p: Tensor  # [cases, C + 1]
    labels: Tensor  # [cases] the target's place in the shortlist, or C
    signals: Tensor  # [cases, S]


@torch.no_grad()
def collect_examples(ranker: Ranker, cases: Cases, mask_seen: bool) -> Examples:
    """What the ranker's model makes of cases that it has not trained on."""
    model = ranker.model.eval()
    count = MAX_CANDIDATES // model.rescorer_settings.rescore_candidates
    cases = cases[np.random.default_rng(0).permutation(len(cases))[:count]]
    size = max(1, min(ranker.batch_size, len(cases) // OTHER_MASKING))
    parts = []
    for index, start in enumerate(range(0, len(cases), size), 1):
        batch = cases[start : start + size]
        scores = ranker.mask(ranker.score(batch.histories), mask_seen != (index % OTHER_MASKING == 0))
        shortlist = model.shortlist(batch.histories, scores)
        found = (
            shortlist.items == torch.from_numpy(batch.targets).to(scores.device)[:, None]
        ) & shortlist.scores.isfinite()
        labels = torch.where(found.any(1), found.byte().argmax(1), found.shape[1])
        parts.append((shortlist.features.half(), shortlist.log_p, labels, model.signals(batch.histories, scores)))
    return Examples(*(torch.cat(column) for column in zip(*parts, strict=True)))


def fit_rescorer(rescorer: Regressor, selector: Regressor, examples: Examples, epochs: int, bfloat16: bool) -> None:
    """The selector learns the gain that the re-scorer expects, which is far less noisy than the gain on one target."""

    def log_p(rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, torch.bfloat16, enabled=bfloat16):
            return corrected(examples.log_p[rows], rescorer(examples.features[rows]))

    _fit(
        rescorer,
        examples.features,
        lambda rows: torch.nn.functional.nll_loss(log_p(rows), examples.labels[rows]),
        epochs,
    )
    with torch.no_grad():
        every = torch.arange(len(examples.labels), device=examples.labels.device)
        gains = torch.cat([expected_gain(log_p(rows)) for rows in every.split(BATCH)])
        gains /= gains.std(correction=0) + 1e-9
    _fit(
        selector,
        examples.signals,
        lambda rows: (selector(examples.signals[rows]) - gains[rows]).square().mean(),
        epochs,
    )


def _fit(network: Regressor, inputs: Tensor, loss: Callable[[Tensor], Tensor], epochs: int) -> None:
    network.standardise(inputs[:4096])
    network.requires_grad_(True)
    n_batches = -(len(inputs) // -BATCH)
    epochs = max(epochs, MIN_STEPS // n_batches)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, epochs * n_batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs), device=inputs.device).split(BATCH):
            loss(rows).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    network.requires_grad_(False)

"""Models with a fast path and a slow one, and the policies that choose between them."""

from __future__ import annotations

import math
from typing import Any

import torch
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.errors import UserError
from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.selector import Calibration
from recbole_ext.settings.networks import RoutingSettings


class RoutedRecommender(PackedRecommender):
    """`scores` is the fast path. A subclass gives `gate` and `rescore`."""

    slow_steps = 1  # the K of the cost 1 + ρK
    slow_ready = True  # False while the slow system is still to be fitted
    fitted_on_validation = False  # whether the slow system has learned from validation targets
    validating = False  # True while validation cases are ranked

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.routing = self.settings(RoutingSettings)
        self.calibration = Calibration()
        self.seed = config["seed"]

    def gate(self, encoding: Encoding, histories: Histories, scores: Tensor) -> Tensor:
        """[B]: higher where the slow system is more worth its cost. `scores` are the fast path's, after masking."""
        raise NotImplementedError

    def rescore(self, encoding: Encoding, histories: Histories, scores: Tensor, rows: Tensor) -> None:
        """Run the slow system on these rows alone, and write its scores over theirs."""
        raise NotImplementedError

    def budget_of(self, routing: RoutingSettings) -> float:
        """The share of requests that a policy means to send to the slow system."""
        if routing.routing in ("fast", "slow"):
            return float(routing.routing == "slow")
        return float(self.calibration.chosen_budget) if routing.budget == "auto" else routing.budget

    def route(
        self, encoding: Encoding, histories: Histories, scores: Tensor, routing: RoutingSettings, masked: bool
    ) -> Tensor:
        """[B]: True for the slow system (Eq. 29). A request's route never depends on the rest of its batch."""
        if routing.routing == "oracle":
            raise UserError(
                "routing=oracle reads the true next item, so it works only in evaluation. Use routing=learned."
            )
        budget = self.budget_of(routing) if self.slow_ready else 0.0
        if routing.routing == "learned" and routing.route_threshold is not None:
            threshold = math.log(routing.route_threshold / (1 - routing.route_threshold))
        elif budget in (0, 1):
            return torch.full((len(histories),), bool(budget), device=scores.device)
        elif routing.routing == "random":
            return histories.hashed(self.seed) < budget
        else:
            threshold = self.calibration.threshold(budget, masked)
        return self.gate(encoding, histories, scores) > threshold

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        histories = self.histories_of(interaction)
        encoding = self.encode(self.pack(histories))
        scores = self.scores(encoding)
        scores[:, 0] = -math.inf
        rows = self.route(encoding, histories, scores, self.routing, masked=False).nonzero()[:, 0]
        if len(rows):
            self.rescore(encoding, histories, scores, rows)
        return scores

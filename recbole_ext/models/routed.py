"""Models with a fast path and a slow one, and the policies that choose between them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from torch import Tensor, nn
from torch.nn import functional as F

from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Scored
from recbole_ext.models.base import PackedRecommender
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.selector import Calibration
from recbole_ext.settings.networks import RoutingSettings

MAX_KNOWN_HISTORIES, BATCH = 10_000, 256  # that set the threshold in RecBole's own Trainer


class RoutedRecommender(PackedRecommender):
    """`scores` is the fast path. A subclass gives `slow_worth` and `slow_rescore`."""

    loss_types: Sequence[str] = ("CE",)
    routing_settings: RoutingSettings
    calibration: Calibration
    slow_steps = 1  # the K of the cost 1 + ρK
    slow_ready = True  # False while the slow system is still to be fitted
    fitted_on_validation = False  # whether the slow system has learned from validation targets
    validating = False  # True while validation cases are ranked

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        self.routing_settings = self.settings(RoutingSettings)
        self.add_parts(calibration=Calibration())
        self._in_script, self._calibrated = not hasattr(config, "settings"), False
        self._latest = _latest_histories(self, dataset) if self._in_script else None

    def add_parts(self, **parts: nn.Module) -> None:
        """Add modules under names that the backbone has not taken."""
        for name, part in parts.items():
            if hasattr(self, name):
                raise UserError(f"DS-Frame needs the name self.{name}, which the backbone uses. Rename the backbone's.")
            self.add_module(name, part)

    def slow_worth(self, encoding: Encoding, histories: Histories, scores: Tensor) -> Tensor:
        """[B]: higher where the slow system is more worth its cost. `scores` are the fast path's, after masking."""
        raise NotImplementedError

    def slow_rescore(self, encoding: Encoding, histories: Histories, scores: Tensor, rows: Tensor) -> None:
        """Run the slow system on these rows alone, and write its scores over theirs."""
        raise NotImplementedError

    def budget_of(self, routing: RoutingSettings) -> float:
        """The share of requests that a policy means to send to the slow system; NaN if it is yet to be chosen."""
        if routing.routing in ("fast", "slow"):
            return float(routing.routing == "slow")
        return float(self.calibration.chosen_budget) if routing.budget == "auto" else routing.budget

    def slow_requests(self, scored: Scored, routing: RoutingSettings, masked: bool) -> Tensor:
        """[B]: True for the slow system (Eq. 29). A request's route never depends on the rest of its batch."""
        if routing.routing == "oracle":
            raise UserError(
                "routing=oracle reads the true next item, so it works only in evaluation. Use routing=learned."
            )
        budget = self.budget_of(routing) if self.slow_ready else 0.0
        if routing.routing == "learned" and routing.route_threshold is not None:
            threshold = math.log(routing.route_threshold / (1 - routing.route_threshold))
        elif budget in (0, 1) or math.isnan(budget):
            return torch.full((len(scored.scores),), bool(budget), device=scored.scores.device)
        elif routing.routing == "random":
            return scored.histories.hashed(self._config["seed"]) < budget
        else:
            threshold = self.calibration.threshold(budget, masked)
        return self.worth_of(scored, masked) > threshold

    def worth_of(self, scored: Scored, masked: bool = False) -> Tensor:
        assert scored.encoding is not None
        if masked not in scored.worths:
            scored.worths[masked] = self.slow_worth(scored.encoding, scored.histories, scored.scores)
        return scored.worths[masked]

    def take_routes(self, scored: Scored, routing: RoutingSettings, masked: bool, slow: Tensor | None = None) -> Tensor:
        """Route masked requests, unless `slow` [B] gives their routes, and re-score the slow ones."""
        assert scored.encoding is not None
        slow = self.slow_requests(scored, routing, masked) if slow is None else slow
        if masked in scored.slow_scores:
            torch.where(slow[:, None], scored.slow_scores[masked], scored.scores, out=scored.scores)
        elif len(rows := slow.nonzero()[:, 0]):
            self.slow_rescore(scored.encoding, scored.histories, scored.scores, rows)
            if len(rows) == len(slow):
                scored.slow_scores[masked] = scored.scores
        return slow

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        routing = self.routing_settings
        unmet = self.budget_of(routing) != 0 and (not self.slow_ready or routing.budget == "auto")
        if self._in_script and unmet:
            raise UserError(
                f"{type(self).__name__} with budget={routing.budget} needs a stage after training, which RecBole's "
                "Trainer does not run. Use recbole_ext.ExtTrainer in its place."
            )
        self._calibrated = False
        return super().calculate_loss(interaction)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        if self._latest is not None and self._rows_seen and not self._calibrated:
            self._calibrate(self._latest)
        scored = self._unmasked(self.histories_of(interaction))
        self.take_routes(scored, self.routing_settings, masked=False)
        return scored.scores

    def _unmasked(self, histories: Histories) -> Scored:
        encoding = self.encode(self.pack(histories))
        scored = Scored(histories, self.scores(encoding), encoding)
        scored.mask(False)
        return scored

    @torch.no_grad()
    def _calibrate(self, latest: Interaction) -> None:
        """RecBole's Trainer calls no stage after training, so the threshold is set when the model is first asked."""
        histories = self.histories_of(latest.to(self.item_embedding.weight.device))
        parts = (histories[start : start + BATCH] for start in range(0, len(histories), BATCH))
        self.calibration.fit(torch.cat([self.worth_of(self._unmasked(part)) for part in parts]).cpu(), masked=False)
        self._calibrated = True


def _latest_histories(model: Any, dataset: Any) -> Interaction:
    """Users' whole training histories, from RecBole's rows: the last of each user, with its target appended."""
    users = dataset.inter_feat[model.USER_ID].numpy()
    last = len(users) - 1 - np.unique(users[::-1], return_index=True)[1]
    rows = dataset.inter_feat[np.random.default_rng(0).permutation(last)[:MAX_KNOWN_HISTORIES]]
    lengths, suffix = rows[model.ITEM_SEQ_LEN], dataset.config["LIST_SUFFIX"]
    fields = {model.ITEM_SEQ_LEN: lengths + 1}
    for name in rows.columns:
        if name + suffix in rows and rows[name].dim() == 1:
            fields[name + suffix] = F.pad(rows[name + suffix], (0, 1)).scatter(1, lengths[:, None], rows[name][:, None])
    return Interaction(fields)

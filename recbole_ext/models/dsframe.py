"""DS-Frame, for any backbone: list this class before the backbone's among a model's bases."""

from typing import Any, ClassVar

from torch import Tensor

from recbole_ext.models.routed import RoutedRecommender
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.packing import Packed
from recbole_ext.nn.processes import batch_mean
from recbole_ext.nn.selector import Selector
from recbole_ext.nn.slow import SlowSystem
from recbole_ext.nn.softmax import Softmax
from recbole_ext.settings.networks import SelectorSettings, SlowSettings


class DSFrame(RoutedRecommender):
    """The backbone's `encode` is Eq. 5-8, and its `scores` are the fast system of Eq. 9."""

    default_settings: ClassVar[dict[str, Any]] = {"extends": "DSFrameSASRec"}
    every_slot = True
    slow: SlowSystem
    selector: Selector

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        slow = self.settings(SlowSettings)
        self.slow_steps = slow.reasoning_steps
        self.add_parts(slow=SlowSystem(self.encoder_settings, slow))
        self.slow_head = self.head if self.head.tied else self.new_head()
        self.add_parts(selector=Selector(self.hidden_size, self.settings(SelectorSettings), slow.reasoning_steps))

    def packed_loss(self, batch: Packed) -> Tensor:
        encoding, backbone_loss = self.encode_for_training(batch)
        candidates = self.candidates(batch.targets)
        softmax = Softmax(self.head, candidates)
        fast_total, fast_losses = softmax.cross_entropy(self.head.queries(encoding.states))  # Eq. 9-10
        steps = self.slow_head.queries(self.slow(encoding.hidden, batch))  # Eq. 11-16
        slow_softmax = softmax if self.head.tied else Softmax(self.slow_head, candidates)
        slow_loss, slow_losses = self.slow.loss(steps, slow_softmax)  # Eq. 17-21
        gate_loss = self.selector.loss(encoding.states, fast_losses, slow_losses)  # Eq. 22-27
        fast_loss = batch_mean(fast_total, len(fast_losses)) + backbone_loss
        return fast_loss + slow_loss + self.selector.settings.gate_weight * gate_loss  # Eq. 28

    def slow_worth(self, encoding: Encoding, histories: Histories, scores: Tensor) -> Tensor:
        return self.selector(encoding.states)

    def slow_rescore(self, encoding: Encoding, histories: Histories, scores: Tensor, rows: Tensor) -> None:
        assert encoding.hidden is not None
        routed = encoding.batch.prefixes(rows)
        steps = self.slow(encoding.hidden[routed.origins], routed)
        scores[rows] = self.slow_head.scores(self.slow_head.queries(steps).mean(0), **encoding.serving)  # Eq. 20

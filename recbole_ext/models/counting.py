"""Models that count the training events once, and need no training: what a shop would write first."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from recbole.model.abstract_recommender import SequentialRecommender
from recbole.utils import InputType
from torch import Tensor, nn

from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter, Loader, Scored
from recbole_ext.nn.histories import Histories

MAX_EVENTS = 4096  # the latest of a history that are counted; masking takes all


class CountingAdapter(Adapter):
    max_scores = 2**22

    @classmethod
    def trains(cls, config: Any) -> bool:
        return False

    def loader(self) -> Loader:
        raise TypeError(f"{self.config['model']} is not trained.")

    def losses(self, batch: Any, epoch: int) -> Iterator[Tensor]:
        raise TypeError(f"{self.config['model']} is not trained.")

    def score(self, histories: Histories, wanted: Tensor | None, serving: Mapping[str, Any]) -> Scored:
        return Scored(histories, self.model.scores(histories.latest(MAX_EVENTS)))


class CountingRecommender(SequentialRecommender):
    """A subclass gives `scores`. `tie_break` [N] rises from 0 to below 1 with an item's number of training events."""

    input_type = InputType.POINTWISE
    _adapter = CountingAdapter

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        if not hasattr(dataset, "events"):
            raise UserError(f"{type(self).__name__} reads whole histories, so it runs only through recbole_ext.train.")
        levels = torch.from_numpy(dataset.events.training_counts(self.n_items)).unique(return_inverse=True)[1]
        self.tie_break = nn.Buffer(levels / (levels.max() + 1))

    def scores(self, histories: Histories) -> Tensor:
        """[B, N]"""
        raise NotImplementedError

"""The items that sold best in the last days of the training events."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.data.events import TRAIN
from recbole_ext.data.inputs import units_in_a_second
from recbole_ext.models.counting import CountingRecommender
from recbole_ext.nn.histories import Histories

UNDATED_SHARE = 0.1  # of the events, where the times are no dates


class RecentPop(CountingRecommender):
    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        events = dataset.events
        self.inputs_read = ("ids",) if events.times is None else ("ids", "times")
        recent = events.phases == TRAIN
        if events.times is not None:
            times, unit = events.times[recent], units_in_a_second(events.times)
            since = (
                times.max() - config["recent_days"] * 86400 * unit if unit else np.quantile(times, 1 - UNDATED_SHARE)
            )
            recent &= events.times >= since
        self.sales = nn.Buffer(torch.from_numpy(np.bincount(events.items[recent], minlength=self.n_items)).float())

    def scores(self, histories: Histories) -> Tensor:
        return (self.sales + self.tie_break).repeat(len(histories), 1)

"""Buy it again: the user's most frequent items, and then the most popular ones."""

import torch
from torch import Tensor

from recbole_ext.models.counting import CountingRecommender
from recbole_ext.nn.histories import Histories


class PersonalTop(CountingRecommender):
    def scores(self, histories: Histories) -> Tensor:
        rows, items, _ = histories.entries
        counts = self.tie_break.new_zeros(len(histories), self.n_items)
        return (
            counts.index_put_((rows, items), torch.ones_like(items, dtype=counts.dtype), accumulate=True)
            + self.tie_break
        )

"""RecBole's models that fail, or give wrong or unrepeatable results, each with the least change that mends it."""

from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.model.general_recommender import admmslim, dgcf, pop, random
from recbole.model.sequential_recommender import bert4rec, dien, shan
from torch import Tensor

from recbole_ext.data.dataset import EventDataset


class Pop(pop.Pop):
    """RecBole's counts an item once a batch. This one holds the true training counts, and needs no user."""

    def __init__(self, config: Any, dataset: EventDataset) -> None:
        super().__init__(config, dataset)
        self.item_cnt = torch.from_numpy(dataset.events.training_counts(self.n_items))[:, None].to(self.device)
        self.max_cnt = self.item_cnt.amax(0)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        return self.fake_loss.sum() * 0

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return (self.item_cnt / self.max_cnt).T.repeat(len(interaction), 1)


class Random(random.Random):
    """RecBole's gives a whole batch one list, and another at each call. This one gives each user one list."""

    def __init__(self, config: Any, dataset: EventDataset) -> None:
        super().__init__(config, dataset)
        self.seed = config["seed"]

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        generators = (np.random.default_rng([self.seed, user]) for user in interaction[self.USER_ID].tolist())
        return torch.from_numpy(np.stack([generator.random(self.n_items) for generator in generators]))


class ADMMSLIM(admmslim.ADMMSLIM):
    """RecBole's breaks ties with fresh noise, so that no two evaluations agree."""

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        histories = self.interaction_matrix[interaction[self.USER_ID].cpu().numpy()].toarray()
        means = self.item_means if self.center_columns else 0
        return torch.from_numpy(np.asarray((histories - means) @ self.item_similarity + means))


class DGCF(dgcf.DGCF):
    """With few batches in an epoch, RecBole's samples more users or items than there are."""

    def __init__(self, config: Any, dataset: EventDataset) -> None:
        super().__init__(config, dataset)
        self.cor_batch_size: int = min(self.cor_batch_size, self.n_users, self.n_items)


class BERT4Rec(bert4rec.BERT4Rec):
    """RecBole's divides by the number of masked items, and a small batch may have none."""

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        if (interaction[self.MASK_INDEX] > 0).any():
            return super().calculate_loss(interaction)
        return 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()


class _QuietExtractor(dien.InterestExtractorNetwork):
    def auxiliary_loss(self, *arguments: Tensor) -> Tensor | None:
        return super().auxiliary_loss(*arguments) if torch.is_grad_enabled() else None


class DIEN(dien.DIEN):
    """RecBole's asks for negatives in `predict` too, and spends most of its time there on a loss that it discards."""

    def __init__(self, config: Any, dataset: EventDataset) -> None:
        super().__init__(config, dataset)
        self.interset_extractor.__class__ = _QuietExtractor

    def predict(self, interaction: Interaction) -> Tensor:
        return super().predict(Interaction(interaction.interaction | {self.NEG_ITEM_SEQ: interaction[self.ITEM_SEQ]}))


class SHAN(shan.SHAN):
    """RecBole's trains on right-aligned histories but ranks from left-aligned ones, whose latest slots are padding."""

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        aligned = {self.ITEM_SEQ: interaction[self.INVERSE_ITEM_SEQ]}
        return super().full_sort_predict(Interaction(interaction.interaction | aligned))


def repaired(model_class: type) -> type:
    """The class, with the repair of any RecBole model that it is built on just above that model."""
    for repair in (Pop, Random, ADMMSLIM, DGCF, BERT4Rec, DIEN, SHAN):
        if model_class is repair.__base__:
            return repair
        if issubclass(model_class, repair.__mro__[1]) and not issubclass(model_class, repair):
            return type(model_class.__name__, (model_class, repair), {"__module__": model_class.__module__})
    return model_class

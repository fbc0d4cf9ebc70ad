"""The adapter of the models that take packed batches."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from recbole_ext.data.batches import PackedLoader
from recbole_ext.data.events import TRAIN
from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter, Loader, Scored
from recbole_ext.models.leaks import refuse_leaks
from recbole_ext.nn.histories import Histories
from recbole_ext.settings.networks import PackedTrainingSettings


class PackedAdapter(Adapter):
    max_scores = 8_000_000  # under 32 MiB, above which the allocator takes fresh pages from the system for each batch

    def __init__(self, model: Any, dataset: Any) -> None:
        super().__init__(model, dataset)
        self.routing = model.routing_settings

    @classmethod
    def needs_negatives(cls, config: Any) -> bool:
        if config["loss_type"] not in config.model_class.loss_types:
            raise UserError(
                f"{config['model']}'s losses are defined on a softmax, so it needs loss_type=CE. FastSASRec takes BPR."
            )
        return config["loss_type"] == "BPR"

    @property
    def training(self) -> PackedTrainingSettings:
        return self.model.settings(PackedTrainingSettings)

    def loader(self) -> Loader:
        self.model.note_training(self.dataset.events)
        return PackedLoader(self.config, self.dataset.view(TRAIN), self.model.feed, self.training.window_overlap)

    def losses(self, batch: Any, epoch: int) -> Iterator[Tensor]:
        self.model.epoch = epoch
        yield self.model.packed_loss(batch)

    def score(self, histories: Histories, wanted: Tensor | None, serving: Mapping[str, Any]) -> Scored:
        encoding = self.model.encode(self.model.pack(histories))
        encoding.serving = serving
        return Scored(histories, self.model.scores(encoding), encoding)

    def check(self) -> None:
        refuse_leaks(self.model, self.dataset.events)

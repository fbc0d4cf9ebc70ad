"""The adapter of RecBole's models and users' own, which take padded rows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from recbole.utils import InputType, ModelType
from torch import Tensor

from recbole_ext.data.batches import RecBoleLoader
from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TRAIN
from recbole_ext.data.prefixes import history_fields, stand_ins
from recbole_ext.errors import UserError
from recbole_ext.models.adapter import Adapter, Loader, Scored
from recbole_ext.models.rows import similar_lengths
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.processes import pooled, rank, world_size
from recbole_ext.settings.networks import PackedTrainingSettings
from recbole_ext.user_code import with_own_frames

MAX_PAIRS = 4096  # for one call of `predict`


def is_users_own(model_class: type, method: str) -> bool:
    return getattr(model_class, method).__module__.partition(".")[0] not in ("recbole", "recbole_ext")


class RecBoleAdapter(Adapter):
    max_scores = 2**21  # RecBole's models may hold a vector, not a number, for each request and item

    @classmethod
    def trains(cls, config: Any) -> bool:
        return config["MODEL_TYPE"] != ModelType.TRADITIONAL or is_users_own(config.model_class, "calculate_loss")

    @classmethod
    def needs_negatives(cls, config: Any) -> bool | None:
        """So that a file which turns sampling off for SASRec also serves BPR, NeuMF and DIN."""
        if config["MODEL_TYPE"] == ModelType.TRADITIONAL:
            return False
        if config["loss_type"] == "BPR" or getattr(config.model_class, "input_type", None) == InputType.PAIRWISE:
            return True
        if config.sequential and config["loss_type"] == "CE":
            return False  # RecBole refuses its own default here
        labelled = config["threshold"] or config["LABEL_FIELD"] in (config["load_col"] or {}).get("inter", ())
        return None if labelled or is_users_own(config.model_class, "calculate_loss") else True

    @classmethod
    def batch_shape(cls, config: Any, mean_length: int) -> tuple[int, int]:
        trimmed = config.settings.model.needs.padding_free and config["device"].type == "cpu"
        width = min(config["MAX_ITEM_LIST_LENGTH"], mean_length) if trimmed else config["MAX_ITEM_LIST_LENGTH"]
        return width, width

    @property
    def training(self) -> PackedTrainingSettings:
        return PackedTrainingSettings(precision="bfloat16" if self.config["enable_amp"] else "float32")

    @property
    def padding_free(self) -> bool:
        return self.config.settings.model.needs.padding_free

    def loader(self) -> Loader:
        return RecBoleLoader(self.config, self.dataset.view(TRAIN), self.model)

    def losses(self, batch: Interaction, epoch: int) -> Iterator[Tensor]:
        for part, share in self.parts(batch):
            losses = self.model.calculate_loss(part.to(self.config["device"]))
            terms = losses if isinstance(losses, tuple) else [losses]
            yield share * sum((term.sum() for term in terms), torch.zeros((), device=self.config["device"]))

    def parts(self, batch: Interaction) -> Iterator[tuple[Interaction, float]]:
        """This process's rows of a batch, in parts, each with its share of the batch's mean loss."""
        rows = batch if world_size() == 1 else batch[np.arange(rank(), len(batch), world_size())]
        if not len(rows):
            yield batch, 0.0  # it still takes part in the step
        elif self.padding_free and self.config["device"].type == "cpu":
            for part in similar_lengths(rows[self.model.ITEM_SEQ_LEN]):
                yield self._trimmed(rows[part]), len(part) / len(batch)
        else:
            yield rows, len(rows) / len(batch)

    def whole_loss(self, own: Tensor) -> Tensor:
        return pooled(own[None]).sum()

    def score(self, histories: Histories, wanted: Tensor | None, serving: Mapping[str, Any]) -> Scored:
        model, dataset, name = self.model, self.dataset, self.config["model"]
        rows = _request_rows(dataset, histories)
        rows = (self._trimmed(rows) if self.padding_free else rows).to(self.config["device"])
        try:
            try:
                return Scored(histories, _score_catalogue(model, dataset, rows))
            except NotImplementedError:
                return Scored(histories, _score_pairs(model, dataset, rows, wanted))
        except KeyError as error:
            if histories.users is not None:
                raise UserError(
                    f"{name} reads a field that is not known when it must predict: {with_own_frames(error)}"
                ) from error
            cure = "" if error.args[:1] == (dataset.uid_field,) else " Or declare the column in the model's `inputs`."
            raise UserError(
                f"{name} reads {error}, so it serves known users only. Use --user or --all_users.{cure}"
            ) from None

    def _trimmed(self, rows: Interaction) -> Interaction:
        """The rows without the padding that they all have."""
        rows[self.model.ITEM_SEQ] = rows[self.model.ITEM_SEQ][:, : int(rows[self.model.ITEM_SEQ_LEN].max())]
        return rows


def adapter_class(model_class: type) -> type[Adapter]:
    named = getattr(model_class, "_adapter", None)
    return named if isinstance(named, type) and issubclass(named, Adapter) else RecBoleAdapter


def _request_rows(dataset: EventDataset, histories: Histories) -> Interaction:
    fields = {dataset.iid_field: torch.zeros(len(histories), dtype=torch.int64)}
    fields |= stand_ins(dataset, dataset.columns, histories) if histories.users is not None else {}
    fields |= history_fields(dataset, histories) if dataset.config.sequential else {}
    rows = dataset.join(Interaction(fields))
    if dataset.config["transform"] == "inverse_itemseq":  # the other transforms only augment training batches
        return construct_transform(dataset.config)(dataset, rows)
    return rows


def _score_catalogue(model: Any, dataset: EventDataset, rows: Interaction) -> Tensor:
    config, step = dataset.config, len(rows)
    if is_users_own(type(model), "full_sort_predict") and not config.sequential:
        step = max(1, config["eval_batch_size"] // dataset.item_num)  # RecBole's: often one, which a model may assume
    parts = [model.full_sort_predict(rows[start : start + step]).flatten() for start in range(0, len(rows), step)]
    scores = torch.cat(parts).to(config["device"], torch.float32)
    if len(scores) != len(rows) * dataset.item_num:
        raise UserError(
            f"{config['model']}.full_sort_predict gave {len(scores):,} scores for {len(rows):,} requests, and should "
            f"give {dataset.item_num:,} for each. If it takes one request at a time, set eval_batch_size=1."
        )
    return scores.view(len(rows), -1)


def _score_pairs(model: Any, dataset: EventDataset, rows: Interaction, wanted: Tensor | None) -> Tensor:
    scores = torch.full((len(rows), dataset.item_num), -math.inf, device=dataset.config["device"])
    features = dataset.get_item_feature().to(scores.device).interaction
    wanted = torch.ones_like(scores, dtype=torch.bool) if wanted is None else wanted.expand_as(scores)
    for pairs in wanted.nonzero().split(MAX_PAIRS):
        row, item = pairs.T if len(pairs) > 1 else pairs.repeat(2, 1).T  # several models squeeze a lone pair away
        fields = {name: column[row] for name, column in rows.interaction.items()}
        scores[row, item] = (
            model.predict(Interaction(fields | {name: column[item] for name, column in features.items()}))
            .float()
            .flatten()
        )
    return scores

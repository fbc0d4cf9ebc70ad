"""Driving RecBole's models and users' own, which take padded rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from recbole.data.interaction import Interaction
from recbole.data.transform import construct_transform
from torch import Tensor

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.prefixes import history_fields
from recbole_ext.errors import UserError
from recbole_ext.nn.histories import Histories

# RecBole's models whose scores do not depend on padding, and whose loss is a mean over rows.
PADDING_FREE = frozenset({"SASRec", "SASRecF", "GRU4Rec", "GRU4RecF", "NARM", "FDSA", "CORE", "SRGNN", "GCSAN"})
PART_COST = 1000  # what one more forward and backward pass costs, in slots
MAX_PAIRS = 4096  # for one call of `predict`


def padding_free(model: Any) -> bool:
    return type(model).__name__ in PADDING_FREE and type(model).__module__.startswith("recbole.model.")


def trimmed(model: Any, rows: Interaction) -> Interaction:
    """The rows without the padding that they all have."""
    rows[model.ITEM_SEQ] = rows[model.ITEM_SEQ][:, : int(rows[model.ITEM_SEQ_LEN].max())]
    return rows


def parts_by_length(model: Any, rows: Interaction) -> Iterator[Interaction]:
    """The batch in trimmed parts of similar length. Their losses, weighted by their sizes, add up to the batch's."""
    lengths, order = rows[model.ITEM_SEQ_LEN].sort(stable=True)
    while len(order):
        # The longest rows leave as one part, at the cut that saves the others the most padding.
        saved = (lengths[-1] - lengths) * torch.arange(1, len(lengths) + 1)
        cut = int(saved.argmax()) + 1 if saved.max() > PART_COST else 0
        yield trimmed(model, rows[order[cut:]])
        lengths, order = lengths[:cut], order[:cut]


def score_items(model: Any, dataset: EventDataset, histories: Histories, wanted: Tensor | None) -> Tensor:
    """Scores [B, N]. A model that has only `predict` is asked for just the `wanted` [B, N], if they are given."""
    config = dataset.config
    rows = _request_rows(dataset, histories)
    rows = (trimmed(model, rows) if padding_free(model) else rows).to(config["device"])
    try:
        try:
            return _score_catalogue(model, dataset, rows)
        except NotImplementedError:
            return _score_pairs(model, dataset, rows, wanted)
    except KeyError as error:
        if histories.users is not None:
            raise UserError(f"{config['model']} reads {error}, which is not known when it must predict.") from error
        raise UserError(
            f"{config['model']} reads {error}, so it serves known users only. Use --user or --all_users."
        ) from None


def _request_rows(dataset: EventDataset, histories: Histories) -> Interaction:
    """Nothing here tells of the target: its own columns are 0, but for the time, which is the latest event's."""
    fields = history_fields(dataset, histories) if dataset.config.sequential else {}
    fields[dataset.iid_field] = torch.zeros(len(histories), dtype=torch.int64)
    for name, column in dataset.columns.items() if histories.users is not None else ():
        latest = column[torch.from_numpy(histories.ends - 1)]
        fields[name] = latest if name in (dataset.uid_field, dataset.time_field) else torch.zeros_like(latest)
    rows = dataset.join(Interaction(fields))
    if dataset.config["transform"] == "inverse_itemseq":  # the other transforms only augment training batches
        return construct_transform(dataset.config)(dataset, rows)
    return rows


def _score_catalogue(model: Any, dataset: EventDataset, rows: Interaction) -> Tensor:
    config, step = dataset.config, len(rows)
    if config.settings.model.origin == "user" and not config.sequential:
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

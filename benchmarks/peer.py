"""RePlay's SASRec, tuned by hand for speed. It needs an environment of its own, with `replay-rec[torch]==0.22.0`."""

import ctypes
import platform
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from replay.data import FeatureHint, FeatureType
from replay.data.nn import TensorFeatureInfo, TensorSchema
from replay.nn.loss import GroupedCESampled
from replay.nn.sequential import SasRec

from benchmarks.timing import Metered

HELD_OUT = 2
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def _histories(path: Path, window: int) -> tuple[list[np.ndarray], int]:
    """Each user's last training items, enough for `window` targets, and the size of the catalogue."""
    user, item, time = columns = ["user_id:token", "item_id:token", "timestamp:float"]
    events = pd.read_csv(path, sep="\t", usecols=columns, dtype={user: str, item: str}, keep_default_na=False)
    events = events.sort_values([user, time], kind="stable")
    items, catalogue = pd.factorize(events[item])
    whole = np.split(items, np.flatnonzero(np.diff(pd.factorize(events[user])[0])) + 1)
    return [row[:-HELD_OUT][-window - 1 :] for row in whole if len(row) > HELD_OUT + 1], len(catalogue)


def _batches(histories: list[np.ndarray], padding: int, batch_targets: int) -> list[dict[str, Any]]:
    """Histories of like length together, padded on the left to the longest, with the batches in random order."""
    histories = sorted(histories, key=len)
    numbers = np.cumsum([len(history) - 1 for history in histories]) // batch_targets
    batches = []
    for number in np.random.default_rng(0).permutation(np.unique(numbers)):
        rows = [torch.from_numpy(histories[index]) for index in np.flatnonzero(numbers == number)]
        items = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding, padding_side="left")
        real = items[:, :-1] != padding
        batches.append(
            {
                "feature_tensors": {"item": items[:, :-1].contiguous()},
                "padding_mask": real,
                "positive_labels": items[:, 1:, None].contiguous(),
                "target_padding_mask": real[..., None],
            }
        )
    return batches


def train(
    dataset: str,
    data_path: str,
    hidden_size: int,
    inner_size: int,
    n_layers: int,
    n_heads: int,
    window: int,
    negatives: int,
    batch_targets: int,
    dropout: float,
) -> dict[str, float]:
    if platform.libc_ver()[0] == "glibc":  # keep freed memory, as our commands do
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**29)
    histories, n_items = _histories(Path(data_path, dataset, f"{dataset}.inter"), window)
    item = TensorFeatureInfo(
        "item",
        FeatureType.CATEGORICAL,
        is_seq=True,
        feature_hint=FeatureHint.ITEM_ID,
        cardinality=n_items,
        padding_value=n_items,
        embedding_dim=hidden_size,
    )
    usual = SasRec.from_params(
        TensorSchema(item), hidden_size, n_heads, n_layers, window, dropout, hidden_dim=inner_size
    )
    # With the whole batch as one group this is CESampled, but quicker at masking targets among the negatives.
    model = SasRec(usual.body, GroupedCESampled(logical_batch_size=len(histories), cardinality=n_items))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    random = np.random.default_rng(0)
    batches = Metered(_batches(histories, n_items, batch_targets), lambda batch: int(batch["padding_mask"].sum()))
    for batch in batches:
        shared = random.choice(n_items, (1, min(negatives, n_items)), replace=False)  # the loss allows no repeats
        optimizer.zero_grad()
        model(**batch, negative_labels=torch.from_numpy(shared))["loss"].backward()
        optimizer.step()
    return {"rate": batches.rate}

"""Why an item is listed: the item of the history without which it would be least likely."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from recbole_ext.data.inputs import basket_numbers
from recbole_ext.nn.histories import BASKET, Histories, spread

CANDIDATES = 20  # a history's latest distinct items
LEAST_FALL = 1e-4  # in log-probability; less is rounding
Rescore = Callable[[Histories, np.ndarray], Tensor]  # the final scores of histories, each as that request was served


def reasons(histories: Histories, scores: Tensor, items: np.ndarray, rescore: Rescore, batch_size: int) -> np.ndarray:
    """[B, k] for the lists `items` [B, k] from the final `scores` [B, N]; 0 where no item of the history helps."""
    past = histories.items.cpu().numpy()
    spans = zip(histories.begins, histories.ends, strict=True)
    latest = [pd.unique(past[begin:end][::-1])[:CANDIDATES] for begin, end in spans]
    lone = np.array([len(each) == 1 for each in latest])
    best = np.repeat((past[histories.ends - 1] * lone)[:, None], items.shape[1], 1)
    owners = np.repeat(np.arange(len(latest)), [len(each) for each in latest])
    owners, removed = owners[~lone[owners]], np.concatenate(latest)[~lone[owners]]
    lowest = _log_p(scores, items) - LEAST_FALL
    for start in range(0, len(owners), batch_size):
        rows, gone = owners[start : start + batch_size], removed[start : start + batch_size]
        log_p = _log_p(rescore(_without(histories[rows], past, gone), rows), items[rows])
        for row, item, values in zip(rows, gone, log_p, strict=True):
            best[row, values < lowest[row]] = item
            lowest[row] = np.fmin(lowest[row], values)
    return best


def _log_p(scores: Tensor, items: np.ndarray) -> np.ndarray:
    return scores.log_softmax(1).gather(1, torch.from_numpy(items).to(scores.device)).cpu().numpy()


def _without(histories: Histories, past: np.ndarray, removed: np.ndarray) -> Histories:
    """Each history without the events of one item."""
    places, rows = spread(histories.begins, histories.lengths), np.repeat(np.arange(len(removed)), histories.lengths)
    kept = past[places] != removed[rows]
    lengths, index = np.bincount(rows[kept]), torch.from_numpy(places[kept]).to(histories.items.device)
    ends, columns = lengths.cumsum(), {name: column[index] for name, column in histories.columns.items()}
    if BASKET in columns:
        numbers = basket_numbers(columns[BASKET].cpu().numpy(), np.repeat(ends - lengths, lengths))
        columns[BASKET] = torch.from_numpy(numbers).to(index.device)
    return Histories(histories.items[index], ends - lengths, ends, columns=columns)

"""What times tell DSFramePlus's slow system: which items sold lately, and the pace of a history."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.nn.histories import TIME, Histories

DAY, MIN_TICKS, LAST_TICK = 86400, 256, 2**16  # sales are counted by the day, or more finely in a short log
HALF_LIVES = (2, 16, 128)  # in ticks
STRIDE = 2 * LAST_TICK  # between two items' keys, over which any count decays to nothing
STEPS_IN_A_GAP = 8  # the usual gap between two of a user's events counts as this distance
PACE = (1, 2, 3, 6)  # ages of the events whose distance from the latest is read


class TimeEvidence(nn.Module):
    """Sales are read at a history's latest event or, if every request comes after training, at the end of that."""

    n_signals = len(PACE) + 2
    n_features = n_signals + len(HALF_LIVES) + 1

    def __init__(self, after_training: bool) -> None:
        super().__init__()
        self.after_training = after_training
        self.clock = nn.Buffer(torch.ones(3, dtype=torch.float64))  # the last time, a tick, and the usual gap
        self.keys: Tensor = nn.Buffer(torch.full((1,), -STRIDE))  # each item and tick with a sale, in order
        self.sales: Tensor = nn.Buffer(
            torch.zeros(1, len(HALF_LIVES), dtype=torch.float16)
        )  # log of those up to then, decayed
        self.rates = nn.Buffer(math.log(2) / torch.tensor(HALF_LIVES), persistent=False)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        for name, buffer in self.named_buffers():  # their lengths follow the data
            buffer.resize_(state.get(prefix + name, buffer).shape)
        super()._load_from_state_dict(state, prefix, *args)

    def fit(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> None:
        """From the training events, in order."""
        gaps = np.diff(times)[np.diff(users) == 0]
        gap = np.median(gaps[gaps > 0]) if (gaps > 0).any() else DAY
        self.clock.copy_(
            torch.tensor([times.max(), np.clip(np.ptp(times) / MIN_TICKS, 1, DAY), gap], dtype=torch.float64)
        )
        ticks = self._ticks(torch.from_numpy(times).to(self.clock)).cpu().numpy()
        keys, counts = np.unique(np.append(items * STRIDE + ticks, -STRIDE), return_counts=True)
        growth = keys[:, None] * (math.log(2) / np.array(HALF_LIVES))
        sales = np.logaddexp.accumulate(np.log(counts)[:, None] + growth) - growth
        self.keys, self.sales = torch.tensor(keys).to(self.keys), torch.tensor(sales).to(self.sales)

    def _ticks(self, times: Tensor) -> Tensor:
        ago = (self.clock[0] / self.clock[1]).floor() - (times / self.clock[1]).floor()
        return LAST_TICK - ago.nan_to_num(0).clamp(0, LAST_TICK).long()

    def distances(self, seconds: Any) -> Any:
        return seconds * (STEPS_IN_A_GAP / float(self.clock[2]))

    def weights(self, histories: Histories) -> Tensor:
        """[H] for each of the histories' entries: 1 for those as late as the latest, and less with the time between."""
        rows, _, ages = histories.entries
        times = _times(histories, histories.places)
        since = self.distances(times[ages == 0][rows] - times).float().abs()
        return 1 / (1 + since.where(since.isfinite(), ages))

    def forward(self, items: Tensor, histories: Histories) -> Tensor:
        """For candidates [B, C]: [B, C, F]."""
        latest = _times(histories, torch.from_numpy(histories.ends - 1).to(items.device))
        keys = items * STRIDE + (LAST_TICK if self.after_training else self._ticks(latest)[:, None])
        found = torch.searchsorted(self.keys, keys, right=True) - 1
        ago = (keys - self.keys[found]).clamp(max=LAST_TICK).float()[..., None]
        sales = (4 * (self.sales[found] - (ago * self.rates).clamp(max=30)).exp()).log1p()
        trend = torch.cat([sales, ago.clamp(max=1024).log1p()], -1)
        trend = trend * (latest.isfinite() | self.after_training)[:, None, None]
        return torch.cat([trend, self.signals(histories)[:, None].expand(-1, items.shape[1], -1)], -1)

    def signals(self, histories: Histories) -> Tensor:
        """[B, n_signals]; zeros for a history without times."""
        places = np.maximum(histories.ends[:, None] - 1 - [0, *PACE], histories.begins[:, None])
        times = _times(histories, torch.from_numpy(places).to(self.clock.device))
        gaps = torch.cat([times[:, :1] - times[:, 1:], self.clock[0] - times[:, :1]], 1) / self.clock[2]
        return torch.cat([(30 * gaps.clamp(min=0)).log1p().nan_to_num(0), times[:, :1].isfinite()], 1).float()


def _times(histories: Histories, places: Tensor) -> Tensor:
    if TIME in histories.columns:
        return histories.columns[TIME][places]
    return torch.full_like(places, torch.nan, dtype=torch.float64)

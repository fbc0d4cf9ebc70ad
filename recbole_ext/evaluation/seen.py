"""What each history holds, found without reading an event once for every case that follows it."""

import numpy as np
import torch

from recbole_ext.nn.histories import Histories, spread


class Seen:
    """The first occurrence of each item in each sequence. Histories that begin together are parts of one sequence."""

    def __init__(self, histories: Histories, n_items: int) -> None:
        self._histories, self._n_items = histories, n_items
        begins, sequences = np.unique(histories.begins, return_inverse=True)
        lengths = np.zeros_like(begins)
        np.maximum.at(lengths, sequences, histories.lengths)
        places = spread(begins, lengths)
        keys = np.repeat(begins, lengths) * n_items + histories.items.cpu().numpy()[places]
        self._keys, firsts = np.unique(keys, return_index=True)
        self._places = places[firsts]

    def holds(self, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Whether each item is in the history of the row beside it."""
        keys = self._histories.begins[rows] * self._n_items + items
        found = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return (self._keys[found] == keys) & (self._places[found] < self._histories.ends[rows])

    def distinct(self) -> Histories:
        """The histories without their repeats, so that none is longer than the catalogue."""
        histories, places = self._histories, np.sort(self._places)
        items = histories.items[torch.from_numpy(places).to(histories.items.device)]
        return Histories(items, places.searchsorted(histories.begins), places.searchsorted(histories.ends))

"""What the words of titles tell DSFramePlus's slow system."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from recbole_ext.nn.bags import Bags
from recbole_ext.nn.shortlist import Past
from recbole_ext.nn.transitions import strongest

SINGLY = 6  # the latest items, among which the best match is taken
PER_WORD = 128  # the most candidates that one word brings


class WordEvidence(nn.Module):
    """The cosine of two titles' TF-IDF [N, words], and whether their first words, mostly the brand, are the same."""

    n_signals = 2

    def __init__(self, words: sp.csr_array, first_words: sp.csr_array) -> None:
        super().__init__()
        self.words, self.first_words = Bags(words), Bags(first_words)
        self.holders = Bags(strongest(sp.csr_array(words.T), PER_WORD))
        rarity = words.power(2) @ (1 / np.maximum(1, np.bincount(words.indices, minlength=words.shape[1])))
        families = np.stack([np.log1p(first_words @ first_words.sum(0)), np.log1p(30 * rarity)], 1)
        self.families = nn.Buffer(torch.from_numpy(families).float(), persistent=False)

    @staticmethod
    def count_features(n_decays: int) -> int:
        return 2 * (n_decays + 2) + 2

    def forward(self, items: Tensor, past: Past) -> Tensor:
        """For candidates [B, C]: [B, C, F]."""
        singly = past.ages[:, None] == torch.arange(SINGLY, device=items.device)
        values, n = torch.cat([past.shares, singly], 1), past.shares.shape[1]
        features = [self.families[items]]
        for bags in (self.words, self.first_words):
            sums = bags.match(items, past.rows, past.items, values)
            features += [sums[..., :n], sums[..., n:].amax(-1, keepdim=True), sums[..., n + 1 : n + 2]]
        return torch.cat(features, -1)

    def nominate(self, rows: Tensor, items: Tensor, shares: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Requests, other items, and terms that sum to about their cosines with these items' titles, times `shares`."""
        entry, words, weights = self.words(items)
        word, others, held = self.holders(words)
        return rows[entry].index_select(0, word), others, held.mul_((weights * shares[entry]).index_select(0, word))

    def signals(self, latest: Tensor) -> Tensor:
        return self.families[latest]

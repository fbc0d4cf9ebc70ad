"""The words of titles, in any script, and their TF-IDF. A saved model reads its titles through this again."""

import html
import re
import unicodedata

import numpy as np
import scipy.sparse as sp

MAX_CHARACTERS = 400  # of a title that are read
# Thai, Lao, Burmese, Khmer, kana, Chinese and Hangul, whose words are not spaced or change their endings.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


class _Separators(dict[int, int | str]):
    """For `str.translate`. A pattern's \\w would cut Indic and Arabic words at their vowel marks."""

    def __missing__(self, code: int) -> int | str:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else " "
        return self[code]


def words_of(titles: list[str]) -> list[list[str]]:
    """In a script without spaces, each pair of neighbouring characters is a word."""

    def pairs(run: re.Match[str]) -> str:
        return f" {' '.join(run[0][at : at + 2] for at in range(max(1, len(run[0]) - 1)))} "

    separators = _Separators({ord("'"): "", ord("’"): ""})
    plain = (unicodedata.normalize("NFKC", html.unescape(title[:MAX_CHARACTERS])).casefold() for title in titles)
    return [_UNSPACED.sub(pairs, title.translate(separators)).split() for title in plain]


def occurrences(lists: list[list[str]]) -> sp.csr_array:
    """[items, words]: 1 where an item has a word."""
    numbers: dict[str, int] = {}
    rows = [[numbers.setdefault(word, len(numbers)) for word in dict.fromkeys(words)] for words in lists]
    columns = np.array([number for row in rows for number in row], dtype=np.int64)
    offsets = np.cumsum([0, *map(len, rows)])
    return sp.csr_array((np.ones(len(columns), np.float32), columns, offsets), shape=(len(rows), len(numbers)))


def tf_idf(present: sp.csr_array) -> sp.csr_array:
    """Rows of length 1, less the words of a single item, which match nothing."""
    counts = np.bincount(present.indices, minlength=present.shape[1])
    weights = 1 + np.log((1 + present.shape[0]) / (1 + counts))[present.indices]
    rows = np.repeat(np.arange(present.shape[0]), np.diff(present.indptr))
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    matrix = sp.csr_array((weights.astype(np.float32), (rows, present.indices)), shape=present.shape)
    return matrix[:, np.flatnonzero(counts > 1)]

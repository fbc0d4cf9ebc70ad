"""The paired test between two models, and Holm's correction. Nothing here imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


@dataclass(frozen=True)
class PairedTest:
    """The two-sided p-value, and the confidence interval of the mean difference."""

    p_value: float
    low: float
    high: float


def paired_test(values: np.ndarray, reference: np.ndarray) -> PairedTest | None:
    """Student's t-test on one pair of values for each user. It needs two users."""
    differences = values - reference
    if len(differences) < 2:
        return None
    if np.ptp(differences) < 1e-12:  # no variance beyond rounding, so t is 0/0 or infinite
        shift = round(float(differences[0]), 12)
        return PairedTest(float(shift == 0), shift, shift)
    result = stats.ttest_rel(values, reference)
    return PairedTest(float(result.pvalue), *map(float, result.confidence_interval(CONFIDENCE)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment of one family of p-values, in their given order."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_ext.evaluation.significance import PairedTest, holm, paired_test


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closed_test_of_bonferroni(p_values):
    places = range(len(p_values))
    subsets = [subset for size in places for subset in combinations(places, size + 1)]
    bonferroni = {subset: min(1, len(subset) * min(p_values[i] for i in subset)) for subset in subsets}
    assert holm(p_values) == pytest.approx([max(p for subset, p in bonferroni.items() if i in subset) for i in places])


def test_students_sleep_data():
    first = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
    second = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
    test = paired_test(second, first)
    assert (test.p_value, test.low, test.high) == pytest.approx((0.002833, 0.700114, 2.459886), abs=1e-6)


def test_samples_without_variance():
    values = np.array([0.1, 0.5, 0.9])
    assert paired_test(values, values) == PairedTest(1.0, 0.0, 0.0)
    assert paired_test((values + values + values) / 3, values).p_value == 1
    assert paired_test(values + 0.25, values) == PairedTest(0.0, 0.25, 0.25)
    assert paired_test(values[:1], values[1:2]) is None

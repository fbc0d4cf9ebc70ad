"""Files that a released version wrote must keep opening. Never regenerate tests/format_1; add a folder beside it."""

from pathlib import Path

import pandas as pd
import pytest
from support import walks

from recbole_ext import Recommender


@pytest.mark.parametrize("name", ["DSFrameSASRec", "DSFramePlus", "DDSRec"])
def test_a_model_of_format_1_gives_the_lists_that_it_gave(name):
    folder = Path(__file__).parent / "format_1" / name
    recommender, lists = Recommender.load(folder), pd.read_csv(folder / "lists.csv")
    assert len(recommender.users) == 20
    for case, history in enumerate(walks(20, 20)):
        served = recommender.recommend([f"i{item:03}" for item in history[:-1]], k=3)
        assert served.items == lists[lists.case_id == case].item_id.tolist()

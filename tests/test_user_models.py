import pytest
import torch
from support import build, walks, write_dataset

from recbole_ext import Recommender, UserError, evaluate, train
from recbole_ext.settings.resolve import resolve

SEQUENTIAL = """
from pathlib import Path

import torch
from recbole.model.abstract_recommender import SequentialRecommender

from .parts.tables import table

Path("imported").touch()


class MyModel(SequentialRecommender):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.scale = config["my_scale"]
        self.categories = dataset.get_item_feature()["categories"]
        self.items, self.output = table(config, self.n_items), table(config, self.n_items)
        self.kinds = table(config, dataset.num("categories"))

    def full_sort_predict(self, interaction):
        assert not (self.training is False and interaction["categories"].any())  # the target's own
        last = self.gather_indexes(interaction[self.ITEM_SEQ][..., None], interaction[self.ITEM_SEQ_LEN] - 1)[:, 0]
        return self.scale * (self.items(last) + self.kinds(self.categories[last]).mean(1)) @ self.output.weight.T

    def calculate_loss(self, interaction):
        return torch.nn.functional.cross_entropy(self.full_sort_predict(interaction), interaction[self.POS_ITEM_ID])
"""
TABLES = """
import torch

def table(config, rows):
    return torch.nn.Embedding(rows, config["my_width"])
"""
PROPERTIES = "loss_type: CE\nmy_scale: 1e-1\nlearning_rate: 0.1\nload_col: {item: [item_id, categories]}\n"
OTHERS = """
import torch
from recbole.model.general_recommender import BPR
from recbole.model.sequential_recommender import SASRec as Base

from recbole_ext.models.fastsasrec import FastSASRec


class OneUser(BPR):
    def full_sort_predict(self, interaction):
        return self.item_embedding.weight @ self.user_embedding(interaction[self.USER_ID])[0]


class Counting(Base):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.counts = torch.bincount(dataset.inter_feat[self.ITEM_ID], minlength=self.n_items)


class Packed(FastSASRec):
    pass


class Faulty(Base):
    def calculate_loss(self, interaction):
        return 1 / 0


class NoModel:
    pass
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "parts").mkdir()
    texts = {"my.py": SEQUENTIAL, "parts/tables.py": TABLES, "MyModel.yaml": PROPERTIES, "others.py": OTHERS}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)


def test_a_model_with_its_own_keys_and_features_is_imported_only_when_named(toy, tmp_path):
    run = train("my.py:MyModel", **toy | {"epochs": 4}, my_width="16")
    assert run.metrics["test"]["hit@5"] > 0.7
    assert (run.settings["my_scale"], run.settings["my_width"]) == (0.1, 16)
    (tmp_path / "imported").unlink()
    for verb in (Recommender.load, evaluate):
        with pytest.raises(UserError, match=r"imported only when you name it: add --model=.*my.py:MyModel"):
            verb(run.path)
    with pytest.raises(UserError, match="This run holds"):
        Recommender.load(run.path, model="others.py:Counting")
    assert not (tmp_path / "imported").exists()
    assert evaluate(run.path, model="my.py:MyModel").metrics["test"] == run.metrics["test"]
    (run.path / "histories.pt").unlink()
    assert Recommender.load(run.path, model="my.py:MyModel").recommend(["i010"]).items[0] == "i011"


def test_a_subclass_inherits_the_defaults_of_its_base(tmp_path):
    stock, packed = (resolve({"model": f"others.py:{name}", "dataset": "toy"}) for name in ("Counting", "Packed"))
    assert (stock.model.packed, stock.values["learner"], stock.values["inner_size"]) == (False, "adam", 256)
    assert (packed.model.packed, packed.values["learner"]) == (True, "adamw")
    (tmp_path / "copied.py").write_text("class GRU4Rec: pass")
    assert resolve({"model": "copied.py:GRU4Rec", "dataset": "toy"}).values["num_layers"] == 1


def test_a_general_model_gets_as_many_users_at_once_as_in_recbole(tmp_path):
    data = write_dataset(tmp_path, "small", walks(12, 20))
    evaluator = build("others.py:OneUser", data, eval_batch_size=30)
    model, histories = evaluator.model, evaluator.valid.histories
    expected = model.user_embedding.weight[histories.users] @ model.item_embedding.weight.T
    assert torch.allclose(evaluator.ranker.score(histories).scores, expected, atol=1e-6)
    with pytest.raises(UserError, match="one request at a time, set eval_batch_size=1"):
        build("others.py:OneUser", data).ranker.score(histories)


def test_a_model_built_from_the_events_is_not_served_without_them(toy):
    run = train("others.py:Counting", **toy | {"epochs": 0})
    (run.path / "histories.pt").unlink()
    with pytest.raises(UserError, match=r"needs histories\.pt"):
        Recommender.load(run.path, model="others.py:Counting")


def test_a_fault_in_the_users_code_keeps_its_traceback(toy):
    with pytest.raises(ZeroDivisionError):
        train("others.py:Faulty", **toy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "my.py"}, "file.py:ClassName"),
        ({"model": "mine.py:MyModel"}, "does not exist"),
        ({"model": "others.py:Countng"}, "Did you mean 'Counting'"),
        ({"model": "others.py:NoModel"}, "subclass of RecBole's"),
        ({"model": "my.py:MyModel", "my_widht": 3}, r"Did you mean 'my_width'.*MyModel\.yaml"),
        ({"model": "broken.py:Model"}, "broken.py, line 2"),
        ({"model": "needy.py:Model"}, "No module named 'absent_package'"),
    ],
)
def test_mistakes(toy, tmp_path, options, message):
    (tmp_path / "broken.py").write_text("\nclass Model(\n")
    (tmp_path / "needy.py").write_text("import absent_package")
    with pytest.raises(UserError, match=message):
        train(**toy, **options)

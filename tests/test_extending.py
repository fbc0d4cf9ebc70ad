"""The examples of docs/extending.md, and the ways in which a model of one's own can go wrong."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.model.sequential_recommender import STAMP, Caser, GRU4Rec
from support import NO_DROPOUT, SMALL, build, interrupt, write_examples
from torch import nn

from recbole_ext import Recommender, UserError, resume, train
from recbole_ext.cli import main
from recbole_ext.data.events import TRAIN
from recbole_ext.models.backbone import backbone
from recbole_ext.models.base import PackedRecommender
from recbole_ext.models.dsframe import DSFrame
from recbole_ext.models.fastsasrec import FastSASRec
from recbole_ext.models.rows import RowRecommender
from recbole_ext.nn.encoder import Encoding
from recbole_ext.training import stages

QUICK = SMALL | {"epochs": 6, "learning_rate": 0.02, "train_batch_size": 128, "MAX_ITEM_LIST_LENGTH": 12}


@pytest.fixture(autouse=True)
def examples():
    write_examples("extending.md")


def paced(folder):
    """The next item is one up after a short gap, and one down after a long one."""
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        item, time, short = int(rng.integers(20)), 1_600_000_001, True
        for _ in range(10):
            rows.append((f"u{user}", f"i{item}", time))
            item = (item + (1 if short else -1)) % 20
            short = rng.random() < 0.5
            time += 3 if short else 60  # both less than float32 can tell at this size
    (folder / "paced").mkdir()
    events = pd.DataFrame(rows, columns=["user_id:token", "item_id:token", "timestamp:float"])
    events.to_csv(folder / "paced" / "paced.inter", sep="\t", index=False)
    return events.set_axis(["user", "item", "time"], axis=1)


def test_the_time_aware_model_trains_resumes_and_serves_from_a_file(tmp_path, monkeypatch):
    assert len(Path("timely.py").read_text().splitlines()) < 40
    events, model = paced(tmp_path), "timely.py:TimeGRU"
    settings = (
        QUICK | NO_DROPOUT | {"data_path": tmp_path, "topk": [1], "report": False, "hidden_size": 32, "epochs": 12}
    )
    whole = train(model, "paced", **settings)
    assert whole.metrics["test"]["hit@1"] > 0.9  # without the times it is a toss of a coin
    interrupt(monkeypatch, 11)
    with pytest.raises(KeyboardInterrupt):
        train(model, "paced", **settings, output_dir="run")
    assert resume("run", model=model).metrics["test"] == whole.metrics["test"]

    earlier = events.groupby("user").head(9).sample(frac=1, random_state=0)
    earlier.assign(time=pd.to_datetime(earlier.time, unit="s")).to_csv("events.csv", index=False)
    Path("run/histories.pt").unlink()
    main(["recommend", "run", f"--model={model}", "--histories=events.csv", "--k=1", "--output=served.csv"])
    served, scored = (pd.read_csv(file).set_index("user_id").sort_index() for file in ("served.csv", "run/lists.csv"))
    assert served.item_id.equals(scored.item_id)
    with pytest.raises(UserError, match="reads each event's time"):
        Recommender.load("run", model=model).recommend(["i1", "i2"])


@pytest.mark.parametrize("model", ["guided.py:Guided", "framed.py:DSFrameTimeGRU", "framed.py:DSFrameGRU4Rec"])
def test_an_example_learns(toy, model):
    evaluator = build(model, toy, QUICK, embedding_size=16)
    stages.fit(evaluator, None)
    assert evaluator.validate()["hit@5"] > 0.7
    assert evaluator.config.settings.model.control.packed


def test_the_second_stage_is_saved_and_runs_again_in_a_refit(toy):
    run = train("tilted.py:Tilted", **toy | SMALL | {"epochs": 1}, refit=True)
    for file in ("model.pt", "model-evaluated.pt"):
        saved = torch.load(run.path / file)
        torch.testing.assert_close(saved["weights"]["tilt"], 0.2 * saved["dataset"]["popularity"].log1p())


def test_the_time_of_training_covers_a_later_stage(toy, monkeypatch):
    class Slow(GRU4Rec):
        def after_training(self, fitting):
            monkeypatch.setattr(stages.time, "perf_counter", lambda now=stages.time.perf_counter: now() + 1000)

    assert train(Slow, **toy | {"epochs": 1}).metrics["timing"]["train_seconds"] > 1000


class Filter(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(7, 16, 2))

    def forward(self, vectors):
        return torch.fft.irfft(torch.fft.rfft(vectors, dim=1) * torch.view_as_complex(self.weights), 12, 1)


class Shut(nn.Module):
    """It reads the whole row, through a gate that starts at zero."""

    def __init__(self):
        super().__init__()
        self.opening = nn.Parameter(torch.zeros(1))

    def forward(self, vectors):
        return vectors + self.opening * vectors.roll(-1, 1)


LAYERS = {
    "gru": (lambda: nn.GRU(16, 16, batch_first=True), lambda layer, x: layer(x)[0]),
    "centred": (lambda: nn.Conv1d(16, 16, 3, padding=1), lambda layer, x: layer(x.mT).mT),
    "fft": (Filter, lambda layer, x: layer(x)),
    "shut": (Shut, lambda layer, x: layer(x)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_rows_give_the_loss_and_gradient_of_a_literal_row_for_each_prefix(toy, name):
    make, call = LAYERS[name]

    class First(RowRecommender):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.layer = make()

        def encode_rows(self, rows):
            return call(self.layer, self.item_embedding(rows.items))

    evaluator = build(First, toy, QUICK, train_batch_size=10**6)
    model, rows = evaluator.model, evaluator.dataset.view(TRAIN)[:]
    assert model.feed.shares_prefixes == (name == "gru")
    states = call(model.layer, model.item_embedding(rows["item_id_list"]))[range(len(rows)), rows["item_length"] - 1]
    expected = nn.functional.cross_entropy(model.head.scores(model.head.queries(states))[:, 1:], rows["item_id"] - 1)
    loss = model.packed_loss(*evaluator.adapter.loader())
    torch.testing.assert_close(loss, expected)
    gradients = (torch.autograd.grad(each, list(model.parameters())) for each in (loss, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("stock", [GRU4Rec, STAMP])
def test_a_backbone_gives_the_states_of_recboles_own_forward(toy, stock):
    evaluator = build(type("Framed", (DSFrame, backbone(stock)), {}), toy, QUICK, embedding_size=16)
    model, rows = evaluator.model.eval(), evaluator.dataset.view(TRAIN)[:40]
    states = model.encode(model.pack(model.histories_of(rows))).states
    torch.testing.assert_close(states, model.encoder.forward(rows["item_id_list"], rows["item_length"]))


def test_what_cannot_sit_under_ds_frame_says_what_is_needed():
    with pytest.raises(UserError, match=re.escape("backbone(GRU4Rec)")):
        type("X", (DSFrame, GRU4Rec), {})
    with pytest.raises(UserError, match=re.escape("needs forward(item_seq, item_seq_len)")):
        backbone(Caser)


def mean_over(visible):
    return lambda model, batch, vectors: visible(batch) @ vectors


LEAKS = {
    "another user's history": lambda model, batch, vectors: model.gru(vectors)[0],
    "another user's history|a later slot": lambda model, batch, vectors: model.centred(vectors.mT).mT,
    "a later slot": mean_over(lambda batch: batch.visible(causal=False)),
    "a later slot, which": lambda model, batch, vectors: (
        vectors + model.training * batch.visible(causal=False) @ vectors
    ),
    "its place in the row": lambda model, batch, vectors: vectors + torch.arange(batch.width)[:, None],
    "its place in the row, or on the number of slots after it": lambda _, batch, x: x + batch.remaining[..., None],
}


@pytest.mark.parametrize("cause", LEAKS)
def test_a_packed_model_that_leaks_is_refused_before_training(toy, cause):
    class Leaky(PackedRecommender):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            self.gru, self.centred = LAYERS["gru"][0](), LAYERS["centred"][0]()

        def encode(self, batch):
            hidden = LEAKS[cause](self, batch, self.item_embedding(batch.items)).flatten(0, 1)
            return Encoding(batch, hidden[batch.slots], hidden)

    with pytest.raises(UserError, match=f"Leaky's state depends on ({cause}).*RowRecommender"):
        train(Leaky, **toy | SMALL)
    assert not Path("runs").exists()


def test_a_state_that_reads_the_targets_is_refused(toy):
    class Peeking(FastSASRec):
        def encode_for_training(self, batch):
            encoding = self.encode(batch)
            encoding.states = encoding.states + self.item_embedding(batch.targets)
            return encoding, 0.0

    with pytest.raises(UserError, match=r"batch\.targets"):
        build(Peeking, toy)


@pytest.mark.parametrize("name", ["gate", "route", "routing", "seed", "selector", "scores"])
def test_a_backbones_layer_keeps_its_name_under_ds_frame_or_is_told_to_change_it(toy, name):
    class Gated(FastSASRec):
        def __init__(self, config, dataset):
            super().__init__(config, dataset)
            setattr(self, name, nn.Linear(self.hidden_size, self.hidden_size))

        def encode(self, batch):
            hidden = getattr(self, name)(super().encode(batch).hidden)
            return Encoding(batch, hidden[batch.slots], hidden)

    class Framed(DSFrame, Gated):
        pass

    if name in ("selector", "scores"):
        with pytest.raises(UserError, match=f"self.{name}.*Rename"):
            build(Framed, toy, SMALL)
    else:
        assert train(Framed, **toy | SMALL | {"epochs": 1}).metrics["test"]["slow_rate"] == pytest.approx(0.4, abs=0.02)

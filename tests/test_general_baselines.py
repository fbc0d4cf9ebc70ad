"""DCRS and DGRec, which ignore the order of events."""

import csv
import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from recbole.data.interaction import Interaction
from support import build, walks, write_dataset
from torch.nn import functional as F

from recbole_ext import Recommender, UserError, train
from recbole_ext.data.events import TRAIN
from recbole_ext.models.building import build_model
from recbole_ext.training import stages

QUICK = {"epochs": 20, "eval_step": 0, "embedding_size": 16, "report": False, "baselines": False}
each_model = pytest.mark.parametrize("name", ["DCRS", "DGRec"])


def rows(**columns):
    return Interaction({name: torch.tensor(values) for name, values in columns.items()})


def test_dcrs_scores_and_learns_as_a_factorisation_machine_over_all_pairs(toy, monkeypatch):
    monkeypatch.setattr("recbole_ext.models.dcrs.MAX_ITEMS", 25)
    evaluator = build("DCRS", toy, dropout_prob=0.0, embedding_size=8, part_size=4, norm_weight=0.5)
    model, shares = evaluator.model.eval(), torch.tensor(evaluator.dataset.catalogue.category_weights.toarray()).float()
    for name, weight in model.state_dict().items():
        if weight.is_floating_point():
            weight.uniform_(0.1 if name.endswith("running_var") else -1, 1)
    batch = rows(user_id=[1, 2, 2, 9], item_id=[5, 60, 7, 31], label=[1.0, 0.0, 1.0, 0.0])
    users, items, pooled = batch["user_id"], batch["item_id"], []
    for user, item in zip(users, items, strict=True):
        features = [
            model.user_embedding(user),
            model.item_embedding(item),
            *shares[item, :, None] * model.category_embedding,
        ]
        pooled.append(sum(one * other for one, other in itertools.combinations(features, 2)))
    unrelated, related = model.hidden_norm(model.layer(model.norm(torch.stack(pooled)))).relu().chunk(2, 1)
    biases = model.user_bias[users] + model.item_bias[items] + shares[items] @ model.category_bias
    scores = model.output(torch.cat([unrelated.detach(), related], 1))[:, 0] + biases
    torch.testing.assert_close(model.predict(batch), scores, atol=1e-4, rtol=1e-4)

    opposed = unrelated.clone()
    opposed.register_hook(torch.neg)
    loss = sum(
        F.binary_cross_entropy(each.sigmoid(), batch["label"])
        for each in (scores, model.unrelated_output(unrelated)[:, 0])
    )
    loss += 0.1 * sum(F.cross_entropy(model.discriminator(each), shares[items]) for each in (opposed, related))
    loss += 0.5 * torch.cat([model.user_embedding.weight, model.item_embedding.weight, model.category_embedding]).norm()
    gradients = (torch.autograd.grad(each, list(model.parameters())) for each in (model.calculate_loss(batch), loss))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_dgrec_follows_its_equations(toy, monkeypatch):
    monkeypatch.setattr("recbole_ext.models.dgrec.MAX_PAIRS", 500)
    evaluator = build("DGRec", toy, n_neighbours=2, embedding_size=8)
    model, graph = evaluator.model, evaluator.dataset.inter_matrix().toarray() > 0
    users, items, read = model.user_embedding.weight, model.item_embedding.weight, np.zeros(graph.shape)
    picked = model.edges[:, model._picked_edges(items)].numpy()
    for user, own in enumerate(map(np.flatnonzero, graph)):
        chosen = picked[1, picked[0] == user]  # in the order of picking; where two gain alike, either is right
        assert len(set(chosen) & set(own)) == len(chosen) == min(2, len(own))
        read[user, chosen] = 1
        if len(own) > 2:
            messages = items[own].detach().numpy() / graph.sum(0)[own, None] ** 0.5
            distances = np.linalg.norm(messages[:, None] - messages, axis=2)
            similarity, covered = np.exp(-distances / distances.mean()), 0
            for place in own.searchsorted(chosen):
                best, covered = np.maximum(similarity, covered).sum(1).max(), np.maximum(covered, similarity[place])
                assert covered.sum() == pytest.approx(best, abs=1e-3)
    scale = np.outer(graph.sum(1), graph.sum(0)).clip(min=1) ** -0.5
    to_users, to_items = (torch.tensor(each * scale).float() for each in (read, graph))

    def combined(own, gathered):
        share = (model.projection(own - gathered) @ model.attention).sigmoid()[:, None]
        return share * own + (1 - share) * gathered

    scores = combined(users, to_users @ items) @ combined(items, to_items.T @ users).T
    batch = rows(user_id=[1, 2, 9], item_id=[5, 60, 7], neg_item_id=[8, 1, 31])
    torch.testing.assert_close(model.full_sort_predict(batch), scores[[1, 2, 9]], atol=1e-4, rtol=1e-4)
    margins = scores[[1, 2, 9], [5, 60, 7]] - scores[[1, 2, 9], [8, 1, 31]]
    weight = 0.1 / (1 - 0.9**10)  # each item has a category of ten items, and one of twenty
    torch.testing.assert_close(model.calculate_loss(batch), -weight * F.logsigmoid(margins).mean())


@each_model
def test_it_learns_a_users_neighbourhood_and_serves_the_lists_that_were_scored(toy, name):
    run = train(name, **toy | QUICK)
    assert run.metrics["test"]["hit@10"] > 0.35  # chance is 0.19
    with (run.path / "lists.csv").open() as file:
        scored = [row["item_id"] for row in csv.DictReader(file) if row["user_id"] == "u007"]
    last = f"i{walks()[7][-1]:03}"  # which a request masks too
    expected = [item for item in scored if item != last][:10]
    assert Recommender.load(run.path).recommend_for_user("u007", 10).items == expected


@each_model
def test_it_learns_nothing_from_validation_or_test_events(toy, name):
    dataset = build(name, toy, QUICK, epochs=2).dataset
    items = np.where(dataset.events.phases > TRAIN, 1, dataset.events.items)
    other = dataset.with_events(replace(dataset.events, items=items))
    other.columns = dataset.columns | {"item_id": torch.from_numpy(items)}
    scores = []
    for adapter in map(build_model, (dataset, other)):
        stages.Training(adapter).run(None)
        scores.append(adapter.model.eval().full_sort_predict(rows(user_id=[1, 2, 3])))
    assert torch.equal(*scores)


@each_model
def test_it_needs_categories(tmp_path, name):
    with pytest.raises(UserError, match=f"{name} needs"):
        build(name, write_dataset(tmp_path, "bare", walks(20), categories=None))

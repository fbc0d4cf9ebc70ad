from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support import NO_DROPOUT, SMALL, build, write_examples
from torch.nn import functional as F

from recbole_ext import evaluate, train
from recbole_ext.data.events import TEST
from recbole_ext.evaluation.evaluator import Query
from recbole_ext.evaluation.routing import Paths, path_queries
from recbole_ext.nn import slow
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.selector import Selector
from recbole_ext.settings.networks import SelectorSettings
from recbole_ext.settings.resolve import resolve
from recbole_ext.training import stages

HISTORIES, TARGETS = [[3, 1, 4, 15, 9], [2, 6], [5], [35, 8, 9]], torch.tensor([26, 5, 3, 7])


def literal_steps(model, sequence):
    """Eq. 11-15 for one H^L, with torch's own Transformer layer holding the reasoning block's weights."""
    block, layer = model.slow.block, torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, "gelu", 1e-12)
    layer.self_attn.in_proj_weight.data = torch.cat([block.query.weight, block.key_value.weight])
    layer.self_attn.in_proj_bias.data = torch.cat([block.query.bias, block.key_value.bias])
    layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.output, block.feed_forward[0], block.feed_forward[2]
    layer.norm1, layer.norm2 = block.attention_norm, block.feed_forward_norm
    steps, augmented = [sequence[-1]], sequence
    for embedding in model.slow.step_embedding.weight:
        augmented = torch.cat([augmented, (steps[-1] + embedding)[None]])
        steps.append(layer(augmented)[-1])
    return torch.stack(steps)


@pytest.mark.parametrize("name", ["DSFrameSASRec", "DSFrameBERT4Rec"])
def test_the_slow_system_equals_a_literal_loop(name, toy):
    model = build(name, toy, SMALL, reasoning_steps=3, initializer_range=0.3).model.eval()
    encoding = model.encode(model.pack(Histories.of(HISTORIES)))
    steps = model.slow(encoding.hidden, encoding.batch)
    for row, history in enumerate(HISTORIES):
        alone = model.encode(model.pack(Histories.of([history]))).hidden
        torch.testing.assert_close(steps[:, row], literal_steps(model, alone), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("max_logits", [slow.MAX_LOGITS, 200])
def test_the_loss_equals_the_papers_equations(toy, monkeypatch, max_logits):
    monkeypatch.setattr(slow, "MAX_LOGITS", max_logits)
    weights = {
        "step_weight": 0.3,
        "continuity_weight": 0.7,
        "gate_weight": 0.5,
        "budget_weight": 0.9,
        "cost_weight": 0.05,
    }
    temperatures = {"base_temperature": 0.5, "temperature_decay": 1.5}
    model = build(
        "DSFrameSASRec", toy, SMALL, NO_DROPOUT, weights, temperatures, recipe="paper", initializer_range=0.3
    ).model
    batch = model.pack(Histories.of(HISTORIES))
    batch.targets = TARGETS
    steps = torch.stack(
        [literal_steps(model, model.encode(model.pack(Histories.of([each]))).hidden) for each in HISTORIES], 1
    )

    def head(table, states):
        return states @ table.weight[1:, :-1].T + table.weight[1:, -1]

    fast = F.cross_entropy(head(model.head.table, steps[0]), TARGETS - 1, reduction="none")
    logits = head(model.slow_head.table, steps)
    slow_losses = F.cross_entropy(logits.mean(0), TARGETS - 1, reduction="none")
    tempered = [logits[k] / (0.5 * 1.5 ** (2 - k)) for k in range(3)]
    step_loss = sum(F.cross_entropy(each, TARGETS - 1) for each in tempered)
    distributions = [torch.distributions.Categorical(logits=each) for each in tempered]
    continuity = sum(torch.distributions.kl_divergence(*distributions[k : k + 2]).mean() for k in range(2))
    labels = (slow_losses + 0.05 * (1 + 2) < fast + 0.05).float()
    gates = model.selector.gate(steps[0])[:, 0].sigmoid()
    gate_loss = F.binary_cross_entropy(gates, labels) + 0.9 * (gates.mean() - 0.4).abs()
    expected = fast.mean() + slow_losses.mean() + 0.3 * step_loss + 0.7 * continuity + 0.5 * gate_loss
    loss = model.packed_loss(batch)
    torch.testing.assert_close(loss, expected, atol=1e-4, rtol=1e-4)
    ours, theirs = (torch.autograd.grad(each, model.slow.step_embedding.weight)[0] for each in (loss, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


def test_the_selector_finds_the_requests_that_gain(toy):
    torch.manual_seed(0)
    selector = Selector(8, build("DSFrameSASRec", toy).model.settings(SelectorSettings), 2)
    optimizer = torch.optim.Adam(selector.parameters(), 0.01)
    for _ in range(200):
        states, fast = torch.randn(256, 8), 5 + torch.randn(256)
        gains = states[:, 0] > 0.25  # 40% of the requests
        optimizer.zero_grad()
        selector.loss(states, fast, fast - gains.float() + 0.3 * torch.randn(256)).backward()
        optimizer.step()
    states = torch.randn(2000, 8)
    assert roc_auc_score(states[:, 0] > 0.25, selector(states).detach()) > 0.97
    assert selector(states).sigmoid().mean().item() == pytest.approx(0.4, abs=0.05)


@pytest.fixture(scope="module", params=["DSFrameSASRec", "DSFrameBERT4Rec", "DSFramePlus"])
def fitted(request, toy):
    evaluator = build(request.param, toy, SMALL, epochs=3, rescorer_epochs=1)
    stages.fit(evaluator, None)
    return evaluator, evaluator.dataset.events.cases(TEST)


@pytest.mark.parametrize("budget", [0, 0.2, 0.4, 0.6, 1])
def test_the_budget_holds(fitted, budget):
    evaluator, cases = fitted
    unmasked = replace(evaluator.policy, mask_seen=False)
    queries = [Query(policy.routed("learned", budget)) for policy in (evaluator.policy, unmasked)]
    *learned, random = evaluator.run(cases, [*queries, Query(evaluator.policy.routed("random", budget))])
    assert [ranking.slow.mean() for ranking in learned] == pytest.approx([budget] * 2, abs=0.02 * (0 < budget < 1))
    assert random.slow.mean() == pytest.approx(budget, abs=0.1 * (0 < budget < 1))


@pytest.mark.parametrize("routing", ["learned", "random"])
def test_a_request_gets_the_same_route_and_list_alone(fitted, routing):
    evaluator, cases = fitted
    query = Query(evaluator.policy.routed(routing, 0.5), 10)
    (together,) = evaluator.run(cases, [query])
    for row in range(0, len(cases), 8):
        (alone,) = evaluator.run(cases[row : row + 1], [query])
        assert (alone.slow[0], alone.items[0].tolist()) == (together.slow[row], together.items[row].tolist())


def test_the_slow_system_runs_only_on_the_requests_routed_to_it(fitted):
    evaluator, cases = fitted
    model, served = evaluator.model, []
    system = model.slow if hasattr(model, "slow") else model.rescorer
    with system.register_forward_hook(lambda _, __, output: served.append(output.shape[-2])):
        evaluator.run(cases, [Query(evaluator.policy.routed("fast"))])
        assert served == []
        (ranking,) = evaluator.run(cases, [Query(evaluator.policy.routed("learned", 0.3))])
    assert sum(served) == ranking.slow.sum() > 0


def test_the_oracle_has_the_lowest_loss_at_its_budget(fitted):
    evaluator, cases = fitted
    paths = Paths(*evaluator.run(cases, path_queries(evaluator.policy, 10)))
    oracle, rng = paths.oracle(0.4), np.random.default_rng(0)
    learned = np.argsort(np.argsort(-paths.fast.gates)) < oracle.sum()
    rivals = [paths.mean(route, 10)["loss"] for route in (learned, *(rng.permutation(oracle) for _ in range(50)))]
    assert oracle.mean() == 0.4
    assert paths.mean(oracle, 10)["loss"] < min(rivals)


def test_the_routing_analysis_equals_evaluating_each_policy(toy):
    run = train("DSFrameSASRec", **toy, **SMALL)
    analysis = run.read("routing.json")
    for name in ("fast", "slow", "learned", "oracle"):
        tested, row = evaluate(run.path, routing=name).metrics["test"], analysis["policies"][name]
        assert (row["ndcg@10"], row["slow_rate"]) == pytest.approx((tested["ndcg@10"], tested["slow_rate"]))
        assert row["cost"] == pytest.approx(1 + analysis["steps"] * tested["slow_rate"])
    tested = evaluate(run.path, budget=0.7).metrics["test"]
    assert analysis["budgets"][7]["learned"]["ndcg@10"] == pytest.approx(tested["ndcg@10"])
    assert evaluate(run.path, route_threshold=1e-6).metrics["test"]["slow_rate"] == 1
    assert analysis["groups"]["length/common"]["slow_rate"] == run.metrics["groups"]["length"]["common"]["slow_rate"]


def test_the_documented_third_backbone_trains(toy, tmp_path):
    write_examples("ds-frame.md")
    run = train("my_backbone.py:DSFrameMean", **toy | SMALL | {"epochs": 12, "learning_rate": 0.02})
    assert run.metrics["test"]["hit@10"] > 0.7
    assert run.metrics["test"]["slow_rate"] == pytest.approx(0.4, abs=0.02)
    control, framed = (
        resolve({"model": f"my_backbone.py:{name}", "dataset": "toy"}) for name in ("Mean", "DSFrameMean")
    )
    assert control.values | {"model": ""} == {key: framed.values[key] for key in control.values} | {"model": ""}
    assert control.values["learner"] == "adamw"

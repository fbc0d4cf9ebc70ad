import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from recbole_ext.nn.basics import Dropout
from recbole_ext.nn.head import Head, ItemTable
from recbole_ext.nn.softmax import Softmax, draw_candidates
from recbole_ext.nn.top import top
from recbole_ext.settings.networks import HeadSettings


def make(kind="cosine", tied=True, n_items=300, count=700):
    torch.manual_seed(0)
    random.seed(0)
    settings = HeadSettings(head=kind, head_temperature=0.1, tied_head=tied, loss_type="CE", softmax_negatives=0)
    head = Head(settings, ItemTable(n_items, 8, 1.0), 1.0)
    return head, torch.randn(count, 8, requires_grad=True), torch.randint(1, n_items, (count,))


@pytest.mark.parametrize("negatives", [0, 40])
@pytest.mark.parametrize(("kind", "tied"), [("cosine", True), ("dot", True), ("dot", False)])
def test_the_chunked_loss_and_its_gradients_equal_torchs(kind, tied, negatives):
    head, states, targets = make(kind, tied)
    candidates = draw_candidates(targets, 300, negatives)
    softmax = Softmax(head, candidates)
    total, losses = softmax.cross_entropy(head.queries(states))

    logits = head.scores(head.queries(states))
    sampled = torch.full((300,), -torch.inf).index_fill(0, candidates.negatives, -candidates.log_q)
    logits = logits + torch.where(F.one_hot(targets, 300).bool(), 0, sampled)
    expected = F.cross_entropy(logits, targets, reduction="none")
    torch.testing.assert_close(losses, expected, atol=1e-4, rtol=1e-4)
    whole = softmax.log_probabilities(head.queries(states)[None], slice(None))
    torch.testing.assert_close(-whole[0, :, 0], expected, atol=1e-4, rtol=1e-4)
    inputs = [states, head.table.weight]
    for ours, torchs in zip(
        torch.autograd.grad(total, inputs), torch.autograd.grad(expected.sum(), inputs), strict=True
    ):
        torch.testing.assert_close(ours, torchs, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", ["cosine", "dot"])
def test_bfloat16_stays_close(kind):
    head, states, targets = make(kind)
    gradients = []
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            total, _ = Softmax(head, draw_candidates(targets, 300, 0)).cross_entropy(head.queries(states))
        gradients.append(torch.autograd.grad(total, head.table.weight)[0])
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.03 * gradients[0].norm()


def test_huge_logits_do_not_overflow():
    head, states, targets = make("dot")
    _, losses = Softmax(head, draw_candidates(targets, 300, 0)).cross_entropy(states * 100)
    expected = F.cross_entropy(head.scores(states * 100)[:, 1:], targets - 1, reduction="none")
    torch.testing.assert_close(losses, expected, atol=1e-2, rtol=1e-4)


def test_negatives_are_distinct_and_uniform():
    random.seed(0)
    draws = torch.stack([draw_candidates(torch.tensor([1]), 61, 12).negatives for _ in range(3000)])
    assert all(len(set(draw)) == 12 for draw in draws.tolist())
    chances = torch.bincount(draws.flatten(), minlength=61) / len(draws)
    assert chances[0] == 0
    assert chances[1:].tolist() == pytest.approx([0.2] * 60, abs=0.03)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.4)(torch.ones(200_001))
    assert float((dropped == 0).float().mean()) == pytest.approx(0.4, abs=0.005)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.01)


@given(st.integers(1, 900), st.integers(1, 30), st.sampled_from([1, 3, 50, 10**6]), st.integers(0, 99))
def test_top_equals_a_stable_sort(n, k, levels, seed):
    torch.manual_seed(seed)
    scores = torch.randint(levels, (6, n)).float().masked_fill(torch.rand(6, n) < 0.2, -torch.inf)
    values, columns = top(scores, k)
    expected = scores.sort(dim=1, descending=True, stable=True)
    assert torch.equal(values, expected.values[:, :k])
    assert torch.equal(columns[values.isfinite()], expected.indices[:, :k][values.isfinite()])

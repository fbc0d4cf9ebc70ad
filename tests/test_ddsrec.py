import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from support import NO_DROPOUT, SMALL, build, walks, write_dataset
from torch.nn import functional as F

from recbole_ext.data.events import TEST
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.interests import of_queries
from recbole_ext.nn.packing import pack
from recbole_ext.training import stages

LISTS = [[3, 1, 4, 15, 9, 26, 5, 35, 8, 9], [2, 6, 7], [5]]


def every_prefix(lists):
    batch = pack(Histories.of(lists), np.array([len(each) for each in lists]))
    batch.targets = torch.arange(1, len(batch.slots) + 1)
    return batch


@pytest.mark.parametrize("proxy_items", [1, 3])
def test_the_split_equals_a_literal_eq_1_on_each_prefix(toy, proxy_items):
    model = build("DDSRec", toy, SMALL, proxy_items=proxy_items, trend_threshold=0.1).model
    model.split.projection.data += 0.3 * torch.randn(16, 16)
    batch = every_prefix(LISTS)
    trend, discrete = (
        of_queries(mask, batch) for mask in model.split(model.item_embedding(batch.items.flatten()), batch)
    )
    prefixes = [history[:end] for history in LISTS for end in range(1, len(history) + 1)]
    for query, prefix in enumerate(prefixes):
        vectors = model.item_embedding(torch.tensor(prefix))
        proxy = (vectors[-proxy_items:] @ model.split.projection.T).mean(0)
        near = [*(F.cosine_similarity(vectors[:-1], proxy[None]) >= 0.1).tolist(), True]
        row = batch.items[batch.slots[query] // batch.width]
        assert row[trend[query] == 1].tolist() == [item for item, kept in zip(prefix, near, strict=True) if kept]
        assert row[discrete[query] == 1].tolist() == [item for item, kept in zip(prefix, near, strict=True) if not kept]


@pytest.mark.parametrize("options", [{}, {"trend_layers": 2}, {"trend_encoder": "convolution"}])
def test_the_trend_state_ignores_the_discrete_items(toy, options):
    model = build("DDSRec", toy, SMALL, options, initializer_range=0.3).model.eval()
    table, noise = model.item_embedding.weight.data, 0.1 * torch.randn(16)
    table[2], table[3], table[4], table[5] = table[1] + noise, -table[1], noise - table[1], table[1] - noise
    trend, discrete = model.interests(model.pack(Histories.of([[2, 3, 1], [2, 4, 1], [5, 3, 1]])))
    torch.testing.assert_close(trend[0], trend[1])
    torch.testing.assert_close(discrete[0], discrete[2])
    assert not torch.allclose(trend[0], trend[2]) and not torch.allclose(discrete[0], discrete[1])


def test_the_splits_gradient_reaches_w_s_and_not_the_item_table(toy):
    model, batch = build("DDSRec", toy, SMALL).model, every_prefix(LISTS)
    model.split(model.item_embedding(batch.items.flatten()), batch)[0].sum().backward()
    assert model.item_embedding.weight.grad is None
    assert torch.autograd.grad(model.packed_loss(batch), model.split.projection)[0].abs().sum() > 0


@pytest.mark.parametrize("adversary", ["reversal", "prior"])
def test_the_discriminator_descends_and_the_encoder_opposes_it(toy, adversary):
    branch = build(
        "DDSRec", toy, SMALL, NO_DROPOUT, adversary=adversary, category_weight=0, adversarial_weight=1
    ).model.disentanglers[0]
    unrelated = torch.randn(64, 4, requires_grad=True)
    labels = F.one_hot(unrelated.argmax(1), 9).float()
    optimizer = torch.optim.Adam(branch.discriminator.parameters(), 0.02)
    for _ in range(30):
        optimizer.zero_grad()
        branch.loss(torch.zeros(64, 4), unrelated.detach(), labels).backward()
        optimizer.step()
    inputs = [unrelated, branch.discriminator[0].weight]
    ours = torch.autograd.grad(branch.loss(torch.zeros(64, 4), unrelated, labels), inputs)
    plain = torch.autograd.grad(F.cross_entropy(branch.discriminator(unrelated), labels), inputs)
    torch.testing.assert_close(ours[1], plain[1])
    assert F.cosine_similarity(ours[0].flatten(), plain[0].flatten(), 0) < (-0.999 if adversary == "reversal" else -0.3)


def test_the_adversary_leaves_the_recommendation_gradient_alone(toy):
    model, batch = build("DDSRec", toy, SMALL, NO_DROPOUT).model, every_prefix(LISTS)
    weights = [model.item_embedding.weight, model.disentanglers[0].parts.weight]
    whole = torch.autograd.grad(model.packed_loss(batch), weights)
    category = torch.autograd.grad(model.encode_for_training(batch)[1], weights)
    plain = F.cross_entropy(model.scores(model.encode(batch))[:, 1:], batch.targets - 1)
    for total, own, expected in zip(whole, category, torch.autograd.grad(plain, weights), strict=True):
        torch.testing.assert_close(total - own, expected, atol=1e-4, rtol=1e-3)


def test_a_fresh_probe_reads_the_category_better_from_the_related_part(tmp_path):
    data = write_dataset(tmp_path, "walks", walks(600), lambda item: f"c{item // 10}")
    evaluator = build("DDSRec", data, SMALL, epochs=10, train_batch_size=256, learning_rate=0.01, eval_step=0)
    stages.fit(evaluator, None)
    model, cases = evaluator.model.eval(), evaluator.dataset.events.cases(TEST)
    with torch.no_grad():
        parts = model.disentanglers[0](model.interests(model.pack(cases.histories))[0])
    labels = evaluator.dataset.catalogue.item_categories[cases.targets, 0]
    related, unrelated = (
        cross_val_score(LogisticRegression(max_iter=500), part, labels, cv=3).mean() for part in parts
    )
    assert related > unrelated + 0.05


def test_a_targets_category_changes_no_prediction(toy):
    model = build("DDSRec", toy, SMALL).model.eval()
    batch = model.pack(Histories.of(LISTS))
    before = model.scores(model.encode(batch))
    batch.targets = torch.tensor([11, 31, 51])
    torch.testing.assert_close(model.scores(model.encode(batch)), before, atol=0, rtol=0)
    model.head.shrink = 0  # the shrinking head reads every candidate's categories, a target's no more than another's
    before = model.scores(model.encode(batch))
    model.head.categories.members[model.head.categories.offsets[batch.targets]] = 0
    torch.testing.assert_close(model.scores(model.encode(batch)), before, atol=0, rtol=0)


def test_shrinking_takes_out_the_categories_mean_vectors(toy):
    evaluator = build("DDSRec", toy, SMALL, category_shrink=0.5)
    head = evaluator.model.head
    shares, vectors = torch.tensor(evaluator.dataset.catalogue.category_weights.toarray()).float(), head.vectors()
    centres = shares.T @ vectors / shares.sum(0)[:, None]
    torch.testing.assert_close(head.served_vectors(), vectors - 0.5 * shares @ centres)


@pytest.mark.parametrize("threshold", [-1, 1])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"trend_encoder": "convolution"},
        {"sequence_disentanglement": False},
        {"representation_disentanglement": False},
    ],
)
def test_empty_parts_and_items_without_categories_are_safe(tmp_path, threshold, options):
    data = write_dataset(tmp_path, "walks", walks(), lambda item: "" if item % 2 else f"c{item % 3}")
    model = build("DDSRec", data, SMALL, options, trend_threshold=threshold).model
    model.packed_loss(every_prefix(LISTS)).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())

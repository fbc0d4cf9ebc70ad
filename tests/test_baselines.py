"""The sequential baselines, each against a literal version of its equations. test_models.py has their contract."""

import copy
import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import EVERY_TARGET, LIGHT, NO_DROPOUT, SMALL, build, interrupt, whole_epoch
from torch.nn import functional as F

from recbole_ext import resume, train
from recbole_ext.data.events import TRAIN
from recbole_ext.models.contrast import Partners, info_nce
from recbole_ext.nn import swing
from recbole_ext.nn.histories import TIME, Histories
from recbole_ext.nn.packing import pack
from recbole_ext.storage import checkpoints

ITEMS = [3, 1, 4, 15, 9]


def model_of(name, toy, **settings):
    return build(name, toy, SMALL, NO_DROPOUT, EVERY_TARGET, initializer_range=0.3, **settings).model.eval()


def encoded(model, times=range(7)):
    """ITEMS is the second query, and shares its row with another history."""
    histories = replace(Histories.of([[7, 8], ITEMS]), columns={TIME: torch.tensor(times, dtype=torch.float64)})
    return model.encode(model.pack(histories))


def causal(length):
    return torch.full((length, length), -1e9).triu(1)[None, None]


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("window", "every_slot"), [(8, False), (9, True)])
def test_bsarec_filters_as_the_fourier_transform_of_the_padded_window_does(toy, window, every_slot):
    model = model_of("BSARec", toy, MAX_ITEM_LIST_LENGTH=window)
    model.every_slot, encoder = every_slot, model.encoder
    hidden = encoder.norm(model.item_embedding(torch.tensor(ITEMS)) + encoder.order.embedding.weight[:5].flip(0))
    for layer, rescaler in zip(encoder.layers, model.rescalers, strict=True):
        spectrum = torch.fft.rfft(F.pad(hidden, (0, 0, window - 5, 0)), dim=0)
        low = torch.fft.irfft(spectrum[:3], window, dim=0)[-5:]
        filtered = rescaler.norm(hidden + low + rescaler.beta**2 * (hidden - low))
        hidden = layer.transform(0.7 * filtered + 0.3 * layer.attend(hidden, layer.remember(hidden, causal(5))))
    assert_close(encoded(model).states[1], hidden[-1])


def test_hstu_follows_its_equations(toy):
    model, times = model_of("HSTU", toy), 1.6e9 + np.array([0, 0, 5, 86_400, 1e7])
    hidden = model.item_embedding(torch.tensor(ITEMS)) * 4 + model.order.embedding.weight[:5]
    for unit in model.units:
        unit.by_distance.data.normal_()
        unit.by_gap.data.normal_()
        gates, *parts = F.silu(F.layer_norm(hidden, [16], eps=1e-6) @ unit.parts.weight.T).chunk(4, 1)
        values, queries, keys = (each.view(5, 2, 8) for each in parts)
        attended = torch.zeros(5, 2, 8)
        for earlier, later in itertools.combinations_with_replacement(range(5), 2):
            gap = int(math.log(max(1, times[later] - times[earlier])) / 0.301)
            logits = (queries[later] * keys[earlier]).sum(1) + unit.by_distance[later - earlier] + unit.by_gap[gap]
            attended[later] += F.silu(logits)[:, None] / 50 * values[earlier]
        hidden = hidden + unit.output(F.layer_norm(attended.flatten(1), [16], eps=1e-6) * gates)
    assert_close(encoded(model, [2e9, 2e9, *times]).states[1], hidden[-1])


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6))
def test_info_nce_has_no_negative_with_the_same_target(targets):
    count, generator = len(targets), torch.Generator().manual_seed(0)
    states, losses = torch.randn(2 * count, 3, generator=generator), []
    for row, state in enumerate(states):
        rivals = [other for other in range(2 * count) if targets[other % count] != targets[row % count]]
        losses.append(F.cross_entropy(states[[(row + count) % (2 * count), *rivals]] @ state / 2, torch.tensor(0)))
    assert_close(info_nce(*states.chunk(2), torch.tensor(targets), 2), torch.stack(losses).mean())


@pytest.mark.parametrize("baskets", [False, True])
def test_partners_are_all_the_training_histories_with_that_target(toy, baskets):
    events = build("DuoRec", toy, SMALL, baskets=baskets).dataset.events
    if baskets:  # of two events each
        places = np.arange(len(events))
        events = replace(events, heads=places - (places - events.starts) % 2)
    targets = events.targets(TRAIN)
    drawn = Partners(events).draw(torch.tensor([5, 9]).repeat(500))
    for offset, item in enumerate([5, 9]):
        assert set(drawn.ends[offset::2]) == set(events.history_ends(targets[events.items[targets] == item]))


def test_duorec_adds_its_contrast_to_sasrecs_loss(toy, monkeypatch):
    model, others = model_of("DuoRec", toy), Histories.of([[20, 21], [30], [40, 41, 42]])
    monkeypatch.setattr(model.partners, "draw", lambda _: others)
    batch = replace(pack(Histories.of([ITEMS]), np.array([3])), targets=torch.tensor([15, 9, 2]))
    states = model.encode(batch).states
    contrast = info_nce(states, model.encode(model.pack(others)).states, batch.targets, 10)
    assert_close(model.packed_loss(batch), model.next_item_loss(states, batch.targets) + 0.1 * contrast)


def test_lares_runs_its_core_on_the_mean_of_the_state_and_the_input(toy):
    model = model_of("LARES", toy)
    encoder, alone = model.encoder, model.pack(Histories.of([ITEMS]))
    inputs, state = (
        encoder.first(model.item_embedding(torch.tensor(ITEMS)), alone, True).hidden,
        encoder.fixed_noise[:5],
    )
    for _ in range(4):
        state = encoder.norm((state + inputs) / 2)
        for layer in encoder.core:
            state = layer(state, layer.remember(state, causal(5)))
    assert_close(encoded(model).states[1], state[-1])
    assert encoder.fixed_noise.abs().max() <= 9 and encoder.fixed_noise.std() == pytest.approx(2.96, abs=0.25)
    steps, rng = [model.drawn_steps() for _ in range(3000)], np.random.default_rng(0)
    expected = np.minimum(1 + rng.poisson(rng.lognormal(math.log(4) - 0.125, 0.5, 10**5)), 12)
    assert (min(steps), max(steps)) == (1, 12) and np.mean(steps) == pytest.approx(expected.mean(), abs=0.15)


def test_laress_second_stage_has_the_gradient_of_its_equation(toy, monkeypatch):
    monkeypatch.setattr("recbole_ext.models.lares.LEARNABLE", 30)
    evaluator = build("LARES", toy, SMALL, NO_DROPOUT, LIGHT["LARES"], initializer_range=0.3)
    model, batch = evaluator.model.eval(), whole_epoch(evaluator)
    reference = copy.deepcopy((model.item_embedding, model.encoder, model.head))
    for weight in model.encoder.parameters():
        weight.data += 0.05 * torch.randn_like(weight)

    def rollouts(table, encoder, head):
        torch.manual_seed(0)
        starts = [encoder.noise(torch.empty(batch.items.numel(), 16)) for _ in range(4)]
        steps = torch.stack([torch.stack(encoder(table(batch.items.flatten()), batch, 2, each)) for each in starts])
        log_p = (head.queries(steps[:, :, batch.slots]) @ head.vectors()[1:].T).log_softmax(-1)
        own = log_p[:, :, range(len(batch.slots)), batch.targets - 1]
        return own, (log_p > own[..., None]).sum(-1)[:, -1]

    (before, earlier_ranks), (now, ranks) = (
        rollouts(*reference),
        rollouts(model.item_embedding, model.encoder, model.head),
    )
    kept, rewards, delta = (earlier_ranks[:3] < 30).any(0), (ranks < 10).float(), before.detach() - now
    advantages = ((rewards - rewards.mean(0)) / rewards.std(0)).nan_to_num()
    expected = (-advantages[:, None] * now + delta.exp() - delta - 1)[..., kept].mean()
    assert 0 < kept.sum() < len(kept) and advantages[:, kept].any()
    torch.manual_seed(0)
    weights = list(model.parameters())
    assert_close(*(torch.autograd.grad(loss, weights) for loss in (model.policy_loss(batch, reference), expected)))


def test_laress_second_stage_changes_the_weights_and_resumes_exactly(toy, monkeypatch):
    settings = toy | SMALL | LIGHT["LARES"] | {"epochs": 1, "policy_epochs": 2, "baselines": False}
    runs = [train("LARES", **settings | changes) for changes in ({"policy_epochs": 0}, {})]
    interrupt(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train("LARES", **settings, output_dir="stopped")
    first_stage, both, resumed = (
        checkpoints.load(run.path / "model.pt", "model")["weights"]["item_embedding.weight"]
        for run in (*runs, resume("stopped"))
    )
    assert torch.equal(both, resumed) and 0 < (both - first_stage).abs().max() < 0.02


@given(st.lists(st.sets(st.integers(1, 7), min_size=1), min_size=1, max_size=10))
def test_swing_neighbours_are_those_of_its_formula(baskets):
    similarity = np.zeros((8, 8))
    for one, other in itertools.combinations(baskets, 2):
        for i, j in itertools.permutations(one & other, 2):
            weight = ((len(one) + 5) * (len(other) + 5)) ** 0.3 * (len(one & other) + 1)
            similarity[i, j] += sum(j in each for each in baskets) ** -0.5 / weight
    users, items = np.array([(user, item) for user, basket in enumerate(baskets) for item in basket] * 2).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(swing, "BLOCK", 5)
        patch.setattr(swing, "MAX_PAIRS", 40)
        found = swing.swing_neighbours(users, items, 8, 3)
    best = -np.sort(-similarity)[:, :3]
    assert np.allclose(np.take_along_axis(similarity, found, 1), best) and not found[best == 0].any()


@pytest.fixture
def mancar(toy, request):
    settings = {"initializer_range": 0.3, "trigger_items": getattr(request, "param", 4)}
    evaluator = build("ManCAR", toy, SMALL, NO_DROPOUT, EVERY_TARGET, settings)
    evaluator.adapter.loader()
    return evaluator.model.eval()


@pytest.mark.parametrize(("mancar", "triggers"), [(4, ITEMS[1:]), (0, [])], indirect=["mancar"])
def test_mancar_reasons_after_the_neighbours_and_the_history(mancar, triggers):
    mancar.neighbours[9, 2:] = 0
    encoder, table, context = mancar.encoder, mancar.item_embedding, mancar.neighbours[triggers, :7].flatten()
    history = table(torch.tensor(ITEMS)) + encoder.order.embedding.weight[:5].flip(0)
    inputs, expected = encoder.norm(torch.cat([table(context[context > 0]), history])), []
    prefix = len(inputs)
    assert not triggers or 15 < prefix < 33
    for step in range(6):
        hidden, bias = inputs, causal(len(inputs))
        bias[..., :prefix] = 0
        for layer in encoder.layers:
            hidden = layer(hidden, layer.remember(hidden, bias))
        expected.append(hidden[-1])
        fed_back = F.normalize(hidden[-1], dim=0) * table.weight[1:].norm(dim=1).mean()
        inputs = torch.cat([inputs, encoder.norm(fed_back + mancar.step_embedding[step % 5])[None]])
    assert_close(mancar.reason(encoded(mancar))[:, 1], torch.stack(expected))


def test_mancars_loss_and_halting_follow_their_equations(mancar):
    histories, targets = [[7, 8], ITEMS, [30], [40, 2]], torch.tensor([int(mancar.neighbours[8, 1]), 50, 3, 12])
    mancar.neighbours[30, 4:] = 0
    batch = replace(mancar.pack(Histories.of(histories)), targets=targets)
    logits = mancar.head.queries(mancar.reason(mancar.encode(batch))) @ mancar.head.vectors().T
    log_p, loss = logits[..., 1:].log_softmax(-1), 0
    for t, (row, target) in itertools.product(range(1, 7), enumerate(targets.tolist())):
        taught = [target, *(each for each in mancar.neighbours[histories[row][-1]].tolist() if each not in (0, target))]
        q = (-torch.arange(len(taught)) / (6 - t + 1)).softmax(0)
        loss += F.cross_entropy(logits[t - 1, row, 1:] / t**2, torch.tensor(target - 1)) / 6
        loss += (q * (q.log() - log_p[t - 1, row, np.array(taught) - 1])).sum()
    assert_close(mancar.packed_loss(batch), loss / 4)

    moves, stops = (log_p[:-1].exp() * (log_p[:-1] - log_p[1:])).sum(-1).detach(), set()
    for limit in (0, float(moves.quantile(0.5)), float(moves.quantile(0.2)), 1e9):
        mancar.options.halting_divergence = limit
        last = [next((t for t in range(1, 6) if moves[t - 1, row] < limit), 5) for row in range(4)]
        assert_close(mancar.scores(mancar.encode(batch)), logits[last, range(4)])
        stops |= set(last)
    assert len(stops) > 2


def test_mancars_graph_holds_no_validation_or_test_event(toy):
    evaluator = build("ManCAR", toy, SMALL)
    events, graphs = evaluator.dataset.events, []
    for items in (events.items, np.where(events.phases > TRAIN, 1, events.items)):
        evaluator.model.note_training(replace(events, items=items))
        graphs.append(evaluator.model.neighbours.clone())
    assert torch.equal(*graphs) and graphs[0].any()

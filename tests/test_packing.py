import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import SMALL, build, walks, write_dataset

from recbole_ext.data.batches import PackedLoader
from recbole_ext.data.events import TRAIN
from recbole_ext.data.windows import overlapping_windows, prefix_windows
from recbole_ext.nn.histories import Histories
from recbole_ext.nn.packing import pack

histories = st.lists(st.lists(st.integers(1, 99), min_size=1, max_size=40), min_size=1, max_size=30)


def sequence_at(batch, slot):
    return batch.items.flatten()[slot - batch.positions.flatten()[slot] : slot + 1].tolist()


@given(histories, st.integers(0, 1))
def test_a_pack_holds_each_history_whole_and_apart(lists, appended):
    batch = pack(Histories.of(lists), appended=appended)
    assert [sequence_at(batch, slot) for slot in batch.slots] == [history + [0] * appended for history in lists]
    assert batch.from_grid(batch.visible(batch.columns)).sum(1).tolist() == [len(each) + appended for each in lists]
    values = torch.arange(len(lists), dtype=torch.float32)[:, None]
    assert torch.equal(batch.from_grid(batch.to_grid(values)), values)


def test_hardly_a_slot_is_wasted():
    lengths = np.minimum(np.random.default_rng(0).geometric(0.15, 300) + 2, 50)
    batch = pack(Histories.of([[1] * length for length in lengths]))
    assert batch.n_items / batch.items.numel() > 0.95


def spans_of(lengths):
    stops = np.cumsum(lengths)
    return stops - lengths, stops - lengths + 1, stops


@given(st.lists(st.integers(2, 90), min_size=1, max_size=8), st.integers(1, 20), st.floats(0, 0.95), st.integers(0, 9))
def test_windows_train_on_every_target_once_with_the_promised_context(lengths, width, overlap, seed):
    spans = spans_of(np.array(lengths))
    windows = overlapping_windows(spans, width, overlap, np.random.default_rng(seed))
    context = width - max(1, round(width * (1 - overlap)))
    targets = []
    for begin, end, queries in zip(windows.begins, windows.ends, windows.queries, strict=True):
        start = spans[0][np.searchsorted(spans[0], end - 1, side="right") - 1]
        assert start <= begin and 1 <= queries <= end - begin <= width
        assert begin == start or end - queries - begin >= context
        targets += range(end - queries + 1, end + 1)
    assert targets == [target for _, first, stop in zip(*spans, strict=True) for target in range(first, stop)]


def test_window_offsets_and_prefix_ends_change_with_the_epoch():
    spans = spans_of(np.array([200] * 20))
    first, second = (overlapping_windows(spans, 50, 0.5, np.random.default_rng(seed)).ends for seed in (0, 1))
    assert set(first) != set(second)
    first, second = (prefix_windows(spans, 50, 3.0, np.random.default_rng(seed)) for seed in (0, 1))
    assert set(first.ends) != set(second.ends)
    assert (first.ends - first.begins).sum() / 4000 == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize("model", ["FastSASRec", "FastBERT4Rec"])
def test_the_loader_pairs_each_history_with_its_next_training_event(model, tmp_path):
    lists = walks(30, noise=0, lengths=(5, 30))
    data = write_dataset(tmp_path, "walks", lists)
    evaluator = build(model, data, SMALL, MAX_ITEM_LIST_LENGTH=8, train_batch_size=64, prefix_passes=100)
    feed, count = evaluator.model.feed, 0
    for batch in PackedLoader(evaluator.config, evaluator.dataset.view(TRAIN), feed, 0.5):
        assert torch.equal(batch.targets, batch.items.flatten()[batch.slots - feed.appended] % 60 + 1)
        count += len(batch.targets)
    assert count == sum(len(history) - 3 for history in lists)


@pytest.mark.parametrize(("settings", "n_batches"), [({}, 19), ({"train_batch_size": 2048}, 1)])
def test_a_batch_size_that_is_given_is_obeyed_on_small_data(tmp_path, settings, n_batches):
    data = write_dataset(tmp_path, "walks", walks(200, lengths=(9, 10)))  # 1,200 targets
    assert len(build("FastSASRec", data, settings).adapter.loader()) == n_batches

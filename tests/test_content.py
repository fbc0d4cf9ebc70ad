"""Titles, item vectors and times: what they add, what they must not leak, and new items."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from support import SMALL, build, walks, write_dataset

from recbole_ext.conversion.vectors import read_vectors
from recbole_ext.data.content import content_vectors, folded_in
from recbole_ext.data.events import TEST, VALID
from recbole_ext.data.words import occurrences, tf_idf, words_of
from recbole_ext.errors import UserError
from recbole_ext.evaluation.evaluator import Query
from recbole_ext.models.growing import with_new_items
from recbole_ext.nn.bags import Bags
from recbole_ext.nn.histories import TIME, Histories
from recbole_ext.nn.time_evidence import DAY, HALF_LIVES, TimeEvidence
from recbole_ext.ranking.pipeline import Ranker
from recbole_ext.runs.identity import identity
from recbole_ext.settings.resolve import resolve
from recbole_ext.storage.checkpoints import snapshot
from recbole_ext.training import stages

QUICK = SMALL | {"epochs": 4, "train_batch_size": 256, "rescorer_epochs": 1, "rescore_candidates": 30, "budget": 1}
QUICK |= {"content_size": 64, "rescorer_size": 16}
START, BY_TIME = 1_600_000_000, {"eval_args": {"split": {"TS": [0.8, 0.1, 0.1]}}}


def brand_log(n_users=500, seed=0):
    """Each user keeps to one of 30 brands of 10 items. The last of each brand is launched after training ends."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(n_users):
        brand, days = rng.integers(30), np.sort(rng.choice(1000, 5, replace=False))
        items = rng.choice(9, 5, replace=False)
        items[-1] = 9 if days[-1] > 920 else items[-1]
        rows += [(f"u{user}", f"i{brand:02}{item}", START + DAY * day) for item, day in zip(items, days, strict=True)]
    return pd.DataFrame(rows, columns=["user_id:token", "item_id:token", "timestamp:float"])


def write_shop(path, log):
    (path / "shop").mkdir(parents=True)
    log.to_csv(path / "shop" / "shop.inter", sep="\t", index=False)
    rows = [f"i{brand:02}{item}\tBrand{brand} kind{item % 3}\n" for brand in range(30) for item in range(10)]
    (path / "shop" / "shop.item").write_text("item_id:token\ttitle:token\n" + "".join(rows))
    return {"dataset": "shop", "data_path": str(path), "new_items": True}


def fitted(data, **settings):
    evaluator = build("DSFramePlus", data, QUICK, settings)
    stages.fit(evaluator, None)
    return evaluator


def lists_of(evaluator, k=10):
    cases = evaluator.dataset.events.cases(TEST)
    return cases, evaluator.run(cases, [Query(evaluator.policy, k)])[0]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return fitted(write_shop(tmp_path_factory.mktemp("shop"), brand_log()), **BY_TIME)


@pytest.mark.parametrize(
    ("title", "words"),
    [
        ("L'Oréal  PARIS: Ｘ2-Cream &amp; Gel", ["loréal", "paris", "x2", "cream", "gel"]),
        ("Зелёный ЧАЙ", ["зелёный", "чай"]),
        ("हरी चाय", ["हरी", "चाय"]),
        ("有机绿茶500g", ["有机", "机绿", "绿茶", "500g"]),
        ("茶", ["茶"]),
        ("", []),
    ],
)
def test_titles_in_any_script_have_words(title, words):
    assert words_of([title]) == [words]


@given(st.lists(st.lists(st.sampled_from("abcdefgh"), min_size=1), min_size=2, max_size=8))
def test_the_cosines_of_titles_are_scikit_learns(titles):
    ours, theirs = tf_idf(occurrences(titles)), TfidfVectorizer(analyzer=list, binary=True).fit_transform(titles)
    apart = ~np.eye(len(titles), dtype=bool)
    np.testing.assert_allclose((ours @ ours.T).toarray()[apart], (theirs @ theirs.T).toarray()[apart], atol=1e-6)


@given(st.integers(0, 999), st.integers(0, 6))
def test_matching_bags_equals_dense_products(seed, n_members):
    torch.manual_seed(seed)
    dense = torch.rand(9, n_members) * (torch.rand(9, n_members) < 0.4)
    items, rows, past, values = (
        torch.randint(9, (3, 4)),
        torch.randint(3, (7,)),
        torch.randint(9, (7,)),
        torch.rand(7, 2),
    )
    expected = torch.einsum("bcm,hm,hb,hd->bcd", dense[items], dense[past], torch.eye(3)[rows], values)
    torch.testing.assert_close(Bags(sp.csr_array(dense.numpy())).match(items, rows, past, values), expected)


@given(st.integers(0, 999))
def test_recent_sales_are_the_decayed_count_up_to_the_latest_event(seed):
    rng = np.random.default_rng(seed)
    items, days = rng.integers(1, 5, 60), np.sort([0, 400, *rng.integers(400, size=58)])
    evidence, now = TimeEvidence(after_training=False), int(rng.integers(400))
    evidence.fit(np.zeros(60), items, days * float(DAY))
    history = Histories(
        torch.tensor([1]), np.array([0]), np.array([1]), None, {TIME: torch.tensor([now * DAY]).double()}
    )
    expected = [
        [(0.5 ** ((now - days[(items == item) & (days <= now)]) / life)).sum() for life in HALF_LIVES]
        for item in range(6)
    ]
    sales = evidence(torch.arange(6)[None], history)[0, :, : len(HALF_LIVES)].expm1() / 4
    np.testing.assert_allclose(sales, expected, rtol=0.01, atol=1e-4)


def test_a_folded_in_item_gets_the_vector_of_its_twin(shop):
    catalogue = shop.dataset.catalogue
    vectors, known = content_vectors(catalogue, 64), np.arange(len(catalogue.titles))
    twins = known[1::10]  # each has the title of the item three places on
    every = folded_in(catalogue, np.delete(known, twins), np.delete(vectors, twins, 0))
    assert torch.cosine_similarity(torch.tensor(every[twins]), torch.tensor(vectors[twins + 3])).min() > 0.9


def test_new_items_are_found_by_their_titles_and_earn_nothing_for_being_new(shop):
    cases, ranking = lists_of(shop)
    new = shop.dataset.events.training_counts(shop.dataset.item_num) == 0
    assert new[cases.targets].sum() > 50 and (ranking.ranks[new[cases.targets]] <= 10).mean() > 0.8
    # Most test targets are new here, but the one new item of a brand has no more claim than its unseen others.
    assert new[ranking.items[:, 0]].mean() < 0.5
    assert shop.model.inputs_read == ("ids", "titles", "times")


def test_under_the_time_split_no_list_depends_on_its_target_or_on_a_later_event(tmp_path, shop):
    log = brand_log()
    times = log["timestamp:float"].copy()
    late = times > times.quantile(0.95)
    log.loc[late, "item_id:token"], log.loc[late, "timestamp:float"] = "i003", times[late] + 90 * DAY
    (cases, before), (_, after) = lists_of(shop), lists_of(fitted(write_shop(tmp_path, log), **BY_TIME))
    event_times = shop.dataset.events.times
    untouched = event_times[cases.histories.ends - 1] <= times.quantile(0.95)
    assert (untouched & (event_times[cases.events] > times.quantile(0.95))).sum() > 50
    assert np.array_equal(before.items[untouched], after.items[untouched])
    assert not np.array_equal(before.items, after.items)


def test_under_the_time_split_the_slow_system_is_fitted_on_the_latest_events(shop):
    early = shop.model.early_events(shop.dataset.events)
    assert early.times[early.phases == 0].max() < early.times[early.phases == VALID].min()


def test_a_fitted_model_takes_newly_listed_items(shop):
    n_items = shop.dataset.item_num
    grown = with_new_items(shop.adapter, ["fresh", "blank"], ["Brand7 kind1", ""], [["unheard"], []])
    ranker, number = Ranker(grown), shop.dataset.field2token_id["item_id"]
    histories = Histories.of([[number[f"i{brand:02}{item}"] for item in range(4)] for brand in (7, 8)])
    with torch.no_grad():
        lists = ranker.rank(ranker.score(histories), shop.policy, 7).items
        torch.testing.assert_close(ranker.score(histories).scores[:, :n_items], shop.ranker.score(histories).scores)
    assert n_items in lists[0] and n_items not in lists[1] and n_items + 1 not in lists
    assert shop.dataset.item_num == n_items


def test_a_model_of_ids_alone_refuses_new_items(toy):
    with pytest.raises(UserError, match="item_vectors=auto"):
        with_new_items(build("FastSASRec", toy, SMALL).adapter, ["a"], ["A"], [[]])


def test_a_users_vectors_let_any_model_rank_new_items(tmp_path):
    data = write_shop(tmp_path, brand_log()) | {"title_column": None}
    ids, brands = [f"i{item:03}" for item in range(300)], np.random.default_rng(0).normal(size=(30, 40))
    np.savez(tmp_path / "v.npz", ids=ids, vectors=brands.repeat(10, 0) + 3)
    hits = []
    for vectors in ("none", str(tmp_path / "v.npz")):
        evaluator = build("FastSASRec", data, SMALL, BY_TIME, epochs=6, train_batch_size=128, item_vectors=vectors)
        stages.fit(evaluator, None)
        cases, ranking = lists_of(evaluator)
        hits.append((ranking.ranks[cases.targets % 10 == 0] <= 10).mean())
    assert hits[0] < 0.1 < 0.7 < hits[1] and evaluator.model.inputs_read == ("ids", "vectors")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", 'item_id,embedding,title\n007,"[1.5, 2]",A\nb,"[0, -1]",B\nother,"[1, 1]",C\n'),
        ("v.csv", "Product ID;0;1\nb;0;-1\n\n007;1,5;2\n"),
        ("v.tsv", "item_id\tvector\n007\t1.5 2\nb\t0 -1\n"),
        ("v.jsonl", '{"item_id": "007", "vector": [1.5, 2]}\n{"item_id": "b", "vector": [0, -1]}\n'),
    ],
)
def test_a_file_of_vectors_is_read_however_it_is_laid_out(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_vectors(tmp_path / name, ["[PAD]", "007", "a", "b"]).tolist() == [[0, 0], [1.5, 2], [0, 0], [0, -1]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("v.csv", "item_id,vector\na,1 2\nb,1\n", "vector of 'b'"),
        ("v.csv", "item_id,vector\na,1 nan\n", "vector of 'a'"),
        ("v.csv", "item_id,vector\nz,1 2\n", "none of the dataset's items"),
        ("v.csv", "x,y\n1,2\n", "no column of item ids"),
        ("v.npz", "text", "np.savez"),
    ],
)
def test_a_bad_file_of_vectors_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=cause):
        read_vectors(tmp_path / name, ["[PAD]", "a", "b"])


def test_one_item_with_many_categories_adds_only_its_own_pairs(tmp_path):
    def size(folder, categories):
        model = build("DSFramePlus", write_dataset(tmp_path / folder, "w", walks(), categories), SMALL).model
        return sum(each.numel() for each in (*model.buffers(), *model.parameters()))

    many = " ".join(f"x{number}" for number in range(2000))
    assert size("a", lambda item: f"c{item % 3} {many * (item == 5)}") - size("b", lambda item: f"c{item % 3}") <= 4000


def test_the_slow_system_reads_no_further_back_than_evidence_events(shop):
    model, count = shop.model, shop.model.rescorer_settings.evidence_events
    items, scores = torch.randint(1, 300, (200_000,)), torch.randn(1, 301)
    whole, latest = (Histories(items, np.array([begin]), np.array([200_000])) for begin in (0, 200_000 - count))
    with torch.no_grad():
        assert torch.equal(model.shortlist(whole, scores).features, model.shortlist(latest, scores).features)


def test_the_sales_by_day_survive_saving(shop):
    again = build("DSFramePlus", shop.config.settings.saved_values).model
    again.load_state_dict(snapshot(shop.model)["weights"])
    assert (
        torch.equal(again.evidence.times.sales, shop.model.evidence.times.sales) and len(again.evidence.times.keys) > 99
    )


@pytest.mark.parametrize(
    "content",
    [
        b"id:token\ttitle:token\ni001\tA\n",
        b'item_id:token\ttitle:token\ni001\t"A\ni002\tB\n',
        b"item_id:token\ttitle:token\ni001\tCaf\xe9\n",
    ],
)
def test_an_unreadable_item_file_stops_only_a_run_that_asks_for_it(tmp_path, caplog, content):
    data = write_dataset(tmp_path, "w", walks(20), None)
    (tmp_path / "w" / "w.item").write_bytes(content)
    assert build("DSFramePlus", data, SMALL).model.inputs_read == ("ids", "times")
    assert "Titles and categories are off" in caplog.text
    with pytest.raises(UserError, match=r"w\.item"):
        build("DSFramePlus", data, SMALL, title_column="title")


def test_compare_tells_two_versions_of_a_file_of_vectors_apart(tmp_path, toy):
    identities = []
    for number in (1, 20):
        (tmp_path / "v.csv").write_text(f"item_id,vector\ni001,{number} 2\n")
        identities.append(identity(resolve(toy | {"model": "FastSASRec", "item_vectors": "v.csv"})))
    assert identities[0] != identities[1] and identities[0]["item_vectors"] == str(tmp_path / "v.csv")

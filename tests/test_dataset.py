import numpy as np
import pytest
from support import write_dataset

from recbole_ext import UserError
from recbole_ext.data.events import TEST, TRAIN
from recbole_ext.runs.execution import load_dataset
from recbole_ext.settings.resolve import resolve

HEADER = "user_id:token\titem_id:token\ttimestamp:float\n"
ROWS = "".join(f"{user}\t{item}\t{time}\n" for user in "uv" for time, item in enumerate("abcd"))


@pytest.fixture
def load(tmp_path):
    def load(inter=None, item=None, model="SASRec", dataset="d", **settings):
        (tmp_path / dataset).mkdir(exist_ok=True)
        for suffix, text in (("inter", inter), ("item", item)):
            if text is not None:
                content = text if isinstance(text, bytes) else text.encode()
                (tmp_path / dataset / f"{dataset}.{suffix}").write_bytes(content)
        return load_dataset(resolve({"model": model, "dataset": dataset, "data_path": tmp_path} | settings))

    return load


def history(dataset, user="u"):
    events = dataset.events
    return dataset.item_tokens[events.items[dataset.user_tokens[events.users] == user]].tolist()


def rows_of(items, times):
    return HEADER + "".join(f"u\t{item}\t{time}\n" for item, time in zip(items, times, strict=True))


def test_times_are_exact_and_ties_keep_the_order_of_the_file(load):
    times = 1_600_000_000 + np.array([3, 2, 1, 1, 1, 0])  # float32 cannot tell them apart
    assert history(load(rows_of("abedcf", times))) == list("fedcba")


@pytest.mark.parametrize(("keep", "expected"), [("first", "zyxw"), ("last", "zxyw")])
def test_removing_duplicates_keeps_ties_in_order(load, keep, expected):
    assert history(load(rows_of("zyxyw", [5] * 5), rm_dup_inter=keep, baskets=False)) == list(expected)


def test_ids_are_text(load):
    ids = ["NA", "null", "None", "007", "7", "1.10", "1.1", "#1", "é"]
    assert history(load(rows_of(ids, range(9)))) == ids


def test_ids_do_not_depend_on_the_order_of_the_file(load):
    forward, backward = load(HEADER + ROWS), load(HEADER + "".join(ROWS.splitlines(True)[::-1]))
    assert forward.fingerprint == backward.fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
        (HEADER + ROWS).replace("\n", "\t\n"),
        HEADER + "\n" + ROWS + "\n\t\t\n   \n",
        (HEADER + ROWS).rstrip(),
    ],
)
def test_files_as_editors_save_them(load, text):
    assert load(text).fingerprint == load(HEADER + ROWS).fingerprint


def test_a_row_without_an_id_is_reported(load, caplog):
    assert len(load(HEADER + ROWS + "u\t\t9\n").events) == 8
    assert "line 10: rows without item_id are left out (1 in all)" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n" + HEADER + ROWS, "header"),
        (HEADER, "no interactions"),
        ("user_id,item_id,timestamp\nu,a,1\n", "line 1.*recbole-ext convert"),
        (HEADER.replace("\t", "\t\t", 1) + ROWS.replace("\t", "\t\t", 1), "line 1"),
        ((HEADER + ROWS).replace("\t", ","), "line 1.*field_separator"),
        (HEADER.replace("item_id", "itemid") + ROWS, "no column 'item_id'.*Did you mean 'itemid'"),
        (HEADER.replace("timestamp", "when") + ROWS, "no column 'timestamp'.*order=TO"),
        (HEADER.replace("item_id:token", "item_id:float") + "u\t1\t1\n", "should have the type token"),
        (HEADER + ROWS + "u\ta\tyesterday\n", "line 10: 'yesterday'"),
        (HEADER + "u\ta\nu\tb\n", "'timestamp' is empty"),
        (HEADER + ROWS + "u\ta\0b\t9\n", "line 10 holds a NUL"),
        (HEADER + ROWS + 'u\t"a\t9', "line 10: a quote"),
        pytest.param("\t".join(f"c{n}:float" for n in range(2001)), "over 2,000 columns", id="wide"),
        (HEADER + 'u\t"a\t1\nu\tb"\t2\n' + ROWS, "line 2: a quote"),
        (HEADER.replace("\n", "\tnote:token_seq\n") + 'u\ta\t1\t"so\nu\tb\t2\tgood"\n' + ROWS, "line 2: a quote"),
        ((HEADER + ROWS + "u\té\t9\n").encode("cp1252"), "Set `encoding`"),
        (HEADER + "u\ta\t1\nv\ta\t1\n", "nothing to learn"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"load_col": {"inter": ["user_id", "item_id", "timestmp"]}}, "Did you mean 'timestamp'"),
        ({"val_interval": {"timestmp": "[1,inf)"}}, "Did you mean 'timestamp'"),
        ({"val_interval": {"item_id": "[1,inf)"}}, "a token column a list"),
        ({"user_inter_num_interval": "[5,inf)"}, r"empty: none of its 8 .* user_inter_num_interval='\[5,inf\)"),
        ({"category_column": "genre"}, "no .item file"),
        ({"unused_col": {"inter": ["item_id"]}}, "every model needs"),
        ({"preload_weight": {"ent_id": "ent_emb"}}, "ent_id"),
        ({"TIME_FIELD": None}, "TIME_FIELD"),
        ({"model": "SASRecF"}, "selected_features names the column 'class'"),
    ],
)
def test_settings_that_do_not_fit_the_files_are_refused(load, settings, message):
    with pytest.raises(UserError, match=message):
        load(HEADER + ROWS, **settings)


def test_the_item_file_never_changes_the_interactions_or_the_candidates(load):
    plain = load(HEADER + ROWS)
    item = "item_id:token\tgenre:token_seq\tprice:float\na\tx y\t1\nb\t\t\nc\ty\t3\nunsold\tz\t9\n"
    for settings in ({}, {"load_col": None}, {"load_col": {"item": ["genre", "price"]}}):
        dataset = load(item=item, **settings)
        assert dataset.fingerprint == plain.fingerprint
        assert dataset.catalogue.category_names == ["x", "y"]
        assert dataset.catalogue.item_categories.tolist() == [[0, 0], [1, 2], [0, 0], [2, 0], [0, 0]]
    assert dataset.item_feat["genre"].tolist() == [[0, 0], [1, 2], [0, 0], [2, 0], [0, 0]]
    assert dataset.item_feat["price"].tolist() == [2, 1, 2, 3, 2]  # a missing number is the mean
    assert history(load(load_col=None, filter_inter_by_user_or_item=True)) == list("abc")
    assert history(load(val_interval={"price": "[1,3]"}, eval_args={"split": {"RS": [1, 0, 0]}})) == list("ac")
    assert load(category_column="none").catalogue.n_categories == 0


@pytest.mark.parametrize("load_col", [{"inter": []}, {"item": ["price"]}])
def test_new_items_are_those_that_never_had_an_event(load, load_col):
    item = "item_id:token\tgenre:token\tprice:float\na\tx\t1\nrare\tx\t1\n0new\ty\t1\ndear\tz\t9\n"
    settings = {"new_items": True, "item_inter_num_interval": "[2,inf)", "load_col": load_col}
    dataset = load(HEADER + ROWS + "u\trare\t9\n", item, **settings)
    assert dataset.item_tokens[1:].tolist() == ["0new", "a", "b", "c", "d", "dear"]
    assert history(dataset) == list("abcd")
    assert dataset.catalogue.item_categories[1:, 0].tolist() == [2, 1, 0, 0, 0, 3]
    item += "b\tx\t1\nc\tx\t1\nd\tx\t1\n"
    cheap = load(item=item, val_interval={"price": "[0,5]"}, **settings)
    assert cheap.item_tokens[1:].tolist() == ["0new", "a", "b", "c", "d"]
    assert load(HEADER + ROWS, dataset="no-item-file", new_items=True).item_num == 5


def test_columns_that_a_setting_names_are_loaded(load):
    header = HEADER.replace("\n", "\trating:float\n")
    rows = "".join(f"u\t{item}\t{time}\t{time}\n" for time, item in enumerate("abcdef"))
    assert history(load(header + rows, val_interval={"rating": "[2,inf)"})) == list("cdef")
    assert load(threshold={"rating": 4}).columns["label"].tolist() == [0, 0, 0, 0, 1, 1]
    assert load(normalize_field=["rating"]).columns["rating"].tolist() == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])


def test_sequences_of_numbers_can_be_numerical_features(load):
    item = "item_id:token\tvector:float_seq\na\t1 2\nb\t3\nc\t4 5\nd\t6\n"
    vectors = load(HEADER + ROWS, item, numerical_features=["vector"]).item_feat["vector"]
    assert vectors[1:, :, 0].tolist() == [[1, 2], [3, 0], [4, 5], [6, 0]]


def test_recboles_own_amazon_files_give_whole_categories_and_the_five_core(load, tmp_path):
    write_dataset(tmp_path, "amazon-beauty", [[0, 1, 2, 3, 4]] * 5 + [[0, 1, 2, 3, 9]], None)
    item = "item_id:token\tcategories:token_seq\ni000\t'Beauty', 'Skin Care'\ni001\t'Beauty', \"Men's, Boys'\"\n"
    dataset = load(item=item, dataset="amazon-beauty")
    assert dataset.catalogue.category_names == ["Beauty", "Men's, Boys'", "Skin Care"]
    assert (dataset.user_num - 1, dataset.item_num - 1) == (5, 5)
    assert load(dataset="amazon-beauty", category_level=1).catalogue.category_names == ["Beauty"]


def test_ml_100k_has_exact_times_and_yields_to_data_path(load):
    shipped = load(dataset="ml-100k", model="DIN", normalize_all=True)
    assert (shipped.user_num - 1, shipped.item_num - 1, len(shipped.events)) == (943, 1682, 100_000)
    assert (shipped.events.times.min(), shipped.events.times.max()) == (874724710, 893286638)
    assert {"age", "gender", "occupation"} < set(shipped.user_feat.columns)
    assert len(load(HEADER + ROWS, dataset="ml-100k").events) == 8


def test_a_changed_file_is_read_afresh_and_build_can_be_repeated(load):
    first = load(HEADER + ROWS, save_dataset=True, save_dataloaders=True)
    assert [len(part) for part in first.build()] == [len(part) for part in first.build()] == [2, 2, 2]
    second = load(HEADER + ROWS + "u\te\t9\n", save_dataset=True)
    assert second.item_tokens[second.events.cases(TEST).targets].tolist() == ["e", "d"]


def test_prefix_rows_are_not_stored(load):
    train = load(rows_of(range(3000), range(3000)), MAX_ITEM_LIST_LENGTH=200).view(TRAIN)
    row = train[np.array([250])]
    assert train.item_tokens[row["item_id_list"][0]].tolist() == [str(item) for item in range(51, 251)]
    assert "interaction" not in vars(train.inter_feat)


def test_sizes_that_cannot_fit_are_refused(load, monkeypatch):
    monkeypatch.setattr("recbole_ext.data.memory.memory_bytes", lambda device: 16 * 2**30)
    many = HEADER + "".join(f"u{item // 5}\t{item}\t{item}\n" for item in range(100_000))
    with pytest.raises(UserError, match=r"EASE's dense matrix over 100,000 items needs at least 224 GB.*16 GB"):
        load(many, model="EASE")
    with pytest.raises(UserError, match="A list of topk=10,000 for each of 20,000 test cases"):
        load(topk=[10_000])
    with pytest.raises(UserError, match=r"DIN scores one item at a time.*uni100"):
        load(model="DIN")
    with pytest.raises(UserError, match="MAX_ITEM_LIST_LENGTH=4,096"):
        load(model="BERT4Rec", MAX_ITEM_LIST_LENGTH=4096)
    assert load(MAX_ITEM_LIST_LENGTH=4096).max_item_list_len == 4096  # SASRec's batches lose their padding
    with pytest.raises(UserError, match="A model of size 1,000,000"):
        load(HEADER + ROWS, model="FastSASRec", hidden_size=10**6)

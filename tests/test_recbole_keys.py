"""Every key that RecBole declares or reads either acts, or is listed as unused."""

import inspect
import re

import pytest
import torch
from support import SMALL, build, walks

from recbole_ext.config import load_class
from recbole_ext.data.events import TRAIN
from recbole_ext.settings.model_entries import RECBOLE, known_models
from recbole_ext.settings.resolve import resolve
from recbole_ext.settings.values import read_yaml
from recbole_ext.training.loop import Training

DECLARED = read_yaml(RECBOLE / "properties/overall.yaml") | read_yaml(RECBOLE / "properties/dataset/sample.yaml")
ALL, GRU, OURS = {"load_col": None}, {"model": "GRU4Rec", "hidden_size": 4}, {"model": "FastSASRec"} | SMALL
EXTRA = ALL | {"additional_feat_suffix": ["extra"]}
OF_TRAINING = {
    **{"seed": 1, "shuffle": False, "epochs": 2, "train_batch_size": 16, "learner": "sgd", "learning_rate": 0.5},
    **{"weight_decay": 0.5, "clip_grad_norm": {"max_norm": 1e-9}, "eval_step": 0, "loss_decimal_place": 7},
    **{"repeatable": True, "reproducibility": False, "valid_metric": "MRR@5"},
}
# A value, and the settings beside which it must make a difference.
ACTING = {key: (value, {}) for key, value in OF_TRAINING.items()} | {
    "worker": (1, {"epochs": 0}),
    "enable_amp": (True, GRU),
    "stopping_step": (0, {"epochs": 3, "learning_rate": 0}),
    "train_neg_sample_args": ({"sample_num": 2}, {}),
    "require_pow": (True, {"model": "LightGCN", "reg_weight": 1}),
    "transform": ("inverse_itemseq", GRU),
    "eta": (0.9, GRU | {"transform": "crop_itemseq", "eta": 0.3}),
    "beta": (0.9, GRU | {"transform": "reorder_itemseq", "beta": 0.1}),
    "eval_args": ({"mode": "uni3"}, {}),
    "metrics": (["MAP"], {}),
    "topk": ([3], {}),
    "tail_ratio": (0.9, {"metrics": ["TailPercentage"]}),
    "eval_batch_size": (2, GRU),
    "field_separator": (",", {"dataset": "commas", "field_separator": "|"}),
    "encoding": ("latin-1", ALL),
    "seq_separator": ("-", ALL),
    "USER_ID_FIELD": ("shop", {}),
    "ITEM_ID_FIELD": ("other", {}),
    "RATING_FIELD": ("price", {"model": "DMF", "inter_matrix_type": "rating"}),
    "TIME_FIELD": ("price", {}),
    "LABEL_FIELD": ("click", {"threshold": {"rating": 3}}),
    "NEG_PREFIX": ("not_", {}),
    "ITEM_LIST_LENGTH_FIELD": ("length", GRU),
    "LIST_SUFFIX": ("_seq", GRU),
    "MAX_ITEM_LIST_LENGTH": (2, GRU),
    "seq_len": ({"tags": 1}, ALL),
    "threshold": ({"rating": 3}, {}),
    "numerical_features": (["price"], ALL),
    "discretization": ({"price": {"method": "ED", "bucket": 2}}, {"numerical_features": ["price"]}),
    "load_col": (None, {}),
    "unload_col": ({"inter": ["price"]}, ALL),
    "unused_col": ({"inter": ["price"]}, ALL),
    "additional_feat_suffix": (["extra"], ALL),
    "preload_weight": ({"iid": "vector"}, EXTRA),
    "rm_dup_inter": ("first", {}),
    "val_interval": ({"rating": "[2,inf)"}, {}),
    "filter_inter_by_user_or_item": (True, ALL),
    "user_inter_num_interval": ("[7,inf)", {}),
    "item_inter_num_interval": ("[4,inf)", {}),
    "alias_of_user_id": (["shop"], ALL),
    "alias_of_item_id": (["other"], ALL),
    "normalize_field": (["price"], ALL),
    "normalize_all": (True, ALL),
    "benchmark_filename": (["train", "test"], {}),
}
# They choose the files, the device or the logging, and other tests show that.
ELSEWHERE = {"model", "dataset", "data_path", "gpu_id", "use_gpu", "state", "show_progress", "log_wandb"}


def keys_read_in(source):
    return set(re.findall(r"""config(?:\[|\.get\()\s*["']([\w-]+)["']""", source))


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """All that a short run shows of its settings."""
    root, known = tmp_path_factory.mktemp("keys"), {}
    header = "user_id:token\titem_id:token\ttimestamp:float\trating:float\tprice:float\tshop:token\tother:token\n"
    rows = [
        f"u{user}\ti{item}\t{step}\t{1 + item % 5}\t{20 - step}\ts{user // 2}\to{item // 2}\n"
        for user, history in enumerate(walks(12, 40, (5, 9), noise=0.3))
        for step, item in enumerate([*history, history[0]][: 8 - user % 3])
    ]
    files = {"d.inter": header + "".join(rows), "d.train.inter": header + "".join(rows[:60])}
    files |= {"d.test.inter": header + "".join(rows[60:]), "d.extra": "iid:token\tvector:float_seq\ni1\t1 2\n"}
    files["d.item"] = "item_id:token\ttags:token_seq\n" + "".join(f"i{item}\té-b c{item}\n" for item in range(30))
    files["commas.inter"] = files["d.inter"].replace("\t", ",")
    for name, text in files.items():
        (folder := root / name.partition(".")[0]).mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")

    def observe(settings, caplog):
        try:
            evaluator = build("BPR", {"dataset": "d", "data_path": root, "epochs": 1, "embedding_size": 4}, settings)
        except ValueError as error:
            return str(error)
        dataset, training = evaluator.dataset, Training(evaluator.adapter)
        caplog.clear()
        training.run(evaluator)
        batches = getattr(training.loader, "batches", None)
        first = batches.collate_fn(range(8)).interaction if hasattr(batches, "collate_fn") else {}
        return (
            [dataset.fingerprint, dataset.features_fingerprint, sorted(dataset.field2type), len(dataset.view(TRAIN))],
            [(field, tokens.tolist()) for field, tokens in dataset.field2id_token.items()],
            [(name, column.tolist()) for name, column in first.items()],
            [float(weight.sum()) for weight in evaluator.model.state_dict().values() if torch.is_tensor(weight)],
            [getattr(batches, "num_workers", 0), evaluator.ranker.batch_size, torch.backends.cudnn.deterministic],
            [
                evaluator.validate(),
                evaluator.policy.mask_seen,
                [re.sub(r"[\d.]+ s", "", each) for each in caplog.messages],
            ],
        )

    def outcome(settings, caplog, again=False):
        if again or repr(settings) not in known:
            known[repr(settings)] = observe(settings, caplog)
        return known[repr(settings)]

    return outcome


@pytest.mark.parametrize(("key", "model"), [(key, {}) for key in ACTING] + [(key, OURS) for key in OF_TRAINING])
def test_the_key_acts(outcome, caplog, key, model):
    caplog.set_level("INFO", "recbole_ext.training")
    value, beside = ACTING[key]
    changed = outcome(beside | model | {key: value}, caplog)
    assert isinstance(changed, tuple)
    assert changed != outcome(beside | model, caplog)


@pytest.mark.parametrize("model", [{}, GRU, OURS])
def test_the_same_settings_show_no_difference(outcome, caplog, model):
    caplog.set_level("INFO", "recbole_ext.training")
    assert outcome(model, caplog) == outcome(model, caplog, again=True)


def test_every_other_key_is_listed_as_unused(tmp_path):
    parts = ("config", "data", "evaluator", "quick_start", "sampler", "trainer", "utils")
    read = keys_read_in("".join(file.read_text("utf-8") for part in parts for file in (RECBOLE / part).rglob("*.py")))
    others = sorted((DECLARED.keys() | read) - ACTING.keys() - ELSEWHERE - {"embedding_size"})
    changed = {key: not DECLARED[key] if isinstance(DECLARED.get(key), bool) else 7 for key in others}
    (tmp_path / "a.yaml").write_text("".join(f"{key}: {value}\n" for key, value in changed.items()))
    assert len(others) > 40
    assert sorted(resolve({"model": "BPR", "dataset": "d"}, "a.yaml").unused) == others


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("FastSASRec", {"worker": 2, "enable_amp": True}),
        ("BPR", {"eval_batch_size": 9, "require_pow": True}),
        ("BPR", {"benchmark_filename": "a,b", "rm_dup_inter": "first", "user_inter_num_interval": "[5,inf)"}),
    ],
)
def test_a_key_that_this_run_does_not_act_on_is_listed(model, settings):
    unused = resolve({"model": model, "dataset": "d"} | settings).unused
    assert set(unused) == settings.keys() - {"benchmark_filename"}


def test_a_model_gets_every_key_that_its_source_reads():
    derived = {"device", "MASK_ITEM_SEQ", "POS_ITEMS", "NEG_ITEMS", "MASK_INDEX", "INVERSE_ITEM_SEQ"}
    for name, entry in known_models().items():
        if entry.origin == "recbole" and not entry.needs.refusal:
            modules = {
                inspect.getmodule(kind) for kind in load_class(entry).__mro__ if "_recommender." in kind.__module__
            }
            read = keys_read_in("".join(map(inspect.getsource, modules))) - derived
            assert read <= {*DECLARED, *entry.defaults(), *entry.needs.keys}, name
            assert ("require_pow" in read) == ("require_pow" in entry.needs.keys), name

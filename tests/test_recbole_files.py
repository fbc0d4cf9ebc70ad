"""YAML files and dataset folders as RecBole's users have them."""

import numpy as np
import pytest
import torch
from support import build, walks, write_dataset

from recbole_ext import Recommender, UserError, evaluate, train
from recbole_ext.config import ExtConfig
from recbole_ext.data.batches import RecBoleLoader
from recbole_ext.data.events import TEST, TRAIN, VALID
from recbole_ext.runs.execution import load_dataset
from recbole_ext.settings.model_entries import known_models
from recbole_ext.settings.resolve import resolve
from recbole_ext.training.loop import Training

HEADER = "user_id:token\titem_id:token\ttimestamp:float\n"
HISTORIES = walks(30, 25, (6, 9), noise=0)


@pytest.fixture
def settings_of(tmp_path):
    def settings_of(text, model="SASRec"):
        (tmp_path / "a.yaml").write_text(text)
        return resolve({"model": model, "dataset": "d"}, "a.yaml")

    return settings_of


@pytest.fixture
def folder(tmp_path):
    """Writes each keyword as a file, with _ for a dot in its suffix."""

    def folder(**files):
        (tmp_path / "d").mkdir(exist_ok=True)
        for suffix, text in files.items():
            (tmp_path / "d" / f"d.{suffix.replace('_', '.')}").write_bytes(text.encode())
        return {"dataset": "d", "data_path": tmp_path, "report": False}

    return folder


def lines(steps=slice(None)):
    return [
        f"u{user}\ti{item}\t{time}\n" for user, own in enumerate(HISTORIES) for time, item in [*enumerate(own)][steps]
    ]


def table(steps=slice(None)):
    return HEADER + "".join(lines(steps))


def loaded(data, model="SASRec", **settings):
    return load_dataset(resolve({"model": model} | data | settings))


def test_stray_keys_are_listed_together_with_the_successors_of_retired_ones(settings_of):
    text = "min_user_inter_num: 5\nmy_note: x\nbatch_size: 8\neval_args: {leave_one_num: 2, mode: uni9}\nepochs: 3"
    settings = settings_of(text)
    assert settings.unused_warning == (
        "Unused by SASRec here: eval_args.leave_one_num, min_user_inter_num (now user_inter_num_interval), my_note, "
        "batch_size."
    )
    assert (settings.values["epochs"], settings.values["eval_args"]["mode"]) == (3, "uni9")
    assert not {"my_note", "batch_size"} & settings.values.keys()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("top_k: 5\nlerning_rat: 0.1", "'topk'.*'learning_rate'"),
        ("epohcs: 1", "'epochs'"),
        ("max_item_list_length: 9", "'MAX_ITEM_LIST_LENGTH'"),
        ("eval_args: {groupby: user}", "'group_by'"),
        ("learner: adamv", "'adam'"),
    ],
)
def test_a_slip_is_refused_with_the_real_name(settings_of, text, meant):
    with pytest.raises(UserError, match=f"Did you mean {meant}"):
        settings_of(text)


def test_a_key_beside_the_one_that_it_resembles_is_no_slip(settings_of):
    assert settings_of("epoch: 1\nepochs: 2").unused == ("epoch",)


def test_a_key_that_is_given_twice_is_reported_and_the_last_counts(settings_of, caplog):
    values = settings_of("epochs: 1\neval_args:\n  mode: uni5\n  mode: uni6\nepochs: 2").values
    assert (values["epochs"], values["eval_args"]["mode"]) == (2, "uni6")
    assert "the last counts: mode (line 4), epochs (line 5)." in caplog.text


def test_anchors_work(settings_of):
    values = settings_of("mine: &base {mode: uni5, order: TO}\neval_args: {<<: *base, mode: uni7}").values
    assert values["eval_args"]["mode"] == "uni7"


def aliases(form):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * 9)}\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (aliases("[%s]") + "topk: *a9", "aliases stand for over 1,000,000"),
        (aliases("{<<: [%s]}"), "aliases stand for over 1,000,000"),
        ("topk: &a [*a]", "nested more than 30"),
        ("topk: " + "[" * 5000 + "]" * 5000, "nested more than 30"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)), "nested more than 30"),
        ("#" * 1_000_001, "over 1,000,000 bytes"),
        ("seed: " + "9" * 5000, "seed|line 1"),
        ("topk: [" + "x, " * 2000 + "]", "a whole number|at most 200"),
        ("epochs: 1\nuser_inter_num_interval: [5,inf)\nseed: 1", "line 2: .*An interval needs quotes"),
        ('data_path: "C:\\Users"', "single quotes"),
        ("epochs: 1\n  seed: 2", "line 2: .*indent"),
        ("epochs: \0", "not plain text"),
    ],
    ids=range(12),
)
def test_a_hostile_or_broken_file_gets_a_short_refusal(settings_of, text, message):
    with pytest.raises(UserError, match=message) as refusal:
        settings_of(text)
    assert len(str(refusal.value)) < 250


@pytest.mark.parametrize("model", ["ItemKNN", "GRU4Rec", "DSFramePlus"])
def test_one_file_for_validation_and_test_gives_the_figures_of_validation(folder, model, caplog):
    data = folder(train_inter=table(slice(-1)), test_inter=table(slice(-1, None)))
    run = train(model, **data, benchmark_filename="train,test,test", epochs=1)
    test, valid = run.metrics["test"], run.metrics["valid"]
    assert test["hit@20"] > 0.5
    assert "have chosen the model" in caplog.text
    assert test == pytest.approx(valid)
    assert len(Recommender.load(run.path).recommend_for_user("u0", 3).items) == 3


def test_no_target_is_in_its_own_history_however_the_files_overlap(folder):
    data = folder(train_inter=table(slice(-2)), valid_inter=table(slice(-2, None)), test_inter=table(slice(-1, None)))
    data["benchmark_filename"] = "train,valid,test"
    events = loaded(data).events
    assert sorted(events.cases(TEST).histories.lengths) == sorted(len(each) - 1 for each in HISTORIES)
    assert (events.count_cases(VALID), (events.phases == TRAIN).sum()) == (60, len(lines(slice(-2))))
    with pytest.raises(UserError, match="retrain_with_valid=True would train on them"):
        loaded(data, retrain_with_valid=True)
    folder(train_inter=table())
    with pytest.raises(UserError, match="The training file holds the test file's rows"):
        loaded(data)


@pytest.mark.parametrize("names", ["train,test", "train,train,test"])
@pytest.mark.parametrize("lists", [False, True])
def test_without_a_validation_file_a_tenth_of_the_training_cases_stands_in(folder, names, lists):
    def rows(steps):
        return "user_id:token\titem_id_list:token_seq\titem_id:token\n" + "".join(
            f"u{user}\t{' '.join(map(str, own[:end]))}\t{own[end]}\n"
            for user, own in enumerate(HISTORIES)
            for end in range(1, len(own))[steps]
        )

    write = rows if lists else table
    events = loaded(
        folder(train_inter=write(slice(-1)), test_inter=write(slice(-1, None))), benchmark_filename=names
    ).events
    cases = sum(len(own) - 2 for own in HISTORIES)
    assert [events.count_cases(phase) for phase in (TRAIN, VALID, TEST)] == [cases - cases // 10, cases // 10, 30]


def test_without_times_a_general_model_is_split_at_random_and_says_so(folder):
    data = folder(inter="".join(line.rpartition("\t")[0] + "\n" for line in table().splitlines()))
    run = train("BPR", **data, epochs=1, load_col={"inter": ["user_id", "item_id", "rating"]})
    assert "in random order" in str(run)
    assert evaluate(run.path).metrics["test"] == run.metrics["test"]
    for options in ({"model": "SASRec"}, {"model": "BPR", "eval_args": {"order": "TO"}}):
        with pytest.raises(UserError, match="no column 'timestamp'"):
            loaded(data, **options)


@pytest.mark.parametrize("place", [0, 70, -1])
@pytest.mark.parametrize("block", [50, 2**20])
def test_a_surplus_field_is_reported_by_its_line(folder, caplog, monkeypatch, place, block):
    clean, rows = loaded(folder(inter=table())).fingerprint, lines()
    monkeypatch.setattr("recbole_ext.data.records.BLOCK", block)
    rows[place] = rows[place].replace("\n", "\t7\t\tx\n")
    assert loaded(folder(inter=HEADER + "".join(rows))).fingerprint == clean
    assert (
        f"line {place % len(rows) + 2}: the fields beyond the header's 3 are left out (rows like it: 1)" in caplog.text
    )


@pytest.mark.parametrize("block", [50, 2**20])
def test_a_quoted_cell_may_run_over_lines(folder, caplog, monkeypatch, block):
    clean, rows = loaded(folder(inter=table())).fingerprint, lines()
    monkeypatch.setattr("recbole_ext.data.records.BLOCK", block)
    text = HEADER.replace("\n", "\tnote:token\n") + "".join(row.replace("\n", '\t"so\n""good"""\n') for row in rows)
    dataset = loaded(folder(inter=text + "u0\ti1\t\t\n"), load_col=None)
    assert (dataset.fingerprint, dataset.field2id_token["note"][1]) == (clean, 'so\n"good"')
    assert f"line {2 * len(rows) + 2}: rows without timestamp are left out" in caplog.text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_carriage_return_within_an_id_is_part_of_it(folder, newline):
    text = table().replace("\n", newline).replace("u1\t", "a\rb\t").replace("u2\t", "a b\t").replace("u3\t", "b\t")
    assert {"a\rb", "a b", "b"} < set(loaded(folder(inter=text)).user_tokens)


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        ("float", "1600000000000000{:03}"),
        ("float", "1600000000.000000{:03}"),
        ("token", "{}"),
        ("token", "2020-01-01 00:00:00.{:03}"),
    ],
)
def test_times_that_differ_in_the_file_keep_their_order(folder, kind, form):
    rows = [
        f"u\t{item}\t{form.format(time)}\n" for item, time in zip("edcbaf", (160, 120, 80, 40, 0, 160), strict=True)
    ]
    dataset = loaded(folder(inter=HEADER.replace("float", kind) + "".join(rows)), baskets=False)
    assert "".join(dataset.item_tokens[dataset.events.items]) == "abcdef"
    assert (np.diff(dataset.events.times) > 0).tolist() == [True] * 4 + [False]


def test_ids_that_differ_only_in_spaces_are_reported(folder, caplog):
    loaded(folder(inter=table() + "u0\ti1 \t99\n"))
    assert "'i1 ' and 'i1' are two ids" in caplog.text


def test_one_time_for_every_row_is_no_basket(folder):
    text = HEADER + "".join(line.rpartition("\t")[0] + "\t0\n" for line in lines())
    assert loaded(folder(inter=text)).events.count_cases(TEST) == 30


def test_a_column_of_an_unloaded_file_does_not_filter(folder):
    data = folder(inter=table(), item="item_id:token\ttimestamp:float\ni1\t-1\n", user="no header")
    assert len(loaded(data, val_interval={"timestamp": [1, 99]}).events) == len(lines(slice(1, None)))


def test_bert4rec_trains_on_batches_without_a_mask(folder):
    data = folder(inter=table(slice(4)))
    evaluator = build("BERT4Rec", data, train_batch_size=2, hidden_size=4, inner_size=4, MAX_ITEM_LIST_LENGTH=5)
    assert Training(evaluator.adapter).train_epoch(1)["loss"] == 0  # each history is one item, at position 0


def test_clipping_a_model_without_gradients(folder):
    evaluator = build("Random", folder(inter=table()), clip_grad_norm={"max_norm": 1})
    assert Training(evaluator.adapter).train_epoch(1)["loss"] == 0


def test_a_loss_that_is_nan_from_the_start_does_not_blame_the_rate(folder):
    with pytest.raises(UserError, match="the learning rate is not the cause"):
        train("CORE", **folder(inter=table()), temperature=0, epochs=1)


@pytest.mark.skipif("SASRecCPR" not in known_models(), reason="RecBole 1.2.0 has no CPR models")
def test_a_cpr_model_does_not_end_the_process(settings_of):
    with pytest.raises(UserError, match="loss_type=CE"):
        settings_of("loss_type: BPR", "SASRecCPR")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("BPR", {"train_neg_sample_args": {"distribution": "popularity"}}, "all 3 items that a negative"),
        ("BERT4Rec", {"eval_args": {"split": {"RS": [1, 0, 0]}}}, "MAX_ITEM_LIST_LENGTH below 5"),
    ],
)
def test_no_sampler_draws_for_ever(tmp_path, model, settings, message):
    data = write_dataset(tmp_path, "d", [[0, 1, 2, 3, 4] + [0] * (model == "BERT4Rec")], None)
    with pytest.raises(UserError, match=message):
        build(model, data, settings).adapter.loader()


def test_tables_that_cannot_fit_are_refused(folder, monkeypatch):
    monkeypatch.setattr("recbole_ext.data.memory.memory_bytes", lambda device: 2**24)
    data = folder(inter=table(), item="item_id:token\ttags:token_seq\n" + "i1\tx\n" * 999 + "i2\t" + "x " * 9999)
    with pytest.raises(UserError, match=r"longest \(9,999\).*seq_len"):
        loaded(data, load_col=None)
    with pytest.raises(UserError, match="mode=uni100000"):
        loaded(data, "Pop", eval_args={"mode": "uni100000"})
    with pytest.raises(UserError, match="1,000,000 negatives for each target"):
        loaded(data, "BPR", train_neg_sample_args={"sample_num": 100, "dynamic": True, "candidate_num": 10_000})


@pytest.fixture
def v100(monkeypatch):
    answers = {"is_available": True, "device_count": 1, "get_device_capability": (7, 0), "get_device_name": "V100"}
    for name, answer in (answers | {"is_bf16_supported": False, "get_arch_list": [], "set_device": None}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)


@pytest.mark.parametrize(
    ("built", "runs"), [("sm_75 sm_90 compute_90", False), ("sm_60", False), ("sm_70", True), ("compute_60", True)]
)
def test_a_build_without_kernels_for_the_gpu_is_named(v100, monkeypatch, built, runs):
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    settings = resolve({"model": "BPR", "dataset": "d"})
    if runs:
        assert ExtConfig(settings)["device"].type == "cuda"
    else:
        with pytest.raises(UserError, match=r"torch 2.* is built for sm_.*V100 \(sm_70\).*use_gpu=False"):
            ExtConfig(settings)


def test_eases_matrix_is_judged_against_the_hosts_memory(v100, folder, monkeypatch):
    sizes = {"cpu": 2**30, "cuda": 1}
    monkeypatch.setattr("recbole_ext.data.memory.memory_bytes", lambda device: sizes[device.type])
    assert loaded(folder(inter=table()), "EASE").config["device"].type == "cuda"
    sizes |= {"cpu": 10_000, "cuda": 2**30}
    with pytest.raises(UserError, match=r"EASE's dense matrix.*this machine's"):
        loaded(folder(), "EASE")


def test_no_gpu_is_made_to_emulate_bfloat16(v100, folder, caplog):
    training = Training(build("BPR", folder(inter=table()), enable_amp=True, use_gpu=False).adapter)
    training.device = torch.device("cuda")
    assert not training.bfloat16
    assert "only emulates bfloat16" in caplog.text


def test_dynamic_sampling_picks_the_best_candidate_from_scores_on_another_device(folder):
    class Elsewhere:
        def __init__(self, scores):
            self.cpu = lambda: scores

    evaluator = build("BPR", folder(inter=table()), train_neg_sample_args={"dynamic": True, "candidate_num": 300})
    evaluator.model.predict = lambda rows: Elsewhere((rows["item_id"] == 1).float())
    batch = next(iter(RecBoleLoader(evaluator.config, evaluator.dataset.view(TRAIN), evaluator.model)))
    free = ~torch.isin(batch["user_id"], batch["user_id"][batch["item_id"] == 1])
    assert batch["neg_item_id"][free].unique().tolist() == [1]

"""The keys that every run takes, each declared once. RecBole ships the defaults and meanings of its own."""

import math
import re
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from recbole_ext.settings.networks import GROUPS, Auto, Share
from recbole_ext.settings.roles import Role, Setting, declared

MAX_WINDOW = 4096
MAX_TOPK, MAX_CUT_OFFS = 10_000, 200
MAX_EPOCHS, MAX_NEGATIVES, MAX_THREADS = 100_000_000, 100_000, 1024
LEARNERS = ("adam", "adamw", "sgd", "adagrad", "rmsprop", "sparse_adam")
GPU_IDS = r"(-?\d{1,3}(, ?\d{1,3})*)?"
_NUMBER = r"\s*[-+]?(inf(inity)?|(\d+(_\d+)*(\.\d*)?|\.\d+)(e[-+]?\d+)?)\s*"
_INTERVAL = re.compile(rf"\s*[\[(]{_NUMBER},{_NUMBER}[\])]\s*", re.IGNORECASE)


def interval(value: Any) -> str:
    text = f"[{value[0]},{value[1]}]" if isinstance(value, list) and len(value) == 2 else str(value)
    if not all(_INTERVAL.fullmatch(part) for part in text.split(";")):
        raise ValueError('it should be an interval such as "[5,inf)"')
    return text


def _as_list(value: Any) -> Any:
    single = isinstance(value, int) or (isinstance(value, str) and re.fullmatch(r"[\w.-]+", value))
    return [value] if single else value


def _written(pattern: str, form: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"it should be {form}")
        return text

    return AfterValidator(check)


def _learner(name: Any) -> str:
    if str(name).lower() not in LEARNERS:
        raise ValueError(f"it should be one of {', '.join(LEARNERS)}")
    return str(name).lower()


Interval = Annotated[str, BeforeValidator(interval)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Text = Annotated[str, Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Mode = Annotated[
    str, _written(r"full|labeled|(uni|pop)([1-9]\d{0,4}|100000)", f"full, uniN or popN with N up to {MAX_NEGATIVES:,}")
]
Negatives = Annotated[int, Field(ge=0, le=MAX_NEGATIVES)]
Separator = Annotated[Text, AfterValidator(lambda text: "\t" if text == r"\t" else text)]
Columns = Annotated[list[str], BeforeValidator(lambda names: _as_list(names or []))]


MEASURE = Role.PROTOCOL | Role.MEASURING


def _default(value: Any, meaning: str) -> Any:
    return Field(value, description=meaning)


class RunKeys(BaseModel):
    """This project's keys."""

    recipe: Annotated[Literal["tuned", "paper"], Role.RUN | Role.RECIPE] = _default("tuned", "ours, or the paper's")
    output_dir: Annotated[str | None, Role.RUN] = _default(None, "the folder (default: a new one under runs/)")
    refit: Annotated[bool, Role.RUN] = _default(False, "after testing, train again on every event, for serving")
    report: Annotated[bool, Role.MACHINE] = _default(True, "write report.html")
    threads: Annotated[Annotated[int, Field(gt=0, le=MAX_THREADS)] | None, Role.MACHINE] = _default(None, "CPU threads")
    mask_seen: Annotated[Auto | bool, Role.SERVING | Role.PROTOCOL] = _default(
        "auto", "leave out the history's items: True, False or auto"
    )
    tie_order: Annotated[Literal["file", "shuffle"], Role.PROTOCOL] = _default("file", "of events with equal times")
    split_seed: Annotated[Seed, Role.PROTOCOL] = _default(2020, "seeds the split, and what evaluation samples")
    valid_users: Annotated[Auto | NonNegativeInt, Role.MEASURING] = _default("auto", "validation cases; 0 is all")
    diversity: Annotated[Share, Role.SERVING | Role.RECIPE] = _default(0.0, "category-aware selection, 0 to 1")
    category_column: Annotated[str | None, MEASURE] = _default("auto", "the .item column of categories")
    category_level: Annotated[PositiveInt | None, MEASURE] = _default(None, "keep only an item's nth category")
    category_counting: Annotated[Literal["split", "authors"], MEASURE] = _default("split", "split or authors")
    category_metrics: Annotated[bool, Role.MEASURING] = _default(True, "measure categories, where there are any")
    title_column: str | None = _default("auto", "the .item column of titles")
    vector_column: str | None = _default("auto", "the .item column of vectors, for a model that reads them")
    baskets: Annotated[Auto | bool, Role.PROTOCOL] = _default("auto", "split, train and test by whole orders")
    has_baskets: Annotated[bool, Role.PROTOCOL] = _default(False, "what convert found, which `baskets: auto` follows")
    new_items: Annotated[bool, Role.PROTOCOL] = _default(False, "items that only the .item file lists are candidates")
    retrain_with_valid: Annotated[bool, Role.PROTOCOL] = _default(False, "train on validation events too, then test")
    baselines: Annotated[bool, Role.MEASURING] = _default(False, "also test the best of the cheap baselines")
    read_as: dict[str, Any] | None = _default(None, "convert's options, with which files of requests are read too")
    basket_column: Annotated[str | None, Role.PROTOCOL] = _default("auto", "the .inter column of baskets")
    length_threshold: Annotated[PositiveInt | None, MEASURE] = _default(None, "the longest of the short histories")
    popularity_share: Annotated[float, Field(gt=0, le=0.5), MEASURE] = _default(0.2, "of users in each taste group")
    source: dict[str, Any] | None = _default(None, "where a missing dataset comes from")
    download_url: Annotated[str | None, Role.MACHINE] = _default(None, "a mirror's base address")


class _Nested(BaseModel):
    model_config = ConfigDict(extra="forbid")


class EvalArgs(_Nested):
    split: dict[Literal["LS", "RS", "TS"], Any] | None = None
    group_by: str | None = None
    order: Annotated[Literal["TO", "RO"], BeforeValidator(lambda order: str(order).upper())] = "TO"
    mode: Mode | dict[Literal["valid", "test"], Mode] | None = None


class NegativeSampling(_Nested):
    distribution: Literal["uniform", "popularity", "none", "None"] | None = None
    sample_num: Negatives | Literal["none"] | None = None
    alpha: float | Literal["none"] | None = None
    dynamic: bool | None = None
    candidate_num: Negatives | None = None


class Clipping(_Nested):
    max_norm: PositiveFloat
    norm_type: Annotated[
        PositiveFloat | Literal["inf"], BeforeValidator(lambda norm: "inf" if norm == math.inf else norm)
    ] = 2.0


NESTED: dict[str, type[BaseModel]] = {
    "eval_args": EvalArgs,
    "train_neg_sample_args": NegativeSampling,
    "clip_grad_norm": Clipping,
}


class RecBoleKeys(BaseModel):
    """RecBole's keys whose defaults do not show their types, ranges or roles."""

    model: Annotated[str, Role.MACHINE, Field(description="a model of your own must be named again: file.py:Class")]
    use_gpu: Annotated[bool | None, Role.MACHINE]
    show_progress: Annotated[bool | None, Role.MACHINE]
    state: Annotated[str | None, Role.MACHINE]
    filter_inter_by_user_or_item: Annotated[bool | None, Role.PROTOCOL]
    dataset: Annotated[Text, Role.RUN]
    data_path: Annotated[str, Role.MACHINE | Role.PROTOCOL]
    seed: Annotated[Seed, Role.RUN]
    gpu_id: Annotated[
        Annotated[str, _written(GPU_IDS, "GPUs' numbers, as in 0,1")] | list[NonNegativeInt] | None, Role.MACHINE
    ]
    worker: Annotated[int, Field(ge=0, le=MAX_THREADS)]
    loss_decimal_place: Annotated[int, Field(ge=0, le=100)] | None
    epochs: Annotated[int, Field(ge=0, le=MAX_EPOCHS)]
    train_batch_size: Auto | PositiveInt
    eval_batch_size: Annotated[PositiveInt, Role.MEASURING]
    learner: Annotated[str, BeforeValidator(_learner)]
    learning_rate: NonNegativeFloat
    weight_decay: NonNegativeFloat
    eval_step: Annotated[int, Role.RECIPE]
    stopping_step: int
    clip_grad_norm: Annotated[Clipping | None, Role.RECIPE]
    train_neg_sample_args: NegativeSampling | None
    eval_args: Annotated[EvalArgs, MEASURE]
    metrics: Annotated[Names, Field(min_length=1), MEASURE]
    topk: Annotated[
        list[Annotated[int, Field(gt=0, le=MAX_TOPK)]],
        BeforeValidator(_as_list),
        Field(min_length=1, max_length=MAX_CUT_OFFS),
        MEASURE,
    ]
    valid_metric: Annotated[str, Role.MEASURING | Role.RECIPE]
    tail_ratio: Annotated[float | None, MEASURE]
    encoding: str | None
    MAX_ITEM_LIST_LENGTH: Annotated[int, Field(gt=0, le=MAX_WINDOW), Role.RECIPE | Role.FROM_DATA]
    TIME_FIELD: Annotated[str | None, Role.PROTOCOL]
    RATING_FIELD: str | None
    load_col: dict[str, Columns | Literal["*"]] | None
    unload_col: dict[str, Columns] | None
    unused_col: dict[str, Columns] | None
    user_inter_num_interval: Annotated[Interval | None, Role.PROTOCOL]
    item_inter_num_interval: Annotated[Interval | None, Role.PROTOCOL]
    val_interval: Annotated[dict[str, list[str] | Interval] | None, Role.PROTOCOL]
    rm_dup_inter: Annotated[Literal["first", "last", False] | None, Role.PROTOCOL]
    benchmark_filename: Annotated[Annotated[list[str], Field(min_length=2, max_length=3)] | None, Role.PROTOCOL]
    additional_feat_suffix: Names | None
    transform: Literal["mask_itemseq", "inverse_itemseq", "crop_itemseq", "reorder_itemseq", "user_defined"] | None
    threshold: Annotated[dict[str, float], Field(min_length=1, max_length=1)] | None
    normalize_field: Names | None
    numerical_features: Columns
    alias_of_user_id: Names | None
    alias_of_item_id: Names | None
    seq_len: dict[str, PositiveInt] | None
    preload_weight: dict[str, str] | None
    discretization: dict[str, dict[str, Any]] | None
    field_separator: Separator
    seq_separator: Separator
    USER_ID_FIELD: Annotated[Text, Role.PROTOCOL]
    ITEM_ID_FIELD: Annotated[Text, Role.PROTOCOL]
    LIST_SUFFIX: Text
    NEG_PREFIX: Text
    reranker_CAN_NUM: PositiveInt | Annotated[str, _written(r"\d{1,9}(,\d{1,9})*", "numbers, as in 500,100")]


# The key that each of RecBole's transforms reads.
TRANSFORM_KEYS = {"mask_itemseq": "mask_ratio", "crop_itemseq": "eta", "reorder_itemseq": "beta"}

_UNUSED = """neg_sampling training_neg_sample_num eval_setting config_file nproc world_size ip port offset group_offset
checkpoint_dir save_dataset dataset_save_path save_dataloaders dataloaders_save_path valid_metric_bigger enable_scaler
MODEL_TYPE MODEL_INPUT_TYPE device eval_type single_spec local_rank valid_neg_sample_args test_neg_sample_args
MASK_ITEM_SEQ MASK_INDEX POS_ITEMS NEG_ITEMS"""

COMMON = declared(RunKeys, RecBoleKeys) | dict.fromkeys(_UNUSED.split(), Setting(Any, Role.UNUSED, ""))
NETWORK = declared(*GROUPS)  # each applies to the models whose file gives it a default
SETTINGS = NETWORK | COMMON


@cache
def keys_for(role: Role) -> frozenset[str]:
    """The keys that have any of these roles."""
    return frozenset(key for key, setting in SETTINGS.items() if setting.role & role)

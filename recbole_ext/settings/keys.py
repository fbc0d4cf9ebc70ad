"""The keys that every run takes, with their types: ours with defaults, and RecBole's, whose defaults it ships."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from recbole_ext.settings.networks import Auto, Share

MAX_WINDOW = 4096
MAX_TOPK = 10_000
_NUMBER = r"\s*[-+]?(inf|[\d.]+([eE][-+]?\d+)?)\s*"
_INTERVAL = re.compile(rf"\s*[\[(]{_NUMBER},{_NUMBER}[\])]\s*")


def _interval(value: Any) -> str:
    text = f"[{value[0]},{value[1]}]" if isinstance(value, list) and len(value) == 2 else str(value)
    if not all(_INTERVAL.fullmatch(part) for part in text.split(";")):
        raise ValueError('it should be an interval such as "[5,inf)"')
    return text


def _listed(value: Any) -> Any:
    single = isinstance(value, int) or (isinstance(value, str) and re.fullmatch(r"[\w.-]+", value))
    return [value] if single else value


Interval = Annotated[str, BeforeValidator(_interval)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Text = Annotated[str, Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Mode = Annotated[str, Field(pattern=r"^(full|labeled|(uni|pop)[1-9]\d*)$")]


class RunKeys(BaseModel):
    """This project's keys; docs/settings.md describes them."""

    recipe: Literal["tuned", "paper"] = "tuned"
    output_dir: str | None = None
    refit: bool = False
    report: bool = True
    threads: PositiveInt | None = None
    mask_seen: Auto | bool = "auto"
    tie_order: Literal["file", "shuffle"] = "file"
    split_seed: Seed = 2020
    valid_users: Auto | NonNegativeInt = "auto"
    diversity: Share = 0.0
    category_column: str | None = "auto"
    category_level: PositiveInt | None = None
    category_counting: Literal["split", "authors"] = "split"
    category_metrics: bool = True
    title_column: str | None = "auto"
    length_threshold: PositiveInt | None = None
    popularity_share: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    source: dict[str, Any] | None = None
    download_url: str | None = None


class _Nested(BaseModel):
    model_config = ConfigDict(extra="forbid")


class EvalArgs(_Nested):
    split: dict[Literal["LS", "RS", "TS"], Any] | None = None
    group_by: str | None = None
    order: Literal["TO", "RO"] = "TO"
    mode: Mode | dict[Literal["valid", "test"], Mode] | None = None


class NegativeSampling(_Nested):
    distribution: Literal["uniform", "popularity", "none"] | None = None
    sample_num: PositiveInt | Literal["none"] | None = None
    alpha: float | Literal["none"] | None = None
    dynamic: bool | None = None
    candidate_num: NonNegativeInt | None = None


class Clipping(_Nested):
    max_norm: PositiveFloat
    norm_type: float = 2.0


class RecBoleKeys(BaseModel):
    """RecBole's keys whose defaults do not show their types or ranges."""

    model: str
    dataset: Text
    data_path: str
    seed: Seed
    gpu_id: Annotated[str, Field(pattern=r"^(\d+(, ?\d+)*)?$")] | list[NonNegativeInt] | None
    epochs: NonNegativeInt
    train_batch_size: PositiveInt
    eval_batch_size: PositiveInt
    learner: Annotated[
        Literal["adam", "adamw", "sgd", "adagrad", "rmsprop", "sparse_adam"], BeforeValidator(lambda v: str(v).lower())
    ]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    eval_step: int
    stopping_step: NonNegativeInt
    clip_grad_norm: Clipping | None
    train_neg_sample_args: NegativeSampling | None
    eval_args: EvalArgs
    metrics: Annotated[Names, Field(min_length=1)]
    topk: Annotated[list[Annotated[int, Field(gt=0, le=MAX_TOPK)]], BeforeValidator(_listed), Field(min_length=1)]
    valid_metric: str
    tail_ratio: float | None
    encoding: str | None
    MAX_ITEM_LIST_LENGTH: Annotated[int, Field(gt=0, le=MAX_WINDOW)]
    TIME_FIELD: str | None
    RATING_FIELD: str | None
    load_col: dict[str, list[str] | Literal["*"]] | None
    unload_col: dict[str, list[str]] | None
    unused_col: dict[str, list[str]] | None
    user_inter_num_interval: Interval | None
    item_inter_num_interval: Interval | None
    val_interval: dict[str, list[Any] | Interval] | None
    rm_dup_inter: Literal["first", "last"] | None
    benchmark_filename: Annotated[list[str], Field(min_length=3, max_length=3)] | None
    additional_feat_suffix: Names | None
    transform: Literal["mask_itemseq", "inverse_itemseq", "crop_itemseq", "reorder_itemseq", "user_defined"] | None
    threshold: Annotated[dict[str, float], Field(min_length=1, max_length=1)] | None
    normalize_field: Names | None
    numerical_features: Names
    alias_of_user_id: Names | None
    alias_of_item_id: Names | None
    seq_len: dict[str, PositiveInt] | None
    preload_weight: dict[str, str] | None
    discretization: dict[str, dict[str, Any]] | None
    field_separator: Text
    seq_separator: Text
    USER_ID_FIELD: Text
    ITEM_ID_FIELD: Text
    LIST_SUFFIX: Text
    NEG_PREFIX: Text
    reranker_CAN_NUM: PositiveInt | Annotated[str, Field(pattern=r"^\d+(,\d+)*$")]


# The key that each of RecBole's transforms reads.
TRANSFORM_KEYS = {"mask_itemseq": "mask_ratio", "crop_itemseq": "eta", "reorder_itemseq": "beta"}

# Keys found in RecBole users' files that have no effect here.
IGNORED = frozenset(
    {"neg_sampling", "training_neg_sample_num", "eval_setting", "config_file", "nproc", "world_size", "ip", "port"}
    | {"offset", "group_offset", "checkpoint_dir", "save_dataset", "dataset_save_path", "save_dataloaders"}
    | {"dataloaders_save_path", "valid_metric_bigger", "enable_scaler", "MODEL_TYPE", "MODEL_INPUT_TYPE"}
    | {"device", "eval_type", "single_spec", "local_rank"}
)

# Keys that say where and how a run is carried out, and leave its results alone.
MACHINE = frozenset(
    {"model", "data_path", "use_gpu", "gpu_id", "threads", "show_progress", "state", "report", "download_url"}
)
# Keys that turn a model's scores into lists, and those that measure the lists.
SERVING = frozenset({"mask_seen", "diversity", "routing", "budget", "route_threshold"})
MEASURING = frozenset(
    {"metrics", "topk", "valid_metric", "valid_users", "eval_args", "eval_batch_size", "tail_ratio", "length_threshold"}
    | {"category_column", "category_level", "category_counting", "category_metrics", "category_shrink"}
    | {"popularity_share"}
)

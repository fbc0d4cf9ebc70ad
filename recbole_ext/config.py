"""RecBole's Config, filled from our resolved settings."""

from __future__ import annotations

import copy
import os

import torch
from recbole.config import Config
from recbole.data.transform import construct_transform
from recbole.utils import InputType, ModelType

from recbole_ext.errors import UserError
from recbole_ext.evaluation import metrics as _metrics  # noqa: F401  (registers ours beside RecBole's)
from recbole_ext.models.base import PackedRecommender
from recbole_ext.models.registry import load_class
from recbole_ext.nn.processes import rank
from recbole_ext.settings.resolve import Settings


class ExtConfig(Config):
    """Never reads `sys.argv`, evaluates no value, and changes no environment variable."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.compatibility_settings()
        self._init_parameters_category()
        self.model, self.dataset = settings.model.name, settings.values["dataset"]
        self.model_class = load_class(settings.model)
        self.final_config_dict = copy.deepcopy(settings.values)
        self["MODEL_TYPE"] = self.model_class.type
        self._derive_from_model()
        self._set_default_parameters()
        self["data_path"] = str(settings.dataset_folder)  # RecBole's ignores the setting for ml-100k
        self._init_device()
        self._set_train_neg_sample_args()
        self._set_eval_neg_sample_args("valid")
        self._set_eval_neg_sample_args("test")
        construct_transform(self)  # it names the fields that it adds, and a model reads those names when it is built

    @property
    def sequential(self) -> bool:
        return self["MODEL_TYPE"] == ModelType.SEQUENTIAL

    def _derive_from_model(self) -> None:
        input_type = getattr(self.model_class, "input_type", None)
        if input_type is None and self["loss_type"] not in ("CE", "BPR"):
            raise UserError(f"{self.model} has no input_type, so it needs loss_type=CE or loss_type=BPR.")
        sampling = self["train_neg_sample_args"] or {}
        if {sampling.get("distribution", "uniform"), sampling.get("sample_num", 1)} & {None, "none"}:
            self["train_neg_sample_args"] = None
        if self.sequential:
            self["repeatable"] = True
            if self["eval_args"]["order"] == "RO":
                raise UserError(f"{self.model} reads histories in order, so it needs eval_args order=TO.")
            reads_negatives = input_type == InputType.PAIRWISE and not issubclass(self.model_class, PackedRecommender)
            if self["loss_type"] == "CE" and not reads_negatives:
                self["train_neg_sample_args"] = None  # RecBole refuses its own default here
        if self["MODEL_TYPE"] == ModelType.TRADITIONAL:
            self["epochs"] = int(self.settings.model.origin == "user")  # RecBole's own are fitted when they are built
            self["train_neg_sample_args"] = None
        elif self["train_neg_sample_args"] is None and self._needs_negatives(input_type):
            self["train_neg_sample_args"] = {}  # RecBole fills in one uniform negative

    def _needs_negatives(self, input_type: InputType | None) -> bool:
        """So that a file which turns sampling off for SASRec also serves BPR, NeuMF and DIN."""
        if self["loss_type"] == "BPR" or issubclass(self.model_class, PackedRecommender):
            return self["loss_type"] == "BPR"
        if input_type == InputType.PAIRWISE:
            return True
        labelled = self["threshold"] or self["LABEL_FIELD"] in (self["load_col"] or {}).get("inter", ())
        softmax = self.sequential and self["loss_type"] == "CE"
        return self.settings.model.origin == "recbole" and not (labelled or softmax)

    def _init_device(self) -> None:
        """`gpu_id` chooses among the visible devices, and under torchrun each process takes its own."""
        chosen = self["gpu_id"]
        device = torch.device("cpu")
        if self["use_gpu"] and chosen != "" and torch.cuda.is_available():
            listed = chosen.split(",") if isinstance(chosen, str) else chosen
            ids = listed or range(torch.cuda.device_count())
            local_rank = int(os.environ.get("LOCAL_RANK", 0))
            if local_rank >= len(ids) or int(ids[local_rank]) >= torch.cuda.device_count():
                raise UserError(f"gpu_id={chosen} does not fit the {torch.cuda.device_count()} visible GPUs.")
            device = torch.device("cuda", int(ids[local_rank]))
        self["device"], self["single_spec"], self["local_rank"] = device, True, rank()

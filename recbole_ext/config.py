"""RecBole's Config, filled from our resolved settings."""

import copy
import importlib
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from recbole.config import Config
from recbole.data.transform import construct_transform
from recbole.utils import ModelType

from recbole_ext.data.inputs import inputs_of
from recbole_ext.errors import UserError
from recbole_ext.metrics.registry import find_metric
from recbole_ext.models.stock import adapter_class
from recbole_ext.nn.processes import rank
from recbole_ext.settings.model_entries import ModelEntry
from recbole_ext.settings.resolve import Settings


class _Recording(dict[str, Any]):
    """Values that remember which keys were asked for."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def __contains__(self, key: Any) -> bool:
        self.asked.add(key)
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)


class ExtConfig(Config):
    """Never reads `sys.argv`, evaluates no value, and changes no environment variable."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.compatibility_settings()
        self._init_parameters_category()
        self.model, self.dataset = settings.model.name, settings.values["dataset"]
        self.model_class = load_class(settings.model)
        self.inputs, self.adapter_class = inputs_of(self.model_class), adapter_class(self.model_class)
        self.final_config_dict = _Recording(copy.deepcopy(settings.values))
        self["MODEL_TYPE"] = self.model_class.type
        self._derive_from_model()
        self["metrics"] = ["NDCG"]  # RecBole would refuse a user's function
        self._set_default_parameters()
        chosen = self["valid_metric"].partition("@")[0].lower()
        self.valid_metric_function = next(
            (each for each in settings.metrics if each.key == chosen), None
        ) or find_metric(chosen)
        self["metrics"] = [each.name for each in settings.metrics]
        self["valid_metric_bigger"] = not self.valid_metric_function.smaller
        self["data_path"] = str(settings.dataset_folder)  # RecBole's ignores the setting for ml-100k
        self._init_device()
        self._set_train_neg_sample_args()
        self._set_eval_neg_sample_args("valid")
        self._set_eval_neg_sample_args("test")
        self.watchers: list[Callable[[str, dict[str, Any]], None]] = []  # each is told of a stage's every epoch
        construct_transform(self)  # it names the fields that it adds, and a model reads those names when it is built

    @property
    def sequential(self) -> bool:
        return self["MODEL_TYPE"] == ModelType.SEQUENTIAL

    def settle(self, values: dict[str, Any]) -> None:
        """Put what the data chose in place of `auto`, so that the run saves it."""
        self.final_config_dict.update(values)
        self.settings = replace(self.settings, values=self.settings.values | values)

    def _derive_from_model(self) -> None:
        if not hasattr(self.model_class, "input_type") and self["loss_type"] not in ("CE", "BPR"):
            raise UserError(f"{self.model} has no input_type, so it needs loss_type=CE or loss_type=BPR.")
        if self.sequential:
            self["repeatable"] = True
            if self["eval_args"]["order"] == "RO":
                raise UserError(f"{self.model} reads histories in order, so it needs eval_args order=TO.")
        elif self.inputs.of_events:
            raise UserError(f"{self.model} is given no histories, so its `inputs` cannot name columns of events.")
        if self["MODEL_TYPE"] == ModelType.TRADITIONAL or not self.adapter_class.trains(self):
            self["epochs"] = int(self.adapter_class.trains(self))
        sampling, needed = self["train_neg_sample_args"] or {}, self.adapter_class.needs_negatives(self)
        off = {sampling.get("distribution", "uniform"), sampling.get("sample_num", 1)} & {None, "none", "None", 0}
        if needed is False or off or self["train_neg_sample_args"] is None:
            self["train_neg_sample_args"] = {} if needed else None  # RecBole fills in one uniform negative

    def _init_device(self) -> None:
        """`gpu_id` chooses among the visible devices, and under torchrun each process takes its own."""
        chosen = self["gpu_id"]
        device = torch.device("cpu")
        if self["use_gpu"] and chosen != "" and not str(chosen).startswith("-") and torch.cuda.is_available():
            listed = chosen.split(",") if isinstance(chosen, str) else chosen
            ids = listed or range(torch.cuda.device_count())
            local_rank = int(os.environ.get("LOCAL_RANK", 0))
            if local_rank >= len(ids) or int(ids[local_rank]) >= torch.cuda.device_count():
                raise UserError(
                    f"gpu_id={chosen} does not fit the {torch.cuda.device_count()} visible GPUs. Count them from 0, "
                    "with one for each process, or leave gpu_id out."
                )
            device = torch.device("cuda", int(ids[local_rank]))
            _require_kernels(device)
        self["device"], self["single_spec"], self["local_rank"] = device, True, rank()


def _require_kernels(device: torch.device) -> None:
    """A kernel runs on later GPUs of its own generation, and PTX (compute_) on any later GPU. ROCm lists neither."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:
        return
    own = torch.cuda.get_device_capability(device)
    if not any(
        (int(major), int(minor)) <= own and (kind != "sm" or int(major) == own[0]) for kind, major, minor in built
    ):
        raise UserError(
            f"torch {torch.__version__} is built for {', '.join(torch.cuda.get_arch_list())}, and has no kernels "
            f"for the {torch.cuda.get_device_name(device)} (sm_{own[0]}{own[1]}). Install a build for another CUDA "
            "version (https://pytorch.org/get-started/locally/), or set use_gpu=False."
        )


def load_class(entry: ModelEntry) -> Any:
    try:
        model_class = entry.code.value if entry.code else getattr(importlib.import_module(entry.module), entry.name)
    except ImportError as error:
        raise UserError(f"{entry.name} cannot be imported: {error}. Install the package that it needs.") from error
    if entry.ours:
        return model_class
    from recbole_ext.models.repairs import repaired  # it imports all of RecBole's models, which takes a second

    return repaired(model_class)

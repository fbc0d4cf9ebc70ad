"""DS-Frame and DDSRec for RecBole. The names here are imported when first used, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recbole_ext.data.convert.api import convert
    from recbole_ext.errors import UserError
    from recbole_ext.experiments.compare import compare
    from recbole_ext.experiments.run import evaluate, resume, train
    from recbole_ext.experiments.tune import tune
    from recbole_ext.recommender import Recommender

__version__ = "0.1.0"
__all__ = ["Recommender", "UserError", "compare", "convert", "evaluate", "resume", "train", "tune"]

_MODULES = {
    "Recommender": "recommender",
    "UserError": "errors",
    "compare": "experiments.compare",
    "convert": "data.convert.api",
    "tune": "experiments.tune",
} | dict.fromkeys(("train", "resume", "evaluate"), "experiments.run")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recbole_ext' has no attribute '{name}'")
    return getattr(import_module(f"recbole_ext.{_MODULES[name]}"), name)

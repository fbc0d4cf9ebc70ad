"""Finding a metric: one of ours, a user's function, or a class that is registered with RecBole."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.user_code import UserCode, is_reference, name_of

_REGISTERED: dict[str, Metric] = {}


@dataclass(frozen=True)
class Metric:
    """`function` takes `Lists`, and gives a value for each case or one number for them all."""

    name: str
    function: Callable[[Any], Any]
    smaller: bool = False  # whether less is better
    ranks_only: bool = False  # it reads only `hits` and `n_targets`, which users.csv can give again
    categories: bool = False  # it needs categories, and is measured wherever there are some
    needs_categories: bool = False  # the same, but it is measured only when it is named
    cut_off: bool = True
    code: UserCode | None = None

    @property
    def key(self) -> str:
        return self.name.lower()

    def __reduce__(self) -> tuple[Any, ...]:
        return (_of_code, (self.code,)) if self.code else (find_metric, (self.name,))


def metric(function: Any = None, **traits: bool) -> Any:
    """Register a function as a metric, under its own name. `traits` are those of `Metric`, such as `smaller=True`."""
    for name in traits.keys() - set(known := [each.name for each in fields(Metric) if isinstance(each.default, bool)]):
        raise UserError(f"@metric takes no `{name}`. It takes {', '.join(known)}.")

    def register(function: Any) -> Any:
        function.metric = Metric(function.__name__, function, **traits)  # type: ignore[arg-type]
        if not _is_shipped(function):
            _refuse_shipped_name(function.__name__)
        _REGISTERED[function.metric.key] = function.metric
        return function

    return register(function) if function else register


@cache
def registry() -> dict[str, Metric]:
    """The metrics that ship, by their names in lower case."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "bridge":  # it imports torch
            import_module(f"{__package__}.{module.name}")
    return {key: each for key, each in _REGISTERED.items() if _is_shipped(each.function)}


def find_metric(given: Any) -> Metric:
    """The metric that a name, a `file.py:name`, a function or a class of RecBole's kind stands for."""
    if isinstance(given, str) and not is_reference(given):
        if (known := registry().get(given.lower())) and known is _REGISTERED[given.lower()]:
            return known
        if given.lower() in _REGISTERED:
            given = _REGISTERED[given.lower()].function
        else:
            from recbole_ext.metrics.bridge import registered_class

            given = registered_class(given)
    if not isinstance(given, str) and _is_shipped(given):
        return registry().get(given.__name__.lower()) or _of_value(given)
    return _of_code(UserCode.of(given))


def _of_code(code: UserCode) -> Metric:
    name = name_of(code.reference)
    if not (callable(code.value) and name.isidentifier()):
        raise UserError(
            f"The metric {code.reference} should be a function with a name of its own. Define it with `def`."
        )
    _refuse_shipped_name(name)
    return replace(_of_value(code.value), name=name, code=code)


def _of_value(value: Any) -> Metric:
    if isinstance(value, type):
        from recbole_ext.metrics.bridge import from_recbole

        return from_recbole(value)
    return getattr(value, "metric", None) or Metric(value.__name__, value)


def _is_shipped(value: Any) -> bool:
    return getattr(value, "__module__", "").partition(".")[0] in ("recbole", "recbole_ext")


def _refuse_shipped_name(name: str) -> None:
    """The runner itself reads these by name. A user's metric may take the place of any other."""
    if (known := registry().get(name.lower())) and (known.ranks_only or known.categories):
        raise UserError(f"There is a metric named {name} already. Give yours another name.")

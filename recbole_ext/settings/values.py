"""Reading YAML files, and giving a value the type of its key. Nothing is ever executed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, StrictBool, TypeAdapter, ValidationError

from recbole_ext.errors import UserError
from recbole_ext.settings import keys
from recbole_ext.settings.roles import declared
from recbole_ext.validation import problem_in

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: 1e-3 is a number and None is nothing, but 007 and 2024-10-11 are text."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) not in ("int", "float", "timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver(_TAG + "int", re.compile(r"[-+]?(0|[1-9][\d_]*)$"), list("-+0123456789"))
_Loader.add_implicit_resolver(
    _TAG + "float",
    re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+|\.inf)$"),
    list("-+.0123456789"),
)
_Loader.add_implicit_resolver(_TAG + "null", re.compile(r"None$"), ["N"])


class _Dumper(yaml.SafeDumper):
    """Quotes whatever `_Loader`, or any other YAML reader, would not take for text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _first, _resolvers in _Loader.yaml_implicit_resolvers.items():
    for _tag, _pattern in _resolvers:
        _Dumper.add_implicit_resolver(_tag, _pattern, [_first])


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file."""
    try:
        content = yaml.load(path.expanduser().read_bytes(), _Loader)
    except FileNotFoundError:
        raise UserError(f"The file {path} does not exist.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder; name a YAML file.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} should hold lines of the form 'key: value'.")
    return {str(key): value for key, value in (content or {}).items()}


def to_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def type_like(default: Any) -> Any:
    """The type of a key that has only a default to show it."""
    if isinstance(default, bool):
        return bool | None
    if isinstance(default, int | float):  # RecBole writes some switches as 0 and 1
        return int | float | StrictBool | None if default in (0, 1) else int | float | None
    return type(default) | None if isinstance(default, str | list | dict) else Any


def typed(key: str, value: Any, kind: Any = None) -> Any:
    """`value` as plain data of the key's type. Text, as the command line gives it, is read as that type asks."""
    kind = keys.SETTINGS[key].kind if kind is None else kind
    adapter = _adapter(kind)
    errors = []
    for reading in _readings(value, kind):
        try:
            result = adapter.dump_python(adapter.validate_python(reading), mode="json", exclude_unset=True)
        except ValidationError as error:
            errors.append((reading, error))
            continue
        if isinstance(reading, bool) and not isinstance(result, bool):  # as when `--epochs` has lost its value
            raise UserError(f"{key} needs a number, as in --{key}=1, not {reading}.")
        return result
    structured = [error for reading, error in errors[:2] if isinstance(reading, list | dict)]
    nested = declared(keys.EvalArgs, keys.NegativeSampling, keys.Clipping)
    raise UserError(f"{key}={value!r} is not valid: {problem_in((structured or [errors[0][1]])[0], nested).reason}")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return TypeAdapter(kind)
    return TypeAdapter(kind, config=ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))


def _readings(value: Any, kind: Any) -> Iterator[Any]:
    if not isinstance(value, str):
        yield str(value) if isinstance(value, Path) else value
        return
    if value in ("None", "null", "~"):
        yield None
    if kind is not Any:
        yield value
    listed = f"[{value[1:-1]}]" if value.startswith("(") and value.endswith(")") else value
    for text in (listed, f"[{value}]"):
        with suppress(yaml.YAMLError):
            yield yaml.load(text, _Loader)
    yield value

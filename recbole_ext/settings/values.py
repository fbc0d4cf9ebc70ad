"""Reading YAML files, and giving a value the type of its key. Nothing is ever executed."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, StrictBool, TypeAdapter, ValidationError

from recbole_ext.errors import UserError, listing, quoted
from recbole_ext.settings import keys
from recbole_ext.settings.roles import declared
from recbole_ext.validation import problem_in

log = logging.getLogger(__name__)
MAX_CHARACTERS, MAX_DEPTH = 1_000_000, 30  # of a YAML file, also with its aliases written out
_TAG = "tag:yaml.org,2002:"
# What the reader's complaints usually come from.
_CAUSES = {
    "character '\\t'": "it is indented with a tab. Use spaces",
    "flow sequence": 'a list\'s brackets do not match. An interval needs quotes, as in "[5,inf)"',
    "flow mapping": "a mapping's braces do not match. Write it as {key: value, key: value}",
    "escape": "a backslash stands within double quotes. Put a Windows path in single quotes",
    "quoted scalar": "a quote is not closed. Close it",
    "constructor": "a tag asks for a Python object. Write a plain value",
    "alias": "* begins a value, and names no anchor. Put the value in quotes",
    "single document": "--- begins a second document. Keep one",
}


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: 1e-3 is a number and None is nothing, but 007 and 2024-10-11 are text."""

    def __init__(self, text: Any) -> None:
        super().__init__(text)
        self.depth = 0
        self.sizes: dict[yaml.Node, tuple[int, int]] = {}  # characters and depth, with aliases written out
        self.repeated: list[str] = []

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        line, alias = self.peek_event().start_mark.line + 1, self.check_event(yaml.AliasEvent)
        node = None if self.depth > MAX_DEPTH else super().compose_node(parent, index)
        self.depth -= 1
        if node is not None and not alias:
            self._measure(node)
        if node not in self.sizes or self.sizes[node][1] > MAX_DEPTH:  # an alias within its own anchor has no size yet
            raise UserError(f"line {line}: it is nested more than {MAX_DEPTH} deep, which no setting is. Flatten it.")
        if self.sizes[node][0] > MAX_CHARACTERS:
            raise UserError(f"line {line}: its aliases stand for over {MAX_CHARACTERS:,} characters. Remove some.")
        return node

    def _measure(self, node: yaml.Node) -> None:
        parts = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            parts, seen = [part for pair in node.value for part in pair], set()
            for key in (key for key in parts[::2] if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
                self.repeated += [f"{key.value} (line {key.start_mark.line + 1})"] * (key.value in seen)
                seen.add(key.value)
        sizes, depths = zip((1 if parts else len(node.value) + 1, 0), *map(self.sizes.__getitem__, parts), strict=True)
        self.sizes[node] = sum(sizes), 1 + max(depths)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except UserError:
            raise
        except ValueError, LookupError, AttributeError:
            line, kind = node.start_mark.line + 1, node.tag.removeprefix(_TAG)
            raise UserError(f"line {line}: {quoted(node.value)} cannot be read as {kind}. Put it in quotes.") from None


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
_Loader.add_constructor(_TAG + "python/tuple", _Loader.yaml_constructors[_TAG + "seq"])  # as yaml.dump writes one
_Loader.add_implicit_resolver(_TAG + "null", re.compile(r"None$"), ["N"])


class _Dumper(yaml.SafeDumper):
    """Quotes whatever `_Loader`, or any other YAML reader, would not take for text."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


for _first, _resolvers in _Loader.yaml_implicit_resolvers.items():
    for _tag, _pattern in _resolvers:
        _Dumper.add_implicit_resolver(_tag, _pattern, [_first])


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file. Of a key that is given twice the last counts, as in RecBole, with a warning."""
    try:
        with path.expanduser().open("rb") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"it has over {MAX_CHARACTERS:,} bytes, which is the limit. Name a file of settings.")
        loader = _Loader(text)
        content = loader.get_single_data()
    except FileNotFoundError:
        raise UserError(f"The file {path} does not exist. Give its path from the working folder.") from None
    except IsADirectoryError:
        raise UserError(f"{path} is a folder; name a YAML file.") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except yaml.MarkedYAMLError as error:
        said, marks = f"{error.context} {error.problem}", (error.context_mark, error.problem_mark)
        cause = next((cause for sign, cause in _CAUSES.items() if sign in said), None)
        line = [mark.line + 1 for mark in marks if mark][0 if cause or "simple key" in said else -1]
        cause = cause or "it does not fit the lines around it. Write 'key: value', and indent keys of one level alike"
        raise UserError(f"{path} is not valid YAML at line {line}: {cause}.") from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not plain text in UTF-8. Save it as that.") from None
    if loader.repeated:
        log.warning("%s gives a key again, and the last counts: %s.", path, listing(loader.repeated))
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
        except ValueError:
            raise UserError(
                f"{key}={quoted(value)} cannot be saved. Give text, a number, a list or a mapping."
            ) from None
        if isinstance(reading, bool) and not isinstance(result, bool):  # as when `--epochs` has lost its value
            raise UserError(f"{key} needs a number, as in --{key}=1, not {reading}.")
        return result
    tried = errors if errors[0][1].errors()[0]["type"] == "list_type" else errors[:2]  # the last read a,b as a list
    structured = [error for reading, error in tried if isinstance(reading, list | dict)]
    nested = declared(*keys.NESTED.values())
    place, reason, unknown = problem_in((structured or [errors[0][1]])[0], nested)
    part = f"as to {place[0]}, " if place and place[0] in nested and not unknown and "missing" not in reason else ""
    raise UserError(f"{key}={quoted(value)} is not valid: {part}{reason}")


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
        with suppress(yaml.YAMLError, UserError):
            yield yaml.load(text, _Loader)
    yield value

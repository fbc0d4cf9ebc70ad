"""What a model's source says of its settings. The source is read, never imported."""

from __future__ import annotations

import ast
import re
from pathlib import Path

from recbole_ext.errors import UserError

_KEY_READ = re.compile(
    r"""(?:config|cfg|conf)\w*(?:\[|\.get\(|,\s*)\s*['"](\w+)['"]"""
    r"""|['"](\w+)['"]\s+(?:not\s+)?in\s+[\w.]*config"""
    r"""|config\.(\w+)"""
)


def keys_in(file: Path) -> set[str]:
    """The keys that a file reads from a config."""
    source = file.read_text(encoding="utf-8", errors="replace")
    return {name for match in _KEY_READ.findall(source) for name in match if name}


def local_files(file: Path) -> list[Path]:
    """A user's file, and those that it imports from its own folder and below, directly or not."""
    files = [file]
    for current in files:
        for node in ast.walk(_parsed(current)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                root = current.parent.joinpath(*[".."] * (level - 1)).resolve() if level else file.parent
                for name in (package, *(f"{package}.{alias.name}" for alias in node.names)):
                    path = root.joinpath(*name.split("."))
                    found = (path.parent / f"{path.name}.py", path / "__init__.py") if name else ()
                    files += [each for each in found if each.is_file() and each not in files]
    return files


def library_bases(file: Path, name: str) -> list[str]:
    """The classes from recbole and recbole_ext that a user's class builds on, nearest first."""
    classes: dict[str, ast.ClassDef] = {}
    imported: dict[str, str] = {}
    for node in (node for each in local_files(file)[::-1] for node in ast.walk(_parsed(each))):
        if isinstance(node, ast.ClassDef):
            classes[node.name] = node
        elif isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in ("recbole", "recbole_ext"):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
    found, waiting = [], [name]
    for current in waiting:
        for base in classes.pop(current).bases if current in classes else ():
            root, *rest = ast.unparse(base).split(".")
            if root in imported or root in ("recbole", "recbole_ext"):
                found.append(rest[-1] if rest else imported[root])
            else:
                waiting.append(rest[-1] if rest else root)
    return found


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}.") from None

"""Our models. Each is an ordinary RecBole model, in a module named after it."""

from recbole_ext import compat as _compat  # noqa: F401

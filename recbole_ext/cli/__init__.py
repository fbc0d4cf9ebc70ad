"""The `recbole-ext` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

A module that sets `TAKES_SETTINGS` also gets every other `--key=value`, as text, in `args.settings`. One that sets
`WAY_ON` has it printed after an interruption, and one that sets `HANDLES_SIGNALS` is left to do so.
"""

import argparse
import codecs
import io
import pkgutil
import re
import shlex
import signal
import sys
from contextlib import nullcontext
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from recbole_ext import __version__
from recbole_ext.errors import DatasetUnavailable, UserError, did_you_mean, quoted
from recbole_ext.files import in_words
from recbole_ext.host import interruptible, own_process

COMMANDS = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.name != "shared")
_ARGPARSE = {
    "^the following arguments are required: (.*)": r"This command needs \1",
    "^argument (.*): expected one argument": r"\1 needs a value",
    "^argument (.*): ignored explicit argument .*": r"\1 takes no value",
    "^argument (.*): invalid int value: ": r"\1 needs a whole number, not ",
    "^argument (.*): invalid float value: ": r"\1 needs a number, not ",
    "^argument ": "",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.flags: dict[str, argparse.Action] = {}
        super().__init__(*args, **kwargs)

    def add_argument(self, *args: Any, **kwargs: Any) -> argparse.Action:
        action = super().add_argument(*args, **kwargs)
        self.flags |= dict.fromkeys(action.option_strings, action)
        return action

    def error(self, message: str) -> NoReturn:
        for pattern, words in _ARGPARSE.items():
            message = re.sub(pattern, words, message)
        raise UserError(f"{message[:200]}. See `{self.prog} --help`.")


def main(argv: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends the process with one message and a non-zero status."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper) and codecs.lookup(sys.stdout.encoding).name != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # as for a pipe on Windows, which takes no λ
    try:
        _run(argv or ["--help"])
    except DatasetUnavailable as error:
        _fail(f"{error}\nTo try the same on the data that ships with RecBole:\n  {_on_ml_100k(argv)}")
    except UserError as error:
        _fail(str(error))
    except BrokenPipeError:  # as after `| head`
        sys.stdout = None
    except OSError as error:
        _fail(in_words(error))
    except MemoryError:
        _fail("The machine is out of memory. Free some, or give a smaller input.")
    except KeyboardInterrupt:
        _fail("Interrupted.", 128 + signal.SIGINT)


def _run(argv: list[str]) -> None:
    named = not argv[0].startswith("-")
    command, argv = (argv[0], argv[1:]) if named else ("train", argv)
    if command not in COMMANDS:
        hint = did_you_mean(command, COMMANDS)
        raise UserError(f"There is no command {quoted(command)}.{hint} The commands are {', '.join(COMMANDS)}.")
    module = import_module(f"recbole_ext.cli.{command}")
    parser = _Parser(
        f"recbole-ext {command}" if named else "recbole-ext",
        description=module.__doc__,
        epilog=None if named or not {"-h", "--help"} & set(argv) else _list_commands(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=__version__)
    module.add_arguments(parser)
    switches = {flag for flag, action in parser.flags.items() if action.nargs in (0, "?")}
    args, others = parser.parse_known_args(_joined(argv, switches))
    args.settings = {}
    for other in others:
        flag, _, value = other.partition("=")
        if not flag.startswith("--"):
            raise UserError(
                f"{quoted(other)} is not expected here. Write a setting as --key=value, with quotes around spaces."
            )
        if not getattr(module, "TAKES_SETTINGS", False):
            hint = did_you_mean(flag, parser.flags) or f" See `{parser.prog} --help`."
            raise UserError(f"There is no option {quoted(flag)}.{hint}")
        value = value if "=" in other else "True"
        if args.settings.setdefault(flag[2:], value) != value:
            raise UserError(f"{flag[:80]} is given twice, with different values. Keep one.")
    own_process()
    _carry_out(module, args)


def _carry_out(command: ModuleType, args: argparse.Namespace) -> None:
    received: list[int] = []
    try:
        with nullcontext(received) if getattr(command, "HANDLES_SIGNALS", False) else interruptible() as received:
            command.run(args)
    except KeyboardInterrupt as stop:  # a run puts its own advice there
        advice = getattr(command, "WAY_ON", str(stop))
        _fail(f"Interrupted. {advice}".strip(), 128 + next(iter(received), signal.SIGINT))


def _joined(argv: list[str], switches: set[str]) -> list[str]:
    """`--key value` as `--key=value`, so that argparse never takes a setting's value for a positional argument."""
    joined: list[str] = []
    for word in argv:
        flag = joined[-1] if joined else ""
        takes_it = word.lower() in ("true", "false") if flag in switches else not word.startswith("--")
        if flag.startswith("--") and "=" not in flag and takes_it:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _list_commands() -> str:
    summaries = {name: str(import_module(f"recbole_ext.cli.{name}").__doc__).splitlines()[0] for name in COMMANDS}
    return "commands (each has its own --help):\n" + "\n".join(
        f"  {name:<10} {text}" for name, text in summaries.items()
    )


def _on_ml_100k(argv: list[str]) -> str:
    kept = [word for word in _joined(argv, set()) if not word.startswith(("--dataset=", "--download_url="))]
    return shlex.join(["recbole-ext", *kept, "--dataset=ml-100k"])


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"Error: {message}" if status == 1 else message, file=sys.stderr)
    sys.exit(status)

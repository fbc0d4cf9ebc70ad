"""Calling a function in a process of its own. Its arguments may hold classes that were defined in a notebook."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.files import in_words
from recbole_ext.host import own_process

REFUSED = 3  # the exit status after a UserError, whose message ends the standard error
MARK = "Error: "


def start(call: Callable[[], Any], stderr: Any, environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
    import cloudpickle

    with tempfile.TemporaryFile() as request:
        pickle.dump(sys.path, request)
        try:
            cloudpickle.dump(call, request)
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(
                "Your model or metric holds something, such as an open file or a lock, that cannot be sent to another "
                "process. Put it in a file, and name it as file.py:Name."
            ) from error
        request.seek(0)
        environment = (environment or dict(os.environ)) | {"PYTHONIOENCODING": "utf-8"}
        command = [sys.executable, "-m", __name__]
        return subprocess.Popen(command, stdin=request, stdout=subprocess.DEVNULL, stderr=stderr, env=environment)


def message_in(errors: bytes) -> str:
    """The message of the UserError that ended a process."""
    return ("\n" + str(errors, "utf-8", "backslashreplace")).rpartition(f"\n{MARK}")[2].strip()


if __name__ == "__main__":
    own_process()
    sys.path[:] = pickle.load(sys.stdin.buffer)
    try:
        pickle.load(sys.stdin.buffer)()
    except (UserError, OSError) as error:
        print(f"{MARK}{in_words(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(REFUSED)

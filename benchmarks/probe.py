"""One measurement, in a process of its own: `python -m benchmarks.probe module.function JSON`."""

import json
import sys
from importlib import import_module

if __name__ == "__main__":
    module, _, function = sys.argv[1].partition(".")
    arguments = json.loads(sys.argv[2])
    print(json.dumps(getattr(import_module(f"benchmarks.{module}"), function)(**arguments)))
